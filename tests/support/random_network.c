#include "tests/support/random_network.h"

#include <math.h>

#include "ir/base/geometry.h"
#include "tests/support/campaign.h"
#include "tests/support/random_sizes.h"

/* The float64 reference runs each network about ten times, so these set the test's speed. */
enum { MOST_MOVES = 6, MOST_MACS = 6000000, MOST_ELEMENTS = 300000 };

struct map {
    const char *name;
    int64_t channels, lines[RCC_MAP_AXES];
};

struct generator {
    struct rcc_arena *arena;
    struct test_dice dice;
    const char *text, *dtype;
    int64_t batch;
    int names;
};

#define TEXT(g, ...) rcc_format((g)->arena, __VA_ARGS__)
#define ONE_OF(g, ...) TEST_PICK(&(g)->dice, ((const int64_t[]){__VA_ARGS__}))
#define WORD_OF(g, ...) TEST_PICK(&(g)->dice, ((const char *const[]){__VA_ARGS__}))

static int64_t from_to(struct generator *g, int64_t least, int64_t most)
{
    return least + test_below(&g->dice, most - least + 1);
}

static const char *list(struct generator *g, const int64_t *values, int count)
{
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = TEXT(g, "%s%s%lld", text, i ? ", " : "", (long long)values[i]);
    return TEXT(g, "[%s]", text);
}

static int64_t pixels(const struct generator *g, struct map x)
{
    return g->batch * x.lines[RCC_Y] * x.lines[RCC_X];
}

static struct map define(struct generator *g, struct map like, const char *expression)
{
    like.name = TEXT(g, "v%d", g->names++);
    g->text = TEXT(g, "%s%s = %s\n", g->text, like.name, expression);
    return like;
}

static const char *weight(struct generator *g, const int64_t *dims, int rank, double scale)
{
    int number = g->names++;
    g->text = TEXT(g, "%sweight w%d: %s%s = random(%d, %.4g)\n", g->text, number, g->dtype,
                   list(g, dims, rank), number, scale);
    return TEXT(g, "w%d", number);
}

/* The operands of a layer that keeps its input's variance, with a bias or without. */
static const char *operands(struct generator *g, struct map x, const int64_t *dims, int64_t terms,
                            int64_t filters)
{
    const char *text = TEXT(g, "%s, %s", x.name, weight(g, dims, 4, sqrt(3.0 / (double)terms)));
    return test_one_in(&g->dice, 4) ? text : TEXT(g, "%s, %s", text, weight(g, &filters, 1, 0.5));
}

/* Both sides of whole atoms, filter groups and blocks of weights. */
static int64_t draw_channels(struct generator *g)
{
    return test_one_in(&g->dice, 3) ? from_to(g, 1, 70)
                                    : ONE_OF(g, 8, 16, 16, 24, 32, 32, 48, 56, 64, 96, 160);
}

static void pad_to_keep_size(struct rcc_window *window)
{
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t total = rcc_window_extent(window, axis) - 1;
        window->pad[axis] = total / 2;
        window->pad[RCC_MAP_AXES + axis] = total - total / 2;
    }
}

/* Half are the square ones of real networks. The rest pass the limits of the registers' fields. */
static struct rcc_window draw_window(struct generator *g, struct map x)
{
    struct rcc_window window = RCC_UNIT_WINDOW;
    if (test_one_in(&g->dice, 2)) {
        window.size[RCC_Y] = window.size[RCC_X] = ONE_OF(g, 1, 1, 3, 3, 3, 5, 7);
        window.stride[RCC_Y] = window.stride[RCC_X] = ONE_OF(g, 1, 1, 2);
        pad_to_keep_size(&window);
        return window;
    }
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        window.size[axis] = ONE_OF(g, 1, 1, 2, 2, 3, 3, 3, 4, 5, 7, 11, axis == RCC_Y ? 33 : 16);
        window.stride[axis] = ONE_OF(g, 1, 1, 1, 1, 2, 2, 2, 3, 4, 5, 9);
        window.dilation[axis] = ONE_OF(g, 1, 1, 1, 1, 1, 2, 3, 6);
        int64_t extent = rcc_window_extent(&window, axis);
        for (int side = axis; side < 2 * RCC_MAP_AXES; side += RCC_MAP_AXES)
            window.pad[side] = test_below(&g->dice, test_one_in(&g->dice, 8) ? extent + 3 : extent / 2 + 1);
        int64_t lacking = rcc_max(extent - rcc_padded_lines(&window, axis, x.lines[axis]), 0);
        window.pad[axis] += lacking / 2;
        window.pad[RCC_MAP_AXES + axis] += lacking - lacking / 2;
    }
    return window;
}

static struct map behind(struct map x, const struct rcc_window *window)
{
    for (int axis = 0; axis < RCC_MAP_AXES; axis++)
        x.lines[axis] = rcc_output_lines(window, axis, x.lines[axis]);
    return x;
}

static const char *stride_and_pad(struct generator *g, const struct rcc_window *window)
{
    return TEXT(g, "stride=%s, pad=%s", list(g, window->stride, 2), list(g, window->pad, 4));
}

static int64_t affordable_filters(const struct generator *g, struct map y, int64_t terms)
{
    return rcc_max(rcc_min(MOST_MACS / terms, MOST_ELEMENTS) / pixels(g, y), 1);
}

static struct map convolve(struct generator *g, struct map x, struct rcc_window window, int64_t filters,
                           int64_t groups)
{
    struct map y = behind(x, &window);
    y.channels = filters;
    int64_t dims[] = {filters, x.channels / groups, window.size[RCC_Y], window.size[RCC_X]};
    const char *tensors = operands(g, x, dims, dims[1] * rcc_window_taps(&window), filters);
    return define(g, y,
                  TEXT(g, "conv(%s, %s, dilation=%s, groups=%lld)", tensors, stride_and_pad(g, &window),
                       list(g, window.dilation, 2), (long long)groups));
}

static struct map activate(struct generator *g, struct map x)
{
    if (test_one_in(&g->dice, 8))
        return define(g, x, TEXT(g, "clip(%s, min=%s, max=0.75)", x.name, WORD_OF(g, "0", "-0.5")));
    const char *op = WORD_OF(g, "relu", "relu", "relu", "relu6", "silu", "silu", "hardswish", "leaky_relu",
                             "sigmoid", "gelu");
    return define(g, x, TEXT(g, "%s(%s)", op, x.name));
}

static struct map maybe_activate(struct generator *g, struct map x)
{
    return test_one_in(&g->dice, 2) ? activate(g, x) : x;
}

static struct map grouped(struct generator *g, struct map x, int64_t groups, int64_t filters_each)
{
    struct rcc_window window = draw_window(g, x);
    int64_t most = affordable_filters(g, behind(x, &window), x.channels / groups * rcc_window_taps(&window));
    return maybe_activate(
        g, convolve(g, x, window, groups * rcc_max(rcc_min(filters_each, most / groups), 1), groups));
}

static struct map move_direct(struct generator *g, struct map x)
{
    return grouped(g, x, 1, test_one_in(&g->dice, 8) ? from_to(g, 200, 1100) : draw_channels(g));
}

static struct map move_depthwise(struct generator *g, struct map x)
{
    return grouped(g, x, x.channels, ONE_OF(g, 1, 1, 1, 1, 2, 3));
}

static struct map move_grouped(struct generator *g, struct map x)
{
    int64_t groups = ONE_OF(g, 2, 3, 4, 8, 32);
    while (x.channels % groups)
        groups--;
    return grouped(g, x, groups, ONE_OF(g, 1, 3, 4, 8, 16, 24));
}

static struct map move_transposed(struct generator *g, struct map x)
{
    struct rcc_window window = RCC_UNIT_WINDOW;
    int64_t output_pad[RCC_MAP_AXES];
    struct map y = x;
    bool doubles = test_one_in(&g->dice, 2);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t size = window.size[axis] = doubles ? ONE_OF(g, 2, 3, 4) : from_to(g, 1, 8);
        int64_t stride = window.stride[axis] = doubles ? 2 : ONE_OF(g, 1, 2, 3, 4, 5);
        for (int side = axis; side < 2 * RCC_MAP_AXES; side += RCC_MAP_AXES)
            window.pad[side] = test_below(&g->dice, (size + 1) / 2);
        output_pad[axis] = test_below(&g->dice, stride);
        y.lines[axis] = (x.lines[axis] - 1) * stride + size + output_pad[axis] - window.pad[axis] -
                        window.pad[RCC_MAP_AXES + axis];
    }
    int64_t terms = rcc_ceil_div(x.channels * rcc_window_taps(&window), window.stride[0] * window.stride[1]);
    y.channels = rcc_min(draw_channels(g), affordable_filters(g, y, terms));
    int64_t dims[] = {x.channels, y.channels, window.size[RCC_Y], window.size[RCC_X]};
    const char *tensors = operands(g, x, dims, terms, y.channels);
    return maybe_activate(g, define(g, y,
                                    TEXT(g, "conv_transpose(%s, %s, output_pad=%s)", tensors,
                                         stride_and_pad(g, &window), list(g, output_pad, 2))));
}

static struct map move_resize(struct generator *g, struct map x)
{
    struct map y = x;
    int64_t factor = ONE_OF(g, 0, 0, 2, 2, 2, 3, 4, 8);
    if (factor * factor * pixels(g, x) * x.channels > MOST_ELEMENTS)
        factor = 0;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++)
        y.lines[axis] = factor ? factor * x.lines[axis] : from_to(g, 1, x.lines[axis] * 3 / 2 + 1);
    const char *mode = WORD_OF(g, "nearest", "nearest", "nearest", "linear", "linear", "cubic");
    const char *coordinates = WORD_OF(g, "asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners");
    return define(g, y,
                  TEXT(g, "resize(%s, size=%s, mode=\"%s\", coordinates=\"%s\")", x.name, list(g, y.lines, 2),
                       mode, coordinates));
}

static struct map move_pool(struct generator *g, struct map x)
{
    struct rcc_window window = RCC_UNIT_WINDOW;
    int64_t size = ONE_OF(g, 0, 0, 2, 3, 3, 5, 9);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        window.size[axis] = size ? size : from_to(g, 1, 7);
        window.stride[axis] = ONE_OF(g, 1, 1, 2, 2, 2, 3);
    }
    pad_to_keep_size(&window);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++)
        if (x.lines[axis] >= window.size[axis] && test_one_in(&g->dice, 3))
            window.pad[axis + RCC_MAP_AXES * test_below(&g->dice, 2)] = 0;
    const char *op = WORD_OF(g, "max_pool", "avg_pool");
    return define(
        g, behind(x, &window),
        TEXT(g, "%s(%s, kernel=%s, %s)", op, x.name, list(g, window.size, 2), stride_and_pad(g, &window)));
}

/* A layer whose result has the lines of x. Where a direct one is too much work, it is depthwise. */
static struct map branch(struct generator *g, struct map x, int64_t filters)
{
    struct rcc_window window = RCC_UNIT_WINDOW;
    window.size[RCC_Y] = window.size[RCC_X] = ONE_OF(g, 1, 3, 3);
    pad_to_keep_size(&window);
    if (filters > affordable_filters(g, x, x.channels * rcc_window_taps(&window)))
        return maybe_activate(g, convolve(g, x, window, x.channels, x.channels));
    return maybe_activate(g, convolve(g, x, window, filters, 1));
}

static struct map move_residual(struct generator *g, struct map x)
{
    struct map y = branch(g, x, x.channels);
    if (test_one_in(&g->dice, 2))
        y = branch(g, y, x.channels);
    return maybe_activate(g, define(g, x, TEXT(g, "%s + %s", x.name, y.name)));
}

static struct map join(struct generator *g, struct map a, struct map b)
{
    const char *expression = TEXT(g, "concat(%s, %s, axis=1)", a.name, b.name);
    a.channels += b.channels;
    return define(g, a, expression);
}

static struct map move_concat(struct generator *g, struct map x)
{
    struct map y = branch(g, x, draw_channels(g));
    struct map both = test_one_in(&g->dice, 2) ? join(g, x, y) : join(g, y, x);
    /* One value cannot lie in two places, so this needs a copy. */
    return test_one_in(&g->dice, 4) ? join(g, both, y) : both;
}

static struct map channels_of(struct generator *g, struct map x, int64_t start, int64_t end)
{
    x.channels = end - start;
    return define(
        g, x, TEXT(g, "slice(%s, axis=1, start=%lld, end=%lld)", x.name, (long long)start, (long long)end));
}

/* As in YOLO's blocks: one part goes through more layers, and everything meets again. */
static struct map move_split(struct generator *g, struct map x)
{
    if (x.channels < 2)
        return x;
    int64_t cut = test_one_in(&g->dice, 4) ? from_to(g, 1, x.channels - 1) : x.channels / 2;
    struct map kept = channels_of(g, x, 0, cut), worked = channels_of(g, x, cut, x.channels);
    struct map result = move_residual(g, worked);
    return join(g, test_one_in(&g->dice, 2) ? kept : join(g, kept, worked), result);
}

static struct map move_excite(struct generator *g, struct map x)
{
    struct map mean =
        define(g, (struct map){.channels = x.channels, .lines = {1, 1}},
               TEXT(g, "reduce_mean(reduce_mean(%s, axis=3, keepdims=true), axis=2, keepdims=true)", x.name));
    struct rcc_window unit = RCC_UNIT_WINDOW;
    struct map narrow = activate(g, convolve(g, mean, unit, rcc_ceil_div(x.channels, 4), 1));
    struct map gate = convolve(g, narrow, unit, x.channels, 1);
    return define(g, x, TEXT(g, "%s * %s(%s)", x.name, WORD_OF(g, "sigmoid", "hardsigmoid"), gate.name));
}

/* What a batch norm leaves. In front of padding it must not be folded into the next layer. */
static struct map move_normalise(struct generator *g, struct map x)
{
    int64_t dims[] = {1, x.channels, 1, 1};
    const char *scale = weight(g, dims, 4, 1.5), *offset = weight(g, dims, 4, 0.5);
    return define(g, x, TEXT(g, "%s * %s + %s", x.name, scale, offset));
}

static struct map (*const moves[])(struct generator *, struct map) = {
    move_direct,  move_direct,     move_direct,    move_direct, move_depthwise, move_depthwise,
    move_grouped, move_transposed, move_resize,    move_pool,   move_residual,  move_concat,
    move_split,   move_excite,     move_normalise, activate,
};

/* Most are small. The others are a camera's frame, or pass the banks or a field in one direction. */
static struct map draw_input(struct generator *g)
{
    static const struct {
        int64_t least[3], most[3]; /* channels, height and width; 0 channels are drawn as a layer's are */
    } kinds[] = {
        {{0, 1, 1}, {0, 9, 9}},       {{0, 4, 4}, {0, 24, 24}},    {{0, 4, 4}, {0, 24, 24}},
        {{0, 4, 4}, {0, 24, 24}},     {{0, 12, 12}, {0, 40, 40}},  {{1, 8, 8}, {4, 100, 100}},
        {{3, 30, 30}, {3, 230, 230}}, {{0, 50, 50}, {0, 90, 90}},  {{0, 1, 300}, {0, 7, 2200}},
        {{0, 300, 1}, {0, 2300, 1}},  {{0, 300, 2}, {0, 1100, 5}}, {{200, 1, 1}, {2100, 12, 12}},
    };
    int64_t kind = test_below(&g->dice, RCC_COUNT(kinds)), dims[4] = {g->batch};
    for (int i = 0; i < 3; i++)
        dims[1 + i] = from_to(g, kinds[kind].least[i], kinds[kind].most[i]);
    struct map x = {"x", dims[1] ? dims[1] : draw_channels(g), {dims[2], dims[3]}};
    x.channels = dims[1] = rcc_min(x.channels, rcc_max(MOST_ELEMENTS / pixels(g, x), 1));
    g->text = TEXT(g, "%sinput x: %s%s\n", g->text, g->dtype, list(g, dims, 4));
    return x;
}

struct test_random_case test_random_network(struct rcc_arena *arena, uint64_t seed)
{
    struct generator generator = {.arena = arena, .dice = {.seed = seed}}, *g = &generator;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = (int)ONE_OF(g, 1, 2, 3, 3);
    options.target = (enum rcc_target)ONE_OF(g, RCC_TARGET_ANY, RCC_TARGET_RKNPU, RCC_TARGET_ROCKET);
    options.evidence = test_one_in(&g->dice, 5) ? RCC_DERIVED : RCC_MEASURED;
    options.optimise = !test_one_in(&g->dice, 8);
    g->text = TEXT(g, "# seed %llu: %s\n", (unsigned long long)seed, test_flags(arena, options));
    g->dtype = WORD_OF(g, "f16", "f32");
    g->batch = ONE_OF(g, 1, 1, 1, 1, 2, 3);

    struct map x = draw_input(g);
    for (int64_t left = test_one_in(&g->dice, 3) ? 1 : from_to(g, 2, MOST_MOVES); left > 0; left--) {
        x = TEST_PICK(&g->dice, moves)(g, x);
        if (pixels(g, x) * x.channels > 2 * (int64_t)MOST_ELEMENTS)
            break;
        if (left > 1 && test_one_in(&g->dice, 8))
            g->text = TEXT(g, "%soutput early%lld = %s\n", g->text, (long long)left, x.name);
    }
    return (struct test_random_case){TEXT(g, "%soutput y = %s\n", g->text, x.name), options};
}
