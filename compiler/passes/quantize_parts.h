/* What the parts of the quantiser share. */
#pragma once

#include "compiler/passes/quantize.h"

struct rcc_layer {
    const char *name;
    const struct rcc_constant *source;
    int channel_axis; /* of `source`: the one that becomes the result's columns */
    int64_t k, n;
    bool is_tied;            /* a gather reads the same weights */
    const char *kept_reason; /* NULL for a layer in int8 */
    double error;            /* relative to its result */

    struct rcc_layer_group *group;
    double *scales; /* for each channel, of the smoothed weights */
    const struct rcc_constant *int8;
};

/* Layers that read one tensor, in any entry point. They share its quantised copy. */
struct rcc_layer_group {
    RCC_VEC(struct rcc_layer *) layers;
    double *smoothing;   /* for each k: weights are multiplied by it, and activations divided. May be NULL */
    double static_scale; /* of the smoothed activations; 0 if each row finds its own at run time */
};

/* A matmul's columns are channels first, first + step, .. of its layer. */
struct rcc_layer_use {
    struct rcc_layer *layer;
    int64_t first, step;
};

struct rcc_quantizer {
    struct rcc_ctx *ctx;
    const struct rcc_quantize_options *options;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    struct rcc_layer_use **uses; /* by graph and id: for the matmuls of layers, and gathers from tied ones */
    RCC_VEC(struct rcc_layer *) layers;
    RCC_VEC(struct rcc_layer_group *) groups;
};

/* Fills `uses`, `layers` and `groups`, and keeps in fp16 what is named or cannot be quantised. */
bool rcc_find_layers(struct rcc_quantizer *q);

/* Sets layer->scales, which the caller allocates, to each channel's largest smoothed magnitude over 127.
 * Returns false if a weight is not finite. */
bool rcc_find_weight_scales(struct rcc_arena *arena, struct rcc_layer *layer, const double *smoothing);
/* Sets layer->int8 from its scales and its group's smoothing. */
void rcc_make_int8_weights(struct rcc_arena *arena, struct rcc_layer *layer);
/* The root mean square of a channel's rounding errors over that of its weights, for a spread of channels. */
double rcc_weight_error(const struct rcc_layer *layer);

/* Returns NULL after reporting. */
const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index);
