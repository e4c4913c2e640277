/* The bank rules against the bank splits that oRKLLM/ork-driver tried on a board. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/sim_rig.h"

enum { DTYPE, M, K, N, SPLIT, OUTCOME, RULE, COLUMNS };
enum { WEIGHTS = 0x10000000, OUTPUT = 0x20000000, LARGE = 96 << 20 };

static int number(const char *text)
{
    return (int)strtol(text, NULL, 0);
}

static enum rcc_sim_reason try_row(struct rig *rig, char *const row[COLUMNS])
{
    bool is_float = !strcmp(row[DTYPE], "f16");
    struct test_task task =
        test_matmul(is_float ? TEST_F16 : TEST_I8, is_float ? TEST_F32 : TEST_I32, number(row[M]),
                    number(row[K]), number(row[N]) ? number(row[N]) : 64, RIG_A, WEIGHTS, OUTPUT);
    test_set_reg(&task, CNA_CBUF_CON0, number(row[SPLIT]));
    rig_link(rig, &task, 1);
    return rig_start(rig);
}

static void splits_stop_where_the_board_failed(void **state)
{
    struct rig *rig = *state;
    char line[1024];
    snprintf(line, sizeof line, "%s/tables/ork-envelope.tsv", test_silicon_dir());
    FILE *table = fopen(line, "r");
    assert_non_null(table);
    uint8_t *memory = calloc(2, LARGE);
    assert_true(rcc_sim_map(rig->space, WEIGHTS, memory, LARGE, false));
    assert_true(rcc_sim_map(rig->space, OUTPUT, memory + LARGE, LARGE, true));
    int tried = 0, wrong = 0;
    while (fgets(line, sizeof line, table)) {
        char *row[COLUMNS], *rest = line;
        for (int i = 0; i < COLUMNS; i++)
            row[i] = strsep(&rest, "\t");
        if (!row[RULE] || (strcmp(row[DTYPE], "f16") != 0 && strcmp(row[DTYPE], "i8") != 0))
            continue;
        /* A failure that breaks no bank rule has no known cause. */
        bool worked = !strcmp(row[OUTCOME], "ok");
        if (!worked && strcmp(row[RULE], "reject") != 0)
            continue;
        /* One split that claims 15 of the 12 banks for data worked. Nobody knows why, so it stops here. */
        bool should_run = worked && rcc_field_get(CNA_CBUF_CON0_DATA_BANK, number(row[SPLIT])) <= 12;
        tried++;
        if ((try_row(rig, row) == RCC_SIM_DONE) != should_run) {
            print_error("%s %sx%sx%s, split %s, was %s: '%s'\n", row[DTYPE], row[M], row[K], row[N],
                        row[SPLIT], row[OUTCOME], rig->result.stop.text);
            wrong++;
        }
    }
    fclose(table);
    free(memory);
    assert_int_equal(wrong, 0);
    assert_true(tried > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(splits_stop_where_the_board_failed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
