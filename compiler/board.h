/* What `regcc selftest` found on one board, and the file that holds it. docs/selftest.md gives the format. */
#pragma once

#include "compiler/cost/cost.h"
#include "compiler/options.h"
#include "ir/base/diag.h"
#include "ir/schedule/recipes.h"

enum rcc_board_verdict {
    RCC_UNTESTED,
    RCC_PASSED,
    RCC_FAILED,  /* a wrong result */
    RCC_RUNNING, /* submitted, with no result yet. In a file that is read, the self-test never came back */
    RCC_HUNG,    /* that, a timeout or any other failure of the device */
    RCC_VERDICT_COUNT
};

extern const char *const rcc_verdict_names[RCC_VERDICT_COUNT];

/* The guards against overflow assume that these ops pass on infinities and NaNs, which nobody has measured.
 */
enum rcc_assumption {
    RCC_NO_ASSUMPTION,
    RCC_ASSUMED_SUMS,
    RCC_ASSUMED_DEPTHWISE,
    RCC_ASSUMED_RELU,
    RCC_ASSUMED_ADD_RELU,
    RCC_ASSUMED_ARITHMETIC,
    RCC_ASSUMED_MAX,
    RCC_ASSUMPTION_COUNT
};

extern const char *const rcc_assumption_names[RCC_ASSUMPTION_COUNT];

struct rcc_board_time {
    const char *name; /* of a recipe or a workload */
    double us;
};

struct rcc_board {
    const char *soc, *driver_version;     /* written for people, and not read back */
    RCC_VEC(struct rcc_board_time) times; /* nor are these */
    enum rcc_target driver;               /* RCC_TARGET_ANY for the simulator, which runs both */
    bool is_simulated;
    enum rcc_board_verdict verdicts[RCC_RECIPE_COUNT], assumptions[RCC_ASSUMPTION_COUNT];
    const char *last_workload; /* or NULL. Timing ends at the first workload that does not pass */
    enum rcc_board_verdict workload_verdict;
    const struct rcc_machine *costs; /* or NULL */
};

const char *rcc_board_driver_name(enum rcc_target driver);

/* A bit for each recipe with this verdict. */
uint64_t rcc_board_recipes(const struct rcc_board *board, enum rcc_board_verdict verdict);

/* The name of one that failed or hung, or NULL. */
const char *rcc_board_broken_assumption(const struct rcc_board *board);

/* These return false after reporting. The file is on the disk when the write returns. */
bool rcc_board_read(struct rcc_ctx *ctx, const char *path, struct rcc_board *out_board);
bool rcc_board_write(struct rcc_ctx *ctx, const char *path, const struct rcc_board *board);

/* Takes the verdicts and costs in options->board_file into `options`. */
bool rcc_board_apply(struct rcc_ctx *ctx, struct rcc_options *options);
