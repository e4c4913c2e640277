/* The cost model. Every time is modelled, in microseconds; none is measured on a board by this project. */
#pragma once

#include "ir/bundle/records.h"
#include "ir/schedule/task.h"

struct rcc_machine {
    double mhz;
    double submit_us;    /* to start a job and wait for it */
    double marker_us;    /* the part of submit_us that the marker task of each job takes */
    double next_task_us; /* for each task of a job */
    double read_bytes_per_cycle, write_bytes_per_cycle, stream_bytes_per_cycle; /* of one core */
    double lut_elements_per_cycle, lut_load_us;
    double memory_bytes_per_us; /* for all cores, or for all host threads */
    double memcpy_bytes_per_us; /* of one host thread */
    int host_threads;
    double host_step_us, thread_wake_us;
    double sync_bytes_per_us;
    bool has_lanes; /* each core has buffers of its own: a transfer is a copy, and a sync takes a whole buffer
                     */
};

/* A narrower target is priced for its own driver, and `any` for rknpu. */
struct rcc_machine rcc_machine_for(enum rcc_target target);

struct rcc_task_cost {
    double input_us, mac_us, weight_us, output_us;
    double total_us;
    int64_t macs, dram_bytes;
};

struct rcc_task_cost rcc_task_cost(const struct rcc_machine *machine, const struct rcc_task *task,
                                   int busy_cores);

/* A pass that reads and writes `bytes` in all, and takes `ratio` times as long as a memcpy that does. */
double rcc_host_pass_us(const struct rcc_machine *machine, double bytes, double ratio);
double rcc_host_step_us(const struct rcc_machine *machine, const struct rcc_host_step *step);

/* Handing `bytes` between the host and a core. With lanes, as if their buffer held nothing else. */
double rcc_sync_us(const struct rcc_machine *machine, double bytes);
