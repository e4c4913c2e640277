/* A graph grows by moves, each of which applies one op to a value that exists. A new op needs a row in
 * `moves` and an error rule in expected.c. */
#include "tests/support/random_graph.h"

#include <math.h>

#include "ir/base/diag.h"
#include "tests/support/random_sizes.h"

enum { MOST_MOVES = 8, LARGEST_MAGNITUDE = 8 };

struct value {
    const char *name;
    enum rcc_dtype dtype;
    int64_t batches, rows, cols; /* a size of 0 is an axis that is left out */
    double magnitude;            /* of a typical element */
    bool is_used;
};

struct generator {
    struct rcc_arena *arena;
    struct test_dice dice;
    double budget;
    const char *text;
    int names;
    RCC_VEC(struct value *) results;
};

static bool is_float(const struct value *value)
{
    return rcc_dtypes[value->dtype].is_float;
}

static struct value *named(struct generator *g, char prefix, struct value value)
{
    value.name = rcc_format(g->arena, "%c%d", prefix, g->names++);
    value.is_used = false;
    return rcc_copy(g->arena, &value, 1, sizeof value);
}

static struct rcc_type_text type_of(const struct value *value)
{
    const int64_t dims[] = {value->batches, value->rows, value->cols};
    struct rcc_shape shape = {0};
    for (size_t i = 0; i < RCC_COUNT(dims); i++)
        if (dims[i])
            shape.dims[shape.rank++] = dims[i];
    return rcc_type_text(value->dtype, &shape);
}

static struct value *new_input(struct generator *g, struct value like)
{
    like.magnitude = 1;
    struct value *input = named(g, 'x', like);
    g->text = rcc_format(g->arena, "%sinput %s: %s\n", g->text, input->name, type_of(input).text);
    return input;
}

static struct value *new_weight(struct generator *g, struct value like, double magnitude)
{
    like.magnitude = is_float(&like) ? magnitude : 127;
    struct value *weight = named(g, 'w', like);
    g->text = rcc_format(g->arena, "%sweight %s: %s = random(%d, %.3g)\n", g->text, weight->name,
                         type_of(weight).text, (int)test_below(&g->dice, 1000000), weight->magnitude);
    return weight;
}

static struct value *new_number(struct generator *g, enum rcc_dtype dtype, double number)
{
    struct value value = {rcc_format(g->arena, "%.3g", number), dtype, .magnitude = fabs(number)};
    return rcc_copy(g->arena, &value, 1, sizeof value);
}

static const char *use(struct value *value)
{
    value->is_used = true;
    return value->name;
}

static struct value *define(struct generator *g, struct value like, const char *expression)
{
    struct value *result = named(g, 'v', like);
    g->text = rcc_format(g->arena, "%s%s = %s\n", g->text, result->name, expression);
    RCC_PUSH(g->arena, &g->results, result);
    return result;
}

static struct value *binary(struct generator *g, const char *op, struct value *a, struct value *b,
                            double magnitude)
{
    struct value like = {.dtype = a->dtype,
                         .batches = rcc_max(a->batches, b->batches),
                         .rows = rcc_max(a->rows, b->rows),
                         .cols = rcc_max(a->cols, b->cols),
                         .magnitude = magnitude};
    return define(g, like, rcc_format(g->arena, "%s(%s, %s)", op, use(a), use(b)));
}

/* Keeps products far from the end of fp16's range. */
static struct value *tamed(struct generator *g, struct value *value)
{
    if (!is_float(value) || value->magnitude <= LARGEST_MAGNITUDE)
        return value;
    return binary(g, "mul", value, new_number(g, value->dtype, 1 / value->magnitude), 1);
}

static struct value *earlier_like(struct generator *g, const struct value *like)
{
    size_t count = g->results.count, first = count ? (size_t)test_below(&g->dice, (int64_t)count) : 0;
    for (size_t i = 0; i < count; i++) {
        struct value *v = g->results.items[(first + i) % count];
        if (v->dtype == like->dtype && v->batches == like->batches && v->rows == like->rows &&
            v->cols == like->cols)
            return v;
    }
    return new_input(g, *like);
}

static struct value *second_operand(struct generator *g, const struct value *first)
{
    static const double numbers[] = {-3, -1, 2, 5};
    struct value like = *first;
    switch (test_below(&g->dice, 8)) {
    case 0:
        return new_number(g, like.dtype, TEST_PICK(&g->dice, numbers) * (is_float(first) ? 0.3 : 1));
    case 1:
        like.batches = like.rows = 0;
        break;
    case 2:
        like.cols = 1;
        break;
    case 3:
    case 4:
        break;
    default:
        return earlier_like(g, first);
    }
    return test_one_in(&g->dice, 2) ? new_input(g, like) : new_weight(g, like, 1);
}

static struct value *move_unary(struct generator *g, const char *op, struct value *a)
{
    return define(g, *a, rcc_format(g->arena, "%s(%s)", op, use(a)));
}

static struct value *move_binary(struct generator *g, const char *op, struct value *a)
{
    a = tamed(g, a);
    struct value *b = tamed(g, second_operand(g, a));
    double magnitude = fmax(a->magnitude * b->magnitude, a->magnitude + b->magnitude);
    return test_one_in(&g->dice, 3) ? binary(g, op, b, a, magnitude) : binary(g, op, a, b, magnitude);
}

static struct value *move_bias(struct generator *g, const char *op, struct value *a)
{
    struct value *bias = new_weight(g, (struct value){.dtype = a->dtype, .cols = a->cols}, 1);
    return binary(g, op, a, bias, a->magnitude + 1);
}

/* The other operand of a matmul. Its signs are independent, which the error bound relies on. */
static struct value *new_factor(struct generator *g, struct value like, int64_t terms)
{
    if (!test_one_in(&g->dice, 4))
        return new_weight(g, like, sqrt(3 / (double)terms));
    struct value *input = new_input(g, like);
    return test_one_in(&g->dice, 2) ? input : binary(g, "sub", input, new_input(g, like), 1);
}

static struct value *product(struct generator *g, struct value *a, struct value *b)
{
    bool widens = a->dtype == RCC_F16 && test_one_in(&g->dice, 5);
    struct value like = {.dtype = widens        ? RCC_F32
                                  : is_float(a) ? a->dtype
                                                : RCC_I32,
                         .batches = rcc_max(a->batches, b->batches),
                         .rows = a->rows,
                         .cols = b->cols,
                         .magnitude = a->magnitude * b->magnitude * sqrt((double)a->cols / 3)};
    return define(g, like,
                  rcc_format(g->arena, "matmul(%s, %s%s)", use(a), use(b), widens ? ", out=f32" : ""));
}

static struct value *times_factor(struct generator *g, struct value *a, int64_t cols)
{
    int64_t batches = test_one_in(&g->dice, 2) ? a->batches : 0;
    a = tamed(g, a);
    struct value like = {.dtype = a->dtype, .batches = batches, .rows = a->cols, .cols = cols};
    return product(g, a, new_factor(g, like, a->cols));
}

static struct value *move_matmul(struct generator *g, const char *op, struct value *a)
{
    (void)op;
    if (a->dtype == RCC_I32)
        return a;
    if (test_one_in(&g->dice, 5)) {
        struct test_sizes sizes =
            test_draw_sizes(&g->dice, a->dtype, (struct test_sizes){0, a->rows, a->cols}, g->budget / 2);
        a = tamed(g, a);
        return product(
            g, new_factor(g, (struct value){.dtype = a->dtype, .rows = sizes.m, .cols = a->rows}, a->rows),
            a);
    }
    return times_factor(
        g, a, test_draw_sizes(&g->dice, a->dtype, (struct test_sizes){a->rows, a->cols, 0}, g->budget / 2).n);
}

static const struct move {
    struct value *(*apply)(struct generator *g, const char *op, struct value *a);
    const char *op;
} moves[] = {
    {move_matmul, NULL},  {move_matmul, NULL},  {move_bias, "add"},   {move_unary, "relu"},
    {move_binary, "add"}, {move_binary, "sub"}, {move_binary, "mul"},
};

static void grow(struct generator *g)
{
    static const enum rcc_dtype dtypes[] = {RCC_F16, RCC_F16, RCC_F16, RCC_F32, RCC_I8, RCC_I8};
    enum rcc_dtype dtype = TEST_PICK(&g->dice, dtypes);
    int64_t batches = test_one_in(&g->dice, 10) ? 2 + test_below(&g->dice, 3) : 0;
    g->budget = (test_one_in(&g->dice, 12) ? 8.0 : 1.0) / (double)rcc_max(batches, 1);
    struct test_sizes sizes = {0};
    if (!batches && test_one_in(&g->dice, 14)) {
        /* Free draws seldom give K slices enough rows to be summed on the NPU. */
        g->budget = 8;
        sizes.m = 11 + test_below(&g->dice, 56);
        sizes.k = 4096 + test_below(&g->dice, TEST_LARGEST_DIM - 4096 + 1);
    }
    sizes = test_draw_sizes(&g->dice, dtype, sizes, g->budget);
    struct value *latest =
        new_input(g, (struct value){.dtype = dtype, .batches = batches, .rows = sizes.m, .cols = sizes.k});
    /* K slices are summed in fp16 only where the sums are known to fit. */
    if (is_float(latest) && g->dice.seed % 2)
        latest = define(g, *latest, rcc_format(g->arena, "clip(%s, min=-1, max=1)", use(latest)));
    if (test_one_in(&g->dice, 4))
        latest = move_binary(g, test_one_in(&g->dice, 2) ? "add" : "mul", latest);
    latest = times_factor(g, latest, sizes.n);
    for (int64_t left = test_below(&g->dice, MOST_MOVES); left > 0; left--) {
        if (test_one_in(&g->dice, 5))
            latest = g->results.items[test_below(&g->dice, (int64_t)g->results.count)];
        struct move move = TEST_PICK(&g->dice, moves);
        latest = move.apply(g, move.op, latest);
    }
}

static struct rcc_options draw_options(struct generator *g)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = 1 + (int)test_below(&g->dice, RCC_CORES);
    options.optimise = !test_one_in(&g->dice, 4);
    options.evidence = test_one_in(&g->dice, 3) ? RCC_DERIVED : RCC_MEASURED;
    g->text =
        rcc_format(g->arena, "# seed %llu: --cores %d --evidence %s%s\n", (unsigned long long)g->dice.seed,
                   options.cores, options.evidence == RCC_DERIVED ? "derived" : "measured",
                   options.optimise ? "" : " -O0");
    return options;
}

struct test_random_case test_random_case(struct rcc_arena *arena, uint64_t seed)
{
    struct generator g = {.arena = arena, .dice = {.seed = seed}};
    struct rcc_options options = draw_options(&g);
    grow(&g);
    for (size_t i = 0; i < g.results.count; i++)
        if (!g.results.items[i]->is_used || test_one_in(&g.dice, 10))
            g.text = rcc_format(arena, "%soutput %s\n", g.text, g.results.items[i]->name);
    return (struct test_random_case){g.text, options};
}
