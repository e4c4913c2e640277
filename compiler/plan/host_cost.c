/* The cost of host steps. The ratios to memcpy were measured with `tests/bench/run.sh host` on x86-64 with
 * AVX2, and are taken to hold on the board's Cortex-A76. */
#include <math.h>

#include "compiler/plan/cost.h"

enum access { ALONG_ROWS, ACROSS_ROWS, SCATTERED };

/* Times a memcpy that reads and writes as many bytes in all. */
static const double access_ratios[] = {[ALONG_ROWS] = 1.8, [ACROSS_ROWS] = 3.2, [SCATTERED] = 31};

/* Instructions are in times a memcpy of this many bytes for each element. */
enum { UNIT_BYTES = 2 };

/* The elements times instructions that the runtime gives a thread at a time. */
enum { THREAD_WORK = 1 << 16 };

static double instruction_ratio(const struct rcc_instruction *instruction)
{
    switch (instruction->opcode) {
    case RCC_HOST_MUL:
        return rcc_dtypes[instruction->dtype].is_float ? 0.7 : 39;
    case RCC_HOST_DIV:
        return rcc_dtypes[instruction->dtype].is_float ? 1.8 : 39;
    case RCC_HOST_SQRT:
        return 2.4;
    case RCC_HOST_EXP:
    case RCC_HOST_SIGMOID:
    case RCC_HOST_TANH:
    case RCC_HOST_ERF:
        return 6;
    case RCC_HOST_ERFC:
        return 7.5;
    case RCC_HOST_LOG:
    case RCC_HOST_SOFTPLUS:
        return 11;
    case RCC_HOST_POW:
        return 36;
    case RCC_HOST_WORD:
    case RCC_HOST_BITS:
    case RCC_HOST_MOD:
    case RCC_HOST_SIN:
    case RCC_HOST_COS: /* one element at a time, as an integer division is */
        return 39;
    case RCC_HOST_ROW_MAX:
        return 1.2;
    /* These three share passes with their stores, so each is its whole step at 512x768 less the other parts.
     */
    case RCC_HOST_RMSNORM:
        return 2.8;
    case RCC_HOST_LAYERNORM:
        return 2.2;
    case RCC_HOST_SOFTMAX:
        return 4.5;
    default: /* one vector instruction, as a float multiply is */
        return 0.7;
    }
}

struct effort {
    double copied;  /* the bytes of a memcpy that takes as long as one thread does */
    double traffic; /* bytes read and written */
    double work;    /* as in THREAD_WORK */
};

static double effort_us(const struct rcc_machine *machine, struct effort effort)
{
    double threads = fmax(1, fmin(machine->host_threads, floor(effort.work / THREAD_WORK)));
    return machine->host_step_us + (threads > 1 ? machine->thread_wake_us : 0) +
           fmax(effort.copied / machine->memcpy_bytes_per_us / threads,
                effort.traffic / machine->memory_bytes_per_us);
}

double rcc_host_pass_us(const struct rcc_machine *machine, double bytes, double ratio)
{
    return effort_us(machine, (struct effort){bytes / 2 * ratio, bytes, bytes / UNIT_BYTES});
}

/* Sets of dimensions have a bit for each. */
static unsigned moving_dims(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    unsigned dims = 0;
    for (int d = 0; d < step->rank; d++)
        if (step->dims[d] > 1 && (operand->row_step[d] || operand->col_step[d]))
            dims |= 1U << d;
    return dims;
}

static double elements_in(const struct rcc_host_step *step, unsigned dims)
{
    double elements = 1;
    for (int d = 0; d < step->rank; d++)
        if (dims >> d & 1)
            elements *= (double)step->dims[d];
    return elements;
}

/* A value is computed once if it is the same in every row, and once a row if it is the same along one. */
static double evaluations(const struct rcc_host_step *step, unsigned dims)
{
    unsigned row = 1U << (step->rank - 1);
    return elements_in(step, dims & ~row ? dims | (row - 1) : dims);
}

static enum access access_of(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    unsigned dims = moving_dims(step, operand);
    for (int d = step->rank - 1; d >= 0; d--)
        if (dims >> d & 1 && operand->col_step[d] == 1 && !operand->row_step[d])
            return dims >> d == 1 ? ALONG_ROWS : ACROSS_ROWS;
    return SCATTERED;
}

static void add_access(struct effort *effort, const struct rcc_host_step *step,
                       const struct rcc_operand *operand, unsigned dims)
{
    double size = rcc_dtypes[operand->dtype].size;
    effort->copied += evaluations(step, dims) * size / 2 * access_ratios[access_of(step, operand)];
    effort->traffic += elements_in(step, dims) * (operand->is_nibbles ? 0.5 : size);
}

/* The dimensions over which instruction i does its work, given those that earlier values vary over. */
static unsigned dims_worked(const struct rcc_host_step *step, size_t i, const unsigned *value_dims)
{
    const struct rcc_instruction *instruction = &step->instructions[i];
    const struct rcc_opcode_info *info = &rcc_opcodes[instruction->opcode];
    unsigned dims = instruction->opcode == RCC_HOST_POSITION ? 1U << instruction->integer : 0;
    if (info->class == RCC_CLASS_MEMORY)
        dims = moving_dims(step, &step->operands[instruction->operand]);
    for (int s = 0; s < info->sources; s++)
        dims |= value_dims[instruction->sources[s]];
    return dims;
}

/* The caller's thread clears alone, and a clear moves half the bytes that a copy does. */
static double clears_us(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    double bytes = 0;
    for (size_t i = 0; i < step->clear_count; i++)
        bytes += (double)(step->clears[i].length * step->clears[i].count);
    return bytes / 2 / machine->memcpy_bytes_per_us;
}

double rcc_host_step_us(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    struct effort effort = {.work = elements_in(step, ~0U) * (double)step->instruction_count};
    unsigned value_dims[RCC_MAX_STEP_INSTRUCTIONS];
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *instruction = &step->instructions[i];
        enum rcc_opcode_class class = rcc_opcodes[instruction->opcode].class;
        unsigned dims = dims_worked(step, i, value_dims);
        if (class == RCC_CLASS_MEMORY)
            add_access(&effort, step, &step->operands[instruction->operand], dims);
        else
            effort.copied += evaluations(step, dims) * UNIT_BYTES * instruction_ratio(instruction);
        value_dims[i] = class == RCC_CLASS_REDUCE ? dims & ~(1U << (step->rank - 1)) : dims;
    }
    return clears_us(machine, step) + effort_us(machine, effort);
}
