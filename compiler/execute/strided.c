/* Ops that walk their operands by strides: elementwise ones, and those that move elements. */
#include "compiler/execute/executor.h"
#include "compiler/reference/evaluate.h"

enum { TO, A, B, ARRAYS, PIECE = 8192, SHORT_RUN = 8 };

struct walk {
    struct rcc_shape shape;
    int64_t steps[ARRAYS][RCC_MAX_RANK];
    struct rcc_float_span whole;
    rcc_span_routine *routine; /* NULL copies `a` */
    int64_t pieces;            /* of each run of the last axis */
};

/* Of a dense array of shape `from`, broadcast to `rank` axes. */
static void dense_steps(const struct rcc_shape *from, int rank, int64_t *steps)
{
    int64_t step = 1;
    for (int place = 1; place <= rank; place++) {
        int64_t size = rcc_last_dim(from, place);
        steps[rank - place] = size > 1 ? step : 0;
        step *= size;
    }
}

static struct walk walk_of(const struct rcc_operation *o, const struct rcc_shape *shape, int a, int b)
{
    struct walk w = {*shape, .whole = {&o->node->attrs, o->in[a].reals, o->in[b].reals, .out = o->out.reals}};
    dense_steps(&o->node->shape, shape->rank, w.steps[TO]);
    dense_steps(&o->node->inputs[a]->shape, shape->rank, w.steps[A]);
    if (b != a)
        dense_steps(&o->node->inputs[b]->shape, shape->rank, w.steps[B]);
    return w;
}

/* Leaves as few axes as it can, and at least one. */
static struct walk merged(const struct walk *w)
{
    struct walk m = {{1, {1}}, .whole = w->whole, .routine = w->routine};
    for (int axis = 0; axis < w->shape.rank; axis++) {
        int64_t size = w->shape.dims[axis];
        if (size == 1)
            continue;
        int last = m.shape.rank - 1;
        bool joins = true;
        for (int i = 0; i < ARRAYS; i++)
            joins &= m.steps[i][last] == size * w->steps[i][axis];
        if (!joins && m.shape.dims[last] > 1)
            m.shape.dims[last = m.shape.rank++] = 1;
        m.shape.dims[last] *= size;
        for (int i = 0; i < ARRAYS; i++)
            m.steps[i][last] = w->steps[i][axis];
    }
    return m;
}

static void walk_piece(void *walk, int64_t index)
{
    const struct walk *w = walk;
    int last = w->shape.rank - 1;
    int64_t first = index % w->pieces * PIECE, at[ARRAYS] = {0};
    index /= w->pieces;
    for (int axis = last; axis >= 0; axis--) {
        int64_t place = axis == last ? first : index % w->shape.dims[axis];
        index /= axis == last ? 1 : w->shape.dims[axis];
        for (int i = 0; i < ARRAYS; i++)
            at[i] += place * w->steps[i][axis];
    }
    int64_t from_step = w->steps[A][last], to_step = w->steps[TO][last];
    struct rcc_float_span span = {w->whole.attrs,
                                  w->whole.a + at[A],
                                  w->whole.b + at[B],
                                  from_step != 0,
                                  w->steps[B][last] != 0,
                                  w->whole.out + at[TO],
                                  rcc_min(PIECE, w->shape.dims[last] - first)};
    if (w->routine)
        w->routine(&span);
    else if (from_step == 1 && to_step == 1)
        memmove(span.out, span.a, (size_t)span.count * sizeof *span.out);
    else
        for (int64_t i = 0; i < span.count; i++)
            span.out[i * to_step] = span.a[i * from_step];
}

static bool has_short_runs(const struct walk *w)
{
    int last = w->shape.rank - 1;
    return last > 0 && w->shape.dims[last] < SHORT_RUN && w->shape.dims[last - 1] >= SHORT_RUN;
}

static void swap_last_two(int64_t *values, int rank)
{
    int64_t last = values[rank - 1];
    values[rank - 1] = values[rank - 2];
    values[rank - 2] = last;
}

static void run_walk(const struct rcc_operation *o, const struct walk *given)
{
    struct walk w = merged(given);
    if (!w.routine && has_short_runs(&w)) {
        swap_last_two(w.shape.dims, w.shape.rank);
        for (int i = 0; i < ARRAYS; i++)
            swap_last_two(w.steps[i], w.shape.rank);
    }
    int64_t run = w.shape.dims[w.shape.rank - 1];
    w.pieces = rcc_ceil_div(run, PIECE);
    rcc_share_work(o->executor, rcc_shape_elements(&w.shape) / run * w.pieces, walk_piece, &w);
}

void rcc_operate_each(const struct rcc_operation *o)
{
    struct walk w = walk_of(o, &o->node->shape, 0, o->node->input_count - 1);
    w.routine = o->executor->routines.each[o->node->op];
    struct walk runs = merged(&w);
    /* As with a factor for each colour of a picture: broadcasting it first leaves one long run. */
    if (w.routine && has_short_runs(&runs) && rcc_shape_elements(&o->node->inputs[0]->shape) == o->count) {
        struct walk broadcast = walk_of(o, &o->node->shape, 1, 1);
        run_walk(o, &broadcast);
        w.whole.b = o->out.reals;
        memcpy(w.steps[B], w.steps[TO], sizeof w.steps[B]);
    }
    run_walk(o, &w);
}

void rcc_operate_reshape(const struct rcc_operation *o)
{
    memcpy(o->out.reals, o->in[0].reals, (size_t)o->count * sizeof(float));
}

void rcc_operate_transpose(const struct rcc_operation *o)
{
    struct walk stored = walk_of(o, &o->node->shape, 0, 0), w = stored;
    for (int axis = 0; axis < w.shape.rank; axis++)
        w.steps[A][axis] = stored.steps[A][o->node->attrs.perm[axis]];
    run_walk(o, &w);
}

void rcc_operate_slice(const struct rcc_operation *o)
{
    const struct rcc_attrs *attrs = &o->node->attrs;
    struct walk w = walk_of(o, &o->node->shape, 0, 0);
    w.whole.a += attrs->start * w.steps[A][attrs->axis];
    if (w.shape.dims[attrs->axis] > 1)
        w.steps[A][attrs->axis] *= attrs->step;
    run_walk(o, &w);
}

void rcc_operate_concat(const struct rcc_operation *o)
{
    int axis = o->node->attrs.axis;
    int64_t first = 0;
    for (int i = 0; i < o->node->input_count; i++) {
        struct walk w = walk_of(o, &o->node->inputs[i]->shape, i, i);
        w.whole.out += first * w.steps[TO][axis];
        first += w.shape.dims[axis];
        run_walk(o, &w);
    }
}
