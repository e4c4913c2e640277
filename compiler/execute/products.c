/* Convolutions and matmuls. Each is weights times a copy of its other operand, laid out so that what one tap
 * reads for consecutive results is consecutive too. A matmul is the 1x1 convolution of its right operand. */
#include "compiler/execute/executor.h"
#include "compiler/reference/evaluate.h"

/* `parts` groups of images, each of which has `channels` planes of input and `filters` planes of results. */
struct product {
    struct rcc_window window;
    int64_t in[RCC_MAP_AXES], out[RCC_MAP_AXES];
    int64_t parts, groups, channels, filters;
    const float *x, *weights, *biases;
    int64_t filter_step, term_step; /* in `weights` */
    float *y;

    /* The copy has the padding, and a plane for each remainder of a tap's place by the stride. Its lines are
     * longer than the result's, so each line of sums ends in spare ones. */
    float *copy;
    int64_t phases[RCC_MAP_AXES], size[RCC_MAP_AXES], plane;
    const int64_t *places;
    int64_t terms, cols, strips, row_blocks;
    rcc_strip_routine *multiply;
};

static void copy_line(const struct product *p, const float *from, int64_t phase, float *to)
{
    int64_t stride = p->window.stride[RCC_X], start = phase - p->window.pad[RCC_LEFT], x = 0;
    for (; x < p->size[RCC_X] && start + x * stride < 0; x++)
        to[x] = 0;
    if (stride == 1) {
        int64_t count = rcc_min(p->size[RCC_X], p->in[RCC_X] - start) - x;
        if (count > 0) {
            memcpy(to + x, from + start + x, (size_t)count * sizeof *to);
            x += count;
        }
    }
    for (; x < p->size[RCC_X]; x++)
        to[x] = start + x * stride < p->in[RCC_X] ? from[start + x * stride] : 0;
}

static void copy_channel(void *product, int64_t channel)
{
    const struct product *p = product;
    const float *from = p->x + channel * p->in[RCC_Y] * p->in[RCC_X];
    float *plane = p->copy + channel * p->phases[RCC_Y] * p->phases[RCC_X] * p->plane;
    for (int64_t down = 0; down < p->phases[RCC_Y]; down++) {
        for (int64_t across = 0; across < p->phases[RCC_X]; across++, plane += p->plane) {
            for (int64_t y = 0; y < p->size[RCC_Y]; y++) {
                int64_t line = y * p->window.stride[RCC_Y] + down - p->window.pad[RCC_TOP];
                float *to = plane + y * p->size[RCC_X];
                if (line < 0 || line >= p->in[RCC_Y])
                    memset(to, 0, (size_t)p->size[RCC_X] * sizeof *to);
                else
                    copy_line(p, from + line * p->in[RCC_X], across, to);
            }
        }
    }
}

static void find_places(const struct product *p, int64_t *places)
{
    const struct rcc_window *w = &p->window;
    int64_t taps = rcc_window_taps(w);
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t y = tap / w->size[RCC_X] * w->dilation[RCC_Y], x = tap % w->size[RCC_X] * w->dilation[RCC_X];
        places[tap] = (y % w->stride[RCC_Y] * p->phases[RCC_X] + x % w->stride[RCC_X]) * p->plane +
                      y / w->stride[RCC_Y] * p->size[RCC_X] + x / w->stride[RCC_X];
    }
    for (int64_t k = taps; k < p->terms; k++)
        places[k] = places[k - taps] + p->phases[RCC_Y] * p->phases[RCC_X] * p->plane;
}

static void multiply_strip(void *product, int64_t index)
{
    const struct product *p = product;
    int64_t filter = index % p->row_blocks * RCC_STRIP_ROWS, part = index / p->row_blocks / p->strips;
    int64_t first = index / p->row_blocks % p->strips * RCC_STRIP_COLS, group = part % p->groups;
    struct rcc_strip strip = {
        .right = p->copy + part * p->channels * p->phases[RCC_Y] * p->phases[RCC_X] * p->plane + first,
        .places = p->places,
        .left_step = p->term_step,
        .terms = p->terms,
        .rows = rcc_min(RCC_STRIP_ROWS, p->filters - filter),
        .cols = rcc_min(RCC_STRIP_COLS, p->cols - first)};
    for (int64_t row = 0; row < RCC_STRIP_ROWS; row++) {
        int64_t own = filter + rcc_min(row, strip.rows - 1);
        strip.left[row] = p->weights + group * p->filters * p->terms + own * p->filter_step;
        strip.starts[row] = p->biases ? p->biases[group * p->filters + own] : 0;
    }
    _Alignas(64) float sums[RCC_STRIP_ROWS][RCC_STRIP_COLS];
    p->multiply(&strip, sums);
    int64_t pixels = p->out[RCC_Y] * p->out[RCC_X], x = first % p->size[RCC_X];
    float *line = p->y + (part * p->filters + filter) * pixels + first / p->size[RCC_X] * p->out[RCC_X];
    for (int64_t col = 0; col < strip.cols; col += p->size[RCC_X] - x, x = 0, line += p->out[RCC_X]) {
        int64_t count = rcc_min(p->out[RCC_X] - x, strip.cols - col);
        for (int64_t row = 0; count > 0 && row < strip.rows; row++)
            /* gcc would inline a memcpy of bounded size as a slow string instruction. */
            memmove(line + row * pixels + x, &sums[row][col], (size_t)count * sizeof *line);
    }
}

static void multiply(struct rcc_executor *executor, struct product p)
{
    if (rcc_is_unit_window(&p.window)) {
        p.in[RCC_X] = p.out[RCC_X] = p.in[RCC_Y] * p.in[RCC_X];
        p.in[RCC_Y] = p.out[RCC_Y] = 1;
    }
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t extent = rcc_window_extent(&p.window, axis);
        p.phases[axis] = rcc_min(p.window.stride[axis], extent);
        p.size[axis] = p.out[axis] + (extent - 1) / p.window.stride[axis];
    }
    /* Planes that are an odd number of cache lines apart use every set of the cache. */
    p.plane = (rcc_ceil_div(p.size[RCC_Y] * p.size[RCC_X], RCC_WIDEST_VECTOR) | 1) * RCC_WIDEST_VECTOR;
    p.terms = p.channels * rcc_window_taps(&p.window);
    p.cols = (p.out[RCC_Y] - 1) * p.size[RCC_X] + p.out[RCC_X];
    p.strips = rcc_ceil_div(p.cols, RCC_STRIP_COLS);
    p.row_blocks = rcc_ceil_div(p.filters, RCC_STRIP_ROWS);
    p.multiply = executor->routines.multiply;
    int64_t planes = p.parts * p.channels * p.phases[RCC_Y] * p.phases[RCC_X];
    struct rcc_buffer copy =
        rcc_borrow(executor, (size_t)(planes * p.plane + RCC_WIDEST_VECTOR) * sizeof(float));
    struct rcc_buffer places = rcc_borrow(executor, (size_t)p.terms * sizeof(int64_t));
    find_places(&p, places.data);
    p.places = places.data;
    p.copy = copy.data;
    rcc_share_work(executor, p.parts * p.channels, copy_channel, &p);
    rcc_share_work(executor, p.parts * p.strips * p.row_blocks, multiply_strip, &p);
    rcc_give_back(executor, places);
    rcc_give_back(executor, copy);
}

static struct product convolution_of(const struct rcc_operation *o)
{
    const struct rcc_node *node = o->node;
    const int64_t *in = node->inputs[0]->shape.dims, *out = node->shape.dims, groups = node->attrs.groups;
    return (struct product){node->attrs.window,
                            {in[2], in[3]},
                            {out[2], out[3]},
                            .parts = in[0] * groups,
                            .groups = groups,
                            .channels = in[1] / groups,
                            .filters = out[1] / groups,
                            .x = o->in[0].reals,
                            .weights = o->in[1].reals,
                            .biases = node->input_count > 2 ? o->in[2].reals : NULL,
                            .filter_step = in[1] / groups * rcc_window_taps(&node->attrs.window),
                            .term_step = 1,
                            .y = o->out.reals};
}

void rcc_operate_conv(const struct rcc_operation *o)
{
    multiply(o->executor, convolution_of(o));
}

/* Here `x` has a plane for each tap of each filter, and each of its pixels adds to one of the result's. */
static void scatter_taps(void *product, int64_t plane)
{
    const struct product *p = product;
    const struct rcc_window *w = &p->window;
    int64_t pixels = p->out[RCC_Y] * p->out[RCC_X], taps = rcc_window_taps(w);
    float *to = p->y + plane * pixels, bias = p->biases ? p->biases[plane % (p->groups * p->filters)] : 0;
    for (int64_t i = 0; i < pixels; i++)
        to[i] = bias;
    const float *from = p->x + plane * taps * p->in[RCC_Y] * p->in[RCC_X];
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t y = tap / w->size[RCC_X] * w->dilation[RCC_Y] - w->pad[RCC_TOP];
        int64_t left = tap % w->size[RCC_X] * w->dilation[RCC_X] - w->pad[RCC_LEFT];
        for (int64_t line = 0; line < p->in[RCC_Y]; line++, y += w->stride[RCC_Y], from += p->in[RCC_X])
            for (int64_t i = 0, x = left; y >= 0 && y < p->out[RCC_Y] && i < p->in[RCC_X];
                 i++, x += w->stride[RCC_X])
                if (x >= 0 && x < p->out[RCC_X])
                    to[y * p->out[RCC_X] + x] += from[i];
    }
}

void rcc_operate_conv_transpose(const struct rcc_operation *o)
{
    struct product whole = convolution_of(o), taps = whole;
    taps.window = (struct rcc_window)RCC_UNIT_WINDOW;
    taps.filters = taps.term_step = whole.filters * rcc_window_taps(&whole.window);
    taps.filter_step = 1;
    taps.biases = NULL;
    struct rcc_buffer sums = rcc_borrow(
        o->executor, (size_t)(taps.parts * taps.filters * taps.in[RCC_Y] * taps.in[RCC_X]) * sizeof(float));
    whole.x = taps.y = sums.data;
    multiply(o->executor, taps);
    rcc_share_work(o->executor, whole.parts * whole.filters, scatter_taps, &whole);
    rcc_give_back(o->executor, sums);
}

void rcc_operate_matmul(const struct rcc_operation *o)
{
    struct rcc_matmul_sizes s = rcc_matmul_sizes_of(o->node);
    int64_t items = rcc_shape_elements(&s.batch);
    if (rcc_shape_elements(&s.b_batch) == 1) {
        s.m *= items;
        items = 1;
    }
    for (int64_t item = 0; item < items; item++)
        multiply(o->executor,
                 (struct product){
                     RCC_UNIT_WINDOW, .in = {1, s.n}, .parts = 1, .groups = 1, .channels = s.k,
                     .filters = s.m,
                     .x = o->in[1].reals + rcc_broadcast_index(&s.b_batch, &s.batch, item) * s.k * s.n,
                     .weights = o->in[0].reals + rcc_broadcast_index(&s.a_batch, &s.batch, item) * s.m * s.k,
                     .filter_step = s.k, .term_step = 1, .y = o->out.reals + item * s.m * s.n});
}
