/* What `regcc selftest` found on one board, and the file that holds it. docs/selftest.md gives the format. */
#pragma once

#include "ir/base/diag.h"
#include "ir/schedule/recipes.h"

enum rcc_verdict {
    RCC_UNTESTED,
    RCC_PASSED,
    RCC_FAILED,  /* a wrong result */
    RCC_RUNNING, /* submitted, with no result yet. In a file that is read, the self-test never came back */
    RCC_HUNG,    /* that, a timeout or any other failure of the device */
    RCC_VERDICT_COUNT
};

extern const char *const rcc_verdict_names[RCC_VERDICT_COUNT];

struct rcc_board {
    const char *soc, *driver, *driver_version; /* written for people, and not read back */
    bool is_simulated;
    enum rcc_verdict verdicts[RCC_RECIPE_COUNT];
};

/* A bit for each recipe with this verdict. */
uint64_t rcc_board_recipes(const struct rcc_board *board, enum rcc_verdict verdict);

/* Both return false after reporting. The file is on the disk when the write returns. */
bool rcc_board_read(struct rcc_ctx *ctx, const char *path, struct rcc_board *out_board);
bool rcc_board_write(struct rcc_ctx *ctx, const char *path, const struct rcc_board *board);
