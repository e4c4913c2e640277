/* What the parts of the quantiser share. */
#pragma once

#include "compiler/passes/quantize.h"

/* What calibration saw of a layer's left operand. */
struct rcc_activations {
    double *ranges;  /* for each k: the largest magnitude */
    double *moments; /* for each k: the sum of fourth powers, with each row scaled to a mean square of 1 */
    float *rows;     /* a random choice of those seen */
    double *results; /* for each of them: the sum of squares of its product */
    int64_t seen, kept;
    double *weight_energies; /* for each k: the sum of squares of its weights */
};

struct rcc_layer {
    const char *name;
    const struct rcc_constant *source;
    int channel_axis; /* of `source`: the one that becomes the result's columns */
    int64_t k, n;
    bool is_tied;            /* a gather reads the same weights */
    const char *kept_reason; /* NULL for a layer in int8 */
    struct rcc_activations activations;
    double error; /* relative to its result, on those activations */

    struct rcc_layer_group *group;
    double *scales; /* for each channel, of the smoothed weights */
    const struct rcc_constant *int8;
    struct rcc_layer_group *feeds; /* the group that reads its result through a link, or NULL */
};

/* Layers that read one tensor, in any entry point. They share its quantised copy. */
struct rcc_layer_group {
    RCC_VEC(struct rcc_layer *) layers;
    double *smoothing;   /* for each k: weights are multiplied by it, and activations divided. May be NULL */
    double static_scale; /* of the smoothed activations; 0 if each row finds its own at run time */
};

static inline double rcc_smoothing_at(const double *smoothing, int64_t k)
{
    return smoothing ? smoothing[k] : 1;
}

/* A matmul's columns are channels first, first + step, .. of its layer. */
struct rcc_layer_use {
    struct rcc_layer *layer;
    int64_t first, step;
};

static inline bool rcc_is_in_int8(const struct rcc_layer_use *use)
{
    return use->layer && !use->layer->kept_reason;
}

/* The value relu(product + bias), where the bias and the relu are optional. One task can give it in int8. */
struct rcc_link {
    const struct rcc_node *product;
    const struct rcc_constant *bias; /* one value, or one for each column */
    bool has_relu;
};

struct rcc_quantizer {
    struct rcc_ctx *ctx;
    const struct rcc_quantize_options *options;
    double error_budget;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    struct rcc_layer_use **uses; /* by graph and id: for the matmuls of layers, and gathers from tied ones */
    RCC_VEC(struct rcc_layer *) layers;
    RCC_VEC(struct rcc_layer_group *) groups;
};

/* Fills `uses`, `layers` and `groups`, and keeps in fp16 what is named or cannot be quantised. */
bool rcc_find_layers(struct rcc_quantizer *q);

/* False unless `value` is a link from all the channels of a layer in int8. */
bool rcc_find_link(const struct rcc_layer_use *uses, const struct rcc_node *value, struct rcc_link *out_link);

/* Runs the reference on the samples, and fills each layer's activations. Returns false after reporting. */
bool rcc_observe_samples(const struct rcc_quantizer *q, const struct rcc_samples *samples);
/* Chooses each group's smoothing and static scale from those, and sets each layer's error. */
void rcc_choose_activation_scales(const struct rcc_quantizer *q);

/* For each k, the sum of squares of its weights. */
double *rcc_weight_energies(struct rcc_arena *arena, const struct rcc_layer *layer);
/* Sets layer->scales, which the caller allocates, to each channel's largest smoothed magnitude over 127.
 * Returns false if a weight is not finite. */
bool rcc_find_weight_scales(struct rcc_arena *arena, struct rcc_layer *layer, const double *smoothing);
/* Raises the scales a little, so that a task's multipliers take the sums exactly to what layer->feeds reads.
 */
void rcc_fit_scales_to_multipliers(struct rcc_layer *layer);
/* Sets layer->int8 from its scales and its group's smoothing. */
void rcc_make_int8_weights(struct rcc_arena *arena, struct rcc_layer *layer);
/* The root mean square of a channel's rounding errors over that of its weights, for a spread of channels. */
double rcc_weight_error(const struct rcc_layer *layer);

/* Returns NULL after reporting. */
const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index);
