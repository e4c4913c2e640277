/* Finds matmul(softmax(matmul(q, k^T)), v), with the scales, masks and reshapes that exporters put between.
 */
#include <math.h>

#include "compiler/rewrite/recognise_masks.h"

/* Attention applies a smaller scale only after its scores are rounded to fp16, where they may not fit. */
#define LEAST_SCALE 0x1p-8

struct scores {
    const struct rcc_node *product;
    double scale;
    struct rcc_masks masks;
    struct rcc_shape shape; /* of the scores where the masks meet them */
};

/* A stack of matrices behind an operand of a matmul. */
struct operand {
    const struct rcc_node *node;
    bool is_transposed;
    int64_t repeats; /* each matrix serves this many in a row; 0 if they repeat in another way */
    double scale;
    const struct rcc_node *kept; /* a mask of one matrix, outside which the operand is 0; or NULL */
};

static bool keeps_matrices(const struct rcc_node *node)
{
    const struct rcc_shape *from = &node->inputs[0]->shape;
    return from->rank >= 2 && node->shape.rank >= 2 &&
           rcc_last_dim(from, 1) == rcc_last_dim(&node->shape, 1) &&
           rcc_last_dim(from, 2) == rcc_last_dim(&node->shape, 2);
}

/* A reshape of the leading axes, or a change of float type. */
static bool only_relabels(const struct rcc_node *node)
{
    return node->op == RCC_OP_CAST ? rcc_dtypes[node->inputs[0]->dtype].is_float
                                   : node->op == RCC_OP_RESHAPE && keeps_matrices(node);
}

/* If the node is a value of its own shape times or over a positive number: that value. */
static const struct rcc_node *unscaled(const struct rcc_rewrite *r, const struct rcc_node *node,
                                       double *scale)
{
    double number;
    const struct rcc_node *x =
        rcc_beside_number(r, node, node->op == RCC_OP_DIV ? RCC_OP_DIV : RCC_OP_MUL, &number);
    if (!x || !isfinite(number) || number <= 0 || !rcc_shape_equal(&x->shape, &node->shape))
        return NULL;
    *scale = node->op == RCC_OP_DIV ? *scale / number : *scale * number;
    return x;
}

/* If the node is where(isnan(p), 0, p), and p has no other user: p. */
static const struct rcc_node *unguarded(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    if (node->op != RCC_OP_WHERE)
        return NULL;
    const struct rcc_node *test = rcc_uncast(node->inputs[0]), *p = node->inputs[2];
    double fill;
    return test->op == RCC_OP_ISNAN && test->inputs[0] == p && r->users[test->id] == 1 &&
                   r->users[node->inputs[0]->id] == 1 && r->users[p->id] == 2 &&
                   rcc_is_number(r, node->inputs[1], &fill) && fill == 0 &&
                   rcc_shape_equal(&p->shape, &node->shape)
               ? p
               : NULL;
}

static const struct rcc_node *find_softmax(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    size_t users = 1;
    for (int i = 0; node && i < RCC_PATTERN_DEPTH && r->users[node->id] == users; i++) {
        if (node->op == RCC_OP_SOFTMAX)
            return node->attrs.axis == node->shape.rank - 1 ? node : NULL;
        users = only_relabels(node) ? 1 : 2;
        node = users == 1 ? node->inputs[0] : unguarded(r, node);
    }
    return NULL;
}

/* Whether the node masks the scores in its operand `place`. */
static bool read_mask_step(const struct rcc_rewrite *r, const struct rcc_node *node, int place,
                           struct rcc_mask_step *step)
{
    if (!rcc_shape_equal(&node->inputs[place]->shape, &node->shape))
        return false;
    step->selects = node->op == RCC_OP_WHERE;
    step->true_attends = place == 1;
    step->value = node->inputs[step->selects ? 0 : 1 - place];
    return !step->selects || (place && rcc_is_number(r, node->inputs[3 - place], &step->fill));
}

static bool find_scores(const struct rcc_rewrite *r, const struct rcc_node *node, struct scores *s, int depth)
{
    if (depth == RCC_PATTERN_DEPTH || r->users[node->id] > 1)
        return false;
    if (node->op == RCC_OP_MATMUL) {
        s->product = node;
        s->shape = s->masks.count ? s->shape : node->shape;
        return node->inputs[0]->shape.rank >= 2 && node->inputs[1]->shape.rank >= 2;
    }
    if (node->op != RCC_OP_ADD && node->op != RCC_OP_WHERE) {
        node = only_relabels(node) ? node->inputs[0] : unscaled(r, node, &s->scale);
        return node && find_scores(r, node, s, depth + 1);
    }
    if (s->masks.count && !rcc_shape_equal(&s->shape, &node->shape))
        return false;
    for (int place = 0; place < node->input_count; place++) {
        struct scores tried = *s;
        struct rcc_mask_step *step = &tried.masks.steps[tried.masks.count++];
        step->scale = s->scale;
        tried.shape = node->shape;
        if (read_mask_step(r, node, place, step) && find_scores(r, node->inputs[place], &tried, depth + 1)) {
            *s = tried;
            return true;
        }
    }
    return false;
}

/* How often in a row broadcasting repeats each matrix, or 0 if it repeats longer runs of them. */
static int64_t repeats_of(const struct rcc_shape *from, const struct rcc_shape *to)
{
    int64_t repeats = 1;
    for (int back = 3; back <= to->rank && rcc_last_dim(from, back) == 1; back++)
        repeats *= rcc_last_dim(to, back);
    return rcc_batch_count(from) * repeats == rcc_batch_count(to) ? repeats : 0;
}

static bool transposes_matrices(const struct rcc_node *node)
{
    int rows = node->shape.rank - 2;
    if (node->op != RCC_OP_TRANSPOSE || rows < 0)
        return false;
    for (int d = 0; d < rows; d++)
        if (node->attrs.perm[d] != d)
            return false;
    return node->attrs.perm[rows] != rows;
}

/* What the caller of `trace` can take over from an operand. */
enum { TAKES_SCALE = 1, TAKES_REPEATS = 2 };

static struct operand trace(const struct rcc_rewrite *r, const struct rcc_node *product, int place, int takes)
{
    const struct rcc_node *given = product->inputs[place];
    struct operand o = {given, false, repeats_of(&given->shape, &product->shape), 1, NULL};
    double fill;
    if (place == 1 && given->op == RCC_OP_WHERE && given->inputs[0]->shape.rank <= 2 &&
        rcc_shape_equal(&given->inputs[1]->shape, &given->shape) &&
        rcc_is_number(r, given->inputs[2], &fill) && fill == 0) {
        o.kept = given->inputs[0];
        o.node = given->inputs[1];
    }
    if (o.repeats != 1 && !(takes & TAKES_REPEATS))
        o.repeats = 0;
    for (int i = 0; i < RCC_PATTERN_DEPTH && o.repeats; i++) {
        const struct rcc_node *node = rcc_uncast(o.node), *next = NULL;
        if (transposes_matrices(node)) {
            o.is_transposed = !o.is_transposed;
            next = node->inputs[0];
        } else if (node->op == RCC_OP_RESHAPE && keeps_matrices(node)) {
            next = node->inputs[0];
        } else if (node->op == RCC_OP_EXPAND && keeps_matrices(node) && takes & TAKES_REPEATS) {
            int64_t repeats = repeats_of(&node->inputs[0]->shape, &node->shape);
            o.repeats *= repeats ? repeats : 1;
            next = repeats ? node->inputs[0] : NULL;
        } else if (takes & TAKES_SCALE && r->users[node->id] == 1) {
            next = unscaled(r, node, &o.scale);
        }
        o.node = next ? next : node;
        if (!next)
            break;
    }
    return o;
}

static struct rcc_node *with_shape(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *x,
                                   struct rcc_shape shape)
{
    if (!x || rcc_shape_equal(&x->shape, &shape))
        return x;
    return rcc_rewrite_add(r, r->node, op, &x, 1, &(struct rcc_attrs){.shape = shape});
}

/* The operand of `product` with the leading axes of `scores`, but for heads that repeat. */
static struct rcc_node *build_operand(struct rcc_rewrite *r, struct operand o, const struct rcc_node *product,
                                      struct rcc_shape scores)
{
    struct rcc_node *x = rcc_copy_of(r, o.node);
    int64_t rows = rcc_last_dim(&x->shape, 2), cols = rcc_last_dim(&x->shape, 1);
    if (o.repeats)
        scores.dims[scores.rank - 3] /= o.repeats;
    else
        x = with_shape(r, RCC_OP_EXPAND, x, rcc_with_matrix(&product->shape, rows, cols));
    x = with_shape(r, RCC_OP_RESHAPE, x, rcc_with_matrix(&scores, rows, cols));
    if (!o.is_transposed)
        return x;
    struct rcc_attrs attrs = {0};
    for (int d = 0; d < scores.rank; d++)
        attrs.perm[d] = d < scores.rank - 2 ? d : 2 * scores.rank - 3 - d;
    return rcc_rewrite_add(r, r->node, RCC_OP_TRANSPOSE, &x, 1, &attrs);
}

/* Clears what the operand had cleared. Keys are the transpose of what their product read. */
static struct rcc_node *cleared(struct rcc_rewrite *r, struct rcc_node *x, struct operand o, bool is_keys)
{
    if (!x || !o.kept)
        return x;
    const struct rcc_shape *shape = &o.kept->shape;
    struct rcc_node *mask = with_shape(r, RCC_OP_RESHAPE, rcc_copy_of(r, o.kept),
                                       rcc_matrix_shape(rcc_last_dim(shape, 2), rcc_last_dim(shape, 1)));
    if (is_keys)
        mask = rcc_rewrite_add(r, r->node, RCC_OP_TRANSPOSE, &mask, 1, &(struct rcc_attrs){.perm = {1, 0}});
    struct rcc_node *zero =
        rcc_rewrite_constant(r, r->node, rcc_constant_scalar(&r->ctx->arena, x->dtype, 0));
    return rcc_rewrite_add(r, r->node, RCC_OP_WHERE, (struct rcc_node *[]){mask, x, zero}, 3, NULL);
}

static struct rcc_node *build_attention(struct rcc_rewrite *r, const struct scores *s)
{
    struct rcc_shape shape = s->shape;
    if (shape.rank == 2)
        shape = (struct rcc_shape){3, {1, shape.dims[0], shape.dims[1]}};
    struct operand q = trace(r, s->product, 0, TAKES_SCALE),
                   k = trace(r, s->product, 1, TAKES_SCALE | TAKES_REPEATS),
                   v = trace(r, r->node, 1, TAKES_REPEATS);
    if (!k.repeats || k.repeats != v.repeats || rcc_last_dim(&shape, 3) % k.repeats) {
        k = trace(r, s->product, 1, TAKES_SCALE);
        v = trace(r, r->node, 1, 0);
    }
    k.is_transposed = !k.is_transposed;
    struct rcc_attrs attrs = {.scale = s->scale * q.scale * k.scale, .causal = s->masks.causal};
    if (attrs.scale <= LEAST_SCALE || attrs.scale > 1 / LEAST_SCALE)
        return NULL;
    struct rcc_node *inputs[4];
    inputs[0] = build_operand(r, q, s->product, shape);
    inputs[1] = cleared(r, build_operand(r, k, s->product, shape), k, true);
    inputs[2] = cleared(r, build_operand(r, v, r->node, shape), v, false);
    inputs[3] = s->masks.count ? rcc_build_mask(r, &s->masks) : NULL;
    return with_shape(r, RCC_OP_RESHAPE,
                      rcc_rewrite_add(r, r->node, RCC_OP_ATTENTION, inputs, s->masks.count ? 4 : 3, &attrs),
                      r->node->shape);
}

struct rcc_node *rcc_recognise_attention(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    if (node->op != RCC_OP_MATMUL || node->inputs[0]->shape.rank < 2 || node->inputs[1]->shape.rank < 2 ||
        node->inputs[1]->dtype != node->dtype ||
        rcc_batch_count(&node->inputs[0]->shape) != rcc_batch_count(&node->shape))
        return NULL;
    const struct rcc_node *softmax = find_softmax(r, node->inputs[0]);
    struct scores s = {.scale = 1};
    if (!softmax || !find_scores(r, softmax->inputs[0], &s, 0) || s.product->inputs[0]->dtype != node->dtype)
        return NULL;
    /* A softmax between two layers of weights is better served by matmuls that have them packed. */
    if (rcc_is_weight(s.product->inputs[1]) || rcc_is_weight(node->inputs[1]))
        return NULL;
    return rcc_reduce_masks(r, &s.masks, &s.shape) ? build_attention(r, &s) : NULL;
}
