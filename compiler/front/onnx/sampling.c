/* Ops that read an image at computed positions. Positions are floats, for the host's vector routines. */
#include <float.h>
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

enum { MOST_TAPS = 4, EXACT_IN_FLOATS = 1 << FLT_MANT_DIG };

#define CUBIC_A (-0.75)

/* The lines along one axis that each point is made from. Weights and flags may be NULL. */
struct taps {
    int count;
    struct rcc_node *lines[MOST_TAPS], *weights[MOST_TAPS], *is_inside[MOST_TAPS];
};

struct sampler {
    struct rcc_onnx_op *op;
    struct rcc_shape image;
    struct rcc_node *pixels; /* [pixels of all images, channels] */
    struct taps taps[RCC_ONNX_MAX_SIDES];
    enum rcc_op joins; /* the weighted pixels */
};

static struct rcc_node *affine(struct rcc_onnx_op *op, struct rcc_node *x, double gain, double bias)
{
    return rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_with_number(op, RCC_OP_MUL, x, gain), bias);
}

static struct rcc_node *clipped(struct rcc_onnx_op *op, struct rcc_node *x, double low, double high)
{
    return rcc_onnx_add(op, RCC_OP_CLIP, &x, 1, &(struct rcc_attrs){.min = low, .max = high});
}

/* Either may be NULL, and the other then stands alone. */
static struct rcc_node *both(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a, struct rcc_node *b)
{
    return a && b ? rcc_onnx_binary(op, kind, a, b) : a ? a : b;
}

/* An interpolation hardly changes from one cell to the next, so unlike `floor` this needs no more digits of
 * all that leads to `x`. */
static struct rcc_node *cell_of(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return rcc_onnx_cast(op, rcc_onnx_unary(op, RCC_OP_CELL, x), RCC_F32);
}

static bool begin_sampling(struct sampler *s, struct rcc_node *x)
{
    if (!rcc_onnx_need_rank(s->op, x, RCC_ONNX_FIRST_SIDE + 1, RCC_ONNX_FIRST_SIDE + RCC_ONNX_MAX_SIDES) ||
        !rcc_onnx_need_floats(s->op, x))
        return false;
    s->image = x->shape;
    int64_t channels = x->shape.dims[1], pixels = rcc_shape_elements(&x->shape) / channels;
    if (pixels > EXACT_IN_FLOATS)
        return rcc_onnx_refuse(s->op, "'%s' is %s, and the limit is 2^24 pixels", x->name,
                               RCC_ONNX_TYPE_OF(x));
    x = rcc_onnx_reshape(s->op, x,
                         &(struct rcc_shape){3, {s->image.dims[0], channels, pixels / s->image.dims[0]}});
    s->pixels = rcc_onnx_reshape(s->op, rcc_onnx_swap_axes(s->op, x, 1, 2),
                                 &(struct rcc_shape){2, {pixels, channels}});
    return s->pixels != NULL;
}

/* Joins the taps from `side` on. The other operands say what the sides before it chose, and have a last axis
 * of size 1, which becomes the channels. */
static struct rcc_node *sample(const struct sampler *s, int side, struct rcc_node *line,
                               struct rcc_node *weight, struct rcc_node *is_inside)
{
    struct rcc_onnx_op *op = s->op;
    if (!line)
        return NULL;
    if (RCC_ONNX_FIRST_SIDE + side == s->image.rank) {
        struct rcc_shape points = line->shape;
        points.rank--;
        struct rcc_node *index = rcc_onnx_reshape(op, rcc_onnx_unary(op, RCC_OP_CELL, line), &points);
        struct rcc_node *y = rcc_onnx_cast(op, rcc_onnx_gather(op, s->pixels, index, 0), RCC_F32);
        y = both(op, RCC_OP_MUL, y, weight);
        return is_inside ? rcc_onnx_where(op, is_inside, y, rcc_onnx_number_like(op, y, 0)) : y;
    }
    const struct taps *taps = &s->taps[side];
    struct rcc_node *sum = NULL;
    line = rcc_onnx_with_number(op, RCC_OP_MUL, line, (double)s->image.dims[RCC_ONNX_FIRST_SIDE + side]);
    for (int i = 0; i < taps->count; i++) {
        struct rcc_node *next = rcc_onnx_binary(op, RCC_OP_ADD, line, taps->lines[i]);
        struct rcc_node *share = both(op, RCC_OP_MUL, weight, taps->weights[i]);
        sum = both(op, s->joins, sum,
                   sample(s, side + 1, next, share, both(op, RCC_OP_AND, is_inside, taps->is_inside[i])));
    }
    return sum;
}

enum mode { NEAREST, LINEAR, CUBIC };
enum border { ZEROS, REPEATS, REFLECTS };

struct grid_rule {
    enum mode mode;
    enum border border;
    bool aligns_corners;
};

static struct rcc_node *cubic_weight(struct rcc_onnx_op *op, struct rcc_node *distance, bool is_far)
{
    struct rcc_node *y = is_far ? affine(op, distance, CUBIC_A, -5 * CUBIC_A)
                                : affine(op, distance, CUBIC_A + 2, -CUBIC_A - 3);
    y = rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_binary(op, RCC_OP_MUL, y, distance),
                             is_far ? 8 * CUBIC_A : 0);
    return rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_binary(op, RCC_OP_MUL, y, distance),
                                is_far ? -4 * CUBIC_A : 1);
}

static struct rcc_node *reflected(struct rcc_onnx_op *op, struct rcc_node *line, double size,
                                  bool aligns_corners)
{
    double low = aligns_corners ? 0 : -0.5, span = aligns_corners ? fmax(size - 1, 1) : size;
    line = rcc_onnx_with_number(op, RCC_OP_SUB, line, low);
    struct rcc_node *turns = cell_of(op, rcc_onnx_with_number(op, RCC_OP_DIV, line, 2 * span));
    line = rcc_onnx_unary(op, RCC_OP_ABS,
                          rcc_onnx_binary(op, RCC_OP_SUB, line, affine(op, turns, 2 * span, span)));
    return rcc_onnx_number_with(op, RCC_OP_SUB, low + span, line);
}

static struct taps taps_at(struct rcc_onnx_op *op, struct rcc_node *position, double size,
                           struct grid_rule rule)
{
    struct taps taps = {.count = 1 << rule.mode};
    position = clipped(op, position, -EXACT_IN_FLOATS / 2.0, EXACT_IN_FLOATS / 2.0);
    /* Which pixel is the nearest does depend on the last digits. */
    struct rcc_node *cell =
        rule.mode == NEAREST
            ? rcc_onnx_cast(op, rcc_onnx_cast(op, rcc_onnx_unary(op, RCC_OP_ROUND, position), RCC_I32),
                            RCC_F32)
            : cell_of(op, position);
    for (int i = 0; i < taps.count; i++) {
        struct rcc_node *line = rcc_onnx_with_number(op, RCC_OP_ADD, cell, i - (rule.mode == CUBIC));
        struct rcc_node *distance =
            rcc_onnx_unary(op, RCC_OP_ABS, rcc_onnx_binary(op, RCC_OP_SUB, position, line));
        if (rule.mode != NEAREST)
            taps.weights[i] = rule.mode == LINEAR ? rcc_onnx_number_with(op, RCC_OP_SUB, 1, distance)
                                                  : cubic_weight(op, distance, i % 3 == 0);
        taps.lines[i] = clipped(
            op, rule.border == REFLECTS ? reflected(op, line, size, rule.aligns_corners) : line, 0, size - 1);
        if (rule.border == ZEROS)
            taps.is_inside[i] = rcc_onnx_binary(op, RCC_OP_EQUAL, line, taps.lines[i]);
    }
    return taps;
}

static struct rcc_node *float_range(struct rcc_onnx_op *op, int64_t count, int axes_after)
{
    return rcc_onnx_cast(op, rcc_onnx_count_up(op, count, axes_after), RCC_F32);
}

static void convert_grid_sample(struct rcc_onnx_op *op)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", "nearest", "bilinear", "bicubic", NULL};
    struct grid_rule rule = {.mode = (enum mode)(rcc_onnx_attr_choice(op, "mode", modes, LINEAR) % 3)};
    rule.border = (enum border)rcc_onnx_attr_choice(
        op, "padding_mode", (const char *[]){"zeros", "border", "reflection", NULL}, ZEROS);
    rule.aligns_corners = rcc_onnx_attr_int(op, "align_corners", 0) != 0;
    struct rcc_node *x = rcc_onnx_input(op, 0), *grid = rcc_onnx_input(op, 1);
    struct sampler s = {op, .joins = RCC_OP_ADD};
    int rank = x->shape.rank, sides = rank - RCC_ONNX_FIRST_SIDE;
    if (!begin_sampling(&s, x))
        return;
    if (grid->shape.rank != rank || grid->shape.dims[0] != s.image.dims[0] ||
        grid->shape.dims[rank - 1] != sides) {
        rcc_onnx_refuse(op, "a grid of %s does not fit '%s', %s", RCC_ONNX_TYPE_OF(grid), x->name,
                        RCC_ONNX_TYPE_OF(x));
        return;
    }
    struct rcc_shape result = s.image,
                     points = {3, {s.image.dims[0], rcc_onnx_span(&grid->shape, 1, rank - 1), sides}};
    for (int side = 0; side < sides; side++) {
        double size = (double)s.image.dims[RCC_ONNX_FIRST_SIDE + side];
        result.dims[RCC_ONNX_FIRST_SIDE + side] = grid->shape.dims[1 + side];
        struct rcc_node *position =
            rcc_onnx_slice(op, rcc_onnx_reshape(op, grid, &points), 2, sides - 1 - side, 1, 1);
        position = rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_in_fp32(op, position), 1);
        position = affine(op, position, (size - rule.aligns_corners) / 2, rule.aligns_corners ? 0 : -0.5);
        s.taps[side] = taps_at(op, position, size, rule);
    }
    struct rcc_node *y =
        rcc_onnx_swap_axes(op, sample(&s, 0, float_range(op, points.dims[0], 2), NULL, NULL), 1, 2);
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, rcc_onnx_reshape(op, y, &result), x->dtype));
}

/* Written out, as a product on the NPU would round the positions to fp16. */
static void convert_affine_grid(struct rcc_onnx_op *op)
{
    struct rcc_node *theta = rcc_onnx_input(op, 0), *y = NULL;
    bool aligns_corners = rcc_onnx_attr_int(op, "align_corners", 0) != 0;
    struct rcc_shape image;
    if (!rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 1), &image))
        return;
    int sides = image.rank - RCC_ONNX_FIRST_SIDE;
    if (sides < 1 ||
        !rcc_shape_equal(&theta->shape, &(struct rcc_shape){3, {image.dims[0], sides, sides + 1}})) {
        rcc_onnx_refuse(op, "'%s' is %s, which does not fit the size", theta->name, RCC_ONNX_TYPE_OF(theta));
        return;
    }
    struct rcc_shape column = {.rank = image.rank};
    for (int d = 0; d < column.rank; d++)
        column.dims[d] = !d ? image.dims[0] : d == column.rank - 1 ? sides : 1;
    for (int i = sides; i >= 0; i--) {
        struct rcc_node *term =
            rcc_onnx_reshape(op, rcc_onnx_slice(op, rcc_onnx_in_fp32(op, theta), 2, i, 1, 1), &column);
        if (i < sides) {
            int64_t size = image.dims[image.rank - 1 - i];
            double step = 2 / fmax((double)(size - aligns_corners), 1);
            double first = aligns_corners ? -1 : step / 2 - 1;
            term =
                rcc_onnx_binary(op, RCC_OP_MUL, term, affine(op, float_range(op, size, i + 1), step, first));
        }
        y = both(op, RCC_OP_ADD, y, term);
    }
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, y, theta->dtype));
}

struct regions {
    struct rcc_node *corners; /* [regions, 4], in pixels */
    int64_t samples;          /* along each side of a bin */
    bool may_be_thin;
};

/* The points have the axes [regions, sample rows, sample columns, 1]. */
static struct taps region_taps(const struct sampler *s, struct regions regions, int side, int64_t bins)
{
    struct rcc_onnx_op *op = s->op;
    struct rcc_shape each = {4, {regions.corners->shape.dims[0], 1, 1, 1}};
    struct rcc_node *start =
        rcc_onnx_reshape(op, rcc_onnx_slice(op, regions.corners, 1, 1 - side, 1, 1), &each);
    struct rcc_node *end =
        rcc_onnx_reshape(op, rcc_onnx_slice(op, regions.corners, 1, 3 - side, 1, 1), &each);
    struct rcc_node *extent = clipped(op, rcc_onnx_binary(op, RCC_OP_SUB, end, start),
                                      regions.may_be_thin ? -INFINITY : 1, INFINITY);
    double count = (double)(bins * regions.samples), size = (double)s->image.dims[RCC_ONNX_FIRST_SIDE + side];
    struct rcc_node *share =
        affine(op, float_range(op, bins * regions.samples, 2 - side), 1 / count, 0.5 / count);
    struct rcc_node *position =
        rcc_onnx_binary(op, RCC_OP_ADD, start, rcc_onnx_binary(op, RCC_OP_MUL, extent, share));
    struct taps taps =
        taps_at(op, clipped(op, position, 0, size - 1), size, (struct grid_rule){LINEAR, REPEATS, false});
    taps.is_inside[0] = taps.is_inside[1] =
        rcc_onnx_binary(op, RCC_OP_EQUAL, position, clipped(op, position, -1, size));
    return taps;
}

/* ONNX's 'max' is of the weighted pixels, not of their sums. */
static void convert_roi_align(struct rcc_onnx_op *op)
{
    enum { MOST_BINS = 1 << 12 };
    struct rcc_node *x = rcc_onnx_input(op, 0), *corners = rcc_onnx_input(op, 1),
                    *images = rcc_onnx_input(op, 2);
    bool takes_max = rcc_onnx_attr_choice(op, "mode", (const char *[]){"avg", "max", NULL}, 0) == 1;
    int64_t bins[] = {rcc_onnx_attr_int(op, "output_height", 1), rcc_onnx_attr_int(op, "output_width", 1)};
    struct regions regions = {.samples = rcc_onnx_attr_int(op, "sampling_ratio", 0)};
    regions.may_be_thin =
        rcc_onnx_attr_choice(op, "coordinate_transformation_mode",
                             (const char *[]){"output_half_pixel", "half_pixel", NULL}, op->opset >= 16) == 1;
    if (regions.samples < 1)
        rcc_onnx_refuse(
            op, "sampling_ratio=0 makes the work depend on the boxes; export it with a ratio such as 2");
    else if (rcc_min(bins[0], bins[1]) < 1 || rcc_max(rcc_max(bins[0], bins[1]), regions.samples) > MOST_BINS)
        rcc_onnx_refuse(op, "its output sizes and sampling_ratio must be from 1 to %d", MOST_BINS);
    struct sampler s = {op, .joins = takes_max ? RCC_OP_MAX : RCC_OP_ADD};
    if (!rcc_onnx_need_rank(op, x, 4, 4) || !rcc_onnx_need_rank(op, images, 1, 1) || !begin_sampling(&s, x))
        return;
    int64_t count = images->shape.dims[0];
    corners = rcc_onnx_in_fp32(op, rcc_onnx_reshape(op, corners, &(struct rcc_shape){2, {count, 4}}));
    regions.corners =
        affine(op, corners, rcc_onnx_attr_float(op, "spatial_scale", 1), regions.may_be_thin ? -0.5 : 0);
    for (int side = 0; regions.corners && side < 2; side++)
        s.taps[side] = region_taps(&s, regions, side, bins[side]);
    images =
        rcc_onnx_cast(op, rcc_onnx_reshape(op, images, &(struct rcc_shape){4, {count, 1, 1, 1}}), RCC_F32);
    struct rcc_node *y = rcc_onnx_reshape(
        op, sample(&s, 0, images, NULL, NULL),
        &(struct rcc_shape){6, {count, bins[0], regions.samples, bins[1], regions.samples, s.image.dims[1]}});
    for (int axis = 4; axis > 0; axis -= 2)
        y = rcc_onnx_reduce_by_halves(op, s.joins, y, axis, false);
    if (!takes_max)
        y = rcc_onnx_with_number(op, RCC_OP_DIV, y, (double)(regions.samples * regions.samples));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, rcc_onnx_transpose(op, y, (int[]){0, 3, 1, 2}), x->dtype));
}

const struct rcc_onnx_converter rcc_onnx_sampling_ops[] = {
    {"GridSample", convert_grid_sample, 16, 2, 2, 0, 0},
    {"AffineGrid", convert_affine_grid, 20, 2, 2, 0, 0},
    {"RoiAlign", convert_roi_align, 10, 3, 3, 0, 0},
    {0},
};
