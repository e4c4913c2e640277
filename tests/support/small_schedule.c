#include "tests/support/small_schedule.h"

#include "ir/schedule/cbuf.h"

void small_start(struct small_schedule *s, int64_t buffer_size)
{
    *s = (struct small_schedule){.schedule.target = RCC_TARGET_ANY};
    for (uint32_t kind = 0; kind < RCC_BUFFER_KIND_COUNT; kind++)
        RCC_PUSH(&s->ctx.arena, &s->schedule.buffers, (struct rcc_buffer_record){kind, 0, buffer_size});
    small_add_entry(s);
}

void small_add_entry(struct small_schedule *s)
{
    RCC_PUSH(&s->ctx.arena, &s->schedule.entries, (struct rcc_entry){.name = "main"});
    s->entry = &s->schedule.entries.items[s->schedule.entries.count - 1];
}

static struct rcc_stage *latest_stage(struct small_schedule *s)
{
    return &s->entry->stages.items[s->entry->stages.count - 1];
}

struct rcc_stage *small_add_stage(struct small_schedule *s)
{
    RCC_PUSH(&s->ctx.arena, &s->entry->stages, (struct rcc_stage){0});
    return latest_stage(s);
}

static struct rcc_io_tensor tensor_at(const char *name, int64_t offset, int64_t bytes)
{
    return (struct rcc_io_tensor){name, RCC_F16, {1, {bytes / 2}}, {RCC_BUFFER_IO, offset}, false};
}

void small_add_input(struct small_schedule *s, int64_t offset, int64_t bytes)
{
    RCC_PUSH(&s->ctx.arena, &s->entry->inputs, tensor_at("x", offset, bytes));
}

void small_add_output(struct small_schedule *s, int64_t offset, int64_t bytes)
{
    RCC_PUSH(&s->ctx.arena, &s->entry->outputs, tensor_at("y", offset, bytes));
}

struct rcc_task *small_add_task(struct small_schedule *s, int core, struct rcc_task task)
{
    struct rcc_stage *stage = latest_stage(s);
    if (!stage->jobs.count || stage->jobs.items[stage->jobs.count - 1].core != core)
        RCC_PUSH(&s->ctx.arena, &stage->jobs, (struct rcc_job){.core = core, .ping_pong = true});
    struct rcc_job *job = &stage->jobs.items[stage->jobs.count - 1];
    RCC_PUSH(&s->ctx.arena, &job->tasks, task);
    return &job->tasks.items[job->tasks.count - 1];
}

static struct rcc_port flat_port(struct rcc_region region)
{
    return (struct rcc_port){{region.buffer, region.offset}, RCC_FLAT, region.stride / 2, 0};
}

static struct rcc_operand flat_operand(struct rcc_region region, bool is_written)
{
    return (struct rcc_operand){.buffer = region.buffer,
                                .dtype = RCC_F16,
                                .is_written = is_written,
                                .offset = region.offset,
                                .layout = rcc_blocked_layout(1, region.stride / 2, region.stride / 2),
                                .row_step = {1, 0},
                                .col_step = {0, 1}};
}

void small_add_copy(struct small_schedule *s, int place, struct rcc_region from, struct rcc_region to)
{
    if (place != RCC_HOST) {
        small_add_task(s, place,
                       (struct rcc_task){.kind = RCC_KIND_STREAM,
                                         .geometry = rcc_elementwise_geometry(from.count, from.length / 2),
                                         .a = flat_port(from),
                                         .c = flat_port(to),
                                         .node = "copy"});
        return;
    }
    static const struct rcc_instruction program[] = {{.opcode = RCC_HOST_LOAD},
                                                     {.opcode = RCC_HOST_STORE, .operand = 1}};
    struct rcc_operand operands[] = {flat_operand(from, false), flat_operand(to, true)};
    struct rcc_scheduled_step step = {
        .step = {.rank = 2,
                 .dims = {from.count, from.length / 2},
                 .operands = rcc_copy(&s->ctx.arena, operands, 2, sizeof *operands),
                 .operand_count = 2,
                 .instructions = program,
                 .instruction_count = 2},
        .node = "copy",
        .nodes = "copy",
        .reason = "",
    };
    RCC_PUSH(&s->ctx.arena, &latest_stage(s)->steps, step);
}

struct rcc_task small_matmul(int64_t m, int64_t k, int64_t n, int64_t offset)
{
    int data_banks = (int)rcc_data_banks_needed(
        &(struct rcc_task){.in = RCC_F16, .geometry = rcc_matmul_geometry(m, k, n)});
    return (struct rcc_task){.kind = RCC_KIND_CONV,
                             .geometry = rcc_matmul_geometry(m, k, n),
                             .a = {{RCC_BUFFER_IO, 0}, RCC_CUBE, m, 0},
                             .c = {{RCC_BUFFER_SCRATCH, offset}, RCC_CUBE, m, 0},
                             .weights = {RCC_BUFFER_WEIGHTS, 0},
                             .data_banks = data_banks,
                             .weight_banks = RCC_CBUF_BANKS - data_banks,
                             .node = "product",
                             .valid_rows = m,
                             .valid_cols = n};
}
