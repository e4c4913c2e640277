/* A replay case: the memory and submits that the NPU sees, and what it must leave in memory. */
#pragma once

#include "ir/base/dtype.h"
#include "ir/base/file.h"

struct rcc_case_buffer {
    const char *name;
    uint32_t iova;
    size_t size;
    struct rcc_bytes contents; /* the start of the buffer; the rest is zero */
};

struct rcc_case_task {
    uint32_t address;
    uint32_t words;          /* with the trailer */
    uint32_t interrupt_mask; /* on rocket, the driver's own */
    uint32_t enable_mask;    /* on rknpu */
};

struct rcc_case_submit {
    int core;
    bool ping_pong;
    int64_t stage; /* equal for submits that run together; -1 if not given */
    struct rcc_case_task *tasks;
    size_t task_count;
};

struct rcc_case_expect {
    size_t buffer, offset, count;
    enum rcc_dtype dtype;
    const uint8_t *values;
    const uint8_t *mask; /* a byte an element, 0 for a spare one; or NULL */
    double atol, rtol;
};

struct rcc_case {
    bool on_rocket; /* which starts each task itself; on rknpu the links lead from the first */
    struct rcc_case_buffer *buffers;
    struct rcc_case_submit *submits;
    struct rcc_case_expect *expects;
    size_t buffer_count, submit_count, expect_count;
};
