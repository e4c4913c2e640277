/* Chooses the blocks of columns in which matmuls hand their results to the host. More blocks hide more of one
 * side's time behind the other's, but each is a submit and reads the features again. */
#pragma once

#include "compiler/cost/cost.h"
#include "ir/kernel/kernels.h"

/* Matmuls, a host program that treats each of their columns alone, and perhaps a matmul that sums over those.
 */
struct rcc_handover {
    const struct rcc_host_program *host;
    double before_us, after_us;      /* of the matmuls, uncut */
    double feature_bytes;            /* that those before read */
    double weight_bytes;             /* of all of them */
    double taken_bytes, given_bytes; /* by the host, from the cores and back to them */
    int64_t slice;                   /* the columns that each K slice after it reads, or 0 */
    int64_t col_unit;                /* of one core's share */
};

static inline bool rcc_feeds_slices(const struct rcc_handover *handover, int64_t cols)
{
    return handover->slice && cols % handover->slice == 0;
}

struct rcc_column_block {
    int64_t cols;
    double us; /* from the first matmul's start to the last one's end */
};

/* The program on the first `cols` of its last dimension. */
double rcc_host_program_us(const struct rcc_machine *machine, const struct rcc_host_program *host,
                           int64_t cols);

double rcc_handover_us(const struct rcc_machine *machine, const struct rcc_handover *handover, int64_t cols);

struct rcc_column_block rcc_choose_column_block(const struct rcc_machine *machine,
                                                const struct rcc_handover *handover);
