#include "tests/support/random_int8_network.h"

#include <math.h>
#include <stdlib.h>

#include "ir/base/numbers.h"
#include "tests/support/campaign.h"

enum { MOST_VALUES = 64, MOST_MACS = 6000000 };

struct value {
    int id, channels, height, width, zero;
};

struct network {
    struct rcc_arena *arena;
    unsigned seed;
    const char *text;
    int images, count, names;
    struct value values[MOST_VALUES];
};

#define WRITE(n, format, ...) ((n)->text = rcc_format((n)->arena, "%s" format "\n", (n)->text, __VA_ARGS__))
#define ONE_OF(n, ...) \
    ((const int[]){__VA_ARGS__}[below(n, (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)))])

static int below(struct network *n, int bound)
{
    return rand_r(&n->seed) % bound;
}

/* Even, as a task may count from a bound and must still break ties as the reference does. */
static int any_zero(struct network *n)
{
    return below(n, 4) ? 2 * below(n, 60) - 60 : ONE_OF(n, 0, -128);
}

static struct value keep(struct network *n, struct value value, const char *expression)
{
    value.id = n->count;
    WRITE(n, "v%d = %s", value.id, expression);
    return n->values[n->count++] = value;
}

static const char *result_attrs(struct network *n, int zero)
{
    int low = below(n, 3) ? INT8_MIN : below(n, 3) ? zero : -100;
    return rcc_format(n->arena, "out_zero=%d, min=%d, max=%d", zero, low, below(n, 5) ? INT8_MAX : 101);
}

static const char *random_weight(struct network *n, const char *type, int range)
{
    int name = ++n->names;
    WRITE(n, "weight w%d: %s = random(%d, %d)", name, type, name, range);
    return rcc_format(n->arena, "w%d", name);
}

static const char *gains(struct network *n, int filters, int exponent)
{
    const char *list = rcc_format(n->arena, "%.17g", ldexp(1, exponent));
    int count = below(n, 3) ? filters : 1;
    for (int i = 1; i < count; i++)
        list = rcc_format(n->arena, "%s, %.17g", list, ldexp(1, exponent - below(n, 3)));
    WRITE(n, "weight w%d: f32[%d, 1, 1] = [%s]", ++n->names, count, list);
    return rcc_format(n->arena, "w%d", n->names);
}

struct layer {
    int filters, groups, side, stride, dilation, pad;
};

static int lines_after(const struct layer *layer, int lines)
{
    int travel = lines + 2 * layer->pad - (layer->side - 1) * layer->dilation - 1;
    return travel < 0 ? 0 : travel / layer->stride + 1;
}

static const char *steps_and_pad(struct network *n, const struct layer *layer)
{
    int stride = layer->stride, pad = layer->pad;
    return rcc_format(n->arena, "stride=[%d, %d], pad=[%d, %d, %d, %d]", stride, stride, pad, pad, pad, pad);
}

static const char *sums_of(struct network *n, struct value x, const struct layer *layer)
{
    const char *filters = rcc_format(n->arena, "[%d]", layer->filters), *offsets = "";
    const char *weights = random_weight(n,
                                        rcc_format(n->arena, "i8[%d, %d, %d, %d]", layer->filters,
                                                   x.channels / layer->groups, layer->side, layer->side),
                                        127);
    int operands = ONE_OF(n, 2, 3, 3, 4);
    if (operands > 2)
        offsets =
            rcc_format(n->arena, ", %s", random_weight(n, rcc_format(n->arena, "i32%s", filters), 5000));
    if (operands > 3)
        offsets = rcc_format(n->arena, "%s, %s", offsets,
                             random_weight(n, rcc_format(n->arena, "i8%s", filters), 9));
    return rcc_format(n->arena, "conv(v%d, %s%s, %s, groups=%d, zero=%d)", x.id, weights, offsets,
                      rcc_format(n->arena, "dilation=[%d, %d], %s", layer->dilation, layer->dilation,
                                 steps_and_pad(n, layer)),
                      layer->groups, x.zero);
}

/* Gives x itself if the layer would be empty, or slow to check. */
static struct value convolve(struct network *n, struct value x, struct layer layer)
{
    struct value y = {0, layer.filters, lines_after(&layer, x.height), lines_after(&layer, x.width),
                      any_zero(n)};
    double depth = (double)x.channels / layer.groups * layer.side * layer.side;
    if (!y.height || !y.width || depth * y.channels * y.height * y.width > MOST_MACS)
        return x;
    const char *sums = sums_of(n, x, &layer), *gain = gains(n, y.channels, -ilogb(100 * sqrt(depth)));
    return keep(n, y, rcc_format(n->arena, "requantize(%s, %s, %s)", sums, gain, result_attrs(n, y.zero)));
}

static struct layer any_layer(struct network *n, struct value x)
{
    struct layer layer = {.groups = 1};
    layer.filters = ONE_OF(n, 1, 7, 16, 24, 32, 32, 48, 64, 80, 96);
    layer.side = ONE_OF(n, 1, 1, 1, 2, 3, 3, 3, 5, 7, 9);
    layer.stride = ONE_OF(n, 1, 1, 1, 1, 2, 2, 3);
    layer.dilation = layer.side == 3 ? ONE_OF(n, 1, 1, 1, 2, 4) : 1;
    layer.pad = below(n, 8) ? layer.side / 2 * layer.dilation : ONE_OF(n, 0, 0, 6);
    int kind = below(n, 8);
    if (kind < 3)
        layer.groups = kind < 2 || x.channels % 4 ? x.channels : 4;
    if (layer.groups > 1)
        layer.filters = x.channels * (x.channels > 48 ? 1 : ONE_OF(n, 1, 1, 1, 2));
    return layer;
}

static struct value any_convolution(struct network *n, struct value x)
{
    return convolve(n, x, any_layer(n, x));
}

static struct value combine(struct network *n, struct value a, struct value b, bool multiplies)
{
    struct value y = a.height * a.width < b.height * b.width ? b : a;
    y.zero = any_zero(n);
    int gain = 2 << below(n, 3), other_gain = 2 << below(n, 3);
    const char *scales = multiplies
                             ? rcc_format(n->arena, "gain=%.17g", gain / 512.0)
                             : rcc_format(n->arena, "gain=%g, other_gain=%g", gain / 8.0, other_gain / 8.0);
    return keep(n, y,
                rcc_format(n->arena, "%s(v%d, v%d, %s, zero=%d, other_zero=%d, %s)",
                           multiplies ? "int_mul" : "int_add", a.id, b.id, scales, a.zero, b.zero,
                           result_attrs(n, y.zero)));
}

static struct value beside(struct network *n, struct value x, int filters)
{
    int side = ONE_OF(n, 1, 1, 3);
    return convolve(n, x, (struct layer){filters, 1, side, 1, 1, side / 2});
}

static struct value residual(struct network *n, struct value x)
{
    struct value y = beside(n, x, x.channels);
    return below(n, 2) ? combine(n, x, y, false) : combine(n, y, x, !below(n, 3));
}

static struct value look_up(struct network *n, struct value x)
{
    return keep(n, x, rcc_format(n->arena, "gather(%s, v%d)", random_weight(n, "i8[256]", 127), x.id));
}

static struct value activated(struct network *n, struct value x)
{
    return look_up(n, beside(n, x, 32));
}

static struct value excite(struct network *n, struct value x)
{
    struct value gate = keep(n, (struct value){0, x.channels, 1, 1, x.zero},
                             rcc_format(n->arena, "max_pool(v%d, kernel=[%d, %d])", x.id, x.height, x.width));
    gate = look_up(n, beside(n, gate, x.channels));
    return below(n, 2) ? combine(n, x, gate, true) : combine(n, gate, x, below(n, 2));
}

static struct value rescale(struct network *n, struct value x)
{
    struct value y = x;
    y.zero = any_zero(n);
    const char *gain = gains(n, below(n, 4) ? 1 : x.channels, 0);
    return keep(n, y,
                rcc_format(n->arena, "requantize(v%d, %s, zero=%d, %s)", x.id, gain, x.zero,
                           result_attrs(n, y.zero)));
}

static struct value pool(struct network *n, struct value x)
{
    struct layer window = {.side = ONE_OF(n, 2, 3, 5), .dilation = 1};
    window.stride = window.side == 5 ? 1 : 2;
    window.pad = (window.side - 1) / 2;
    struct value y = {0, x.channels, lines_after(&window, x.height), lines_after(&window, x.width), x.zero};
    return !y.height || !y.width ? x
                                 : keep(n, y,
                                        rcc_format(n->arena, "max_pool(v%d, kernel=[%d, %d], %s)", x.id,
                                                   window.side, window.side, steps_and_pad(n, &window)));
}

static struct value upsample(struct network *n, struct value x)
{
    int factor = ONE_OF(n, 2, 2, 3);
    struct value y = {0, x.channels, factor * x.height, factor * x.width, x.zero};
    return x.height * x.width > 300
               ? x
               : keep(n, y,
                      rcc_format(n->arena, "resize(v%d, size=[%d, %d], mode=\"nearest\")", x.id, y.height,
                                 y.width));
}

/* What follows a slice's last channel in its atoms is other channels, which its readers must ignore. */
static struct value split(struct network *n, struct value x)
{
    int start = ONE_OF(n, 0, 0, 16, 16, 32, 5) % x.channels;
    struct value y = x;
    y.channels = 1 + below(n, x.channels - start);
    if (y.channels > 16 && below(n, 2))
        y.channels -= y.channels % 16;
    return keep(
        n, y, rcc_format(n->arena, "slice(v%d, axis=1, start=%d, end=%d)", x.id, start, start + y.channels));
}

static struct value join(struct network *n, struct value x)
{
    struct value other = beside(n, x, ONE_OF(n, 9, 16, 32, 32, 64)), y = x;
    y.channels += other.channels;
    bool is_first = below(n, 2);
    return keep(n, y,
                rcc_format(n->arena, "concat(v%d, v%d, axis=1)", is_first ? x.id : other.id,
                           is_first ? other.id : x.id));
}

/* Bytes as they are, a camera's frame, or floats. */
static struct value input(struct network *n)
{
    struct value x = {.zero = any_zero(n)};
    x.channels = ONE_OF(n, 1, 3, 3, 4, 16, 20, 64);
    x.height = ONE_OF(n, 1, 7, 12, 16, 23, 40);
    x.width = x.channels <= 4 ? ONE_OF(n, 16, 32, 37, 64, 400) : ONE_OF(n, 1, 7, 16, 22);
    int kind = below(n, 3);
    if (kind == 1)
        WRITE(n, "input x: u8[%d, %d, %d, %d]", n->images, x.height, x.width, x.channels);
    else
        WRITE(n, "input x: %s[%d, %d, %d, %d]", kind ? "f32" : "i8", n->images, x.channels, x.height,
              x.width);
    WRITE(n, "weight zero: i8[1] = [%d]", x.zero);
    static const char *const firsts[] = {
        "x", "quantize((cast(transpose(x, perm=[0, 3, 1, 2]), to=f32) - 101) * 0.125, 0.25, zero)",
        "quantize(x, 0.0078125, zero)"};
    return keep(n, x, firsts[kind]);
}

struct test_random_case test_random_int8_network(struct rcc_arena *arena, uint64_t seed)
{
    static struct value (*const steps[])(struct network * n, struct value x) = {any_convolution,
                                                                                any_convolution,
                                                                                any_convolution,
                                                                                residual,
                                                                                residual,
                                                                                activated,
                                                                                look_up,
                                                                                excite,
                                                                                rescale,
                                                                                pool,
                                                                                upsample,
                                                                                split,
                                                                                join};
    struct network n = {.arena = arena, .seed = (unsigned)seed * 2654435761U};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = 1 + below(&n, RCC_CORES);
    options.target = ONE_OF(&n, RCC_TARGET_RKNPU, RCC_TARGET_ROCKET, RCC_TARGET_ANY);
    options.evidence = below(&n, 3) ? RCC_MEASURED : RCC_DERIVED;
    options.optimise = below(&n, 10);
    n.text = rcc_format(arena, "# seed %llu: %s\n", (unsigned long long)seed, test_flags(arena, options));
    n.images = ONE_OF(&n, 1, 1, 1, 2, 3);
    struct value x = any_convolution(&n, input(&n));
    for (int i = 2 + below(&n, 5); i > 0; i--)
        x = steps[below(&n, RCC_COUNT(steps))](&n, x);
    WRITE(&n, "output y = v%d", x.id);
    struct value earlier = n.values[below(&n, n.count)];
    if (!below(&n, 3)) {
        int side = ONE_OF(&n, 1, 1, 3);
        const char *sums = sums_of(&n, earlier, &(struct layer){ONE_OF(&n, 5, 32), 1, side, 1, 1, side / 2});
        WRITE(&n, "output sums = %s", sums);
    } else if (!below(&n, 3)) {
        WRITE(&n, "output floats = dequantize(v%d, 0.25, zero)", earlier.id);
    }
    return (struct test_random_case){n.text, options};
}
