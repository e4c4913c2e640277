/* Restates an elementwise host program over another shape. */
#pragma once

#include "ir/kernel/kernels.h"

/* `own` is a view of the program that takes each element of a dense storage once, in any order. In the result
 * it has become `wanted`, another view of that storage, and the other views have followed. False if no steps
 * can express them. */
bool rcc_reindex(struct rcc_arena *arena, const struct rcc_host_program *host, const struct rcc_view *own,
                 const struct rcc_view *wanted, struct rcc_host_program *out_host);

/* The same program, with each dimension cut in two where its operand `index` would cross from one dimension
 * of `other`, a view of the same dense storage, to the next. */
struct rcc_host_program rcc_split_like(struct rcc_arena *arena, const struct rcc_host_program *host,
                                       size_t index, const struct rcc_view *other);
