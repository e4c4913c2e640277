/* Curves that are looked up give the bytes of their instructions. */
#include "tests/support/support.h"

#include <string.h>

#include "ir/host/half_curve.h"
#include "runtime/host/curve_table.h"
#include "runtime/host/plan.h"
#include "tests/support/typical_steps.h"

enum { ROWS = 197, COLS = 352 }; /* every f16 is among them */

/* x * function(scale * x) */
static struct builder *curve_step(int64_t rows, int opcode, float scale, enum form from, enum form to)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, COLS});
    int x = build_load(b, operand(b, RCC_F16, from));
    int by = build(b, (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT, .dtype = RCC_F32, .real = scale});
    int gate = build_op(b, opcode, RCC_F32, build_op(b, RCC_HOST_MUL, RCC_F32, x, by), 0);
    build_store(b, operand(b, RCC_F16, to), build_op(b, RCC_HOST_MUL, RCC_F32, x, gate));
    const struct rcc_layout *layout = &b->operands[0].layout;
    memset(b->buffers[0], 0, (size_t)b->sizes[0]);
    for (int64_t i = 0; from != TRANSPOSED && i < rows * COLS; i++)
        ((uint16_t *)b->buffers[0])[rcc_layout_index(layout, i / COLS, i % COLS)] = (uint16_t)i;
    return b;
}

static void assert_same_bytes(struct builder *b, const struct rcc_host_plan *plan)
{
    size_t size = (size_t)b->sizes[1];
    uint8_t *wanted = malloc(size), *workspace = malloc(rcc_host_workspace_size(plan, NULL));
    memset(b->buffers[1], 0x55, size);
    assert_int_equal(build_run(b, RCC_HOST_ISA_PORTABLE, NULL).status, RCC_HOST_OK);
    memcpy(wanted, b->buffers[1], size);
    memset(b->buffers[1], 0x55, size);
    assert_int_equal(rcc_host_run(plan, b->buffers, NULL, workspace).status, RCC_HOST_OK);
    assert_true(!memcmp(wanted, b->buffers[1], size));
    free(wanted);
    free(workspace);
}

static void every_half_is_the_same_in_any_layout(void **state)
{
    (void)state;
    const enum form forms[] = {DENSE, CUBE, PACKED};
    for (int i = 0; i < 9; i++) {
        struct builder *b =
            curve_step(ROWS, i % 2 ? RCC_HOST_ERFC : RCC_HOST_SIGMOID, -0.7F, forms[i / 3], forms[i % 3]);
        struct rcc_host_plan *plan = rcc_host_prepare(&b->step, RCC_HOST_ISA_BEST);
        rcc_host_tabulate(&plan, 1);
        assert_non_null(plan->table);
        assert_same_bytes(b, plan);
        rcc_host_plan_destroy(plan);
        build_end(b);
    }
}

static void only_equal_curves_share_and_tables_are_few(void **state)
{
    (void)state;
    enum { STEPS = 20 };
    struct builder *steps[STEPS];
    struct rcc_host_plan *plans[STEPS];
    for (int i = 0; i < STEPS; i++) {
        steps[i] = curve_step(ROWS, RCC_HOST_TANH, (float)(i ? i : 1), CUBE, i ? CUBE : DENSE);
        plans[i] = rcc_host_prepare(&steps[i]->step, RCC_HOST_ISA_BEST);
    }
    rcc_host_tabulate(plans, STEPS);
    assert_ptr_equal(plans[0]->table, plans[1]->table);
    assert_ptr_not_equal(plans[1]->table, plans[2]->table);
    assert_null(plans[STEPS - 1]->table);
    for (int i = 0; i < STEPS; i++)
        assert_same_bytes(steps[i], plans[i]);
    for (int i = 0; i < STEPS; i++) {
        rcc_host_plan_destroy(plans[i]);
        build_end(steps[i]);
    }
}

static void other_steps_are_no_curves(void **state)
{
    (void)state;
    struct builder *steps[] = {curve_step(8, RCC_HOST_ERFC, 1, CUBE, CUBE),
                               curve_step(ROWS, RCC_HOST_ABS, 1, CUBE, CUBE),
                               curve_step(ROWS, RCC_HOST_SOFTMAX, 1, CUBE, CUBE),
                               curve_step(ROWS, RCC_HOST_ERFC, 1, TRANSPOSED, CUBE),
                               curve_step(ROWS, RCC_HOST_ERFC, 1, CUBE, CUBE),
                               curve_step(ROWS, RCC_HOST_ERFC, 1, CUBE, CUBE)};
    steps[4]->instructions[2].opcode = RCC_HOST_GUARD;
    steps[5]->instructions[1].opcode = RCC_HOST_POSITION;
    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
        assert_false(rcc_is_half_curve(&steps[i]->step));
        build_end(steps[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_is_the_same_in_any_layout),
        cmocka_unit_test(only_equal_curves_share_and_tables_are_few),
        cmocka_unit_test(other_steps_are_no_curves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
