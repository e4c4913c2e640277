/* Changes each emitted register field in turn, and checks the list in docs/blind-spots.md of those that go
 * unnoticed. With REGCC_WRITE_DOCS=1 it writes that list in place of checking it. */
#include "compiler/emit/emit.h"
#include "ir/hw/regs.h"
#include "ir/verify/verify.h"
#include "tests/support/fresh_context.h"
#include "tests/support/generated_text.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

#define PAGE REGCC_SOURCE_DIR "/docs/blind-spots.md"
#define MATMUL(type, m, k, scale) \
    "input x: " #type "[" #m ", " #k "]\nweight w: " #type "[" #k ", 64] = random(1, " #scale ")\n"
#define IMAGE "input x: f16[1, 16, 8, 8]\n"

static const char *const graphs[] = {
    MATMUL(f16, 16, 64, 0.2) "weight v: f16[64, 32] = random(2, 0.2)\noutput y = relu(x @ w) @ v",
    MATMUL(f16, 16, 64, 0.2) "input b: f16[16, 64]\noutput y = x @ w + b",
    MATMUL(f16, 64, 64, 0.2) "output y = sigmoid(x @ w)",
    MATMUL(f16, 4, 64, 0.2) "output y = matmul(x, w, out=f32)",
    MATMUL(bf16, 4, 64, 0.2) "output y = x @ w",
    MATMUL(i8, 8, 64, 127) "output y = x @ w",
    MATMUL(i4, 4, 64, 7) "output y = x @ w",
    MATMUL(i8, 1024, 32, 127) "weight b: i32[64] = random(2, 20000)\nweight s: f32[64] = random(3, 1)\n"
                              "output y = quantize(relu(dequantize(x @ w + b, abs(s) * 3e-5 + 3e-5)), 0.05)",
    "input a: f16[16, 64]\ninput b: f16[16, 64]\noutput y = clip(max(a * b, a) * 3 + 0.5, min=0, max=2)",
    "input a: f16[64, 64]\noutput y = sigmoid(a * 40)",
    IMAGE "output y = max_pool(x, kernel=[3, 3], stride=[2, 2], pad=[1, 1, 1, 1])",
    IMAGE "output y = avg_pool(x, kernel=[2, 2], stride=[2, 2])",
    IMAGE "weight w: f16[16, 16, 3, 3] = random(1, 0.2)\nweight d: f16[16, 1, 3, 3] = random(2, 0.2)\n"
          "output y = conv(relu(conv(x, w, pad=[1, 1, 1, 1])), d, stride=[2, 2], groups=16)",
};

struct subject {
    struct test_build build;
    const struct rcc_tensor *inputs;
    struct test_outcome right;
};

/* Returns whether any word writes the register. Flipping twice restores the bundle. */
static bool flip(const struct rcc_bundle *bundle, enum rcc_reg reg, int bit)
{
    bool is_written = false;
    for (size_t i = 0; i < bundle->words.count; i++) {
        if (rcc_word_reg(bundle->words.items[i]) == reg) {
            bundle->words.items[i] ^= UINT64_C(1) << (16 + bit);
            is_written = true;
        }
    }
    return is_written;
}

static bool is_noticed(const struct subject *subject)
{
    struct rcc_ctx ctx = {0};
    struct test_build changed = subject->build;
    const struct rcc_bundle *bundle = changed.compilation.bundle;
    bool noticed = rcc_verify_bundle(&ctx, RCC_NOWHERE, bundle).broken;
    if (!noticed) {
        const char *path = rcc_format(&ctx.arena, "%s/changed.rcb", test_temp_dir());
        assert_true(rcc_write_bundle(&ctx, bundle, changed.compilation.schedule, path) &&
                    rcc_read_file(&ctx, RCC_NOWHERE, path, &changed.file));
        struct test_outcome outcome;
        noticed = !test_try_run(&ctx, test_strict_simulator(&ctx, 2), &changed, subject->inputs, &outcome) ||
                  !test_same_outputs(changed.graph, &outcome, &subject->right);
    }
    rcc_arena_free(&ctx.arena);
    return noticed;
}

enum finding { NOT_WRITTEN, UNNOTICED, NOTICED };

static void change_fields(struct rcc_ctx *ctx, const char *text, enum finding *findings)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = RCC_TARGET_RKNPU;
    options.cores = 1;
    struct subject subject = {.build = test_build_text(ctx, text, options)};
    const struct rcc_bundle *bundle = subject.build.compilation.bundle;
    if (!bundle->tasks.count)
        fail_msg("this has no task:\n%s", text);
    subject.inputs = test_random_inputs(ctx, subject.build.graph, 1);
    subject.right = test_run(ctx, test_strict_simulator(ctx, 2), &subject.build, subject.inputs);
    assert_false(is_noticed(&subject));
    for (int field = 0; field < RCC_FIELD_COUNT; field++) {
        const struct rcc_field_info *info = &rcc_fields[field];
        for (int end = 0; end < (info->width > 1 ? 2 : 1) && findings[field] != NOTICED; end++) {
            int bit = info->low + end * (info->width - 1);
            if (flip(bundle, info->reg, bit))
                findings[field] = is_noticed(&subject) ? NOTICED : UNNOTICED;
            flip(bundle, info->reg, bit);
        }
    }
}

static const char *table_of(struct rcc_arena *arena, const enum finding *findings)
{
    const char *table = "| Register | Fields |\n| --- | --- |\n";
    int counts[NOTICED + 1] = {0};
    for (int reg = 0; reg < RCC_REG_COUNT; reg++) {
        const char *names = "";
        for (int field = 0; field < RCC_FIELD_COUNT; field++) {
            if (rcc_fields[field].reg != reg)
                continue;
            counts[findings[field]]++;
            if (findings[field] == UNNOTICED)
                names = rcc_format(arena, "%s%s`%s`", names, *names ? ", " : "", rcc_field_name(field));
        }
        if (*names)
            table = rcc_format(arena, "%s| `%s` | %s |\n", table, rcc_reg_name(reg), names);
    }
    return rcc_format(arena, "%s\nThese are %d of the %d fields that the graphs write.\n", table,
                      counts[UNNOTICED], counts[UNNOTICED] + counts[NOTICED]);
}

static void the_list_of_unnoticed_fields_is_up_to_date(void **state)
{
    struct rcc_ctx *ctx = *state;
    enum finding findings[RCC_FIELD_COUNT] = {NOT_WRITTEN};
    for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++)
        change_fields(ctx, graphs[i], findings);
    test_generated_text(ctx, PAGE, "| Register |", table_of(&ctx->arena, findings));
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(the_list_of_unnoticed_fields_is_up_to_date)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
