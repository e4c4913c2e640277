/* Einsum, as matmuls from left to right. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"

/* An axis has a label: a letter, or a digit for one that an ellipsis covers. */
enum { LABELS = 128, MOST_LABELS = 2 * RCC_MAX_RANK };

struct labels {
    char text[MOST_LABELS + 1];
};

struct term {
    struct rcc_node *node;
    struct labels labels;
};

struct einsum {
    struct rcc_onnx_op *op;
    int64_t sizes[LABELS];
    int uses[LABELS]; /* in the terms that are still to come, and in the result */
};

static int count_of(const struct labels *labels)
{
    return (int)strlen(labels->text);
}

static int place_of(const struct labels *labels, char label)
{
    const char *found = strchr(labels->text, label);
    return found ? (int)(found - labels->text) : -1;
}

static void append(struct labels *labels, char label)
{
    labels->text[count_of(labels)] = label;
}

static struct labels joined(struct labels a, const struct labels *b)
{
    memcpy(a.text + count_of(&a), b->text, strlen(b->text));
    return a;
}

static bool is_letter(char c)
{
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

/* Reads a term in which an ellipsis covers `covered` axes. Gives its end, or NULL if it is malformed. */
static const char *read_labels(const char *at, int covered, struct labels *out)
{
    bool has_ellipsis = false;
    for (*out = (struct labels){0}; *at && *at != ',' && *at != '-'; at++) {
        if (is_letter(*at) && count_of(out) < RCC_MAX_RANK) {
            append(out, *at);
        } else if (!strncmp(at, "...", 3) && !has_ellipsis) {
            has_ellipsis = true;
            at += 2;
            for (int from_end = covered; from_end-- > 0;)
                append(out, (char)('0' + from_end));
        } else if (*at != ' ') {
            return NULL;
        }
    }
    return at;
}

static const char *read_term(struct einsum *e, const char *at, struct term *term)
{
    const struct rcc_shape *shape = &term->node->shape;
    if (read_labels(at, 0, &term->labels))
        at = read_labels(at, shape->rank - count_of(&term->labels), &term->labels);
    else
        at = NULL;
    if (!at || count_of(&term->labels) != shape->rank)
        return NULL;
    for (int d = 0; d < shape->rank; d++) {
        int64_t *size = &e->sizes[(int)term->labels.text[d]];
        if (*size > 1 && shape->dims[d] > 1 && shape->dims[d] != *size)
            rcc_onnx_refuse(e->op, "axis %d of '%s', %s, must have size %" PRId64, d, term->node->name,
                            RCC_ONNX_TYPE_OF(term->node), *size);
        *size = *size > 1 ? *size : shape->dims[d];
        e->uses[(int)term->labels.text[d]]++;
    }
    return at;
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once. */
static bool read_result(const struct einsum *e, const char *at, struct labels *out)
{
    int covered = 0;
    while (e->uses['0' + covered])
        covered++;
    bool has_arrow = !strncmp(at, "->", 2);
    const char *end = has_arrow || !*at ? read_labels(has_arrow ? at + 2 : "...", covered, out) : NULL;
    for (char c = 'A'; end && !has_arrow && c <= 'z' && count_of(out) <= RCC_MAX_RANK; c++)
        if (e->uses[(int)c] == 1)
            append(out, c);
    for (int i = 0; end && out->text[i]; i++)
        if (!e->uses[(int)out->text[i]] || place_of(out, out->text[i]) != i)
            return false;
    return end && !*end && count_of(out) <= RCC_MAX_RANK;
}

static int64_t span_of(const struct einsum *e, const struct labels *labels)
{
    int64_t span = 1;
    for (const char *c = labels->text; *c; c++)
        span *= e->sizes[(int)*c];
    return span;
}

/* Of size 1 for the labels that `present` lacks. */
static struct rcc_shape shape_of(const struct einsum *e, const struct labels *labels,
                                 const struct labels *present)
{
    int64_t sizes[MOST_LABELS];
    for (int i = 0; labels->text[i]; i++)
        sizes[i] = place_of(present, labels->text[i]) < 0 ? 1 : e->sizes[(int)labels->text[i]];
    struct rcc_shape shape;
    rcc_onnx_shape_of_list(e->op, (struct rcc_onnx_ints){sizes, count_of(labels)}, &shape);
    return shape;
}

/* `order` has every label of the term, and may have more. */
static struct rcc_node *in_order(const struct einsum *e, const struct term *term, const struct labels *order)
{
    int perm[MOST_LABELS] = {0}, rank = 0;
    for (const char *c = order->text; *c; c++)
        if (place_of(&term->labels, *c) >= 0)
            perm[rank++] = place_of(&term->labels, *c);
    return rcc_onnx_transpose(e->op, term->node, perm);
}

static struct rcc_node *broadcastable(const struct einsum *e, const struct term *term,
                                      const struct labels *order)
{
    struct rcc_shape shape = shape_of(e, order, &term->labels);
    return rcc_onnx_reshape(e->op, in_order(e, term, order), &shape);
}

static void drop_label(struct term *term, int axis)
{
    memmove(term->labels.text + axis, term->labels.text + axis + 1, (size_t)(MOST_LABELS - axis));
}

/* Leaves the diagonal of two axes in the place of the first. */
static void take_diagonal(const struct einsum *e, struct term *term, int first, int second)
{
    int perm[RCC_MAX_RANK];
    for (int d = 0; d < RCC_MAX_RANK; d++)
        perm[d] = d == first + 1 ? second : d - (d > first && d <= second);
    struct rcc_node *x = rcc_onnx_transpose(e->op, term->node, perm);
    drop_label(term, second);
    struct rcc_shape shape = shape_of(e, &term->labels, &term->labels);
    int64_t size = shape.dims[first];
    shape.dims[first] *= size;
    term->node = rcc_onnx_slice(e->op, rcc_onnx_reshape(e->op, x, &shape), first, 0, size, size + 1);
}

/* Afterwards no label repeats, and no axis has size 1, so none is broadcast. */
static void take_term(struct einsum *e, struct term *term)
{
    for (int d = term->node->shape.rank; d-- > 0;) {
        e->uses[(int)term->labels.text[d]]--;
        if (term->node->shape.dims[d] == 1)
            drop_label(term, d);
    }
    struct rcc_shape shape = shape_of(e, &term->labels, &term->labels);
    term->node = rcc_onnx_reshape(e->op, term->node, &shape);
    for (int d = count_of(&term->labels); d-- > 0;)
        if (place_of(&term->labels, term->labels.text[d]) < d)
            take_diagonal(e, term, place_of(&term->labels, term->labels.text[d]), d);
}

/* Over the labels that neither `other` nor anything later has. */
static void sum_unshared(const struct einsum *e, struct term *term, const struct labels *other)
{
    for (int d = count_of(&term->labels); term->node && d-- > 0;) {
        if (e->uses[(int)term->labels.text[d]] || place_of(other, term->labels.text[d]) >= 0)
            continue;
        term->node =
            rcc_dtypes[term->node->dtype].is_float
                ? rcc_onnx_add(e->op, RCC_OP_REDUCE_SUM, &term->node, 1, &(struct rcc_attrs){.axis = d})
                : rcc_onnx_reduce_by_halves(e->op, RCC_OP_ADD, term->node, d, false);
        drop_label(term, d);
    }
}

static struct rcc_node *as_matrices(const struct einsum *e, const struct term *term,
                                    const struct labels *batch, const struct labels *rows,
                                    const struct labels *columns)
{
    struct labels order = joined(joined(*batch, rows), columns);
    struct rcc_shape shape = shape_of(e, batch, batch);
    if (shape.rank > RCC_MAX_RANK - 3)
        shape = (struct rcc_shape){1, {span_of(e, batch)}};
    shape.dims[shape.rank++] = span_of(e, rows);
    shape.dims[shape.rank++] = span_of(e, columns);
    return rcc_onnx_reshape(e->op, in_order(e, term, &order), &shape);
}

static struct term multiply(const struct einsum *e, struct term a, struct term b)
{
    struct labels batch = {0}, rows = {0}, summed = {0}, columns = {0};
    sum_unshared(e, &a, &b.labels);
    sum_unshared(e, &b, &a.labels);
    for (const char *c = a.labels.text; *c; c++)
        append(place_of(&b.labels, *c) < 0 ? &rows : e->uses[(int)*c] ? &batch : &summed, *c);
    for (const char *c = b.labels.text; *c; c++)
        if (place_of(&a.labels, *c) < 0)
            append(&columns, *c);
    struct term result = {.labels = joined(joined(batch, &rows), &columns)};
    struct rcc_shape shape = shape_of(e, &result.labels, &result.labels);
    if (!count_of(&summed)) {
        a.node = broadcastable(e, &a, &result.labels);
        result.node = rcc_onnx_binary(e->op, RCC_OP_MUL, a.node, broadcastable(e, &b, &result.labels));
        return result;
    }
    a.node = as_matrices(e, &a, &batch, &rows, &summed);
    b.node = as_matrices(e, &b, &batch, &summed, &columns);
    result.node = rcc_onnx_reshape(e->op, rcc_onnx_product(e->op, a.node, b.node), &shape);
    return result;
}

void rcc_onnx_einsum(struct rcc_onnx_op *op)
{
    struct einsum e = {.op = op};
    struct term *terms = RCC_NEW_ARRAY(&op->ctx->arena, struct term, op->input_count);
    const char *equation = rcc_onnx_attr_string(op, "equation", ""), *at = equation;
    struct labels wanted;
    for (int i = 0; at && i < op->input_count; i++) {
        terms[i].node = rcc_onnx_input(op, i);
        at = terms[i].node && (!i || *at++ == ',') ? read_term(&e, at, &terms[i]) : NULL;
    }
    if (!at || !read_result(&e, at, &wanted) || op->failed) {
        rcc_onnx_refuse(op, "the equation '%s' does not fit its operands", equation);
        return;
    }
    for (const char *c = wanted.text; *c; c++)
        e.uses[(int)*c]++;
    struct term y = terms[0];
    take_term(&e, &y);
    for (int i = 1; i < op->input_count && !op->failed; i++) {
        take_term(&e, &terms[i]);
        /* A constant on the right is packed as weights when compiling. */
        y = rcc_onnx_is_constant(op, y.node) ? multiply(&e, terms[i], y) : multiply(&e, y, terms[i]);
    }
    sum_unshared(&e, &y, &wanted);
    rcc_onnx_set_output(op, 0, broadcastable(&e, &y, &wanted));
}
