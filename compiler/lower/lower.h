/* From the graph to kernels. */
#pragma once

#include "compiler/cost/tiling.h"
#include "ir/kernel/kernels.h"

/* Gives a linked program for each graph, in a list.
 * Needs:  a search for three cores, whatever the options say: its choices of K slices change results.
 * Leaves: equal constants are one object, and a weight has the same K slices in every entry point.
 * Returns NULL after reporting each node that cannot be compiled. */
struct rcc_program *rcc_lower(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                              struct rcc_search *search);

/* Moves standalone tasks into the epilogue of the matmul before them, where a recipe allows and it pays.
 * Needs and leaves: linked kernels. */
void rcc_fuse_epilogues(struct rcc_ctx *ctx, struct rcc_program *program, struct rcc_search *search);

/* The same for a ReLU or a clamp on a map. */
void rcc_fuse_map_epilogues(struct rcc_ctx *ctx, struct rcc_program *program,
                            const struct rcc_search *search);

/* In a program with maps, drops each copy whose target the kernels before it can write themselves.
 * Needs and leaves: linked kernels. */
void rcc_forward_copies(struct rcc_ctx *ctx, struct rcc_program *program);

/* Merges host kernels that pass rows from one to the next, with no change to any result.
 * Needs and leaves: linked kernels. */
void rcc_fuse_host_kernels(struct rcc_ctx *ctx, struct rcc_program *program);

/* Gives each reader of an array its own kernel for the part that it takes, which can then be merged with it.
 * True if there was such an array. Needs and leaves: linked kernels. */
bool rcc_share_out_arrays(struct rcc_ctx *ctx, struct rcc_program *program);

/* Cuts matmuls and the host kernel that reads them into blocks of columns, where their overlap pays.
 * Needs and leaves: linked kernels. No fusion can follow. */
void rcc_cut_columns(struct rcc_ctx *ctx, struct rcc_program *program, struct rcc_search *search);

/* Cuts a host kernel that reads a concat of maps into one for each map. No fusion can follow.
 * Needs and leaves: linked kernels. */
void rcc_read_joined_maps(struct rcc_ctx *ctx, struct rcc_program *program);

/* Makes host programs on maps run along their atoms. No fusion can follow. */
void rcc_order_host_kernels(struct rcc_program *program);

/* Keeps each host kernel clear of the channels of a map that it does not use. No fusion can follow.
 * Needs and leaves: linked kernels. */
void rcc_part_images(struct rcc_ctx *ctx, struct rcc_program *program);

bool rcc_has_lowering(enum rcc_op op);
