/* What the parts of calibration share.
 *
 * A value in int8 has one zero point, and a scale for each channel. The NPU reads a value with one scale, so
 * channels differ only where the layer that writes them has a gain for each, and the layers that read them
 * take the differences into their weights. That is all there is to equalising here, and it also lets the
 * parts of a concat keep their own scales while they lie side by side. No layer's result changes. */
#pragma once

#include "compiler/execute/execute.h"
#include "compiler/quantize/calibrate.h"
#include "compiler/quantize/integer_parts.h"
#include "compiler/quantize/kept_names.h"
#include "compiler/quantize/output_error.h"

enum { RCC_MAP_CHANNELS = 1 };  /* the axis */
enum { RCC_MOST_AVERAGED = 5 }; /* along each side of a window */

/* An integer op is a step: one of these, and the nodes that are fused behind it. */
enum rcc_step_kind {
    RCC_STEP_NONE,
    RCC_STEP_LAYER, /* a convolution or a matmul with constant weights; then a bias and a clamp */
    RCC_STEP_TABLE, /* a chain of functions of one value */
    RCC_STEP_ADD,   /* then a clamp */
    RCC_STEP_MUL,
    RCC_STEP_AVERAGE, /* then a gain */
    RCC_STEP_MOVE,    /* gives the codes of its operands */
};

/* A dense value as [outer, count, inner]. */
struct rcc_channel_lines {
    int axis; /* -1 if all of it is one channel */
    int64_t outer, count, inner;
};

enum { RCC_MOST_SLOTS = 32 };

/* What a value held in the samples. */
struct rcc_value_record {
    struct rcc_channel_lines channels;
    int64_t runs, picks_per_run;
    float *picks;        /* elements from all over it, at the places that rcc_pick_place gives */
    double *judged_sums; /* of a layer: [judged sample, filter] */
    /* The rest is set only for a value that may be rounded. Run r counts toward slot r % slots. */
    int64_t slots;
    float *lows, *highs; /* [slots, channels], and never on the other side of 0 */
    double *sums;        /* by channel */
    bool is_finite;
};

struct rcc_int8_layer {
    int8_t *codes;
    double *units;         /* by filter: what a step of its sum stands for */
    float *own_correction; /* by filter: undoes the mean error of the codes alone */
    float *correction;     /* by filter: added to the bias, as it undoes the mean error */
};

/* What calibration knows of a node. */
struct rcc_node_role {
    enum rcc_step_kind step;       /* that it starts */
    const struct rcc_node *head;   /* of the step that it is in, or itself */
    const struct rcc_node *end;    /* of the step that it starts; or else the next in its step, or itself */
    const struct rcc_node *reader; /* the last */
    size_t readers;                /* outputs count too */
    struct rcc_channel_lines channels;
    bool is_fixed, is_map;
    bool leads_to_layer;
    bool is_layer;                   /* also one that cannot be in int8 */
    const char *kept_reason;         /* of a layer */
    const struct rcc_constant *bias; /* of a layer, or NULL */
    struct rcc_value_record *record; /* NULL if the samples do not show it */
    double error, cost;              /* of a layer, as in struct rcc_layer_damage */

    /* From rcc_place_integers. */
    bool is_integer; /* its step is */
    bool is_written; /* in int8, by its step */
    bool is_entered; /* a float, which the host rounds for the integer steps that read it */
    bool is_wanted, is_welcome, is_left;

    /* From rcc_choose_scales, for a value that is written or entered. */
    float *scales;
    float base;      /* scales are this times factors that linked values share */
    bool is_uniform; /* all of `scales` are equal */
    int zero;

    struct rcc_int8_layer int8; /* from rcc_round_weights */
};

/* One entry point. */
struct rcc_calibrated_graph {
    const struct rcc_graph *graph; /* in which each layer has its own constant weights */
    struct rcc_node_role *roles;   /* by id */
    RCC_VEC(const struct rcc_node *) layers;
};

/* How many of a step's first operands are values, and not constants. */
static inline int rcc_step_operands(const struct rcc_calibrated_graph *g, const struct rcc_node *head)
{
    enum rcc_step_kind step = g->roles[head->id].step;
    return step == RCC_STEP_NONE                              ? 0
           : step == RCC_STEP_LAYER || step == RCC_STEP_TABLE ? 1
                                                              : head->input_count;
}

static inline bool rcc_is_coded(const struct rcc_node_role *role)
{
    return role->is_written || role->is_entered;
}

/* Where a layer has its filters, or the channels that it reads. */
static inline int rcc_layer_axis(const struct rcc_node *layer)
{
    return layer->op == RCC_OP_MATMUL ? layer->shape.rank - 1 : RCC_MAP_CHANNELS;
}

struct rcc_channel_lines rcc_channels_along(const struct rcc_shape *shape, int axis);

/* calibrate_means.c. Returns NULL after reporting. */
const struct rcc_graph *rcc_shorten_means(struct rcc_ctx *ctx, const struct rcc_graph *graph);

/* calibrate_pairs.c: leaves alone the layers that are kept by name. Returns NULL after reporting. */
const struct rcc_graph *rcc_join_layer_pairs(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             struct rcc_kept_names *names);

/* calibrate_steps.c: finds the layers and the other steps. Returns NULL after reporting. */
struct rcc_calibrated_graph *rcc_find_steps(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs,
                                            size_t graph_count, const struct rcc_quantize_options *options);

/* calibrate_place.c: decides which steps are integer, given the layers that have no reason to be kept.
 * Returns the price of the result, in the MACs whose move to fp16 would take as long. */
double rcc_place_integers(struct rcc_calibrated_graph *g);
/* A layer's own share of that. */
double rcc_price_in_fp16(const struct rcc_node *layer);

/* The runs of the entry point that the samples fit. */
struct rcc_calibrator {
    struct rcc_ctx *ctx, *work; /* the caller's, and one that ends with calibration */
    const struct rcc_samples *samples;
    struct rcc_calibrated_graph *g;
    struct rcc_executor *executor;
    struct rcc_calibration *report;

    RCC_VEC(struct rcc_judged_value) judged;
    size_t part_count;
    float **expected; /* [judged sample, judged value] */
    float *spare;     /* room for any operand or weights */
    uint64_t runs_done, runs_planned;
};

static inline int64_t rcc_judged_run(const struct rcc_calibrator *c, int64_t index)
{
    return index * c->samples->runs / c->report->judged_samples;
}

/* calibrate_observe.c. The first two return false or NULL after reporting. */
bool rcc_observe_samples(struct rcc_calibrator *c);
struct rcc_execution *rcc_start_sample(struct rcc_calibrator *c, int64_t run);
int64_t rcc_pick_place(const struct rcc_value_record *record, int64_t run, int64_t pick);
void rcc_sum_by_filter(const struct rcc_node *layer, const float *values, double *sums);
void rcc_count_run(struct rcc_calibrator *c);
/* Gives another entry point what was found for its namesakes. */
void rcc_share_records(struct rcc_arena *arena, const struct rcc_calibrated_graph *from,
                       struct rcc_calibrated_graph *to);

/* calibrate_scales.c */
void rcc_choose_scales(struct rcc_arena *arena, struct rcc_calibrated_graph *g);

/* calibrate_range.c: values that share their codes, each with the factors that its channels are divided by.
 */
struct rcc_family_member {
    const struct rcc_node *node;
    const double *factors;
};

struct rcc_coded_range {
    double low, high;
};

struct rcc_coded_range rcc_least_error_range(const struct rcc_calibrated_graph *g,
                                             const struct rcc_family_member *members, size_t count);
/* Whether the value is an input that was at most moved, or a function of a picture's bytes. */
bool rcc_is_given(const struct rcc_node *node);

/* calibrate_weights.c */
void rcc_round_weights(struct rcc_arena *arena, struct rcc_calibrated_graph *g);
/* For each channel that the layer reads, the squared relative error that an error of 1 in it gives the
 * filters' results, summed over them. `sizes` are the channels'. */
double *rcc_influence_of_channels(struct rcc_arena *arena, const struct rcc_calibrated_graph *g,
                                  const struct rcc_node *layer, const double *sizes);
/* The weights that the codes stand for. */
void rcc_rounded_weights(const struct rcc_calibrated_graph *g, const struct rcc_node *layer, float *out);

/* calibrate_trial.c. These give an error for each part, and return false after reporting. The first also
 * corrects biases by the mean errors that it finds on its way. */
bool rcc_measure_errors(struct rcc_calibrator *c, double *out_errors);
/* The same with only the nodes from bounds[u] up to bounds[u + 1] in int8, for each unit u. */
bool rcc_try_units(struct rcc_calibrator *c, const size_t *bounds, size_t unit_count, double *out_errors);

/* calibrate_budget.c: keeps layers in fp16 until the budget is met, and leaves the graph ready to be written.
 */
bool rcc_meet_budget(struct rcc_calibrator *c, double *out_errors);

/* calibrate_finite.c. By id: whether a value could be a NaN or an infinity, though no sample made it one. */
const bool *rcc_find_doubtful_values(struct rcc_arena *arena, const struct rcc_calibrated_graph *g,
                                     const struct rcc_calibration *report);

/* calibrate_rewrite.c. Returns NULL after reporting. */
const struct rcc_graph *rcc_write_quantized(struct rcc_ctx *ctx, const struct rcc_calibrated_graph *g,
                                            const struct rcc_calibration *report);
