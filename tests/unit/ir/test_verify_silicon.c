/* The verifier against what boards did. */
#include "tests/support/support.h"

#include <glob.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/cases/case_file.h"
#include "tests/support/hand_task.h"

static FILE *open_table(struct rcc_ctx *ctx, const char *name)
{
    FILE *file = fopen(rcc_format(&ctx->arena, "%s/tables/%s", test_silicon_dir(), name), "r");
    assert_non_null(file);
    return file;
}

static struct rcc_verdict verify_envelope_row(const char *dtype, int64_t m, int64_t k, int64_t n,
                                              uint32_t banks)
{
    enum rcc_dtype in;
    assert_true(rcc_dtype_from_name(dtype, &in));
    struct rcc_task task = test_flat_matmul(in, 1, k, n);
    struct test_words words = test_emit_words(&task);
    const enum rcc_field counts[] = {CNA_DATA_SIZE0_DATAIN_HEIGHT, CNA_FC_DATA_SIZE0_DMA_HEIGHT,
                                     CNA_DATA_SIZE3_DATAOUT_ATOMICS};
    const enum rcc_field lasts[] = {CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT, DPU_DATA_CUBE_HEIGHT_HEIGHT,
                                    DPU_WDMA_SIZE_1_HEIGHT_WDMA};
    for (size_t i = 0; i < RCC_COUNT(counts); i++) {
        test_set_field(words.items, words.count, counts[i], m);
        test_set_field(words.items, words.count, lasts[i], m - 1);
    }
    test_set_field(words.items, words.count, CNA_CONV_CON2_FEATURE_GRAINS, rcc_min(m + 1, 1023));
    test_set_bits(words.items, words.count, CNA_CBUF_CON0, UINT32_MAX, banks);
    return test_verify_words(&words);
}

static void the_envelope_is_judged_as_measured(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    FILE *file = open_table(&ctx, "ork-envelope.tsv");
    const uint64_t cbuf_rules =
        RULE(BANK_SPLIT) | RULE(DATA_BANKS) | RULE(WEIGHT_BANKS) | RULE(MAX_K) | RULE(REUSE);
    int rejected = 0, avoided = 0, accepted = 0;
    char line[1024];
    while (fgets(line, sizeof line, file)) {
        char *rest = line, *cells[7];
        for (size_t i = 0; i < RCC_COUNT(cells); i++)
            cells[i] = strsep(&rest, "\t");
        if (!strcmp(cells[6], "rule") || !strcmp(cells[6], "n/a"))
            continue;
        struct rcc_verdict verdict = verify_envelope_row(
            cells[0], strtol(cells[1], NULL, 10), strtol(cells[2], NULL, 10),
            *cells[3] == '?' ? 64 : strtol(cells[3], NULL, 10), (uint32_t)strtoul(cells[4], NULL, 16));
        bool is_right = !strcmp(cells[6], "reject")
                            ? ++rejected && verdict.errors && verdict.broken & cbuf_rules
                        : !strcmp(cells[6], "avoid") ? ++avoided && verdict.broken == RULE(WEIGHT_MARGIN)
                                                     : ++accepted && !verdict.broken;
        if (!is_right)
            fail_msg("%s %s x %s x %s with %s is '%s', but broke rules %#llx", cells[0], cells[1], cells[2],
                     cells[3], cells[4], cells[6], (unsigned long long)verdict.broken);
    }
    print_message("%d rejected, %d avoided, %d accepted\n", rejected, avoided, accepted);
    assert_true(rejected > 60 && avoided > 10 && accepted > 80);
    fclose(file);
    rcc_arena_free(&ctx.arena);
}

/* The rules that a table's program breaks by a known oddity, judged from its raw words. */
static uint64_t oddities(const struct test_words *words)
{
    uint64_t rules =
        rcc_word_reg(words->items[words->count - 1]) == ENABLE_OPERATION_ENABLE ? 0 : RULE(TRAILER);
    for (size_t i = 0; i < words->count; i++) {
        uint32_t value = rcc_word_value(words->items[i]);
        enum rcc_reg reg = rcc_word_reg(words->items[i]);
        if (reg == DPU_DATA_CUBE_NOTCH_ADDR && value >> 16 != (value & 0xffff))
            rules |= RULE(SIZES_AGREE);
        if ((reg == DPU_DATA_CUBE_CHANNEL && value >> 29) || (reg == CNA_CONV_CON2 && value & 0x4000))
            rules |= RULE(RESERVED_BITS);
    }
    return rules;
}

static struct test_words words_of(const json_t *row)
{
    const json_t *list = json_object_get(row, "words");
    struct test_words words = {.count = json_array_size(list)};
    for (size_t i = 0; i < words.count; i++)
        words.items[i] = strtoull(json_string_value(json_array_get(list, i)), NULL, 16);
    return words;
}

static void table_programs_are_accepted(void **state)
{
    (void)state;
    static const char *const tables[] = {"ork-matmul.jsonl", "rocket-matmul.jsonl"};
    struct rcc_ctx ctx = {0};
    int rows = 0, odd = 0;
    for (size_t t = 0; t < RCC_COUNT(tables); t++) {
        FILE *file = open_table(&ctx, tables[t]);
        for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row), rows++) {
            struct test_words words = words_of(row);
            uint64_t errors = test_verify_words(&words).broken & ~(RULE(WEIGHT_MARGIN) | RULE(LATE_WRITE));
            if (errors != oddities(&words))
                fail_msg("row %d broke rules %#llx", rows, (unsigned long long)errors);
            odd += errors != 0;
        }
        fclose(file);
    }
    print_message("%d rows, of which %d have an oddity\n", rows, odd);
    assert_int_equal(rows, 256);
    rcc_arena_free(&ctx.arena);
}

/* The rules that the cases whose names match `pattern` break between them. */
static uint64_t rules_broken_by_cases(const char *pattern)
{
    struct rcc_ctx ctx = {0};
    glob_t found;
    assert_int_equal(
        glob(rcc_format(&ctx.arena, "%s/cases/%s/case.json", test_silicon_dir(), pattern), 0, NULL, &found),
        0);
    uint64_t broken = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct rcc_case submits;
        assert_true(rcc_read_case(&ctx, found.gl_pathv[i], &submits));
        broken |= rcc_verify_case(&ctx, RCC_NOWHERE, &submits).broken;
    }
    globfree(&found);
    rcc_arena_free(&ctx.arena);
    return broken;
}

/* Whole submits of the vendor's stack, and of the two plainest generators, must draw no error. */
static void sound_cases_are_accepted(void **state)
{
    (void)state;
    static const char *const patterns[] = {"ork-sdp-vendor-*", "mtx-*",       "rocket-mm-*", "rocket-ew-*",
                                           "rocket-lut-*",     "rocket-dw-*", "ork-mm-f16-*"};
    for (size_t p = 0; p < RCC_COUNT(patterns); p++) {
        uint64_t broken = rules_broken_by_cases(patterns[p]);
        for (int rule = 0; rule < RCC_RULE_COUNT; rule++)
            if (broken >> rule & 1 && rcc_rules[rule].severity == RCC_ERROR)
                fail_msg("a case of %s breaks '%s'", patterns[p], rcc_rules[rule].name);
    }
}

/* The sources pad or link their words in their own ways, leave a bias of 0 unwritten, write few registers
 * after a reset, and have a table that reaches 0. Nothing else may be found. */
static void convolutions_that_ran_are_accepted(void **state)
{
    (void)state;
    const uint64_t rules = RULE(WEIGHT_BANKS) | RULE(LINE_DEPTH) | RULE(FEATURE_GRAINS) | RULE(POOL_HANG);
    assert_int_equal(rules_broken_by_cases("*") & rules, 0);
    assert_int_equal(rules_broken_by_cases("../conv-cases/conv-iree-*"), RULE(TRAILER) | RULE(UNWRITTEN));
    assert_int_equal(rules_broken_by_cases("../conv-cases/conv-mesa-*"), RULE(LINK));
    assert_int_equal(rules_broken_by_cases("../conv-cases/conv-rocket-*"), RULE(LUT_ZERO));
    assert_int_equal(rules_broken_by_cases("../conv-cases/conv-allbilly-*"), RULE(STALE_REGISTER));
    struct rcc_ctx ctx = {0};
    FILE *file = open_table(&ctx, "conv.jsonl");
    int rows = 0;
    for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row), rows++) {
        struct test_words words = words_of(row);
        struct rcc_verdict verdict = test_verify_words(&words);
        if (!verdict.tasks || verdict.broken)
            fail_msg("row %d broke rules %#llx", rows, (unsigned long long)verdict.broken);
    }
    assert_true(rows > 100);
    fclose(file);
    rcc_arena_free(&ctx.arena);
}

static void no_case_has_an_untried_value_or_misuses_memory(void **state)
{
    (void)state;
    assert_int_equal(rules_broken_by_cases("*") & (RULE(UNTRIED_VALUE) | RULE(DMA_RANGE) | RULE(IN_PLACE) |
                                                   RULE(UNWRITTEN) | RULE(RACE)),
                     0);
}

int main(void)
{
    test_silicon_dir();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_envelope_is_judged_as_measured),
        cmocka_unit_test(table_programs_are_accepted),
        cmocka_unit_test(sound_cases_are_accepted),
        cmocka_unit_test(convolutions_that_ran_are_accepted),
        cmocka_unit_test(no_case_has_an_untried_value_or_misuses_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
