/* The cost model. Every time is modelled, in microseconds; none is measured on a board by this project. */
#pragma once

#include "ir/bundle/records.h"
#include "ir/schedule/task.h"

struct rcc_machine {
    double mhz;
    double submit_us;    /* to start a job and wait for it */
    double marker_us;    /* the part of submit_us that the marker task of each job takes */
    double handoff_us;   /* for each stage with jobs: to wake the threads that submit, and then the caller */
    double next_task_us; /* for each task of a job */
    double read_bytes_per_cycle, write_bytes_per_cycle, stream_bytes_per_cycle; /* of one core */
    double lut_elements_per_cycle, lut_load_us;
    double memory_bytes_per_us; /* that the cores and the host can read together */
    double memcpy_bytes_per_us; /* of one host thread; all of its work speeds up and slows down with this */
    int host_threads;
    double host_step_us, thread_wake_us;
    double sync_call_us, sync_bytes_per_us;
    bool has_core_copies; /* each core has buffers of its own: a transfer is a copy, and a sync takes a whole
                           * piece
                           */
};

/* A narrower target is priced for its own driver, and `any` for rknpu. */
struct rcc_machine rcc_machine_for(enum rcc_target target);

struct rcc_task_cost {
    double input_us, mac_us, weight_us, output_us;
    double memory_us; /* that it would take with the DRAM to itself, and no other limit */
    double total_us;
    int64_t macs, dram_bytes;
};

struct rcc_task_cost rcc_task_cost(const struct rcc_machine *machine, const struct rcc_task *task,
                                   int busy_cores);

/* What the DRAM needs for these bytes, whoever moves them. */
double rcc_memory_us(const struct rcc_machine *machine, double read_bytes, double written_bytes);

/* What one more stage of jobs costs, before its tasks and syncs. */
static inline double rcc_barrier_us(const struct rcc_machine *machine)
{
    return machine->handoff_us + machine->submit_us;
}

/* Handing one range of `bytes` between the host and a core. With copies for each core, as if its buffer held
 * nothing else.
 */
double rcc_sync_us(const struct rcc_machine *machine, double bytes);

/* A host step that a search has yet to make: it sums `terms` tensors along rows, applies `opcode` in f32
 * `repeats` times, and stores. */
struct rcc_host_pass {
    double rows, cols;
    enum rcc_dtype from, to;
    int64_t terms;
    enum rcc_opcode opcode;
    int64_t repeats;
};

double rcc_host_pass_us(const struct rcc_machine *machine, struct rcc_host_pass pass);

/* A layout change. */
static inline double rcc_host_copy_us(const struct rcc_machine *machine, enum rcc_dtype dtype,
                                      double elements)
{
    return rcc_host_pass_us(machine, (struct rcc_host_pass){1, elements, dtype, dtype, .terms = 1});
}

struct rcc_step_cost {
    double cycles;    /* of all its threads, with no cache misses */
    double memory_us; /* as for a task */
    double total_us;
};

struct rcc_step_cost rcc_step_cost(const struct rcc_machine *machine, const struct rcc_host_step *step);

static inline double rcc_host_step_us(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    return rcc_step_cost(machine, step).total_us;
}

/* The RK3588's Cortex-A76, from which a board's fitted memcpy rate scales the host. */
enum { RCC_HOST_MHZ = 2300, RCC_MEMCPY_BYTES_PER_US = 13400 };
