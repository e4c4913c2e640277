/* Integer ops whose values lie in int8 maps. */
#pragma once

#include "compiler/lower/int_layer.h"

/* lower_int_conv.c. The first finds the tasks for a requantize of a convolution. The second makes one of the
 * layers that `node` reads do its work too, if the node is an add or a look-up. Both return false if there
 * are no such tasks. */
bool rcc_place_int_layer(struct rcc_lowering *l, const struct rcc_node *node);
bool rcc_fuse_into_int_layer(struct rcc_lowering *l, const struct rcc_node *node);
struct rcc_view rcc_lower_int_layer(struct rcc_lowering *l);

/* lower_int_sums.c. The i32 sums of a convolution that no requantize has taken in. */
struct rcc_view rcc_lower_int_sums(struct rcc_lowering *l);

/* lower_int_stream.c. The first returns NULL if standalone tasks can compute the node, otherwise why not. */
const char *rcc_int_stream_obstacle(struct rcc_lowering *l, const struct rcc_node *node);
struct rcc_view rcc_lower_int_stream(struct rcc_lowering *l);
/* Bounds that no epilogue took, as a maximum and a minimum. */
bool rcc_can_bound_maps(const struct rcc_lowering *l);
struct rcc_view rcc_bound_map(struct rcc_lowering *l, struct rcc_view map, struct rcc_int8_result bounds);
/* The entries of a look-up, from that of -128 on. */
const int8_t *rcc_table_values(struct rcc_arena *arena, const struct rcc_node *gather);
