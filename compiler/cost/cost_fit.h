/* Refits the cost model's constants to times measured on one board. */
#pragma once

#include "compiler/cost/cost.h"
#include "ir/schedule/schedule.h"

enum { RCC_COST_CONSTANT_COUNT = 13 };

struct rcc_cost_constant {
    const char *name;
    size_t offset; /* in struct rcc_machine */
    double low, high;
};

extern const struct rcc_cost_constant rcc_cost_constants[RCC_COST_CONSTANT_COUNT];

/* A timing cannot tell a submit from the threads that are woken for it, so this `submit_us` holds both. */
double rcc_cost_constant(const struct rcc_machine *machine, int index);
void rcc_set_cost_constant(struct rcc_machine *machine, int index, double value);

/* One run of a schedule's first entry point. */
struct rcc_timing {
    struct rcc_schedule *schedule;
    double us;
};

/* Overwrites the schedule's modelled times. */
double rcc_timing_model_us(struct rcc_arena *arena, const struct rcc_machine *machine,
                           const struct rcc_timing *timing);

/* Starts from the constants in `machine`, and keeps those that the timings say nothing about. Returns the
 * median relative error that is left. */
double rcc_fit_costs(struct rcc_arena *arena, struct rcc_machine *machine, const struct rcc_timing *timings,
                     size_t count);
