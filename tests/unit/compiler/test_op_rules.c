/* No pass guesses what an op is like, so each must have a rule for every op, and each row must be true. */
#include "compiler/curves/extents.h"
#include "compiler/lower/lower.h"
#include "compiler/reference/error_scales.h"
#include "ir/base/numbers.h"
#include "ir/graph/axes.h"
#include "ir/graph/scalars.h"
#include "tests/support/support.h"

static void no_table_has_an_empty_slot(void **state)
{
    (void)state;
    static const struct {
        bool (*has)(enum rcc_op op);
        const char *file;
    } tables[] = {
        {rcc_has_axes_rule, "ir/graph/axes_rules.c"},
        {rcc_has_reference, "ir/graph/scalars.c or compiler/reference/reference.c"},
        {rcc_has_error_scale_rule, "compiler/reference/error_scales.c"},
        {rcc_has_lowering, "compiler/lower/lower_host.c or lower.c"},
        {rcc_has_interval_rule, "compiler/curves/intervals.c"},
        {rcc_has_extent_rule, "compiler/curves/extents.c"},
    };
    int empty = 0;
    for (enum rcc_op op = 0; op < RCC_OP_COUNT; op++)
        for (size_t i = 0; i < RCC_COUNT(tables); i++)
            if (!tables[i].has(op)) {
                print_error("%s has no rule in %s\n", rcc_ops[op].name, tables[i].file);
                empty++;
            }
    assert_int_equal(empty, 0);
}

static void each_row_is_whole(void **state)
{
    (void)state;
    for (enum rcc_op op = 0; op < RCC_OP_COUNT; op++) {
        const struct rcc_op_info *row = &rcc_ops[op];
        if (__builtin_popcount(row->traits & RCC_TRAIT_KINDS) != 1 || row->range.kind == RCC_RANGE_UNSTATED)
            fail_msg("%s needs exactly one kind, and a range", row->name);
        bool uses_scalar =
            row->range.kind == RCC_RANGE_MONOTONIC || rcc_op_has(op, RCC_TRAIT_GENTLE | RCC_TRAIT_FOLDS);
        if (uses_scalar && !rcc_scalars[op].real)
            fail_msg("the row of %s needs a function on reals", row->name);
        if (rcc_scalars[op].real && (!rcc_op_has(op, RCC_TRAIT_ELEMENTWISE) || row->max_inputs > 2))
            fail_msg("%s is no function of one or two elements", row->name);
    }
}

/* Of an op whose operands all have this type; NULL if it takes no such operands. */
static const struct rcc_node *sample(struct rcc_ctx *ctx, enum rcc_op op, enum rcc_dtype dtype)
{
    struct rcc_graph graph = {0};
    struct rcc_loc loc = {0};
    struct rcc_node *one =
        rcc_graph_add_constant(ctx, &graph, "one", loc, rcc_constant_scalar(&ctx->arena, dtype, 1));
    return rcc_graph_add(ctx, &graph, op, "y", loc, (struct rcc_node *[]){one, one}, rcc_ops[op].min_inputs,
                         NULL);
}

static void scalar_functions_cover_what_the_type_rule_takes(void **state)
{
    (void)state;
    for (enum rcc_op op = 0; op < RCC_OP_COUNT; op++)
        for (enum rcc_dtype dtype = 0; rcc_scalars[op].real && dtype < RCC_DTYPE_COUNT; dtype++) {
            struct rcc_ctx ctx = {0};
            const struct rcc_node *y = sample(&ctx, op, dtype);
            const struct rcc_constant *one = y ? y->inputs[0]->constant : NULL;
            if (y && !rcc_reference_fold(&ctx, y, (const struct rcc_constant *[]){one, one}))
                fail_msg("%s takes %s, but has no function for it", rcc_ops[op].name, rcc_dtypes[dtype].name);
            rcc_arena_free(&ctx.arena);
        }
}

enum { SWEEP_END = 20, STEPS_PER_UNIT = 64 };

/* A turn is stated to a few digits, so the function may go this far beyond its value there. */
#define TURN_MARGIN 1e-5

/* Walks from the stated turn to one end. */
static void check_side(enum rcc_op op, const struct rcc_attrs *attrs, double step)
{
    const struct rcc_op_info *row = &rcc_ops[op];
    const struct rcc_op_range *range = &row->range;
    double before = NAN;
    bool rises = false, falls = false;
    for (int i = range->has_pole_at_zero; i <= SWEEP_END * STEPS_PER_UNIT; i++) {
        double x = range->turn + i * step, y = rcc_scalars[op].real(attrs, x, x);
        rises |= y > before + TURN_MARGIN;
        falls |= y < before - TURN_MARGIN;
        if (range->kind == RCC_RANGE_MONOTONIC && rises && falls)
            fail_msg("%s turns near %g, which its row does not say", row->name, x);
        if (range->kind == RCC_RANGE_BETWEEN && (y < range->low || y > range->high))
            fail_msg("%s(%g) is %g, outside its range", row->name, x, y);
        if (range->kind != RCC_RANGE_UNBOUNDED && isnan(y) && !(range->is_nan_below_zero && x < 0))
            fail_msg("%s(%g) is NaN, which its row does not say", row->name, x);
        if (rcc_op_has(op, RCC_TRAIT_GENTLE) && fabs((y - before) / step) > 2)
            fail_msg("%s is not gentle near %g", row->name, x);
        before = y;
    }
}

static void functions_of_one_operand_do_as_their_rows_say(void **state)
{
    (void)state;
    for (enum rcc_op op = 0; op < RCC_OP_COUNT; op++) {
        if (!rcc_scalars[op].real || rcc_ops[op].max_inputs > 1)
            continue;
        struct rcc_ctx ctx = {0};
        const struct rcc_node *y = sample(&ctx, op, RCC_F32);
        for (int side = -1; y && side <= 1; side += 2)
            check_side(op, &y->attrs, (double)side / STEPS_PER_UNIT);
        rcc_arena_free(&ctx.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_table_has_an_empty_slot),
        cmocka_unit_test(each_row_is_whole),
        cmocka_unit_test(scalar_functions_cover_what_the_type_rule_takes),
        cmocka_unit_test(functions_of_one_operand_do_as_their_rows_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
