#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/cases/case_file.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/table.h"
#include "ir/base/numbers.h"
#include "runtime/sim/sim.h"

static const char help[] =
    "Usage: regcc replay CASE.json..\n\n"
    "Runs each case's register programs on the simulator, from power-on, and compares the\n"
    "memory that they leave with what the case expects.\n";

struct replay {
    struct rcc_ctx *ctx;
    const char *path;
    struct rcc_case spec;
    struct rcc_sim *sim;
    struct rcc_sim_space *space;
    uint8_t **memory; /* of each buffer */
};

static bool map_buffers(struct replay *replay)
{
    replay->memory = RCC_NEW_ARRAY(&replay->ctx->arena, uint8_t *, replay->spec.buffer_count);
    for (size_t i = 0; i < replay->spec.buffer_count; i++) {
        const struct rcc_case_buffer *buffer = &replay->spec.buffers[i];
        replay->memory[i] = rcc_alloc(&replay->ctx->arena, buffer->size, 1);
        if (buffer->contents.size)
            memcpy(replay->memory[i], buffer->contents.data, buffer->contents.size);
        if (!rcc_sim_map(replay->space, buffer->iova, replay->memory[i], buffer->size, true))
            return false;
    }
    return true;
}

/* Does what the driver does for the `count` tasks from `first`: it reads only the first and the last. */
static bool start_tasks(struct replay *replay, size_t index, size_t first, size_t count)
{
    const struct rcc_case_submit *submit = &replay->spec.submits[index];
    struct rcc_sim_start start = {submit->tasks[first].address, rcc_fetch_amount(submit->tasks[first].words),
                                  (uint32_t)count, submit->ping_pong,
                                  submit->tasks[first + count - 1].interrupt_mask};
    struct rcc_sim_result result;
    bool done = rcc_sim_run(replay->sim, submit->core, replay->space, &start, &result);
    /* rocket waits only for the DPU. A PPU task there ends by timeout, with its output written. */
    if (done && (result.interrupt_status || replay->spec.on_rocket))
        return true;
    struct rcc_loc loc = rcc_file_loc(replay->ctx, replay->path);
    loc.where =
        rcc_format(&replay->ctx->arena, first ? "submits[%zu].tasks[%zu]" : "submits[%zu]", index, first);
    if (!done)
        return rcc_error(replay->ctx, loc, "%s", result.stop.text);
    return rcc_error(replay->ctx, loc,
                     "the last task raises 0x%" PRIx32 ", so int_mask 0x%" PRIx32 " would time out",
                     result.raw_status, start.interrupt_mask);
}

static bool run_submit(struct replay *replay, size_t index)
{
    const struct rcc_case_submit *submit = &replay->spec.submits[index];
    size_t at_once = replay->spec.on_rocket ? 1 : rcc_field_mask(PC_TASK_CON_TASK_NUMBER);
    for (size_t first = 0; first < submit->task_count; first += at_once)
        if (!start_tasks(replay, index, first, (size_t)rcc_min(at_once, submit->task_count - first)))
            return false;
    rcc_sim_end_job(replay->sim, submit->core, RCC_SIM_KEEP_STATE);
    return true;
}

static double element(const struct rcc_case_expect *expect, const uint8_t *array, size_t index)
{
    return rcc_load_real(expect->dtype, array, (int64_t)index);
}

static bool compare(struct replay *replay, size_t index)
{
    const struct rcc_case_expect *expect = &replay->spec.expects[index];
    const uint8_t *found = replay->memory[expect->buffer] + expect->offset;
    size_t wrong = 0, first = 0;
    for (size_t i = 0; i < expect->count; i++) {
        double got = element(expect, found, i), want = element(expect, expect->values, i);
        bool close =
            got == want || (isfinite(want) && fabs(got - want) <= expect->atol + expect->rtol * fabs(want));
        if (!close && (!expect->mask || expect->mask[i]) && wrong++ == 0)
            first = i;
    }
    if (!wrong)
        return true;
    struct rcc_loc loc = rcc_file_loc(replay->ctx, replay->path);
    loc.where = rcc_format(&replay->ctx->arena, "expect[%zu]", index);
    return rcc_error(replay->ctx, loc, "%zu of %zu elements of '%s' differ; element %zu is %.10g, not %.10g",
                     wrong, expect->count, replay->spec.buffers[expect->buffer].name, first,
                     element(expect, found, first), element(expect, expect->values, first));
}

static bool run_case(struct replay *replay)
{
    if (!rcc_read_case(replay->ctx, replay->path, &replay->spec))
        return false;
    if (!replay->sim || !replay->space || !map_buffers(replay))
        return rcc_error(replay->ctx, rcc_file_loc(replay->ctx, replay->path), "out of memory");
    for (size_t i = 0; i < replay->spec.submit_count; i++)
        if (!run_submit(replay, i))
            return false;
    for (size_t i = 0; i < replay->spec.expect_count; i++)
        compare(replay, i);
    return replay->ctx->error_count == 0;
}

/* Each case has an arena of its own, so that memory does not grow with their number. */
static bool replay_file(const char *path, jmp_buf *on_exhausted)
{
    struct rcc_ctx ctx = {.arena.on_exhausted = on_exhausted};
    struct replay replay = {
        .ctx = &ctx, .path = path, .sim = rcc_sim_create(NULL), .space = rcc_sim_space_create()};
    bool passed = run_case(&replay);
    printf("%-4s %s\n", passed ? "ok" : "FAIL", rcc_printable(&ctx.arena, path));
    rcc_cli_flush(&ctx);
    rcc_sim_space_destroy(replay.space);
    rcc_sim_destroy(replay.sim);
    rcc_arena_free(&ctx.arena);
    return passed;
}

int rcc_cli_replay(struct rcc_ctx *ctx, int argc, char **argv)
{
    int option = rcc_cli_help_option(argc, argv);
    if (option != -1)
        return rcc_cli_help_or_refuse(ctx, option, argv, help);
    if (optind == argc)
        return rcc_cli_usage_error(ctx, argv[0], "name at least one case.json");
    int failed = 0;
    for (int i = optind; i < argc; i++)
        failed += !replay_file(argv[i], ctx->arena.on_exhausted);
    printf("%d passed, %d failed\n", argc - optind - failed, failed);
    return failed ? RCC_EXIT_FAILED : RCC_EXIT_OK;
}
