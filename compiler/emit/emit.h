/* From a schedule to a bundle. Nothing is decided here. */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/graph/graph.h"
#include "ir/schedule/schedule.h"

/* Every table, without the bytes of the constants. Returns NULL after reporting. */
struct rcc_bundle *rcc_emit_bundle(struct rcc_ctx *ctx, const struct rcc_schedule *schedule);

/* Reports, and returns true, if `path` is a file that the graph is read from. It may be NULL. */
bool rcc_overwrites_an_input(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *path);

/* Writes the file, packing the schedule's constants as they stream from their sources. */
bool rcc_write_bundle(struct rcc_ctx *ctx, const struct rcc_bundle *bundle,
                      const struct rcc_schedule *schedule, const char *path);
