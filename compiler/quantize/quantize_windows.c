/* Writes a convolution as the product of its windows by a matrix, so that it is a layer like any other.
 * An int8 convolution on the NPU would need no copy of the windows, but they overlap, so a whole image would
 * share one scale, and one bright pixel would round the rest of it away. */
#include "compiler/quantize/kept_names.h"
#include "compiler/quantize/quantize_parts.h"

struct unfolder {
    struct rcc_unfolded_graph *out;
    struct rcc_map constants, matrices; /* over all entry points */
};

static struct rcc_node *unary(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *x,
                              struct rcc_attrs attrs)
{
    return rcc_rewrite_add(r, r->node, op, &x, 1, &attrs);
}

static struct rcc_node *as_type(struct rcc_rewrite *r, struct rcc_node *x, enum rcc_dtype dtype)
{
    return !x || x->dtype == dtype ? x : unary(r, RCC_OP_CAST, x, (struct rcc_attrs){.dtype = dtype});
}

static struct rcc_node *joined(struct rcc_rewrite *r, struct rcc_node **parts, int64_t count, int axis)
{
    return count == 1 ? parts[0]
                      : rcc_rewrite_add(r, r->node, RCC_OP_CONCAT, parts, (int)count,
                                        &(struct rcc_attrs){.axis = axis});
}

static struct rcc_node *zero_lines(struct rcc_rewrite *r, const struct rcc_node *x, int axis, int64_t lines)
{
    struct rcc_attrs attrs = {.shape = x->shape};
    attrs.shape.dims[axis] = lines;
    return unary(r, RCC_OP_EXPAND,
                 rcc_rewrite_constant(r, r->node, rcc_constant_scalar(&r->ctx->arena, x->dtype, 0)), attrs);
}

/* Puts what each tap along one side reads of [N, H, W, C] next to each other, as more channels. */
static struct rcc_node *taps_side_by_side(struct rcc_rewrite *r, struct rcc_node *x, enum rcc_map_axis side)
{
    const struct rcc_window *window = &r->node->attrs.window;
    int axis = 1 + (int)side, count = 0;
    struct rcc_node *parts[3], **taps = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, window->size[side]);
    if (!x)
        return NULL;
    if (window->pad[side])
        parts[count++] = zero_lines(r, x, axis, window->pad[side]);
    parts[count++] = x;
    if (window->pad[RCC_MAP_AXES + side])
        parts[count++] = zero_lines(r, x, axis, window->pad[RCC_MAP_AXES + side]);
    x = joined(r, parts, count, axis);
    int64_t lines = r->node->shape.dims[2 + side];
    for (int64_t tap = 0; tap < window->size[side]; tap++) {
        struct rcc_attrs read = {
            .axis = axis, .start = tap * window->dilation[side], .step = window->stride[side]};
        read.end = read.start + (lines - 1) * read.step + 1;
        taps[tap] = x && lines == x->shape.dims[axis] ? x : unary(r, RCC_OP_SLICE, x, read);
    }
    return joined(r, taps, window->size[side], 3);
}

/* [filters, taps * channels] */
static const struct rcc_constant *matrix_of(struct rcc_arena *arena, const struct rcc_constant *filters)
{
    const int64_t *dims = filters->shape.dims, channels = dims[1], taps = dims[2] * dims[3];
    struct rcc_constant *matrix = rcc_copy(arena, filters, 1, sizeof *filters);
    if (taps > 1) {
        float *values = RCC_NEW_ARRAY(arena, float, dims[0] * taps * channels);
        float *stored = RCC_NEW_ARRAY(arena, float, taps *channels);
        for (int64_t filter = 0; filter < dims[0]; filter++) {
            rcc_constant_read_floats(filters, filter * taps * channels, 1, taps * channels, stored);
            for (int64_t i = 0; i < taps * channels; i++)
                values[(filter * taps + i % taps) * channels + i / taps] = stored[i];
        }
        matrix = rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_F32, filters->shape, values});
        matrix->key = rcc_key_in_file(filters);
    }
    matrix->shape = rcc_matrix_shape(dims[0], taps * channels);
    return matrix;
}

static struct rcc_node *weights_for(struct rcc_rewrite *r, const struct rcc_node *old)
{
    struct unfolder *u = r->state;
    struct rcc_arena *arena = &r->ctx->arena;
    uintptr_t key = (uintptr_t)rcc_constant_intern(arena, &u->constants, old->constant);
    const struct rcc_constant *matrix = rcc_map_get(&u->matrices, &key, sizeof key);
    if (!matrix) {
        matrix = matrix_of(arena, old->constant);
        rcc_map_put(arena, &u->matrices, &key, sizeof key, (void *)matrix);
    }
    struct rcc_node *stored = as_type(r, rcc_rewrite_constant(r, old, matrix), r->node->inputs[0]->dtype);
    return unary(r, RCC_OP_TRANSPOSE, stored, (struct rcc_attrs){.perm = {1, 0}});
}

const char *rcc_why_convolution_stays(const struct rcc_node *conv)
{
    const struct rcc_window *window = &conv->attrs.window;
    if (conv->op == RCC_OP_CONV_TRANSPOSE)
        return "w8a8 leaves transposed convolutions";
    if (conv->attrs.groups > 1)
        return "w8a8 leaves depthwise and grouped convolutions";
    return rcc_max(window->size[RCC_Y], window->size[RCC_X]) > rcc_ops[RCC_OP_CONCAT].max_inputs
               ? "its window is too long"
               : NULL;
}

static struct rcc_node *unfold(struct rcc_rewrite *r)
{
    const struct rcc_node *conv = r->node;
    if (!rcc_is_weighted_convolution(conv) || rcc_why_convolution_stays(conv))
        return NULL;
    struct rcc_node *image = rcc_copy_of(r, conv->inputs[0]);
    struct rcc_node *x = unary(r, RCC_OP_TRANSPOSE, image, (struct rcc_attrs){.perm = {0, 2, 3, 1}});
    x = taps_side_by_side(r, taps_side_by_side(r, x, RCC_X), RCC_Y);
    const int64_t *out = conv->shape.dims;
    int64_t pixels = out[0] * out[2] * out[3], terms = x ? x->shape.dims[3] : 1;
    struct rcc_node *operands[] = {
        unary(r, RCC_OP_RESHAPE, x, (struct rcc_attrs){.shape = rcc_matrix_shape(pixels, terms)}),
        weights_for(r, conv->inputs[1])};
    struct rcc_node *product =
        rcc_rewrite_add(r, conv, RCC_OP_MATMUL, operands, 2, &(struct rcc_attrs){.dtype = RCC_F32});
    struct rcc_node *bias = conv->input_count > 2 ? rcc_copy_of(r, conv->inputs[2]) : NULL, *y = product;
    if (bias)
        y = rcc_rewrite_add(r, conv, RCC_OP_ADD, (struct rcc_node *[]){y, as_type(r, bias, RCC_F32)}, 2,
                            NULL);
    y = unary(r, RCC_OP_RESHAPE, as_type(r, y, conv->dtype),
              (struct rcc_attrs){.shape = {4, {out[0], out[2], out[3], out[1]}}});
    y = unary(r, RCC_OP_TRANSPOSE, y, (struct rcc_attrs){.perm = {0, 3, 1, 2}});
    RCC_PUSH(&r->ctx->arena, &((struct unfolder *)r->state)->out->convolutions,
             (struct rcc_unfolded_convolution){conv, image, bias, product, y});
    return y;
}

static bool has_weighted_convolution(const struct rcc_graph *graph)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (rcc_is_weighted_convolution(graph->nodes.items[id]))
            return true;
    return false;
}

bool rcc_unfold_convolutions(struct rcc_quantizer *q, struct rcc_named_graph *graphs)
{
    struct unfolder u = {0};
    q->unfolded = RCC_NEW_ARRAY(&q->ctx->arena, struct rcc_unfolded_graph, q->graph_count);
    for (size_t g = 0; g < q->graph_count; g++) {
        u.out = &q->unfolded[g];
        if (has_weighted_convolution(graphs[g].graph))
            graphs[g].graph = rcc_rewrite_graph(q->ctx, graphs[g].graph, "unfolding windows", unfold, &u);
        if (!graphs[g].graph)
            return false;
    }
    return true;
}

struct rcc_node *rcc_fold_back(struct rcc_rewrite *r, const struct rcc_unfolded_convolution *unfolded)
{
    const struct rcc_node *conv = unfolded->original;
    struct rcc_node *operands[] = {rcc_copy_of(r, unfolded->image),
                                   rcc_rewrite_constant(r, conv->inputs[1], conv->inputs[1]->constant),
                                   unfolded->bias ? rcc_copy_of(r, unfolded->bias) : NULL};
    return rcc_rewrite_add(r, r->node, RCC_OP_CONV, operands, conv->input_count, &conv->attrs);
}
