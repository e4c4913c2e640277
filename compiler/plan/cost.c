/* The formula and its constants are a fit to timings that oRKLLM/ork-driver, gregordinary/rockchip-npu-notes
 * and wtwver/rk3588-matmul-bench published. */
#include "compiler/plan/cost.h"

#include <math.h>

#include "ir/base/numbers.h"

struct rcc_machine rcc_machine_for(enum rcc_target target)
{
    bool is_rocket = target == RCC_TARGET_ROCKET;
    return (struct rcc_machine){
        .mhz = 1000,
        .submit_us = is_rocket ? 52 : 35,
        .marker_us = is_rocket ? 46 : 0,
        .next_task_us = is_rocket ? 46 : 2.4,
        .read_bytes_per_cycle = 10.3,
        .write_bytes_per_cycle = 8,
        .stream_bytes_per_cycle = 4.2,
        .lut_elements_per_cycle = 1.9,
        .lut_load_us = 8, /* the middle of the 0 to 16 that a tiny layer gains with a sigmoid */
        .memory_bytes_per_us = 30000,
        .memcpy_bytes_per_us = 13400,
        .host_threads = 4,
        .host_step_us = 1,
    };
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

struct rcc_task_cost rcc_task_cost(const struct rcc_machine *machine, const struct rcc_task *task,
                                   int busy_cores)
{
    struct rcc_task_cost cost = {0};
    int64_t output = rcc_npu_bytes(task->out, task->m * task->n);
    int64_t operand = task->stage.combine == RCC_ALONE ? 0 : task->x_per_channel ? output / task->m : output;
    double start_us = machine->next_task_us + (task->loads_lut ? machine->lut_load_us : 0);
    double lut_us =
        task->stage.lut ? (double)(task->m * task->n) / (machine->lut_elements_per_cycle * machine->mhz) : 0;
    if (task->kind != RCC_TASK_MATMUL) {
        /* Nobody has timed the PPU, so it is taken to read as fast as a standalone task. */
        int64_t read = task->kind == RCC_TASK_POOL ? rcc_npu_bytes(task->in, task->a.span * task->n) : output;
        cost.dram_bytes = read + operand + output;
        cost.output_us = fmax(lut_us, (double)read / (machine->stream_bytes_per_cycle * machine->mhz));
        cost.total_us = start_us + cost.output_us;
        return cost;
    }
    operand += task->stage.requant.has_columns ? RCC_COLUMN_TABLE_BYTES * task->n : 0;
    int64_t input = task->data_reuse ? 0 : rcc_npu_bytes(task->in, task->m * task->k);
    int64_t weights = task->weight_reuse ? 0 : rcc_npu_bytes(task->in, task->k * task->n);
    double read_rate =
        fmin(machine->read_bytes_per_cycle * machine->mhz, machine->memory_bytes_per_us / busy_cores);
    cost.macs = task->m * task->k * task->n;
    cost.dram_bytes = input + weights + operand + output;
    cost.input_us = (double)input / read_rate;
    cost.weight_us = (double)weights / read_rate;
    cost.mac_us = (double)cost.macs / ((double)(RCC_K_BLOCK * rcc_kernel_group(task->in)) * machine->mhz);
    cost.output_us = fmax(lut_us, (double)output / (machine->write_bytes_per_cycle * machine->mhz));
    cost.total_us = start_us + cost.input_us + cube_norm(cost.mac_us, cost.weight_us, cost.output_us);
    return cost;
}

double rcc_host_pass_us(const struct rcc_machine *machine, double bytes, double ratio)
{
    double alone = bytes / 2 * ratio / machine->memcpy_bytes_per_us;
    return machine->host_step_us + fmax(alone / machine->host_threads, bytes / machine->memory_bytes_per_us);
}

double rcc_host_step_us(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    double bytes = 0;
    for (size_t i = 0; i < step->operand_count; i++) {
        const struct rcc_operand *operand = &step->operands[i];
        double elements = 1;
        for (int d = 0; d < step->rank; d++)
            if (operand->row_step[d] || operand->col_step[d] || operand->index_count)
                elements *= (double)step->dims[d];
        bytes += elements * rcc_dtypes[operand->dtype].size;
    }
    return rcc_host_pass_us(machine, bytes, 1 + 0.5 * (double)step->instruction_count);
}

double rcc_sync_us(const struct rcc_machine *machine, double bytes)
{
    return bytes / machine->memcpy_bytes_per_us;
}
