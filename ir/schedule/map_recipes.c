/* The envelopes of convolutions on maps: what Mesa, boydjohnson/iree-rocket, gregordinary/rocket-userspace
 * and allbilly/rk3588 have checked on boards. A tile is judged by its own sizes, at any pitch that fits. */
#include "ir/schedule/cbuf.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

#define BIT RCC_RECIPE_BIT

static uint64_t unless(bool inside, uint64_t recipe)
{
    return inside ? 0 : recipe;
}

static int64_t larger(const int64_t pair[RCC_MAP_AXES])
{
    return rcc_max(pair[RCC_Y], pair[RCC_X]);
}

static bool is_column_tile(const struct rcc_task *task)
{
    return task->geometry.width < task->a.width || rcc_output_width(&task->geometry) < task->c.width;
}

/* Larger values wrap silently. */
static bool fits_fields(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_window *w = &g->window;
    int64_t output_width = rcc_output_width(g);
    return g->height > 0 && g->width > 0 && rcc_m(g) > 0 && larger(w->size) <= 31 && larger(w->stride) <= 7 &&
           larger(w->dilation) <= 32 && larger(w->pad) <= 15 && rcc_max(g->width, output_width) <= 2047 &&
           g->height + w->size[RCC_Y] + w->pad[RCC_TOP] <= 1023 && rcc_output_height(g) <= 2047 &&
           task->c.width - output_width <= 8191 && rcc_max(task->a.span, task->c.span) < 1 << 24 &&
           rcc_max(g->channels, g->filters) <= RCC_MAX_TASK_COLS;
}

static uint64_t padding_recipes(const struct rcc_window *w, int64_t most)
{
    return unless(larger(w->pad) <= most && larger(w->pad + RCC_MAP_AXES) <= most, BIT(OTHER_WINDOW));
}

static int64_t most_channels(int64_t taps)
{
    return taps == 1 ? 4096 : taps <= 9 ? 1152 : taps <= 49 ? 208 : taps <= 81 ? 128 : 64;
}

static uint64_t direct_recipes(const struct rcc_geometry *g)
{
    const struct rcc_window *w = &g->window;
    int64_t stride = larger(w->stride), dilation = larger(w->dilation);
    bool stride_ran = stride == 1 || (w->size[RCC_Y] <= 5 && w->size[RCC_X] <= 3 &&
                                      stride <= (w->stride[RCC_Y] == w->stride[RCC_X] ? 4 : 2));
    bool dilation_ran = dilation == 1 || (dilation == 2 && stride == 1 && larger(w->size) <= 3);
    return BIT(F16_CONV) | unless(dilation == 1, BIT(DILATED)) | padding_recipes(w, 5) |
           unless(larger(w->size) <= 11 && stride_ran && dilation_ran, BIT(OTHER_WINDOW)) |
           unless(g->channels <= most_channels(rcc_window_taps(w)) && g->filters <= 4096, BIT(OVERSIZE));
}

static bool depthwise_has_run(const struct rcc_window *w)
{
    return w->size[RCC_Y] == w->size[RCC_X] && (w->size[RCC_Y] == 3 || w->size[RCC_Y] == 5) &&
           larger(w->stride) <= 2 && larger(w->dilation) == 1;
}

static uint64_t depthwise_recipes(const struct rcc_geometry *g)
{
    return BIT(F16_DEPTHWISE) | padding_recipes(&g->window, 5) |
           unless(depthwise_has_run(&g->window), BIT(OTHER_WINDOW)) |
           unless(g->channels <= 1536, BIT(OVERSIZE)) | unless(g->channels == g->filters, BIT(UNKNOWN));
}

/* Plain sums have run in whole blocks and groups, with a pad value of 0 (gregordinary/rocket-userspace). A
 * depthwise task puts them in the wrong places. */
static uint64_t int8_sum_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_window *w = &g->window;
    struct rcc_epilogue rest = task->epilogue;
    rest.requant.input_zero = 0;
    if (g->depthwise || rcc_epilogue_signature(&rest))
        return BIT(UNKNOWN);
    int64_t dilation = larger(w->dilation);
    bool dilation_ran = dilation == 1 || (dilation == 2 && larger(w->stride) == 1 && larger(w->size) <= 3);
    bool fits = g->channels % RCC_K_BLOCK == 0 && g->filters % rcc_filter_group(RCC_I8) == 0 &&
                g->channels <= most_channels(rcc_window_taps(w)) && g->filters <= 4096;
    return BIT(I8_CONV_SUMS) | unless(dilation == 1, BIT(DILATED)) | unless(fits, BIT(OVERSIZE)) |
           unless(dilation_ran && !task->epilogue.requant.input_zero, BIT(I8_OTHER_WINDOW));
}

/* The sizes are those of the models that boydjohnson/iree-rocket has run. */
static uint64_t int8_narrowing_recipes(const struct rcc_geometry *g)
{
    const struct rcc_window *w = &g->window;
    int64_t taps = rcc_window_taps(w);
    if (g->depthwise)
        return BIT(I8_DEPTHWISE) | unless(depthwise_has_run(w), BIT(I8_OTHER_WINDOW)) |
               unless(g->channels <= RCC_MAX_NARROWED_K, BIT(OVERSIZE)) |
               unless(g->channels == g->filters, BIT(UNKNOWN));
    int64_t most = taps == 1 ? RCC_MAX_NARROWED_K : rcc_min(768, most_channels(taps));
    return BIT(I8_CONV) | unless(larger(w->dilation) == 1, BIT(I8_OTHER_WINDOW)) |
           unless(g->channels <= most && g->filters <= RCC_MAX_NARROWED_N, BIT(OVERSIZE));
}

/* Mesa fuses residuals. Their reader cannot skip the rest of a line. */
static uint64_t residual_recipes(const struct rcc_task *task)
{
    const struct rcc_epilogue *e = &task->epilogue;
    if (e->combine == RCC_ALONE)
        return 0;
    if (e->combine != RCC_PLUS_X || e->lut || e->requant.limits || task->x_per_channel ||
        task->x.form != RCC_CUBE || task->geometry.depthwise ||
        rcc_output_width(&task->geometry) != task->x.width)
        return BIT(UNKNOWN);
    bool has_run = rcc_is_unit_window(&task->geometry.window) && !e->requant.has_columns &&
                   !e->requant.clamps && !e->requant.inner_limit && task->x.span >= 12;
    return BIT(I8_RESIDUAL) | unless(has_run, BIT(I8_OTHER_EPILOGUE));
}

static uint64_t int8_epilogue_recipes(const struct rcc_task *task)
{
    const struct rcc_epilogue *e = &task->epilogue;
    if (rcc_has_affine(e) || e->ends_in_relu || (e->has_bias && e->requant.has_columns) ||
        (e->lut && e->requant.clamps))
        return BIT(UNKNOWN);
    return residual_recipes(task) | (e->lut ? BIT(I8_FUSED_LUT) : 0) |
           (e->requant.has_columns ? BIT(FILTER_GAINS) : 0) |
           unless(!e->requant.clamps, task->geometry.depthwise ? BIT(I8_OTHER_EPILOGUE) : BIT(CONV_CLAMP));
}

static uint64_t int8_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_window *w = &g->window;
    if (rcc_is_spread(g))
        return BIT(UNKNOWN);
    bool packed_ran = larger(w->stride) == 1 && !task->epilogue.requant.input_zero && task->out == RCC_I8;
    bool has_run = larger(w->size) <= 7 && larger(w->stride) <= 2 && !padding_recipes(w, 5) &&
                   (task->a.form != RCC_PIXELS || packed_ran);
    return unless(has_run, BIT(I8_OTHER_WINDOW)) |
           (task->out == RCC_I32 ? int8_sum_recipes(task)
                                 : int8_narrowing_recipes(g) | int8_epilogue_recipes(task));
}

/* Only whole layers have run, with no bias (gregordinary/rockchip-npu-notes). Where windows do not overlap,
 * whole lines of the input are such a layer. */
static uint64_t spread_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_window *w = &g->window;
    int64_t pitch = g->gaps[RCC_Y] + 1, other_pitch = g->gaps[RCC_X] + 1, side = w->size[RCC_Y];
    /* Other pitches are taken as 1, and more padding gives wrong results. */
    if (8 % pitch || 8 % other_pitch || larger(w->pad) > 11 || g->depthwise || task->a.form != RCC_CUBE ||
        larger(w->stride) > 1 || larger(w->dilation) > 1 || is_column_tile(task))
        return BIT(UNKNOWN);
    bool is_whole = rcc_m(g) == task->c.span ||
                    (side == pitch && w->pad[RCC_TOP] == side - 1 && w->pad[RCC_BOTTOM] == side - 1);
    bool has_run = rcc_max(pitch, other_pitch) <= 4 && side == w->size[RCC_X] && side >= 2 && side <= 4 &&
                   larger(w->pad) < side && is_whole && !rcc_epilogue_signature(&task->epilogue);
    bool fits = rcc_max(g->height, g->width) <= 64 && rcc_max(g->channels, g->filters) <= 128 &&
                rcc_input_pixels(g) * g->channels <= (int64_t)64 * 64 * 32;
    return BIT(SPREAD_INPUT) | padding_recipes(w, 11) | unless(has_run, BIT(OTHER_WINDOW)) |
           unless(fits, BIT(OVERSIZE));
}

static uint64_t input_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    if (task->a.form != RCC_PIXELS)
        return unless(task->a.form == RCC_CUBE && rcc_line_is_addressable(task->in, g->width, g->channels),
                      BIT(UNKNOWN));
    /* At any other address the results are wrong. */
    bool is_sound = task->a.at.offset % RCC_ATOM_BYTES == 0 && g->channels <= RCC_MAX_PACKED_CHANNELS &&
                    !g->depthwise && !is_column_tile(task) &&
                    rcc_round_up(g->width, rcc_lanes(task->in)) * g->height <= 32767;
    return BIT(PACKED_INPUT) | unless(is_sound, BIT(UNKNOWN)) |
           unless(g->width <= RCC_MAX_PACKED_WIDTH, BIT(OVERSIZE)) |
           unless(larger(g->window.dilation) == 1, BIT(OTHER_WINDOW));
}

static uint64_t f16_epilogue_recipes(const struct rcc_task *task)
{
    const struct rcc_epilogue *e = &task->epilogue;
    const struct rcc_window *w = &task->geometry.window;
    if (e->combine != RCC_ALONE || e->ends_in_relu || e->affine.adds || e->affine.multiplies ||
        e->requant.multiplier || e->requant.has_columns || (e->lut && e->affine.relu))
        return BIT(UNKNOWN);
    bool table_ran =
        !e->has_bias && !task->geometry.depthwise && larger(w->size) <= 3 && larger(w->stride) <= 2;
    return (e->affine.relu ? BIT(CONV_CLAMP) : 0) | unless(!e->lut || table_ran, BIT(OVERSIZE));
}

static uint64_t f16_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    return f16_epilogue_recipes(task) | (rcc_is_spread(g) ? spread_recipes(task)
                                         : g->depthwise   ? depthwise_recipes(g)
                                                          : direct_recipes(g));
}

/* In fp16 a reuse bit has run only in matmuls. Mesa keeps int8 weights between tiles of any window. */
static uint64_t reuse_recipes(const struct rcc_task *task)
{
    if (!task->data_reuse && !task->weight_reuse)
        return 0;
    bool is_resident = rcc_weights_stay_resident(task);
    if (task->weight_reuse && (task->data_reuse || !is_resident))
        return BIT(UNKNOWN);
    if (task->in == RCC_I8)
        return task->weight_reuse && task->out == RCC_I8 && task->a.form == RCC_CUBE ? BIT(WEIGHT_REUSE)
                                                                                     : BIT(OTHER_REUSE);
    const struct rcc_geometry *g = &task->geometry;
    if (!rcc_is_unit_window(&g->window) || g->depthwise || task->a.form != RCC_CUBE)
        return BIT(WINDOW_REUSE);
    return task->weight_reuse ? BIT(WEIGHT_REUSE)
                              : BIT(DATA_REUSE) | unless(is_resident, BIT(WIDE_DATA_REUSE));
}

uint64_t rcc_map_conv_recipes(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    if (!rcc_maps_convolve(task->in, task->out) || task->c.form != RCC_CUBE || task->folds ||
        !fits_fields(task) || !rcc_banks_are_safe(task))
        return BIT(UNKNOWN);
    return (task->in == RCC_I8 ? int8_recipes(task) : f16_recipes(task)) | input_recipes(task) |
           reuse_recipes(task) | unless(rcc_m(g) == task->c.span, BIT(MAP_TILES)) |
           unless(rcc_max(g->height, g->width) <= RCC_MAX_MAP_SIDE, BIT(OVERSIZE));
}
