/* Pooling and resizing, a plane of [N, C, H, W] at a time. */
#include <math.h>

#include "compiler/execute/executor.h"

#include "ir/graph/resample.h"

struct planes {
    const struct rcc_operation *o;
    const int64_t *in, *out; /* height and width */
    const struct rcc_resampled_line *lines[RCC_MAP_AXES];
};

static struct planes planes_of(const struct rcc_operation *o)
{
    return (struct planes){o, .in = o->node->inputs[0]->shape.dims + 2, .out = o->node->shape.dims + 2};
}

static void share_planes(struct planes *p, void (*work)(void *planes, int64_t plane))
{
    rcc_share_work(p->o->executor, p->o->count / (p->out[RCC_Y] * p->out[RCC_X]), work, p);
}

static struct rcc_range window_lines(const struct planes *p, enum rcc_map_axis axis, int64_t place)
{
    return rcc_input_lines(&p->o->node->attrs.window, axis, p->in[axis], (struct rcc_range){place, 1}).lines;
}

static void pool_plane(void *planes, int64_t plane)
{
    const struct planes *p = planes;
    const float *from = p->o->in[0].reals + plane * p->in[RCC_Y] * p->in[RCC_X];
    float *to = p->o->out.reals + plane * p->out[RCC_Y] * p->out[RCC_X];
    double taps = (double)rcc_window_taps(&p->o->node->attrs.window);
    bool averages = p->o->node->op == RCC_OP_AVG_POOL;
    for (int64_t y = 0; y < p->out[RCC_Y]; y++) {
        struct rcc_range rows = window_lines(p, RCC_Y, y);
        for (int64_t x = 0; x < p->out[RCC_X]; x++) {
            struct rcc_range cols = window_lines(p, RCC_X, x);
            double sum = 0;
            float largest = -INFINITY;
            bool has_nan = false;
            for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
                for (int64_t col = cols.first; col < cols.first + cols.count; col++) {
                    float value = from[row * p->in[RCC_X] + col];
                    sum += value;
                    largest = value > largest ? value : largest;
                    has_nan |= isnan(value);
                }
            }
            *to++ = averages ? (float)(sum / taps) : has_nan ? NAN : largest;
        }
    }
}

void rcc_operate_pool(const struct rcc_operation *o)
{
    struct planes p = planes_of(o);
    share_planes(&p, pool_plane);
}

static void resize_plane(void *planes, int64_t plane)
{
    const struct planes *p = planes;
    const float *from = p->o->in[0].reals + plane * p->in[RCC_Y] * p->in[RCC_X];
    float *to = p->o->out.reals + plane * p->out[RCC_Y] * p->out[RCC_X];
    for (int64_t y = 0; y < p->out[RCC_Y]; y++) {
        for (int64_t x = 0; x < p->out[RCC_X]; x++) {
            const struct rcc_resampled_line *row = &p->lines[RCC_Y][y], *col = &p->lines[RCC_X][x];
            const float *corner = from + row->lines.first * p->in[RCC_X] + col->lines.first;
            double sum = 0;
            for (int64_t i = 0; i < row->lines.count; i++)
                for (int64_t j = 0; j < col->lines.count; j++)
                    sum += row->weights[i] * col->weights[j] * corner[i * p->in[RCC_X] + j];
            *to++ = (float)sum;
        }
    }
}

void rcc_operate_resize(const struct rcc_operation *o)
{
    struct planes p = planes_of(o);
    struct rcc_node_plan *plan = &o->executor->nodes[o->node->id];
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        if (!plan->lines[axis])
            plan->lines[axis] = rcc_resample(&o->executor->ctx->arena, o->node, axis);
        p.lines[axis] = plan->lines[axis];
    }
    share_planes(&p, resize_plane);
}
