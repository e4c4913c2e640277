#include "tests/support/shift_bundle.h"

#include "compiler/emit/emit.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/support.h"

enum { WEIGHTS, PREPARED, IO, SCRATCH, HOST_SCRATCH, STATE };

/* Offsets. Each tile has room for the larger entry point. */
enum {
    COLS = SHIFT_COLS,
    CELLS = COLS * COLS,
    TILE = 8 * COLS * 2,
    X = 0,
    DIVISOR = TILE,
    TOTAL = TILE + 64,
    Y = TILE + 128
};

static struct rcc_place at(uint32_t buffer, int64_t offset)
{
    return (struct rcc_place){buffer, offset};
}

static struct rcc_task rotate(const char *node, int rows, struct rcc_place from, uint32_t weights,
                              struct rcc_place to)
{
    return (struct rcc_task){
        .kind = RCC_KIND_CONV,
        .in = RCC_F16,
        .out = RCC_F16,
        .geometry = rcc_matmul_geometry(rows, COLS, COLS),
        .a = {from, RCC_FLAT, COLS, 0},
        .c = {to, RCC_FLAT, COLS, 0},
        .weights = {weights, 0},
        .data_banks = 1,
        .weight_banks = 11,
        .node = node,
        .valid_rows = rows,
        .valid_cols = COLS,
    };
}

static void add_task(struct rcc_arena *arena, struct rcc_stage *stage, int core, struct rcc_task task)
{
    if (!stage->jobs.count || stage->jobs.items[stage->jobs.count - 1].core != core)
        RCC_PUSH(arena, &stage->jobs, (struct rcc_job){.core = core, .ping_pong = true});
    RCC_PUSH(arena, &stage->jobs.items[stage->jobs.count - 1].tasks, task);
}

static struct rcc_operand vector(struct rcc_place place, enum rcc_dtype dtype, int64_t length,
                                 bool is_written)
{
    return (struct rcc_operand){.buffer = place.buffer,
                                .dtype = dtype,
                                .is_written = is_written,
                                .offset = place.offset,
                                .layout = rcc_blocked_layout(1, length, length),
                                .col_step = {1}};
}

static struct rcc_scheduled_step step(struct rcc_arena *arena, const char *node, int64_t length,
                                      const struct rcc_operand *operands, size_t operand_count,
                                      const struct rcc_instruction *program, size_t instruction_count)
{
    struct rcc_host_step host = {
        .rank = 1,
        .dims = {length},
        .operands = rcc_copy(arena, operands, operand_count, sizeof *operands),
        .instructions = rcc_copy(arena, program, instruction_count, sizeof *program),
        .operand_count = operand_count,
        .instruction_count = instruction_count,
    };
    return (struct rcc_scheduled_step){.step = host, .node = node, .nodes = node, .reason = ""};
}

static struct rcc_scheduled_step double_weights(struct rcc_arena *arena)
{
    struct rcc_operand operands[] = {vector(at(WEIGHTS, 0), RCC_F16, CELLS, false),
                                     vector(at(PREPARED, 0), RCC_F16, CELLS, true)};
    struct rcc_instruction program[] = {
        {RCC_HOST_LOAD, RCC_F16, .operand = 0},
        {RCC_HOST_ADD, RCC_F16, .sources = {0, 0}},
        {RCC_HOST_STORE, RCC_F16, .operand = 1, .sources = {1}},
    };
    return step(arena, "doubled", CELLS, operands, RCC_COUNT(operands), program, RCC_COUNT(program));
}

static struct rcc_scheduled_step next_total(struct rcc_arena *arena)
{
    struct rcc_operand operands[] = {vector(at(IO, DIVISOR), RCC_I32, 1, false),
                                     vector(at(STATE, 0), RCC_I32, 1, false),
                                     vector(at(HOST_SCRATCH, 0), RCC_I32, 1, true)};
    struct rcc_instruction program[] = {
        {RCC_HOST_CONSTANT, RCC_I32, .integer = 12}, {RCC_HOST_LOAD, RCC_I32, .operand = 0},
        {RCC_HOST_DIV, RCC_I32, .sources = {0, 1}},  {RCC_HOST_LOAD, RCC_I32, .operand = 1},
        {RCC_HOST_ADD, RCC_I32, .sources = {2, 3}},  {RCC_HOST_STORE, RCC_I32, .operand = 2, .sources = {4}},
    };
    return step(arena, "share", 1, operands, RCC_COUNT(operands), program, RCC_COUNT(program));
}

static struct rcc_scheduled_step keep_total(struct rcc_arena *arena)
{
    struct rcc_operand operands[] = {vector(at(HOST_SCRATCH, 0), RCC_I32, 1, false),
                                     vector(at(STATE, 0), RCC_I32, 1, true),
                                     vector(at(IO, TOTAL), RCC_I32, 1, true)};
    struct rcc_instruction program[] = {
        {RCC_HOST_LOAD, RCC_I32, .operand = 0},
        {RCC_HOST_STORE, RCC_I32, .operand = 1},
        {RCC_HOST_STORE, RCC_I32, .operand = 2},
    };
    return step(arena, "total", 1, operands, RCC_COUNT(operands), program, RCC_COUNT(program));
}

static struct rcc_entry entry(struct rcc_arena *arena, int rows, int repeats)
{
    struct rcc_entry e = {.name = rcc_format(arena, "m%d", rows), .note.modelled_us = rows};
    RCC_PUSH(arena, &e.inputs, (struct rcc_io_tensor){"x", RCC_F16, {2, {rows, COLS}}, at(IO, X), false});
    RCC_PUSH(arena, &e.inputs, (struct rcc_io_tensor){"divisor", RCC_I32, {1, {1}}, at(IO, DIVISOR), false});
    RCC_PUSH(arena, &e.outputs, (struct rcc_io_tensor){"y", RCC_F16, {3, {3, rows, COLS}}, at(IO, Y), false});
    RCC_PUSH(arena, &e.outputs, (struct rcc_io_tensor){"total", RCC_I32, {1, {1}}, at(IO, TOTAL), false});

    struct rcc_stage stages[3] = {0};
    struct rcc_place h[RCC_CORES], y[RCC_CORES], spare = at(SCRATCH, (int64_t)RCC_CORES * TILE);
    for (int core = 0; core < RCC_CORES; core++) {
        h[core] = at(SCRATCH, (int64_t)core * TILE);
        y[core] = at(IO, Y + (int64_t)core * rows * COLS * 2);
        add_task(arena, &stages[0], core,
                 rotate("h", rows, at(IO, X), core == 2 ? PREPARED : WEIGHTS, h[core]));
    }
    RCC_PUSH(arena, &stages[0].steps, next_total(arena));

    add_task(arena, &stages[1], 0, rotate("early", rows, h[1], WEIGHTS, spare));
    add_task(arena, &stages[1], 0, rotate("y0", rows, spare, WEIGHTS, y[0]));
    for (int i = 0; i <= repeats; i++)
        add_task(arena, &stages[1], 1, rotate("y1", rows, h[0], WEIGHTS, y[1]));

    /* It reuses the bytes of "early", and calls some of what it writes spare. */
    struct rcc_task late = rotate("late", rows, h[2], WEIGHTS, spare);
    late.valid_rows = rows - 1;
    late.valid_cols = 20;
    add_task(arena, &stages[2], 2, late);
    add_task(arena, &stages[2], 2, rotate("y2", rows, h[2], WEIGHTS, y[2]));
    RCC_PUSH(arena, &stages[2].steps, keep_total(arena));
    for (size_t i = 0; i < RCC_COUNT(stages); i++)
        RCC_PUSH(arena, &e.stages, stages[i]);
    return e;
}

struct rcc_schedule *shift_schedule(struct rcc_ctx *ctx, int repeats)
{
    static const struct rcc_buffer_record buffers[] = {
        [WEIGHTS] = {RCC_BUFFER_WEIGHTS, .size = 2L * CELLS},
        [PREPARED] = {RCC_BUFFER_PREPARED, .size = 2L * CELLS},
        [IO] = {RCC_BUFFER_IO, .size = Y + 3 * TILE},
        [SCRATCH] = {RCC_BUFFER_SCRATCH, .size = 4L * TILE},
        [HOST_SCRATCH] = {RCC_BUFFER_HOST_SCRATCH, .size = 64},
        [STATE] = {RCC_BUFFER_STATE, .size = 64},
    };
    struct rcc_arena *arena = &ctx->arena;
    struct rcc_schedule *schedule = RCC_NEW(arena, struct rcc_schedule);
    schedule->target = RCC_TARGET_ANY;
    for (size_t i = 0; i < RCC_COUNT(buffers); i++)
        RCC_PUSH(arena, &schedule->buffers, buffers[i]);

    /* With K = 32, packed weights are plain [N][K]. */
    uint16_t *rotation = RCC_NEW_ARRAY(arena, uint16_t, CELLS);
    for (int n = 0; n < COLS; n++)
        rotation[n * COLS + (n + 1) % COLS] = rcc_f32_to_f16(1);
    struct rcc_tensor tensor = {RCC_F16, {2, {COLS, COLS}}, rotation};
    RCC_PUSH(arena, &schedule->constants,
             (struct rcc_packed_constant){at(WEIGHTS, 0), 2L * CELLS, RCC_F16,
                                          rcc_blocked_layout(16, COLS, COLS), COLS, COLS,
                                          rcc_constant_of_tensor(arena, &tensor), 0, COLS, 1, 0, NULL});
    RCC_PUSH(arena, &schedule->setup_steps, double_weights(arena));
    for (int rows = 4; rows <= 8; rows += 4) {
        struct rcc_entry built = entry(arena, rows, repeats);
        rcc_plan_transfers(ctx, schedule, &built);
        RCC_PUSH(arena, &schedule->entries, built);
    }
    return schedule;
}

const char *shift_bundle_write(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, const char *name,
                               void (*edit)(struct rcc_bundle *bundle))
{
    const char *path = rcc_format(&ctx->arena, "%s/%s", test_temp_dir(), name);
    struct rcc_bundle *bundle = rcc_emit_bundle(ctx, schedule);
    if (bundle && edit)
        edit(bundle);
    if (!bundle || !rcc_write_bundle(ctx, bundle, schedule, path)) {
        rcc_print_diagnostics(ctx, stderr, false);
        fail();
    }
    return path;
}

void shift_fill_input(uint16_t *x, int rows, int seed)
{
    for (int i = 0; i < rows * COLS; i++)
        x[i] = rcc_f32_to_f16((float)(rcc_random_at((uint64_t)seed, (uint64_t)i) % 1000 + 1));
}

bool shift_output_is_right(const uint16_t *x, const uint16_t *y, int rows)
{
    static const int shifts[] = {3, 2, 2};
    static const float gains[] = {1, 1, 2};
    for (int part = 0; part < 3; part++)
        for (int row = 0; row < rows; row++)
            for (int col = 0; col < COLS; col++)
                if (rcc_f16_to_f32(*y++) !=
                    gains[part] * rcc_f16_to_f32(x[row * COLS + (col + shifts[part]) % COLS]))
                    return false;
    return true;
}
