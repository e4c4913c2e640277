/* The cost model against the times that others measured on boards. */
#pragma once

#include "tests/support/tsv.h"

/* Each error is |modelled / measured - 1|. */
struct test_model_errors {
    size_t rows;
    double median, ninth_decile, worst;
};

#define TEST_MEDIAN_ERROR_TARGET 0.10
#define TEST_NINTH_DECILE_ERROR_TARGET 0.30

/* Over the rows of timings.tsv that the model covers. Gives no rows after reporting. */
struct test_model_errors test_model_errors(struct rcc_ctx *ctx, const char *silicon_dir);

#define TEST_CONV_MEDIAN_ERROR_TARGET 0.12

/* Over the layers of conv-timings.tsv with this op, from the sources that the formula was fitted to. A NULL
 * type is any. */
struct test_model_errors test_layer_model_errors(struct rcc_ctx *ctx, const char *silicon_dir, const char *op,
                                                 const char *type);
