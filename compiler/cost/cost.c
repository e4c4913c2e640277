/* The formula and its constants are a fit to timings that oRKLLM/ork-driver, gregordinary/rockchip-npu-notes
 * and wtwver/rk3588-matmul-bench published. */
#include "compiler/cost/cost.h"

#include <math.h>

#include "ir/base/numbers.h"

/* docs/performance.md gives the source of each constant. */
#define RK3588                                                                               \
    .read_bytes_per_cycle = 10.3, .write_bytes_per_cycle = 8, .stream_bytes_per_cycle = 4.2, \
    .lut_elements_per_cycle = 1.9, .lut_load_us = 8, .memory_bytes_per_us = 30000,           \
    .memcpy_bytes_per_us = RCC_MEMCPY_BYTES_PER_US, .host_threads = 4, .host_step_us = 1,    \
    .thread_wake_us = 5, .sync_call_us = 2, .handoff_us = 10

/* The DRAM takes as long to write a byte as to read this many. */
#define WRITE_WEIGHT 2
/* Standalone tasks on all cores together run this many times as fast as on one. */
#define STREAM_GAIN 1.65
/* From the int8 pools at stride 1 that Rockchip's runtime profiled: 25 us more for 51200 more results. */
#define POOL_RESULTS_PER_CYCLE 2.05

static const struct rcc_machine rknpu = {
    RK3588, .mhz = 1000, .submit_us = 35, .next_task_us = 2.4, .sync_bytes_per_us = RCC_MEMCPY_BYTES_PER_US,
};

/* The driver takes an interrupt and starts the core again for each task. A job of one task takes 52 us. */
enum { ROCKET_KICK_US = 46, ROCKET_JOB_US = 52 - ROCKET_KICK_US };

static const struct rcc_machine rocket = {
    RK3588,
    .mhz = 600, /* of the patched driver that was timed; the stock one stays at 200 */
    .submit_us = ROCKET_JOB_US + ROCKET_KICK_US,
    .marker_us = ROCKET_KICK_US,
    .next_task_us = ROCKET_KICK_US,
    .sync_bytes_per_us = 12500,
    .has_core_copies = true,
};

struct rcc_machine rcc_machine_for(enum rcc_target target)
{
    return target == RCC_TARGET_ROCKET ? rocket : rknpu;
}

/* Newton's method on basic operations alone: a library's cbrt may differ between hosts, and so would plans.
 */
static double cube_norm(double a, double b, double c)
{
    double sum = a * a * a + b * b * b + c * c * c, root = fmax(a, fmax(b, c));
    for (int i = 0; i < 6; i++)
        root = (2 * root + sum / (root * root)) / 3;
    return root;
}

double rcc_memory_us(const struct rcc_machine *machine, double read_bytes, double written_bytes)
{
    return (read_bytes + WRITE_WEIGHT * written_bytes) / machine->memory_bytes_per_us;
}

/* The fit to layers that Rockchip's runtime profiled has rates of its own. They are kept as ratios to a
 * matmul's, so that they follow a board's refit. */
#define CONV_READ_RATIO (11.5 / 10.3)
#define CONV_WRITE_RATIO (7 / 8.0)
#define CONV_LUT_RATIO (2.15 / 1.9)

/* A cycle takes one tap of one pixel through a block of channels and a group of filters, however few of them
 * are real. The zeros of a spread input are assumed to take as long as pixels. */
static struct rcc_task_cost map_conv_cost(const struct rcc_machine *machine, const struct rcc_task *task,
                                          double start_us, int busy_cores)
{
    const struct rcc_geometry *g = &task->geometry;
    int64_t pixels = rcc_m(g), written = rcc_written_channels(g, task->in);
    int64_t channels =
        task->a.form == RCC_PIXELS ? g->channels : rcc_round_up(g->channels, rcc_lanes(task->in));
    int64_t input = task->data_reuse ? 0 : rcc_npu_bytes(task->in, rcc_input_pixels(g) * channels);
    int64_t weights = task->weight_reuse ? 0 : rcc_weight_bytes(g, task->in);
    int64_t output = rcc_npu_bytes(task->out, pixels * rcc_round_up(g->filters, rcc_lanes(task->out)));
    int64_t stored = rcc_npu_bytes(task->out, pixels * written);
    /* In the profiles a fused residual takes no time of its own, so it only loads the DRAM. */
    int64_t operands =
        rcc_column_bytes(&task->epilogue) * written + (task->epilogue.combine == RCC_ALONE ? 0 : stored);
    int64_t passes =
        written / rcc_output_group(g, task->in) * (g->depthwise ? 1 : rcc_ceil_div(g->channels, RCC_K_BLOCK));
    double read_rate = machine->read_bytes_per_cycle * machine->mhz,
           share = machine->memory_bytes_per_us / busy_cores;
    double lut_us = task->epilogue.lut ? (double)(pixels * written) /
                                             (CONV_LUT_RATIO * machine->lut_elements_per_cycle * machine->mhz)
                                       : 0;
    struct rcc_task_cost cost = {
        .input_us = (double)input / fmin(CONV_READ_RATIO * read_rate, share),
        .mac_us = (double)(pixels * rcc_window_taps(&g->window) * passes) / machine->mhz,
        .weight_us = (double)weights / fmin(read_rate, share),
        .output_us =
            fmax(lut_us, (double)output / (CONV_WRITE_RATIO * machine->write_bytes_per_cycle * machine->mhz)),
        .memory_us = rcc_memory_us(machine, (double)(input + weights + operands), (double)stored),
        .macs = pixels * rcc_window_taps(&g->window) * rcc_round_up(g->channels, rcc_lanes(task->in)) *
                (g->depthwise ? 1 : g->filters),
        .dram_bytes = input + weights + operands + stored,
    };
    cost.total_us = start_us + fmax(cost.input_us + fmax(cost.mac_us, fmax(cost.weight_us, cost.output_us)),
                                    busy_cores * cost.memory_us);
    return cost;
}

/* Busy cores mostly run like tasks at once, so each gets an equal share of the DRAM. */
struct rcc_task_cost rcc_task_cost(const struct rcc_machine *machine, const struct rcc_task *task,
                                   int busy_cores)
{
    struct rcc_task_cost cost = {0};
    int64_t features = rcc_input_pixels(&task->geometry) * task->geometry.channels;
    int64_t output = rcc_npu_bytes(task->out, rcc_m(&task->geometry) * rcc_n(&task->geometry));
    int64_t operand = task->epilogue.combine == RCC_ALONE ? 0
                      : task->x_per_channel               ? output / rcc_m(&task->geometry)
                                                          : output;
    double start_us = machine->next_task_us + (task->loads_lut ? machine->lut_load_us : 0);
    if (task->kind == RCC_KIND_CONV && rcc_is_on_maps(task))
        return map_conv_cost(machine, task, start_us, busy_cores);
    double lut_us = task->epilogue.lut ? (double)(rcc_m(&task->geometry) * rcc_n(&task->geometry)) /
                                             (machine->lut_elements_per_cycle * machine->mhz)
                                       : 0;
    if (task->kind != RCC_KIND_CONV) {
        /* The PPU is taken to read as fast as a standalone task. */
        int64_t read = rcc_npu_bytes(task->kind == RCC_KIND_POOL ? task->in : task->out, features);
        cost.dram_bytes = read + operand + output;
        cost.memory_us = rcc_memory_us(machine, (double)(read + operand), (double)output);
        double crowding = task->epilogue.lut ? 1 : fmax(1, busy_cores / STREAM_GAIN);
        cost.output_us =
            fmax(lut_us, crowding * (double)read / (machine->stream_bytes_per_cycle * machine->mhz));
        if (task->kind == RCC_KIND_POOL)
            cost.output_us = fmax(cost.output_us, (double)(rcc_m(&task->geometry) * rcc_n(&task->geometry)) /
                                                      (POOL_RESULTS_PER_CYCLE * machine->mhz));
        cost.total_us = start_us + fmax(cost.output_us, busy_cores * cost.memory_us);
        return cost;
    }
    operand += rcc_column_bytes(&task->epilogue) * rcc_n(&task->geometry);
    int64_t input = task->data_reuse ? 0 : rcc_npu_bytes(task->in, features);
    int64_t weights =
        task->weight_reuse ? 0 : rcc_npu_bytes(task->in, rcc_k(&task->geometry) * rcc_n(&task->geometry));
    double read_rate =
        fmin(machine->read_bytes_per_cycle * machine->mhz, machine->memory_bytes_per_us / busy_cores);
    cost.macs = rcc_m(&task->geometry) * rcc_k(&task->geometry) * rcc_n(&task->geometry);
    cost.dram_bytes = input + weights + operand + output;
    cost.input_us = (double)input / read_rate;
    cost.weight_us = (double)weights / read_rate;
    cost.mac_us = (double)cost.macs / ((double)(RCC_K_BLOCK * rcc_filter_group(task->in)) * machine->mhz);
    cost.output_us = fmax(lut_us, (double)output / (machine->write_bytes_per_cycle * machine->mhz));
    cost.memory_us = rcc_memory_us(machine, (double)(input + weights + operand), (double)output);
    cost.total_us = start_us + fmax(cost.input_us + cube_norm(cost.mac_us, cost.weight_us, cost.output_us),
                                    busy_cores * cost.memory_us);
    return cost;
}

double rcc_sync_us(const struct rcc_machine *machine, double bytes)
{
    return machine->sync_call_us + bytes / machine->sync_bytes_per_us +
           (machine->has_core_copies ? bytes / machine->memcpy_bytes_per_us : 0);
}
