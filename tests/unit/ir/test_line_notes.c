/* Shared notes against a plain array with a note for each line. */
#include "ir/base/layout.h"
#include "ir/base/line_notes.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

enum { LINES = 3000, BYTES = LINES * RCC_LINE_BYTES - 24 };

struct walk {
    uint32_t plain[LINES];
    int64_t next; /* the byte at which the next visit must begin */
    uint32_t keeps, sets;
    int visits;
};

static void compare_and_change(void *context, int64_t begin, int64_t end, void *note)
{
    struct walk *walk = context;
    uint32_t *value = note, changed = (*value & walk->keeps) | walk->sets;
    int64_t first = begin / RCC_LINE_BYTES, last = (end - 1) / RCC_LINE_BYTES;
    assert_int_equal(begin, walk->next);
    assert_true(begin < end && (first == last || (begin % RCC_LINE_BYTES == 0 && end % RCC_LINE_BYTES == 0)));
    for (int64_t line = first; line <= last; line++) {
        assert_int_equal(*value, walk->plain[line]);
        walk->plain[line] = changed;
    }
    *value = changed;
    walk->next = end;
    walk->visits++;
}

static void change(struct rcc_line_notes *notes, struct walk *walk, int64_t begin, int64_t end)
{
    walk->next = begin;
    walk->visits = 0;
    rcc_visit_notes(notes, begin, end, compare_and_change, walk);
    assert_int_equal(walk->next, end);
}

static void random_ranges_keep_their_notes_and_join_again(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_line_notes *notes = rcc_line_notes_new(&ctx->arena, BYTES);
    struct walk *walk = RCC_NEW(&ctx->arena, struct walk);
    struct test_dice dice = {.seed = 1};
    for (int trial = 0; trial < 20000; trial++) {
        int64_t unit = trial % 2 ? RCC_LINE_BYTES : 1, begin = test_below(&dice, BYTES) / unit * unit;
        int64_t length = test_below(&dice, INT64_C(1) << test_below(&dice, 12)) * unit;
        walk->keeps = (uint32_t)test_below(&dice, 8);
        walk->sets = (uint32_t)(test_below(&dice, 8) & ~walk->keeps);
        change(notes, walk, begin, rcc_min(begin + length, BYTES));
    }
    walk->keeps = 0;
    change(notes, walk, 0, BYTES);
    assert_true(walk->visits > 20);
    change(notes, walk, 0, BYTES);
    assert_true(walk->visits <= 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(random_ranges_keep_their_notes_and_join_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
