/* A small decoder with state, whose weights can be spread over several address spaces. Its entry points take
 * one row and LAYERS_ROWS. */
#pragma once

#include "tests/support/graph_run.h"

enum { LAYERS_WIDTH = 128, LAYERS_ROWS = 4, LAYER_BYTES = LAYERS_WIDTH * LAYERS_WIDTH * 2, LAYERS = 6 };

struct test_build layers_build(struct rcc_ctx *ctx, int layers_in_a_domain);

/* The rows that each step of layers_decode gives. Every step but the third changes the entry point. */
struct layers_result {
    uint16_t y[5][LAYERS_ROWS * LAYERS_WIDTH];
};

/* Resets the state and decodes from it. It asserts nothing, so that threads may call it. */
regcc_status layers_decode(regcc_instance *instance, struct layers_result *out_result, regcc_error *error);
