/* What an instance needs for its runs. */
#pragma once

#include "runtime/instance.h"

/* Needs the instance's queue. NULL if memory or threads run out. */
struct rcc_lanes *rcc_lanes_for(regcc_instance *instance);

/* The one that its next run will follow. */
const struct rcc_order *rcc_order_of(const regcc_instance *instance);
