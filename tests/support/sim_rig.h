/* A simulator with one mapping, for cmocka tests. */
#pragma once

#include "runtime/sim/sim.h"
#include "tests/support/sim_task.h"
#include "tests/support/support.h"

/* Addresses of the regions, in one mapping that ends at RIG_END. */
enum {
    RIG_COMMANDS = 0x100000,
    RIG_A = 0x110000,
    RIG_X = 0x180000,
    RIG_C = 0x200000,
    RIG_W = 0x280000,
    RIG_END = 0x800000
};

struct rig {
    struct rcc_sim *sim;
    struct rcc_sim_space *space;
    uint8_t *memory;
    int core;
    struct rcc_sim_start start; /* set by rig_link */
    struct rcc_sim_result result;
};

/* `*state` is a struct rig, with zeroed memory. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(function) cmocka_unit_test_setup_teardown(function, rig_set_up, rig_tear_down)

void *rig_at(const struct rig *rig, uint32_t address);
void rig_put(const struct rig *rig, uint32_t address, int type, int64_t index, double value);
double rig_get(const struct rig *rig, uint32_t address, int type, int64_t index);

/* Writes a chain, last task first in memory, so that only the links lead through it. */
void rig_link(struct rig *rig, const struct test_task *tasks, int count);
enum rcc_sim_reason rig_start(struct rig *rig);
/* Both, failing the test at a stop. */
void rig_run(struct rig *rig, const struct test_task *tasks, int count);
/* Both, failing the test unless the last task stops for this reason and register. */
void rig_expect_stop(struct rig *rig, const struct test_task *tasks, int count, enum rcc_sim_reason reason,
                     enum rcc_reg reg);
