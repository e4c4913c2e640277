/* Convolutions for the simulator's tests: words, data and a plain reference that owe nothing to the emitter.
 */
#pragma once

#include "ir/verify/verify.h"
#include "tests/support/sim_rig.h"

/* Along y or along x. The task computes `count` outputs from `first`; a count of 0 is all of them. */
struct test_axis {
    int in, out, size, stride, dilation, pad, spread;
    int first, count;
};

struct test_layer {
    int type; /* TEST_F16 or TEST_I8, in and out */
    bool depthwise, packed;
    int channels, filters;
    struct test_axis y, x;
    int limit; /* of a clamp from 0, or 0 for none */
    uint64_t seed;

    /* int8 only. */
    uint32_t pad_value;
    bool per_channel;
    int shifts[2]; /* per channel: of products from 0 up, and of negative ones */
    int output_shift;
};

/* With a square window and map, padding that keeps the size, and a stride of 1. */
struct test_layer test_square_layer(int type, int side, int channels, int filters, int size);

/* The maps are at RIG_A and RIG_C, the weights at RIG_W and the bias table at RIG_X. The data banks are as
 * few as hold the features. */
struct test_task test_layer_task(const struct test_layer *layer);
void test_layer_fill(const struct rig *rig, const struct test_layer *layer);

struct rcc_verdict test_verify_task(const struct test_task *task);

double test_layer_expected(const struct test_layer *layer, int filter, int y, int x);
double test_layer_found(const struct rig *rig, const struct test_layer *layer, int filter, int y, int x);
/* Fails the test unless all that the task computes is as expected. */
void test_layer_compare(const struct rig *rig, const struct test_layer *layer);
