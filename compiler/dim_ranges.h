/* The sizes that are compiled for a range such as N=1..512. */
#pragma once

#include "compiler/request.h"

/* A copy of the request in which each range lists its sizes, rising. */
const struct rcc_request *rcc_choose_range_sizes(struct rcc_arena *arena, const struct rcc_request *request);
