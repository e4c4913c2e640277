/* Gauss-Newton on the logarithms of the constants and of the times, so that every error is relative. */
#include "compiler/cost/cost_fit.h"

#include <math.h>
#include <stdlib.h>

#include "compiler/cost/price.h"
#include "ir/base/numbers.h"

enum { COUNT = RCC_COST_CONSTANT_COUNT, ROUNDS = 60, SWEEPS = 200 };

#define MEMBER(name) #name, offsetof(struct rcc_machine, name)

/* The runtime sets timeouts and refuses overlong jobs by the tasks' modelled times, so no fit may move them
 * far. */
const struct rcc_cost_constant rcc_cost_constants[COUNT] = {
    {MEMBER(mhz), 100, 1500},
    {MEMBER(submit_us), 1, 5000},
    {MEMBER(next_task_us), 0.1, 1000},
    {MEMBER(read_bytes_per_cycle), 2, 24},
    {MEMBER(write_bytes_per_cycle), 1, 20},
    {MEMBER(stream_bytes_per_cycle), 0.5, 10},
    {MEMBER(lut_elements_per_cycle), 0.2, 5},
    {MEMBER(lut_load_us), 0.5, 500},
    {MEMBER(memory_bytes_per_us), 3000, 60000},
    {MEMBER(memcpy_bytes_per_us), 500, 60000},
    {MEMBER(sync_bytes_per_us), 100, 1000000},
    {MEMBER(host_step_us), 0.05, 500},
    {MEMBER(sync_call_us), 0.05, 500},
};

/* An error past this counts in proportion and not squared, so that one disturbed timing bends little. */
#define OUTLIER 0.05
/* The pull of the starting constants, as a share of one timing's. */
#define PRIOR 0.001
/* No constant moves further in a round: the model's maxima make a slope hold only nearby. */
#define LONGEST_STEP 0.3
#define NUDGE 0.01

double rcc_cost_constant(const struct rcc_machine *machine, int index)
{
    size_t offset = rcc_cost_constants[index].offset;
    return offset == offsetof(struct rcc_machine, submit_us)
               ? rcc_barrier_us(machine)
               : *(const double *)((const char *)machine + offset);
}

void rcc_set_cost_constant(struct rcc_machine *machine, int index, double value)
{
    *(double *)((char *)machine + rcc_cost_constants[index].offset) = value;
    if (rcc_cost_constants[index].offset == offsetof(struct rcc_machine, submit_us))
        machine->handoff_us = 0;
}

double rcc_timing_model_us(struct rcc_arena *arena, const struct rcc_machine *machine,
                           const struct rcc_timing *timing)
{
    struct rcc_entry *entry = timing->schedule->entries.items;
    rcc_price_stages(arena, machine, timing->schedule, entry);
    return entry->note.modelled_us;
}

struct equations {
    double left[COUNT][COUNT], right[COUNT];
};

static void add_timing(struct rcc_arena *arena, struct equations *equations,
                       const struct rcc_machine *machine, const struct rcc_timing *timing)
{
    double modelled = rcc_timing_model_us(arena, machine, timing), slopes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        struct rcc_machine nudged = *machine;
        rcc_set_cost_constant(&nudged, i, rcc_cost_constant(machine, i) * exp(NUDGE));
        slopes[i] = log(rcc_timing_model_us(arena, &nudged, timing) / modelled) / NUDGE;
    }
    double error = log(timing->us / modelled), weight = OUTLIER / fmax(OUTLIER, fabs(error));
    for (int i = 0; i < COUNT; i++) {
        equations->right[i] += weight * slopes[i] * error;
        for (int j = 0; j < COUNT; j++)
            equations->left[i][j] += weight * slopes[i] * slopes[j];
    }
}

/* Gauss-Seidel, with each unknown kept within its limits. */
static void step(const struct equations *equations, struct rcc_machine *machine)
{
    double moves[COUNT] = {0};
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 0; i < COUNT; i++) {
            double rest = equations->right[i], value = rcc_cost_constant(machine, i);
            for (int j = 0; j < COUNT; j++)
                rest -= j == i ? 0 : equations->left[i][j] * moves[j];
            double least = fmax(-LONGEST_STEP, log(rcc_cost_constants[i].low / value));
            double most = fmin(LONGEST_STEP, log(rcc_cost_constants[i].high / value));
            moves[i] = fmax(least, fmin(most, rest / equations->left[i][i]));
        }
    for (int i = 0; i < COUNT; i++) {
        double value = rcc_cost_constant(machine, i) * exp(moves[i]);
        rcc_set_cost_constant(machine, i,
                              fmax(rcc_cost_constants[i].low, fmin(rcc_cost_constants[i].high, value)));
    }
}

double rcc_fit_costs(struct rcc_arena *arena, struct rcc_machine *machine, const struct rcc_timing *timings,
                     size_t count)
{
    for (int i = 0; i < COUNT; i++) /* so that a nudge changes one thing only */
        rcc_set_cost_constant(machine, i, rcc_cost_constant(machine, i));
    const struct rcc_machine start = *machine;
    for (int round = 0; round < ROUNDS; round++) {
        struct equations equations = {0};
        for (int i = 0; i < COUNT; i++) {
            equations.left[i][i] = PRIOR;
            equations.right[i] = PRIOR * log(rcc_cost_constant(&start, i) / rcc_cost_constant(machine, i));
        }
        for (size_t t = 0; t < count; t++)
            add_timing(arena, &equations, machine, &timings[t]);
        step(&equations, machine);
    }
    double *errors = RCC_NEW_ARRAY(arena, double, count);
    for (size_t t = 0; t < count; t++)
        errors[t] = fabs(rcc_timing_model_us(arena, machine, &timings[t]) / timings[t].us - 1);
    qsort(errors, count, sizeof *errors, rcc_compare_doubles);
    return errors[count / 2];
}
