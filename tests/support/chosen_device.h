/* For tests that run on the simulator by default, and on a driver when given the argument "driver". */
#pragma once

#include "tests/support/graph_run.h"

/* Gives NULL, after printing why, if the device cannot be opened. */
regcc_device *test_open_chosen_device(int argc, char **argv);

/* A compiled network that keeps three cores and the host busy, with one input, "x", and one output, "y". */
struct test_build test_build_small_network(struct rcc_ctx *ctx);
