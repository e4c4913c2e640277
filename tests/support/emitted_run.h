/* Emitted tasks, through the verifier and on the simulator. */
#pragma once

#include "tests/support/hand_task.h"
#include "tests/support/sim_rig.h"

/* The table of columns shares RIG_X with the second operand. What the task does not write stays as it is. */
void rig_run_emitted(struct rig *rig, const struct rcc_task *task);

/* Multiples of `step`, from -128 to 127 of them. */
void rig_fill(const struct rig *rig, uint32_t address, int type, int64_t count, double step);
