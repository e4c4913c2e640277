/* Runs a case laid out as ONNX's own tests are: model.onnx, and test_data_set_0/{input,output}_N.pb. */
#pragma once

#include "tests/support/graph_run.h"

/* A float passes within this much of max(1, |expected|): eight roundings to fp16. Other types must be equal.
 */
#define TEST_ONNX_TOLERANCE (8 * 0x1p-11)

enum test_onnx_verdict { TEST_ONNX_PASSED, TEST_ONNX_REFUSED, TEST_ONNX_WRONG, TEST_ONNX_VERDICTS };

struct test_onnx_result {
    enum test_onnx_verdict verdict;
    const char *detail; /* the first reason for refusing, or the first wrong value */
    bool has_bound_inputs;
    struct test_build build; /* if it passed */
};

struct test_onnx_result test_run_onnx_case(struct rcc_ctx *ctx, const char *folder);
