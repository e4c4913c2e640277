/* The state of the lowering, and how it makes storages and kernels. */
#pragma once

#include "compiler/curves/curve_design.h"
#include "compiler/curves/extents.h"
#include "compiler/lower/lower.h"
#include "ir/base/map.h"

#define RCC_RULED_OUT "the board file rules out a recipe that it needs"

struct rcc_lowering {
    struct rcc_ctx *ctx;
    struct rcc_search *search;
    struct rcc_map constants;  /* by content or origin, over all entry points */
    struct rcc_map states;     /* by name: its type and layout, the same in all entry points */
    struct rcc_map tables;     /* the constants that a gather reads */
    struct rcc_map row_counts; /* by a matmul's name: its rows in each entry point */
    struct rcc_map curves;     /* by function and range, over all entry points */
    double *wanted;            /* room for the values of the curve being designed */
    struct rcc_map map_facts;  /* by storage; see maps.h */
    struct rcc_range_facts facts;
    size_t kernel_count; /* over all entry points */

    const struct rcc_graph *graph;
    struct rcc_program *program;
    const struct rcc_interval *intervals; /* by node */
    const struct rcc_value_extent *extents;
    struct rcc_placement *placements;
    struct rcc_guard *guards;
    struct rcc_view *values;     /* by node; no storage after an error */
    struct rcc_map copies;       /* conversions already made, by what was asked for */
    const struct rcc_node *node; /* being lowered */
};

static inline struct rcc_view rcc_operand_value(const struct rcc_lowering *l, int index)
{
    return l->values[l->node->inputs[index]->id];
}

static inline enum rcc_dtype rcc_stream_dtype(enum rcc_dtype dtype)
{
    return dtype == RCC_F32 ? RCC_F16 : dtype;
}

static inline void rcc_count_npu_macs(struct rcc_lowering *l, const struct rcc_node *product)
{
    l->program->macs += rcc_macs_of(product);
    l->program->npu_macs += rcc_macs_of(product);
}

/* storage.c */
struct rcc_storage *rcc_new_storage(struct rcc_lowering *l, enum rcc_arrangement arrangement,
                                    enum rcc_dtype dtype, int64_t batches, int64_t rows, int64_t cols);
struct rcc_view rcc_new_dense(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape);
/* Matrices for a task to write, with rows `stored_cols` long. */
struct rcc_view rcc_new_result(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape,
                               int64_t stored_cols);
struct rcc_view rcc_constant_view(struct rcc_lowering *l, const struct rcc_constant *constant);
/* True if the view is one constant number, however often it is repeated. */
bool rcc_view_scalar(const struct rcc_view *view, double *out_value);
struct rcc_kernel *rcc_new_kernel(struct rcc_lowering *l, enum rcc_kind kind);
/* The last kernel fills `storage` from constants, so it runs when the bundle is loaded. */
void rcc_run_last_kernel_at_load(struct rcc_lowering *l, struct rcc_storage *storage);
/* A kernel costs about the memory of a node, so they share a limit. Passing it is reported. */
bool rcc_has_too_many_kernels(const struct rcc_lowering *l);
