#include "tests/support/bank_rule.h"

#include <string.h>

#include "ir/base/numbers.h"
#include "ir/hw/regs.h"
#include "tests/support/support.h"

enum { BANK = 32768 };

static const struct {
    enum rcc_dtype dtype;
    int64_t k, banks;
} have_run[] = {{RCC_F16, 512, 1}, {RCC_F16, 8192, 11}, {RCC_I8, 1024, 2},
                {RCC_I8, 2048, 2}, {RCC_I8, 4096, 4},   {RCC_I8, 10752, 11}};

bool test_weight_banks_suffice(enum rcc_dtype dtype, int64_t k, int64_t n, int64_t banks)
{
    int64_t bits = rcc_dtypes[dtype].bits, group = 32 * k;
    for (int64_t start = 0; start < k * n * bits / 8; start += group)
        if ((start + group - 1) / BANK - start / BANK >= banks)
            return false;
    for (size_t i = 0; i < RCC_COUNT(have_run); i++)
        if (have_run[i].dtype == dtype && have_run[i].k == k && have_run[i].banks == banks)
            return true;
    int64_t without_spare = banks - (dtype == RCC_I8);
    return without_spare >= 2 && without_spare * BANK >= group * bits / 8;
}

static int64_t last_written(const struct rcc_bundle *bundle, struct rcc_span body, enum rcc_field field)
{
    const uint64_t *word = &bundle->words.items[body.first + body.count - 1];
    while (rcc_word_reg(*word) != rcc_fields[field].reg)
        word--;
    return rcc_field_get(field, rcc_word_value(*word));
}

/* Convolutions have run with less margin, and the verifier holds them to their own rule. */
static bool is_on_maps(const struct rcc_bundle *bundle, size_t task)
{
    const char *recipes = rcc_bundle_name(bundle, bundle->task_notes.items[task].recipes);
    return strstr(recipes, "f16-conv") || strstr(recipes, "f16-depthwise") ||
           strstr(recipes, "spread-input") || strstr(recipes, "i8-conv") || strstr(recipes, "i8-depthwise");
}

size_t test_assert_bank_rule(const struct rcc_bundle *bundle)
{
    size_t matmuls = 0;
    for (size_t i = 0; i < bundle->tasks.count; i++) {
        const struct rcc_task_record *task = &bundle->tasks.items[i];
        if (!(task->enable & RCC_ENABLE_CNA) || is_on_maps(bundle, i))
            continue;
        enum rcc_dtype dtype = bundle->task_notes.items[i].in_dtype;
        int64_t k = last_written(bundle, task->body, CNA_DATA_SIZE1_DATAIN_CHANNEL),
                n = last_written(bundle, task->body, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS),
                banks = last_written(bundle, task->body, CNA_CBUF_CON0_WEIGHT_BANK);
        if (!test_weight_banks_suffice(dtype, k, n, banks))
            fail_msg("task %zu has %d weight banks for %s weights of %d by %d", i, (int)banks,
                     rcc_dtypes[dtype].name, (int)k, (int)n);
        matmuls++;
    }
    return matmuls;
}
