/* What the forms of a layer are built with. As with rcc_graph_add, a NULL operand gives NULL. */
#pragma once

#include "compiler/rewrite/forms.h"
#include "compiler/rewrite/rewrite.h"

enum { RCC_IMAGE_AXIS, RCC_CHANNEL_AXIS, RCC_FIRST_MAP_AXIS };

/* A form is priced by building it in a graph of its own, where weights have no values. */
struct rcc_former {
    struct rcc_rewrite *r;
    const struct rcc_form_rules *rules;
    struct rcc_map *choices; /* the cheapest form of each layer that has been priced */
    struct rcc_ctx *trial_ctx;
    struct rcc_graph *trial; /* NULL when the nodes are for the new graph */
    enum rcc_dtype dtype;    /* of the maps: f16 or i8 */
    int64_t zero;            /* what padding reads */
    bool needs_matmul;       /* no convolution on maps can take the old node */
    double us;               /* what the trial has cost so far */
    int64_t macs;            /* of the products that were added */
};

struct rcc_conv_layer {
    struct rcc_node *x, *weights, *bias; /* the bias may be NULL */
    /* An int8 layer ends in a requantize like the old node, with gains of [filters, 1, 1]. It has weight zero
     * points only with a bias. */
    struct rcc_node *weight_zeros, *gains;
    struct rcc_window window;
    int64_t groups;
    bool is_on_host;  /* x is not in a map yet */
    bool feeds_map;   /* the result is wanted in one */
    bool is_arranged; /* x stays as it is: only the first form of a layer stacks taps */
};

/* Returns the layer's result, or NULL if the form does not apply. Variants count from 0. */
typedef struct rcc_node *rcc_layer_form(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                        int variant);

enum { RCC_SLICE_WIDTHS = 3, RCC_STACKINGS = 8 };
rcc_layer_form rcc_as_matmul, rcc_with_stacked_taps, rcc_in_slices, rcc_in_halves, rcc_with_zero_taps,
    rcc_without_idle_taps, rcc_with_stride_last;

/* The nodes of the layer as it is, covered or not. */
struct rcc_node *rcc_form_unchanged(struct rcc_former *f, const struct rcc_conv_layer *layer);
/* Infinite if the form does not apply. */
double rcc_price_of_form(const struct rcc_former *f, const struct rcc_conv_layer *layer,
                         rcc_layer_form *build, int variant);
/* The layer in its cheapest form. */
struct rcc_node *rcc_form_layer(struct rcc_former *f, const struct rcc_conv_layer *layer);
/* These replace f->r->node. `layer` has the operands and the attributes of the transposed convolution. */
struct rcc_node *rcc_form_transposed(struct rcc_former *f, const struct rcc_conv_layer *layer);
struct rcc_node *rcc_resize_on_host(struct rcc_former *f, struct rcc_node *x);
struct rcc_node *rcc_resize_on_npu(struct rcc_former *f,
                                   struct rcc_node *x); /* NULL if it has no such form */

static inline int64_t rcc_channels_of(const struct rcc_node *map)
{
    return map->shape.dims[RCC_CHANNEL_AXIS];
}

static inline int64_t rcc_lines_of(const struct rcc_node *map, enum rcc_map_axis axis)
{
    return map->shape.dims[RCC_FIRST_MAP_AXIS + axis];
}

static inline int64_t rcc_filters_of(const struct rcc_conv_layer *layer)
{
    return layer->weights->shape.dims[0];
}

static inline int64_t rcc_result_lines(const struct rcc_conv_layer *layer, enum rcc_map_axis axis)
{
    return rcc_output_lines(&layer->window, axis, rcc_lines_of(layer->x, axis));
}

static inline struct rcc_shape rcc_result_shape(const struct rcc_conv_layer *layer)
{
    return (struct rcc_shape){4,
                              {layer->x->shape.dims[RCC_IMAGE_AXIS], rcc_filters_of(layer),
                               rcc_result_lines(layer, RCC_Y), rcc_result_lines(layer, RCC_X)}};
}

struct rcc_node *rcc_form_node(struct rcc_former *f, enum rcc_op op, struct rcc_node *const *inputs,
                               int count, const struct rcc_attrs *attrs);
/* A value that a trial does not compute. */
struct rcc_node *rcc_form_stand_in(struct rcc_former *f, enum rcc_dtype dtype, struct rcc_shape shape);
struct rcc_node *rcc_form_constant(struct rcc_former *f, const struct rcc_constant *constant);
struct rcc_node *rcc_form_filled(struct rcc_former *f, enum rcc_dtype dtype, struct rcc_shape shape,
                                 double value);
struct rcc_node *rcc_form_binary(struct rcc_former *f, enum rcc_op op, struct rcc_node *a,
                                 struct rcc_node *b);

/* These add no node where they would change nothing. */
struct rcc_node *rcc_form_cast(struct rcc_former *f, struct rcc_node *x, enum rcc_dtype dtype);
struct rcc_node *rcc_form_reshape(struct rcc_former *f, struct rcc_node *x, struct rcc_shape shape);
struct rcc_node *rcc_form_transpose(struct rcc_former *f, struct rcc_node *x, const int *perm);
struct rcc_node *rcc_form_slice(struct rcc_former *f, struct rcc_node *x, int axis, struct rcc_range range,
                                int64_t step);
struct rcc_node *rcc_form_concat(struct rcc_former *f, struct rcc_node **parts, int64_t count, int axis);
/* A slice that is f->zero wherever it lies outside x. It starts at 0 or before. */
struct rcc_node *rcc_form_padded(struct rcc_former *f, struct rcc_node *x, int axis, struct rcc_range range);
/* Adds a value for each channel, which lies along `axis`, and converts the sum to `dtype`. */
struct rcc_node *rcc_form_biased(struct rcc_former *f, struct rcc_node *x, struct rcc_node *bias, int axis,
                                 enum rcc_dtype dtype);

/* The place, in row-major order, of the old element that belongs at the new index `at`. -1 for a zero. */
typedef int64_t rcc_picker(const void *state, const int64_t *at);
/* New weights from the elements of old ones. They are constant if those are. */
struct rcc_node *rcc_form_picked(struct rcc_former *f, struct rcc_node *old, struct rcc_shape shape,
                                 rcc_picker *picker, const void *state);
/* The same for filters of `layer`, in which a zero is that filter's zero point. */
struct rcc_node *rcc_form_filters(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                  struct rcc_shape shape, rcc_picker *picker, const void *state);
/* As rcc_form_picked, for a range of an axis. */
struct rcc_node *rcc_form_part(struct rcc_former *f, struct rcc_node *old, int axis, struct rcc_range range);

/* The place of [a, b, y, x] in a tensor of four axes. */
static inline int64_t rcc_place_in(const struct rcc_node *weights, int64_t a, int64_t b, int64_t y, int64_t x)
{
    const int64_t *dims = weights->shape.dims;
    return ((a * dims[1] + b) * dims[2] + y) * dims[3] + x;
}
