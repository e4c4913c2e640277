/* What the parts of the quantiser share. */
#pragma once

#include "compiler/quantize/quantize.h"
#include "compiler/rewrite/rewrite.h"

/* Of rounding to whole steps. */
#define RCC_ROUNDING_VARIANCE (1.0 / 12)
/* The smoothing of a term whose weights are all zero. It all but removes the term, yet keeps a NaN. */
#define RCC_IGNORING_FACTOR 0x1p126

/* What the trial runs showed of a layer's left operand. */
struct rcc_activations {
    double *moments; /* for each k: the sum of fourth powers, with each row scaled to a result of length 1 */
    float *rows;     /* a random choice of those seen */
    double *results; /* for each of them: the sum of squares of its product */
    int64_t seen, kept;
};

/* A layer must do well on both, so that samples which miss a case do not take away what was right. */
enum rcc_row_source { RCC_MADE_UP, RCC_SAMPLED, RCC_ROW_SOURCES };

struct rcc_layer {
    const char *name;
    const struct rcc_constant *source;
    int channel_axis; /* of `source`: the one that becomes the result's columns */
    int64_t k, n;
    bool is_tied;            /* a gather reads the same weights */
    bool table_stays_float;  /* that gather needs them more exact than they are in int8 */
    const char *kept_reason; /* NULL for a layer in int8 */
    struct rcc_activations activations[RCC_ROW_SOURCES];
    double *weight_energies; /* for each k: the sum of squares of its weights */
    double observed_error;   /* relative to its result, on the worse of those */
    double worst_error;      /* the same with the worst outlier, if its group is open; or 0 */

    struct rcc_layer_group *group;
    double *scales;      /* for each channel, of the smoothed weights */
    double weight_noise; /* the sum of the variances of one rounded weight from each channel */
    const struct rcc_constant *int8;
};

/* Layers that read one tensor, in any entry point. They share its quantised copy. */
struct rcc_layer_group {
    RCC_VEC(struct rcc_layer *) layers;
    double *smoothing;   /* for each k: weights are multiplied by it, and activations divided. May be NULL */
    int64_t block;       /* this many terms of a row share a scale */
    int64_t float_terms; /* how many have a smoothing of 0: they leave int8, for a float matmul beside it */
    bool is_open;        /* no trial can tell which of its channels will be large */
};

static inline double rcc_smoothing_at(const double *smoothing, int64_t k)
{
    return smoothing ? smoothing[k] : 1;
}

static inline double rcc_inverse_smoothing_at(const double *smoothing, int64_t k)
{
    return rcc_smoothing_at(smoothing, k) == 0 ? 0 : 1 / rcc_smoothing_at(smoothing, k);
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

/* A convolution, and the nodes that stand for it in the unfolded graph. */
struct rcc_unfolded_convolution {
    const struct rcc_node *original, *image, *bias, *product, *result;
};

struct rcc_unfolded_graph {
    RCC_VEC(struct rcc_unfolded_convolution) convolutions; /* in its order */
};

struct rcc_quantizer {
    struct rcc_ctx *ctx;
    const struct rcc_quantize_options *options;
    double error_budget;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    struct rcc_unfolded_graph *unfolded; /* by graph */
    struct rcc_layer_use **uses; /* by graph and id: for the matmuls of layers, and gathers from tied ones */
    RCC_VEC(struct rcc_layer *) layers;
    RCC_VEC(struct rcc_layer_group *) groups;
};

static inline bool rcc_is_weighted_convolution(const struct rcc_node *node)
{
    return rcc_is_convolution(node) && rcc_dtypes[node->dtype].is_float && node->inputs[1]->constant;
}

/* NULL if it can be unfolded. */
const char *rcc_why_convolution_stays(const struct rcc_node *conv);
/* Replaces convolutions in `graphs`, which are those of `q`, by matmuls. Returns false after reporting. */
bool rcc_unfold_convolutions(struct rcc_quantizer *q, struct rcc_named_graph *graphs);
/* The convolution again, in place of its `result`. */
struct rcc_node *rcc_fold_back(struct rcc_rewrite *r, const struct rcc_unfolded_convolution *unfolded);

/* Fills `uses`, `layers` and `groups`, and keeps in fp16 what is named or cannot be quantised. */
bool rcc_find_layers(struct rcc_quantizer *q);

/* Opens the groups whose operand takes its sizes from the caller's data, with no layer in between. */
void rcc_open_groups_at_inputs(const struct rcc_quantizer *q);

/* Runs the samples and made-up inputs, and fills each layer's activations. Returns false after
 * reporting.
 */
bool rcc_observe_activations(const struct rcc_quantizer *q, const struct rcc_samples *samples);
/* Chooses the group's smoothing and block. */
void rcc_choose_activation_scales(const struct rcc_quantizer *q, struct rcc_layer_group *group);
/* Sets the layer's errors from its scales and those choices. */
void rcc_estimate_errors(struct rcc_layer *layer);

/* out[rows, cols] = x[rows, k] times the use's channels. `out` starts as zeros. */
void rcc_multiply_by_weights(const struct rcc_layer_use *use, const float *x, int64_t rows, int64_t cols,
                             float *out);
/* For each k, the sum of squares of its weights. */
double *rcc_weight_energies(struct rcc_arena *arena, const struct rcc_layer *layer);
/* Sets layer->scales, which the caller allocates, to each channel's largest smoothed magnitude over 127,
 * and the noise from them. Returns false if a weight is not finite, or so near the limits of f32 that a
 * scaled sum may pass them. */
bool rcc_find_weight_scales(struct rcc_arena *arena, struct rcc_layer *layer, const double *smoothing);
/* Fills each row of `out` with the weights of one of `terms`, in one pass through the file. */
void rcc_read_terms(struct rcc_arena *arena, const struct rcc_layer_use *use, const int32_t *terms,
                    const struct rcc_tensor *out);
/* At most `most` of the layer's channels, evenly spread and in memory, as a layer of their own. */
struct rcc_layer rcc_spread_of_channels(struct rcc_arena *arena, const struct rcc_layer *layer, int64_t most);
/* Sets layer->int8 from its scales and its group's smoothing. */
void rcc_make_int8_weights(struct rcc_arena *arena, struct rcc_layer *layer);
/* The root mean square of a channel's rounding errors over that of its weights, for a spread of channels. */
double rcc_weight_error(const struct rcc_layer *layer);

/* Keeps as many of the first convolutions in fp16 as the outputs need. Returns false after reporting. */
bool rcc_hold_network_to_budget(const struct rcc_quantizer *q, const struct rcc_samples *samples);

/* Returns NULL after reporting. */
const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index);
