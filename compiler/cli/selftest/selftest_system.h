/* What Linux says about the board. Each is "unknown" where it says nothing. */
#pragma once

#include "ir/base/arena.h"
#include "regcc/runtime.h"

const char *rcc_driver_version(struct rcc_arena *arena, regcc_driver driver);

/* The last of the device tree's strings, which is the most general. */
const char *rcc_soc_name(struct rcc_arena *arena);
