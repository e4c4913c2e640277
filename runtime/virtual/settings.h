/* What `regcc virtual` tells the library that it preloads. */
#pragma once

#include <stdint.h>

enum { RCC_VIRTUAL_EXIT_BROKEN_RULE = 86 };

/* Each number travels in decimal, in the environment variable REGCC_VIRTUAL_name, and is 0 if absent. */
#define RCC_VIRTUAL_NUMBERS(X)                                                    \
    X(rocket)     /* 1 for rocket, 0 for rknpu */                                 \
    X(strict)     /* 1 if a broken rule is fatal */                               \
    X(version)    /* major * 10000 + minor * 100 + patch; 0 for a stock rocket */ \
    X(seed)       /* of the order of cores */                                     \
    X(timed)      /* the multiple of its modelled time that a job takes */        \
    X(fail_call)  /* from 1 */                                                    \
    X(fail_errno) /* of that call */                                              \
    X(hang_job)   /* from 1 */                                                    \
    X(bad_field)  /* 1 + the enum rcc_field that --corrupt names, or 0 */         \
    X(bad_value)  /* of that field */                                             \
    X(deny)       /* 1 if the nodes may not be opened */                          \
    X(masked)     /* 1 if the device tree cannot be read */                       \
    X(no_npu)     /* 1 if only the display has nodes */                           \
    X(dma_heap)   /* 1 for the build of rknpu that makes /dev/rknpu */            \
    X(memory)     /* the most bytes in buffers at once, or 0 */                   \
    X(report)     /* 1 to print the counts at exit */

#define RCC_VIRTUAL_PREFIX "REGCC_VIRTUAL_"

struct rcc_virtual_settings {
#define RCC_VIRTUAL_FIELD(name) int64_t name;
    RCC_VIRTUAL_NUMBERS(RCC_VIRTUAL_FIELD)
#undef RCC_VIRTUAL_FIELD
    const char *soc; /* from REGCC_VIRTUAL_soc */
};
