/* The cost model against published timings, and the rules of its host and driver terms. */
#include <math.h>

#include "compiler/cost/attention_blocks.h"
#include "compiler/cost/price.h"
#include "compiler/cost/work.h"
#include "ir/base/numbers.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"
#include "tests/support/timings.h"
#include "tests/support/typical_steps.h"

static void test_model_is_near_board_timings(void **state)
{
    struct test_model_errors errors = test_model_errors(*state, test_silicon_dir());
    test_assert_near(rcc_machine_for(RCC_TARGET_RKNPU).next_task_us, 2.4, 1e-6);
    assert_true(errors.rows >= 138);
    assert_true(errors.median <= TEST_MEDIAN_ERROR_TARGET);
    assert_true(errors.ninth_decile <= TEST_NINTH_DECILE_ERROR_TARGET);
}

static void test_convolutions_are_near_board_timings(void **state)
{
    struct test_model_errors errors = test_layer_model_errors(*state, test_silicon_dir(), "conv", NULL);
    assert_int_equal(errors.rows, 264);
    assert_true(errors.median < TEST_CONV_MEDIAN_ERROR_TARGET);
}

static void test_int8_layers_are_near_board_timings(void **state)
{
    static const struct {
        const char *op;
        size_t rows;
        double median;
    } kinds[] = {{"conv", 194, TEST_CONV_MEDIAN_ERROR_TARGET}, {"add", 9, 0.25}, {"max_pool", 4, 0.05}};
    for (size_t i = 0; i < RCC_COUNT(kinds); i++) {
        struct test_model_errors errors =
            test_layer_model_errors(*state, test_silicon_dir(), kinds[i].op, "i8");
        print_message("int8 %s: median error %.1f%%, nine in ten within %.1f%%\n", kinds[i].op,
                      100 * errors.median, 100 * errors.ninth_decile);
        assert_int_equal(errors.rows, kinds[i].rows);
        assert_true(errors.median < kinds[i].median);
    }
}

/* An fp16 copy, through `opcode` unless that is a load, after a clear of `cleared` bytes. */
static double step_us(int host_threads, int64_t rows, int opcode, int64_t cleared)
{
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    machine.host_threads = host_threads;
    struct builder *b = build_begin(2, (int64_t[]){rows, 1024});
    int value = build_load(b, build_dense(b, RCC_F16));
    if (opcode != RCC_HOST_LOAD)
        value = build_op(b, opcode, RCC_F32, value, value);
    build_store(b, build_dense(b, RCC_F16), value);
    struct rcc_host_step step = b->step;
    step.clears = &(struct rcc_region){.length = cleared, .count = 1};
    step.clear_count = 1;
    double us = rcc_host_step_us(&machine, &step);
    build_end(b);
    return us;
}

static void test_host_steps_are_bound_by_threads_and_memory(void **state)
{
    (void)state;
    assert_true(step_us(4, 16, RCC_HOST_EXP, 0) == step_us(1, 16, RCC_HOST_EXP, 0));
    assert_true(step_us(4, 2048, RCC_HOST_POW, 0) < step_us(1, 2048, RCC_HOST_POW, 0) / 3);
    /* Large enough for a table, one curve costs what another does. */
    assert_true(step_us(1, 16, RCC_HOST_LOG, 0) > step_us(1, 16, RCC_HOST_EXP, 0));
    assert_true(step_us(1, 2048, RCC_HOST_LOG, 0) == step_us(1, 2048, RCC_HOST_EXP, 0));
    assert_true(step_us(64, 8192, RCC_HOST_LOAD, 0) >= 8192.0 * 1024 * 2 / 30000 + 8192.0 * 1024 * 2 / 15000);
    assert_true(step_us(1, 16, RCC_HOST_EXP, 0) > step_us(1, 16, RCC_HOST_ADD, 0));
    test_assert_near(step_us(4, 16, RCC_HOST_LOAD, 268000) - step_us(4, 16, RCC_HOST_LOAD, 0), 10, 1e-3);
}

/* The parts are traced one at a time, and these steps whole. */
static void test_parts_add_up_to_traced_steps(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        double cycles;
    } traced[] = {
#define TYPICAL(name, cycles) {name, cycles},
#include "tests/support/typical_cycles.def"
    };
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    assert_int_equal(RCC_COUNT(traced), RCC_COUNT(typical_steps));
    for (size_t i = 0; i < RCC_COUNT(traced); i++) {
        assert_string_equal(traced[i].name, typical_steps[i].name);
        struct builder *b = build_typical(&typical_steps[i], TRACED_ROWS, TRACED_COLS);
        double ratio =
            rcc_step_cost(&machine, &b->step).cycles / (TRACED_ROWS * TRACED_COLS) / traced[i].cycles;
        build_end(b);
        /* A copy is bound by memory, and its few cycles are mostly those of starting each tile. */
        if (ratio < 0.85 || ratio > (traced[i].cycles < 1 ? 1.5 : 1.25))
            fail_msg("'%s' is priced at %.2f times its trace", traced[i].name, ratio);
    }
}

/* An opcode that is added without a run of tests/bench/host_cycles.sh would be free. */
static void test_every_opcode_has_a_price(void **state)
{
    (void)state;
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    for (int opcode = 0; opcode < RCC_OPCODE_COUNT; opcode++) {
        if (rcc_opcodes[opcode].class == RCC_CLASS_MEMORY || opcode == RCC_HOST_CONSTANT)
            continue;
        int dtype = rcc_opcodes[opcode].domains == RCC_DOMAINS_INTEGER ? RCC_I32 : RCC_F32;
        struct builder *b = build_begin(2, (int64_t[]){16, 256});
        int value = build_load(b, build_dense(b, dtype));
        build_op(b, RCC_HOST_NEG, dtype, value, value);
        double without = rcc_step_cost(&machine, &b->step).cycles;
        build_op(b, opcode, opcode == RCC_HOST_CAST ? RCC_F16 : dtype, value, value);
        if (!(rcc_step_cost(&machine, &b->step).cycles > without))
            fail_msg("'%s' costs nothing", rcc_opcodes[opcode].name);
        build_end(b);
    }
}

static void test_searches_price_a_pass_as_its_step(void **state)
{
    (void)state;
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    const struct {
        struct typical step;
        struct rcc_host_pass pass;
    } cases[] = {
        {{"", sum, RCC_F16, RCC_F16, DENSE, CUBE, 1}, {64, 768, RCC_F16, RCC_F16, .terms = 1}},
        {{"", sum, RCC_F32, RCC_F16, CUBE, CUBE, 4}, {64, 768, RCC_F32, RCC_F16, .terms = 4}},
        {{"", apply, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_SOFTMAX},
         {64, 768, RCC_F16, RCC_F16, 1, RCC_HOST_SOFTMAX, 1}},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct builder *b = build_typical(&cases[i].step, 64, 768);
        test_assert_near(rcc_host_pass_us(&machine, cases[i].pass), rcc_host_step_us(&machine, &b->step),
                         1e-6);
        build_end(b);
    }
}

static void test_three_cores_share_the_dram(void **state)
{
    struct rcc_search search =
        rcc_search_new(&((struct rcc_ctx *)*state)->arena, &RCC_DEFAULT_OPTIONS, RCC_CORES);
    search.machine.next_task_us = 0;
    struct rcc_work add = {rcc_elementwise_geometry(384, 1024),
                           .batches = 1,
                           .a_pitch = 1024,
                           .c_pitch = 1024,
                           .kind = RCC_KIND_STREAM,
                           .in = RCC_F16,
                           .out = RCC_F16,
                           .a_form = RCC_CUBE,
                           .c_form = RCC_CUBE,
                           .epilogue.combine = RCC_PLUS_X};
    const double *us = rcc_each_split_us(&search, &add, 128);
    test_assert_near(us[RCC_SPLIT_NONE], 384 * 1024 * 2 / 4200.0, 1e-6);
    test_assert_near(us[RCC_SPLIT_NONE] / us[RCC_SPLIT_ROWS], 1.65, 1e-6);

    /* It reads little but its fused operand, and writes as much. */
    struct rcc_task wide = {RCC_KIND_CONV, .in = RCC_F16, .out = RCC_F16,
                            .geometry = rcc_matmul_geometry(128, 32, 1024), .epilogue.combine = RCC_PLUS_X};
    double reads = 2 * (128 * 32 + 32 * 1024 + 128 * 1024), writes = 2 * 128 * 1024;
    test_assert_near(rcc_task_cost(&search.machine, &wide, 3).total_us, 3 * (reads / 30000 + writes / 15000),
                     1e-6);
}

static void test_a_stage_pays_for_calls_handoffs_and_the_dram(void **state)
{
    struct rcc_arena *arena = &((struct rcc_ctx *)*state)->arena;
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    struct rcc_stage stage = {0};
    struct rcc_entry entry = {.stages = {.items = &stage, .count = 1}};
    RCC_PUSH(arena, &stage.transfers,
             (struct rcc_transfer){{.length = 6700, .count = 10, .stride = 1 << 20}, RCC_HOST, 1});
    rcc_price_stages(arena, &machine, &(struct rcc_schedule){0}, &entry);
    test_assert_near(entry.note.modelled_us, 10 * (2 + 0.5), 1e-6);

    stage.transfers.count = 0;
    RCC_PUSH(arena, &stage.jobs, (struct rcc_job){0});
    RCC_PUSH(arena, &stage.jobs.items[0].tasks,
             (struct rcc_task){RCC_KIND_STREAM, .in = RCC_F16, .out = RCC_F16,
                               .geometry = rcc_elementwise_geometry(2100, 1000)});
    rcc_price_stages(arena, &machine, &(struct rcc_schedule){0}, &entry);
    test_assert_near(entry.note.modelled_us, 10 + 35 + 2.4 + 1000, 1e-3);

    /* Alone, this copy takes 1200 us. */
    struct builder *b =
        build_typical(&(struct typical){"", sum, RCC_F16, RCC_F16, DENSE, CUBE, 1}, 6000, 1000);
    RCC_PUSH(arena, &stage.steps, (struct rcc_scheduled_step){.step = b->step});
    rcc_price_stages(arena, &machine, &(struct rcc_schedule){0}, &entry);
    test_assert_near(entry.note.modelled_us, 10 + 1200 + 420, 1e-3);
    build_end(b);
}

static int64_t block_scores(struct rcc_ctx *ctx, int64_t tokens, double submit_us)
{
    struct rcc_search search = rcc_search_new(&ctx->arena, &RCC_DEFAULT_OPTIONS, RCC_CORES);
    search.machine.submit_us = submit_us;
    struct rcc_attention_block block = rcc_choose_attention_block(
        &search, &(struct rcc_attention_sizes){RCC_F16, 1, 12, 1, tokens, tokens, 64, 64});
    return block.heads * block.rows * tokens;
}

static void test_attention_blocks_follow_the_costs(void **state)
{
    assert_int_equal(block_scores(*state, 16, 35), 12 * 16 * 16);
    assert_true(block_scores(*state, 256, 35) < 12 * 256 * 256);
    assert_int_equal(block_scores(*state, 256, 5000), 12 * 256 * 256);
    assert_true(block_scores(*state, 4096, 5000) <= 2 * 4096 * 12 * 64);
}

static double transfers_us(struct rcc_ctx *ctx, enum rcc_target target)
{
    static const char text[] =
        "input a: f16[64, 256]\nweight b: f16[256, 256] = random(1)\noutput c = a @ b\n";
    struct rcc_options options = {.cores = 1, .target = target, .evidence = RCC_MEASURED, .optimise = true};
    const struct rcc_entry *entry = test_build_text(ctx, text, options).compilation.schedule->entries.items;
    double us = 0;
    for (size_t i = 0; i < entry->stages.count; i++)
        us += entry->stages.items[i].note.transfer_us;
    return us;
}

/* On rocket the input and the output are each copied, and each is a piece that is synced alone. The input's
 * sync is part of its job. */
static void test_rocket_pays_for_copies_and_pieces(void **state)
{
    double bytes = 2 * 64 * 256 * 2;
    assert_true(transfers_us(*state, RCC_TARGET_RKNPU) >= bytes / 13400);
    assert_true(transfers_us(*state, RCC_TARGET_RKNPU) < 2 * bytes / 13400);
    test_assert_near(transfers_us(*state, RCC_TARGET_ROCKET), bytes / 13400 + 2 + bytes / 2 / 12500, 1e-3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_host_steps_are_bound_by_threads_and_memory),
        cmocka_unit_test(test_parts_add_up_to_traced_steps),
        cmocka_unit_test(test_every_opcode_has_a_price),
        cmocka_unit_test(test_searches_price_a_pass_as_its_step),
        TEST_WITH_CTX(test_three_cores_share_the_dram),
        TEST_WITH_CTX(test_a_stage_pays_for_calls_handoffs_and_the_dram),
        TEST_WITH_CTX(test_attention_blocks_follow_the_costs),
        TEST_WITH_CTX(test_rocket_pays_for_copies_and_pieces),
        TEST_WITH_CTX(test_model_is_near_board_timings),
        TEST_WITH_CTX(test_convolutions_are_near_board_timings),
        TEST_WITH_CTX(test_int8_layers_are_near_board_timings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
