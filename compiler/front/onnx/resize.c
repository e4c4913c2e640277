/* Resize and Upsample, over any axes. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"
#include "ir/graph/attrs.h"
#include "ir/graph/resample.h"

enum { FIRST_OPSET_WITH_RULES = 11 };

/* What happens to one axis. A scale of 0 is the ratio of the sizes. */
struct change {
    int64_t size;
    double scale, roi_start, roi_end;
    int64_t times; /* of an axis that varies: how much it grows at every size */
};

/* The graph spells each choice as ONNX does. */
static void choose(struct rcc_onnx_op *op, const char *onnx_name, const char *name, struct rcc_attrs *attrs)
{
    const char *given = rcc_onnx_attr_string(op, onnx_name, NULL);
    size_t count;
    const struct rcc_attr_info *attr = rcc_attrs_of(RCC_OP_RESIZE, &count);
    while (strcmp(attr->name, name) != 0)
        attr++;
    if (given && !op->failed) {
        struct rcc_literal word = {
            .kind = RCC_LITERAL_WORD, .loc = op->loc, .word = strcmp(given, "bilinear") ? given : "linear"};
        op->failed = !rcc_attr_set(op->ctx, attr, &word, 0, attrs);
    }
}

static struct rcc_attrs read_rules(struct rcc_onnx_op *op)
{
    struct rcc_attrs attrs = rcc_default_attrs(RCC_OP_RESIZE, NULL, 0);
    choose(op, "mode", "mode", &attrs);
    if (op->opset < FIRST_OPSET_WITH_RULES || op->variant) {
        attrs.resize.coordinates = RCC_ASYMMETRIC;
        attrs.resize.rounding = RCC_ROUND_FLOOR;
        return attrs;
    }
    choose(op, "coordinate_transformation_mode", "coordinates", &attrs);
    choose(op, "nearest_mode", "rounding", &attrs);
    attrs.resize.cubic_a = rcc_onnx_attr_float(op, "cubic_coeff_a", attrs.resize.cubic_a);
    attrs.resize.exclude_outside = rcc_onnx_attr_int(op, "exclude_outside", 0);
    attrs.resize.antialias = rcc_onnx_attr_int(op, "antialias", 0);
    return attrs;
}

static struct rcc_onnx_reals read_scales(struct rcc_onnx_op *op)
{
    const Onnx__AttributeProto *attr =
        rcc_onnx_attr(op, "scales", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);
    if (attr)
        return (struct rcc_onnx_reals){attr->floats, (int64_t)attr->n_floats};
    return rcc_onnx_input_reals(op, op->opset < FIRST_OPSET_WITH_RULES || op->variant ? 1 : 2);
}

/* The product is in fp32, as in ONNX's shape inference. */
static void apply_scale(struct rcc_onnx_op *op, struct change *change, float scale, bool rounds)
{
    float lines = scale * (float)change->size;
    if (!(lines >= (rounds ? 0.5 : 1) && lines <= (float)RCC_MAX_ELEMENTS)) {
        rcc_onnx_refuse(op, "a scale of %g does not suit an axis of %" PRId64, scale, change->size);
        return;
    }
    change->size = (int64_t)(rounds ? roundf(lines) : lines);
    change->scale = (float)change->size == lines ? 0 : scale;
}

static void apply_sizes(struct rcc_onnx_op *op, struct change *const *named, struct rcc_onnx_lengths sizes)
{
    const char *policy = rcc_onnx_attr_string(op, "keep_aspect_ratio_policy", "stretch");
    bool shrinks = !strcmp(policy, "not_larger"), stretches = !strcmp(policy, "stretch");
    if (!shrinks && !stretches && strcmp(policy, "not_smaller") != 0)
        rcc_onnx_refuse(op, "keep_aspect_ratio_policy must be stretch, not_larger or not_smaller");
    float scale = NAN;
    for (int64_t i = 0; i < sizes.count; i++)
        scale = (shrinks ? fminf : fmaxf)(scale, (float)sizes.items[i].size / (float)named[i]->size);
    for (int64_t i = 0; i < sizes.count; i++) {
        if (stretches)
            named[i]->size = sizes.items[i].size;
        else
            apply_scale(op, named[i], scale, true);
    }
}

/* `wanted` is NULL if a scale is given. */
static void follow_length(struct rcc_onnx_op *op, struct change *change, int axis,
                          const struct rcc_length *wanted)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_length had = rcc_onnx_length(op, rcc_onnx_input(op, 0), axis);
    uint64_t dims = rcc_length_dims(had) | (wanted ? rcc_length_dims(*wanted) : 0);
    if (!dims)
        return;
    change->times =
        had.size && change->scale == 0 && change->size % had.size == 0 ? change->size / had.size : 0;
    if (!change->times ||
        strcmp(rcc_onnx_attr_string(op, "keep_aspect_ratio_policy", "stretch"), "stretch") != 0)
        rcc_onnx_make_exact(op, dims, "does not stretch it by a whole number");
    else if (wanted)
        rcc_require_equal(graph, *wanted, rcc_length_mul(graph, had, rcc_fixed(change->times)),
                          rcc_onnx_who(op));
}

static bool read_changes(struct rcc_onnx_op *op, const struct rcc_shape *shape, bool crops,
                         struct change *changes)
{
    struct rcc_onnx_ints axes = rcc_onnx_attr_ints(op, "axes");
    struct rcc_onnx_lengths sizes = rcc_onnx_input_lengths(op, 3);
    struct rcc_onnx_reals scales = read_scales(op),
                          roi = crops ? rcc_onnx_input_reals(op, 1) : (struct rcc_onnx_reals){0};
    int64_t count = axes.count ? axes.count : shape->rank;
    if (count > shape->rank || scales.count + sizes.count != count || (scales.count && sizes.count) ||
        (roi.count && roi.count != 2 * count))
        return rcc_onnx_refuse(op,
                               "it needs either scales or sizes, one for each of its %" PRId64
                               " axes, and any roi needs two",
                               count);
    struct change *named[RCC_MAX_RANK] = {0};
    for (int d = 0; d < shape->rank; d++)
        changes[d] = (struct change){shape->dims[d], 0, 0, crops, 0};
    for (int64_t i = 0; i < count; i++) {
        named[i] = &changes[rcc_onnx_axis(op, axes.count ? axes.items[i] : i, shape->rank)];
        if (roi.count)
            *named[i] = (struct change){named[i]->size, 0, roi.items[i], roi.items[count + i], 0};
        if (scales.count)
            apply_scale(op, named[i], scales.items[i], false);
    }
    apply_sizes(op, named, sizes);
    for (int64_t i = 0; i < count && !op->failed; i++)
        follow_length(op, named[i], (int)(named[i] - changes), sizes.count ? &sizes.items[i] : NULL);
    return !op->failed;
}

/* A crop gives a stated value outside the image. */
static struct rcc_node *fill_outside(struct rcc_onnx_op *op, struct rcc_node *y,
                                     const struct rcc_node *resize)
{
    for (int axis = 0; y && axis < RCC_MAP_AXES; axis++) {
        int64_t count = resize->attrs.resize.size[axis], *is_outside = rcc_onnx_new_table(op, count), any = 0;
        const struct rcc_resampled_line *lines =
            is_outside ? rcc_resample(&op->ctx->arena, resize, axis) : NULL;
        for (int64_t i = 0; lines && i < count; i++)
            any |= is_outside[i] = lines[i].is_outside;
        if (!any)
            continue;
        struct rcc_node *mask = rcc_onnx_tensor(
            op, RCC_I64, &(struct rcc_shape){RCC_MAP_AXES - axis, {count, axis == RCC_Y}}, is_outside);
        y = rcc_onnx_where(op, rcc_onnx_cast(op, mask, RCC_BOOL),
                           rcc_onnx_scalar(op, y->dtype, rcc_onnx_attr_float(op, "extrapolation_value", 0)),
                           y);
    }
    return y;
}

static struct rcc_node *resize_map(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_attrs attrs,
                                   const struct change *sides)
{
    struct rcc_resize *resize = &attrs.resize;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        resize->size[axis] = sides[axis].size;
        resize->scale[axis] =
            x && rcc_has_filler(x, 2 + axis) && sides[axis].scale == 0
                ? (double)rcc_max(sides[axis].times, sides[axis].size == x->shape.dims[2 + axis])
                : sides[axis].scale;
        resize->roi[axis] = sides[axis].roi_start;
        resize->roi[RCC_MAP_AXES + axis] = sides[axis].roi_end;
    }
    struct rcc_node *y = rcc_onnx_add(op, RCC_OP_RESIZE, &x, 1, &attrs);
    return resize->coordinates == RCC_TF_CROP_AND_RESIZE
               ? fill_outside(op, y, &(struct rcc_node){.inputs = &x, .attrs = attrs})
               : y;
}

static bool keeps_axis(const struct change *change, int64_t size, bool crops)
{
    return change->size == size && change->scale == 0 && change->roi_start == 0 && change->roi_end == crops;
}

void rcc_onnx_resize(struct rcc_onnx_op *op)
{
    struct rcc_node *y = rcc_onnx_input(op, 0);
    struct rcc_attrs attrs = read_rules(op);
    bool crops = attrs.resize.coordinates == RCC_TF_CROP_AND_RESIZE;
    struct change changes[RCC_MAX_RANK] = {0};
    rcc_onnx_has_attr(op, "extrapolation_value"); /* only of a crop */
    if (!read_changes(op, &y->shape, crops, changes))
        return;
    for (int d = 0; y && d < y->shape.rank; d++) {
        struct rcc_shape shape = y->shape;
        if (keeps_axis(&changes[d], shape.dims[d], crops))
            continue;
        if (attrs.resize.coordinates == RCC_ALIGN_CORNERS && changes[d].scale != 0)
            rcc_onnx_refuse(op, "ONNX's own tests and ONNX Runtime place the corners differently where a "
                                "scale gives no whole size; give sizes instead");
        if (op->opset < FIRST_OPSET_WITH_RULES) /* as ONNX Runtime has it */
            attrs.resize.rounding = changes[d].size < shape.dims[d] ? RCC_ROUND_CEIL : RCC_ROUND_FLOOR;
        bool is_alike = op->opset >= FIRST_OPSET_WITH_RULES ||
                        (changes[2].size < shape.dims[2]) == (changes[3].size < shape.dims[3]);
        bool takes_both = shape.rank == 4 && d == 2 && is_alike &&
                          (attrs.resize.coordinates != RCC_ALIGN_CORNERS || changes[3].scale == 0);
        if (takes_both || (shape.rank == 4 && d == 3)) {
            y = resize_map(
                op, y, attrs,
                (struct change[]){takes_both ? changes[2] : (struct change){shape.dims[2], 0, 0, crops, 0},
                                  changes[3]});
            break;
        }
        int64_t batches = d ? shape.dims[0] : 1, inner = rcc_onnx_span(&shape, d + 1, shape.rank);
        y = rcc_onnx_reshape(
            op, y, &(struct rcc_shape){4, {batches, rcc_onnx_span(&shape, 1, d), shape.dims[d], inner}});
        y = resize_map(op, y, attrs, (struct change[]){changes[d], {inner, 0, 0, crops, 0}});
        shape.dims[d] = changes[d].size;
        y = rcc_onnx_reshape(op, y, &shape);
    }
    rcc_onnx_set_output(op, 0, y);
}
