#include "tests/support/wide_graph.h"

#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"

enum { DECADES = 12 };

struct value {
    const char *name;
    int cols;
};

struct source {
    const char *name;
    struct rcc_tensor tensor;
};

struct writer {
    struct rcc_arena *arena;
    uint64_t seed, draws;
    int rows;
    int wildness; /* of 8 chances, how many make a tensor unusual in each way */
    const char *text;
    RCC_VEC(struct value) values;
    RCC_VEC(struct source) sources;
};

static int below(struct writer *w, size_t bound)
{
    return (int)(rcc_random_at(w->seed, w->draws++) % bound);
}

static double signed_unit(struct writer *w)
{
    return (double)(rcc_random_at(w->seed, w->draws++) >> 11) * 0x1p-52 - 1;
}

static bool is_wild(struct writer *w)
{
    return below(w, 8) < w->wildness;
}

#define PICK(w, list) (list)[below(w, RCC_COUNT(list))]
#define TEXT(w, ...) rcc_format((w)->arena, __VA_ARGS__)

/* In decades. The lines are alike, or spread evenly, or alike but for a few. */
static double *line_sizes(struct writer *w, int count, const char **out_words)
{
    static const int spreads[] = {1, 3, 6, DECADES};
    double *sizes = RCC_NEW_ARRAY(w->arena, double, count);
    int spread = is_wild(w) ? PICK(w, spreads) : 0;
    bool are_few = below(w, 2);
    for (int i = 0; i < count; i++)
        sizes[i] = are_few && below(w, 12) ? 0 : spread * signed_unit(w);
    *out_words = spread ? TEXT(w, "%s 1e+-%d", are_few ? "few" : "all", spread) : "alike";
    return sizes;
}

static const char *source(struct writer *w, bool is_input, int rows, int cols, double usual)
{
    const char *name = TEXT(w, "%c%zu", is_input ? 'x' : 'w', w->sources.count), *row_words, *col_words;
    double size = is_wild(w) ? DECADES * signed_unit(w) : log10(usual);
    const double *by_row = line_sizes(w, rows, &row_words), *by_col = line_sizes(w, cols, &col_words);
    bool has_zero_rows = rows > 1 && !below(w, 4);
    float *data = RCC_NEW_ARRAY(w->arena, float, (size_t)rows *(size_t)cols);
    for (int r = 0; r < rows; r++) {
        bool is_zero = has_zero_rows && !below(w, 4);
        for (int c = 0; !is_zero && c < cols; c++)
            data[r * cols + c] =
                (float)(signed_unit(w) *
                        pow(10, fmax(-DECADES, fmin(size + by_row[r] + by_col[c], DECADES))));
    }
    RCC_PUSH(w->arena, &w->sources, (struct source){name, {RCC_F32, {2, {rows, cols}}, data}});
    w->text = TEXT(w, "%s%s %s: f32[%d, %d]%s # 1e%.0f, rows %s, columns %s%s\n", w->text,
                   is_input ? "input" : "weight", name, rows, cols, is_input ? "" : " = random(1)", size,
                   row_words, col_words, has_zero_rows ? ", rows of zeros" : "");
    return name;
}

static const char *channels(struct writer *w, int cols)
{
    return source(w, false, 1, cols, 1);
}

static struct value named(struct writer *w, int cols, const char *expression)
{
    struct value value = {TEXT(w, "h%zu", w->values.count), cols};
    w->text = TEXT(w, "%s%s = %s\n", w->text, value.name, expression);
    RCC_PUSH(w->arena, &w->values, value);
    return value;
}

static int width(struct writer *w)
{
    static const int widths[] = {8, 32, 48, 64, 64, 96};
    return PICK(w, widths);
}

static struct value linear(struct writer *w, struct value x, int cols)
{
    double usual = sqrt(3.0 / x.cols);
    const char *weights = below(w, 4) ? source(w, false, x.cols, cols, usual)
                                      : TEXT(w, "transpose(%s)", source(w, false, cols, x.cols, usual));
    const char *bias = below(w, 3) ? "" : TEXT(w, " + %s", channels(w, cols));
    return named(w, cols, TEXT(w, "%s @ %s%s", x.name, weights, bias));
}

static struct value activated(struct writer *w, struct value x)
{
    static const char *const names[] = {"relu",    "relu", "gelu",       "silu",
                                        "sigmoid", "tanh", "leaky_relu", "softplus"};
    return named(w, x.cols, TEXT(w, "%s(%s)", PICK(w, names), x.name));
}

static double small_number(struct writer *w)
{
    static const double numbers[] = {1e-5, 1e-6, 1e-9, 1e-12};
    return PICK(w, numbers);
}

static struct value normalised(struct writer *w, struct value x)
{
    bool centres = below(w, 2);
    const char *operands = x.name;
    for (int more = below(w, 2 + centres); more > 0; more--)
        operands = TEXT(w, "%s, %s", operands, channels(w, x.cols));
    return named(w, x.cols,
                 TEXT(w, "%s(%s, eps=%g)", centres ? "layernorm" : "rmsnorm", operands, small_number(w)));
}

static const char *one_head(struct writer *w, struct value x)
{
    return TEXT(w, "reshape(%s, shape=[1, -1, %d])", x.name, x.cols);
}

static struct value attended(struct writer *w, struct value x)
{
    struct value q = linear(w, x, 32), k = linear(w, x, 32), v = linear(w, x, width(w));
    if (below(w, 2))
        return named(w, v.cols, TEXT(w, "softmax(%s @ transpose(%s)) @ %s", q.name, k.name, v.name));
    return named(w, v.cols,
                 TEXT(w, "reshape(attention(%s, %s, %s, causal=true), shape=[-1, %d])", one_head(w, q),
                      one_head(w, k), one_head(w, v), v.cols));
}

static struct value divided(struct writer *w, struct value x)
{
    const char *h = x.name;
    double least = small_number(w);
    if (below(w, 2))
        return named(w, x.cols,
                     TEXT(w, "%s / sqrt(reduce_sum(%s * %s, keepdims=true) + %g)", h, h, h, least));
    return named(w, x.cols, TEXT(w, "%s / max(abs(%s), %g)", h, linear(w, x, x.cols).name, least));
}

static struct value step(struct writer *w, struct value x)
{
    static const char *const reductions[] = {"sum", "mean", "max"};
    struct value earlier = w->values.items[below(w, w->values.count)];
    switch (below(w, 16)) {
    case 0:
    case 1:
        return activated(w, x);
    case 2:
    case 3:
        return linear(w, normalised(w, x), width(w));
    case 4:
        return named(w, x.cols, TEXT(w, "softmax(%s)", x.name));
    case 5:
        return attended(w, x);
    case 6: {
        struct value gate = activated(w, linear(w, x, width(w)));
        return named(w, gate.cols, TEXT(w, "%s * %s", gate.name, linear(w, x, gate.cols).name));
    }
    case 7:
        return named(w, earlier.cols, TEXT(w, "%s + %s", earlier.name, linear(w, x, earlier.cols).name));
    case 8:
        return named(w, x.cols + earlier.cols, TEXT(w, "concat(%s, %s, axis=1)", x.name, earlier.name));
    case 9: {
        int start = below(w, (size_t)x.cols - 1), cols = 2 + below(w, (size_t)(x.cols - start - 1));
        return named(w, cols, TEXT(w, "slice(%s, axis=1, start=%d, end=%d)", x.name, start, start + cols));
    }
    case 10:
        return named(w, x.cols,
                     TEXT(w, "%s - reduce_%s(%s, keepdims=true)", x.name, PICK(w, reductions), x.name));
    case 11:
        return divided(w, x);
    case 12:
        return named(w, x.cols, TEXT(w, "%s * %s", x.name, channels(w, x.cols)));
    case 13:
        return normalised(w, x);
    default:
        return activated(w, linear(w, x, width(w)));
    }
}

static void write_network(struct writer *w)
{
    int cols = width(w);
    const char *input = source(w, true, w->rows, cols, 1);
    struct value x = named(w, cols, below(w, 6) ? input : TEXT(w, "clip(%s, min=-4, max=4)", input));
    if (below(w, 3)) /* with an addend, the norm is known to give values of about 1 */
        x = normalised(w, below(w, 4) ? named(w, cols, TEXT(w, "%s + %s", x.name, channels(w, cols))) : x);
    x = linear(w, x, width(w));
    for (int steps = below(w, 5); steps > 0; steps--) {
        if (!below(w, 8))
            w->text = TEXT(w, "%soutput %s\n", w->text, x.name);
        x = step(w, x);
    }
    if (below(w, 2))
        x = linear(w, x, width(w));
    w->text = TEXT(w, "%soutput %s\n", w->text, x.name);
}

struct test_wide_case test_wide_case(struct rcc_ctx *ctx, uint64_t seed)
{
    static const int heights[] = {1, 4, 16, 24}, wildness[] = {1, 1, 2, 4};
    struct writer w = {.arena = &ctx->arena, .seed = seed, .text = ""};
    w.rows = PICK(&w, heights);
    w.wildness = PICK(&w, wildness);
    write_network(&w);
    struct rcc_graph *graph = test_graph_text(ctx, "wide.rcg", w.text);
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (size_t s = 1; s < w.sources.count; s++)
            if (strcmp(graph->nodes.items[i]->name, w.sources.items[s].name) == 0)
                graph->nodes.items[i]->constant = rcc_constant_of_tensor(w.arena, &w.sources.items[s].tensor);
    return (struct test_wide_case){w.text, graph, &w.sources.items[0].tensor};
}
