/* Tasks that have hung boards, and that an earlier release could write into a bundle. The verifier reports
 * what the runtime refuses, so both ask here. The planner and the simulator have their own rules. */
#pragma once

#include "ir/hw/regs.h"

enum rcc_hang { RCC_NO_HANG, RCC_HANG_WEIGHT_BANKS, RCC_HANG_WIDE_POOL, RCC_HANG_UNREAD_ROW };

typedef int64_t rcc_field_reader(const void *task, enum rcc_field field);

enum rcc_hang rcc_known_hang(uint32_t enable, rcc_field_reader *read, const void *task);

/* A phrase about the task, as in "it pools ...". */
const char *rcc_hang_cause(enum rcc_hang hang);
