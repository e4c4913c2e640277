/* A formula is a polynomial whose unknowns, the atoms, are dimensions and the quotients, minima and maxima
 * that do not simplify. */
#include "ir/graph/length.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/graph/graph.h"

enum { MAX_DEGREE = 6, MAX_TERMS = 32, MAX_STEPS = 256, MAX_SIZES_TRIED = 4096 };

struct atom {
    const char *text;
    enum rcc_length_op op;
    size_t dim;
    struct rcc_length a, b;
};

struct rcc_term {
    int64_t coefficient;
    int degree;
    const struct atom *atoms[MAX_DEGREE]; /* in the order of their texts */
};

struct polynomial {
    struct rcc_term terms[MAX_TERMS]; /* highest degree first */
    size_t count;
    bool is_lost; /* it outgrew a limit */
};

struct program {
    struct rcc_length_step steps[MAX_STEPS];
    size_t count; /* may pass the limit */
};

struct bounds {
    double least, most;
};

static int compare_terms(const struct rcc_term *a, const struct rcc_term *b)
{
    int order = b->degree - a->degree;
    for (int i = 0; !order && i < a->degree; i++)
        order = strcmp(a->atoms[i]->text, b->atoms[i]->text);
    return order;
}

static bool fits_step(int64_t number)
{
    return number > INT32_MIN && number <= INT32_MAX;
}

static void add_term(struct polynomial *p, struct rcc_term term)
{
    size_t at = 0;
    while (at < p->count && compare_terms(&p->terms[at], &term) < 0)
        at++;
    p->is_lost |= !fits_step(term.coefficient);
    if (!p->is_lost && at < p->count && !compare_terms(&p->terms[at], &term)) {
        term.coefficient += p->terms[at].coefficient;
        memmove(&p->terms[at], &p->terms[at + 1], (--p->count - at) * sizeof term);
    }
    p->is_lost |= !fits_step(term.coefficient) || p->count == MAX_TERMS;
    if (p->is_lost || !term.coefficient)
        return;
    memmove(&p->terms[at + 1], &p->terms[at], (p->count++ - at) * sizeof term);
    p->terms[at] = term;
}

static struct polynomial polynomial_of(struct rcc_length length)
{
    struct polynomial p = {.count = length.formula ? length.formula->term_count : 0};
    if (length.formula)
        memcpy(p.terms, length.formula->terms, p.count * sizeof *p.terms);
    else
        add_term(&p, (struct rcc_term){.coefficient = length.size});
    return p;
}

static void add_multiple(struct polynomial *p, struct rcc_length length, const struct rcc_term *by)
{
    struct polynomial other = polynomial_of(length);
    p->is_lost |= other.is_lost;
    for (size_t i = 0; i < other.count && !p->is_lost; i++) {
        struct rcc_term term = other.terms[i];
        term.coefficient *= by->coefficient;
        p->is_lost = term.degree + by->degree > MAX_DEGREE;
        for (int j = 0; j < by->degree && !p->is_lost; j++) {
            int at = term.degree++;
            for (; at && strcmp(term.atoms[at - 1]->text, by->atoms[j]->text) > 0; at--)
                term.atoms[at] = term.atoms[at - 1];
            term.atoms[at] = by->atoms[j];
        }
        add_term(p, term);
    }
}

static void push(struct program *program, int32_t op, int64_t operand)
{
    if (program->count++ < MAX_STEPS)
        program->steps[program->count - 1] = (struct rcc_length_step){op, (int32_t)operand};
}

static void push_length(struct program *program, struct rcc_length length)
{
    if (!length.formula)
        push(program, RCC_LENGTH_NUMBER, length.size);
    for (size_t i = 0; length.formula && i < length.formula->step_count; i++)
        push(program, length.formula->steps[i].op, length.formula->steps[i].operand);
}

static void push_term(struct program *program, const struct rcc_term *term)
{
    bool has_number = term->coefficient != 1 || !term->degree;
    if (has_number)
        push(program, RCC_LENGTH_NUMBER, term->coefficient);
    for (int i = 0; i < term->degree; i++) {
        const struct atom *atom = term->atoms[i];
        if (atom->op != RCC_LENGTH_DIMENSION) {
            push_length(program, atom->a);
            push_length(program, atom->b);
        }
        push(program, (int32_t)atom->op, (int64_t)atom->dim);
        if (i || has_number)
            push(program, RCC_LENGTH_MUL, 0);
    }
}

static const char *polynomial_text(struct rcc_arena *arena, const struct polynomial *p)
{
    const char *text = "";
    for (const struct rcc_term *term = p->terms; term < p->terms + p->count; term++) {
        bool is_negative = term->coefficient < 0,
             has_number = imaxabs(term->coefficient) != 1 || !term->degree;
        text = rcc_format(arena, "%s%s", text,
                          *text         ? (is_negative ? " - " : " + ")
                          : is_negative ? "-"
                                        : "");
        if (has_number)
            text = rcc_format(arena, "%s%jd", text, imaxabs(term->coefficient));
        for (int i = 0; i < term->degree; i++) {
            bool is_bracketed = term->atoms[i]->op == RCC_LENGTH_DIV &&
                                (has_number || term->degree > 1 || (is_negative && term == p->terms));
            text = rcc_format(arena, "%s%s%s%s%s", text, i || has_number ? " * " : "",
                              is_bracketed ? "(" : "", term->atoms[i]->text, is_bracketed ? ")" : "");
        }
    }
    return text;
}

static double corner(int32_t op, double a, double b)
{
    return op == RCC_LENGTH_ADD   ? a + b
           : op == RCC_LENGTH_MUL ? a * b
           : op == RCC_LENGTH_DIV ? floor(a / fmax(b, 1))
           : op == RCC_LENGTH_MIN ? fmin(a, b)
                                  : fmax(a, b);
}

/* Worked out anew each time, as conditions narrow the dimensions while a graph is read. */
static struct bounds bounds_of(const struct rcc_graph *graph, struct rcc_length length)
{
    struct bounds stack[RCC_LENGTH_STACK] = {{(double)length.size, (double)length.size}};
    for (size_t i = 0, depth = 0; length.formula && i < length.formula->step_count; i++) {
        struct rcc_length_step step = length.formula->steps[i];
        if (step.op == RCC_LENGTH_NUMBER) {
            stack[depth++] = (struct bounds){step.operand, step.operand};
        } else if (step.op == RCC_LENGTH_DIMENSION) {
            const struct rcc_dim *dim = &graph->dims.items[step.operand];
            stack[depth++] = (struct bounds){(double)dim->least, (double)dim->value};
        } else {
            struct bounds b = stack[--depth], a = stack[depth - 1], both = {INFINITY, -INFINITY};
            for (int c = 0; c < 4; c++) {
                double value = corner(step.op, c & 1 ? a.most : a.least, c & 2 ? b.most : b.least);
                both = (struct bounds){fmin(both.least, value), fmax(both.most, value)};
            }
            stack[depth - 1] = both;
        }
    }
    return stack[0];
}

struct point {
    int64_t dims[RCC_MAX_VARYING_DIMS];
};

/* The dimensions in `lowest` at their least, and the others as compiled. */
static struct point point_with(const struct rcc_graph *graph, uint64_t lowest)
{
    struct point point = {0};
    for (size_t i = 0; i < graph->dims.count && i < RCC_MAX_VARYING_DIMS; i++)
        point.dims[i] = lowest >> i & 1 ? graph->dims.items[i].least : graph->dims.items[i].value;
    return point;
}

static bool evaluate(const struct rcc_length_formula *formula, const struct point *point, int64_t *out_value)
{
    return rcc_length_evaluate(formula->steps, formula->step_count, point->dims, RCC_MAX_VARYING_DIMS,
                               out_value);
}

static bool holds_at(const struct rcc_length_formula *formula, const struct point *point)
{
    int64_t value;
    return evaluate(formula, point, &value) && value >= 0;
}

static struct rcc_length give_up(const struct rcc_graph *graph, uint64_t dims, int64_t size)
{
    rcc_make_exact(graph, dims, "the arithmetic on it is too long or too large to follow");
    return rcc_fixed(size);
}

/* `dims` and `size` serve only if the polynomial cannot be kept. */
static struct rcc_length finish(const struct rcc_graph *graph, const struct polynomial *p, uint64_t dims,
                                int64_t size)
{
    struct program program = {.count = 0};
    for (size_t i = 0; i < p->count; i++) {
        push_term(&program, &p->terms[i]);
        if (i)
            push(&program, RCC_LENGTH_ADD, 0);
    }
    if (!p->count && !p->is_lost)
        return rcc_fixed(0);
    struct rcc_length_formula formula = {
        .steps = program.steps, .step_count = program.count, .term_count = p->count};
    struct point compiled = point_with(graph, 0);
    if (p->is_lost || program.count > MAX_STEPS || !evaluate(&formula, &compiled, &size))
        return give_up(graph, dims, size);
    struct bounds bounds = bounds_of(graph, (struct rcc_length){size, &formula});
    if (!(bounds.least > -0x1p52 && bounds.most < 0x1p52))
        return give_up(graph, dims, size);
    if (bounds.least == bounds.most)
        return rcc_fixed(size);
    for (size_t i = 0; i < program.count; i++)
        if (program.steps[i].op == RCC_LENGTH_DIMENSION)
            formula.dims |= UINT64_C(1) << program.steps[i].operand;
    struct rcc_arena *arena = graph->lengths->arena;
    formula.least = (int64_t)bounds.least;
    formula.most = (int64_t)bounds.most;
    formula.text = polynomial_text(arena, p);
    formula.steps = rcc_copy(arena, program.steps, program.count, sizeof *program.steps);
    formula.terms = rcc_copy(arena, p->terms, p->count, sizeof *p->terms);
    return (struct rcc_length){size, rcc_copy(arena, &formula, 1, sizeof formula)};
}

static uint64_t dims_of_both(struct rcc_length a, struct rcc_length b)
{
    return rcc_length_dims(a) | rcc_length_dims(b);
}

static struct rcc_length of_atom(const struct rcc_graph *graph, struct atom atom, int64_t size)
{
    const struct atom *kept = rcc_copy(graph->lengths->arena, &atom, 1, sizeof atom);
    struct polynomial p = {{{1, 1, {kept}}}, 1, !fits_step(atom.a.size) || !fits_step(atom.b.size)};
    return finish(graph, &p, dims_of_both(atom.a, atom.b), size);
}

/* NULL unless the length is one atom plus a number. */
static const struct atom *shifted_atom(struct rcc_length length, int64_t *out_shift)
{
    const struct rcc_length_formula *f = length.formula;
    if (!f || f->terms[0].coefficient != 1 || f->terms[0].degree != 1 ||
        (f->term_count > 1 && f->terms[1].degree))
        return NULL;
    *out_shift = f->term_count > 1 ? f->terms[1].coefficient : 0;
    return f->terms[0].atoms[0];
}

struct rcc_length rcc_length_of_dim(const struct rcc_graph *graph, size_t index)
{
    const struct rcc_dim *dim = &graph->dims.items[index];
    if (dim->least == dim->value)
        return rcc_fixed(dim->value);
    /* A name such as "past + 1" must not read as a sum. */
    bool is_plain = !strpbrk(dim->name, " +-*/(),") && (*dim->name < '0' || *dim->name > '9');
    const char *text = is_plain ? dim->name : rcc_format(graph->lengths->arena, "`%s`", dim->name);
    return of_atom(graph, (struct atom){.text = text, .op = RCC_LENGTH_DIMENSION, .dim = index}, dim->value);
}

static struct rcc_length add_times(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                                   int64_t times)
{
    int64_t size = (int64_t)((uint64_t)a.size + (uint64_t)b.size * (uint64_t)times);
    if (!b.formula && (!a.formula || !b.size))
        return (struct rcc_length){size, a.formula};
    struct polynomial p = polynomial_of(a);
    add_multiple(&p, b, &(struct rcc_term){.coefficient = times});
    return finish(graph, &p, dims_of_both(a, b), size);
}

struct rcc_length rcc_length_add(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    return add_times(graph, a, b, 1);
}

struct rcc_length rcc_length_sub(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    return add_times(graph, a, b, -1);
}

struct rcc_length rcc_length_mul(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    int64_t size = (int64_t)((uint64_t)a.size * (uint64_t)b.size);
    if (!a.formula && !b.formula)
        return rcc_fixed(size);
    if (rcc_length_equal(a, rcc_fixed(1)) || rcc_length_equal(b, rcc_fixed(1)))
        return a.formula ? a : b;
    struct polynomial by = polynomial_of(b), p = {.is_lost = by.is_lost};
    for (size_t i = 0; i < by.count; i++)
        add_multiple(&p, a, &by.terms[i]);
    return finish(graph, &p, dims_of_both(a, b), size);
}

static int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : imaxabs(a);
}

static const char *operand_text(struct rcc_arena *arena, struct rcc_length length)
{
    const char *text = rcc_length_text(arena, length);
    return strchr(text, ' ') || *text == '-' ? rcc_format(arena, "(%s)", text) : text;
}

static struct rcc_length quotient_atom(const struct rcc_graph *graph, struct rcc_length a,
                                       struct rcc_length b)
{
    struct rcc_arena *arena = graph->lengths->arena;
    const char *text = rcc_format(arena, "%s / %s", operand_text(arena, a), operand_text(arena, b));
    return of_atom(graph, (struct atom){text, RCC_LENGTH_DIV, 0, a, b}, floor_div(a.size, b.size));
}

/* Whole multiples leave the quotient, and (x / m + c) / k is (x + c * m) / (m * k). */
static struct rcc_length divide_by_number(const struct rcc_graph *graph, struct rcc_length a, int64_t divisor)
{
    struct polynomial whole = {.count = 0}, rest = {.count = 0};
    int64_t common = divisor, shift = 0;
    for (size_t i = 0; i < a.formula->term_count; i++) {
        struct rcc_term term = a.formula->terms[i], part = term;
        part.coefficient =
            !term.degree || term.coefficient % divisor == 0 ? floor_div(term.coefficient, divisor) : 0;
        term.coefficient -= part.coefficient * divisor;
        add_term(&whole, part);
        add_term(&rest, term);
        common = term.degree ? common_divisor(common, term.coefficient) : common;
    }
    struct polynomial reduced = {.is_lost = rest.is_lost};
    for (size_t i = 0; i < rest.count; i++) {
        rest.terms[i].coefficient /= common;
        add_term(&reduced, rest.terms[i]);
    }
    int64_t size = floor_div(a.size, divisor);
    if (reduced.is_lost)
        return give_up(graph, a.formula->dims, size);
    struct rcc_length top = finish(graph, &reduced, a.formula->dims, 0), bottom = rcc_fixed(divisor / common);
    const struct atom *inner = shifted_atom(top, &shift);
    struct rcc_length fraction;
    if (inner && inner->op == RCC_LENGTH_DIV && !inner->b.formula && fits_step(bottom.size))
        fraction = rcc_length_div(graph, add_times(graph, inner->a, inner->b, shift),
                                  rcc_length_mul(graph, inner->b, bottom));
    else
        fraction = top.formula ? quotient_atom(graph, top, bottom) : rcc_length_div(graph, top, bottom);
    struct rcc_length sum = rcc_length_add(graph, finish(graph, &whole, a.formula->dims, 0), fraction);
    return sum.size == size ? sum : give_up(graph, a.formula->dims, size);
}

static bool divide_term(struct rcc_term *term, const struct rcc_term *by)
{
    int kept = 0, matched = 0;
    for (int i = 0; i < term->degree; i++) {
        if (matched < by->degree && !strcmp(term->atoms[i]->text, by->atoms[matched]->text))
            matched++;
        else
            term->atoms[kept++] = term->atoms[i];
    }
    bool divides = matched == by->degree && term->coefficient % by->coefficient == 0;
    term->degree = kept;
    term->coefficient /= by->coefficient;
    return divides;
}

struct rcc_length rcc_length_div(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    if (!b.formula)
        return a.formula ? divide_by_number(graph, a, b.size) : rcc_fixed(floor_div(a.size, b.size));
    rcc_require_at_most(graph, rcc_fixed(1), b, "a division");
    struct polynomial rest = polynomial_of(a), quotient = {.count = 0};
    while (rest.count && !rest.is_lost && !quotient.is_lost) {
        struct rcc_term term = rest.terms[0];
        if (!divide_term(&term, &b.formula->terms[0]))
            break;
        add_term(&quotient, term);
        term.coefficient = -term.coefficient;
        add_multiple(&rest, b, &term);
    }
    if (rest.count || rest.is_lost)
        return quotient_atom(graph, a, b);
    return finish(graph, &quotient, dims_of_both(a, b), floor_div(a.size, b.size));
}

struct rcc_length rcc_length_mod(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    return rcc_length_sub(graph, a, rcc_length_mul(graph, rcc_length_div(graph, a, b), b));
}

static struct rcc_length extreme(const struct rcc_graph *graph, enum rcc_length_op op, struct rcc_length a,
                                 struct rcc_length b)
{
    bool is_min = op == RCC_LENGTH_MIN;
    if (rcc_length_at_most(graph, a, b))
        return is_min ? a : b;
    if (rcc_length_at_most(graph, b, a))
        return is_min ? b : a;
    struct rcc_arena *arena = graph->lengths->arena;
    const char *first = rcc_length_text(arena, a), *second = rcc_length_text(arena, b);
    bool swaps = strcmp(first, second) < 0;
    const char *text = rcc_format(arena, "%s(%s, %s)", is_min ? "min" : "max", swaps ? second : first,
                                  swaps ? first : second);
    return of_atom(graph, (struct atom){text, op, 0, a, b}, (is_min ? rcc_min : rcc_max)(a.size, b.size));
}

struct rcc_length rcc_length_min(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    return extreme(graph, RCC_LENGTH_MIN, a, b);
}

struct rcc_length rcc_length_max(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    return extreme(graph, RCC_LENGTH_MAX, a, b);
}

bool rcc_length_equal(struct rcc_length a, struct rcc_length b)
{
    return a.size == b.size &&
           (a.formula && b.formula ? !strcmp(a.formula->text, b.formula->text) : a.formula == b.formula);
}

/* Bounds alone miss that N - N / 2 is never negative. */
static bool holds_at_each_size(const struct rcc_graph *graph, const struct rcc_length_formula *formula)
{
    double sizes = 1;
    for (uint64_t left = formula->dims; left; left &= left - 1) {
        const struct rcc_dim *dim = &graph->dims.items[__builtin_ctzll(left)];
        sizes *= (double)(dim->value - dim->least + 1);
    }
    struct point point = point_with(graph, formula->dims);
    while (sizes <= MAX_SIZES_TRIED && holds_at(formula, &point)) {
        uint64_t left = formula->dims;
        for (; left; left &= left - 1) {
            int i = __builtin_ctzll(left);
            if (++point.dims[i] <= graph->dims.items[i].value)
                break;
            point.dims[i] = graph->dims.items[i].least;
        }
        if (!left)
            return true;
    }
    return false;
}

static struct bounds bounds_of_atom(const struct rcc_graph *graph, const struct atom *atom)
{
    struct program program = {.count = 0};
    push_term(&program, &(struct rcc_term){1, 1, {atom}});
    return bounds_of(graph, (struct rcc_length){0, &(struct rcc_length_formula){
                                                       .steps = program.steps, .step_count = program.count}});
}

/* A polynomial with no squares, as B * N - B, is least where each atom is at one of its bounds. */
static bool holds_at_each_corner(const struct rcc_graph *graph, const struct rcc_length_formula *formula)
{
    const struct atom *atoms[MAX_DEGREE];
    struct bounds bounds[MAX_DEGREE];
    unsigned count = 0, sets[MAX_TERMS] = {0};
    for (size_t t = 0; t < formula->term_count; t++)
        for (int i = 0; i < formula->terms[t].degree; i++) {
            const struct atom *atom = formula->terms[t].atoms[i];
            unsigned at = 0;
            while (at < count && strcmp(atoms[at]->text, atom->text) != 0)
                at++;
            if (at == MAX_DEGREE || sets[t] >> at & 1)
                return false;
            if (at == count)
                bounds[count++] = bounds_of_atom(graph, atoms[at] = atom);
            sets[t] |= 1U << at;
        }
    for (unsigned highest = 0; highest < 1U << count; highest++) {
        double sum = 0;
        for (size_t t = 0; t < formula->term_count; t++) {
            double term = (double)formula->terms[t].coefficient;
            for (unsigned at = 0; at < count; at++)
                term *= !(sets[t] >> at & 1) ? 1 : highest >> at & 1 ? bounds[at].most : bounds[at].least;
            sum += term;
        }
        if (sum < 0)
            return false;
    }
    return true;
}

bool rcc_length_at_most(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b)
{
    if (a.size > b.size)
        return false;
    if (rcc_length_equal(a, b) || bounds_of(graph, a).most <= bounds_of(graph, b).least)
        return true;
    struct rcc_length slack = rcc_length_sub(graph, b, a);
    return bounds_of(graph, slack).least >= 0 ||
           (slack.formula &&
            (holds_at_each_corner(graph, slack.formula) || holds_at_each_size(graph, slack.formula)));
}

const char *rcc_length_text(struct rcc_arena *arena, struct rcc_length length)
{
    return length.formula ? length.formula->text : rcc_format(arena, "%" PRId64, length.size);
}

size_t rcc_graph_add_dim(struct rcc_ctx *ctx, struct rcc_graph *graph, struct rcc_dim dim)
{
    if (dim.varies && !dim.exact && graph->dims.count >= RCC_MAX_VARYING_DIMS)
        dim.exact = "the graph has too many dimensions to follow";
    dim.least = dim.varies && !dim.exact && dim.value > 0 ? !dim.may_be_empty : dim.value;
    if (dim.least < dim.value && !graph->lengths) {
        graph->lengths = RCC_NEW(&ctx->arena, struct rcc_lengths);
        graph->lengths->arena = &ctx->arena;
    }
    RCC_PUSH(&ctx->arena, &graph->dims, dim);
    return graph->dims.count - 1;
}

void rcc_make_exact(const struct rcc_graph *graph, uint64_t dims, const char *format, ...)
{
    if (!dims)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *reason = rcc_vformat(graph->lengths->arena, format, arguments);
    va_end(arguments);
    for (; dims; dims &= dims - 1) {
        struct rcc_dim *dim = &graph->dims.items[__builtin_ctzll(dims)];
        dim->exact = dim->exact ? dim->exact : reason;
        dim->least = dim->value;
        graph->lengths->is_stale |= !dim->is_count;
    }
}

/* A condition on one dimension raises its least size, which is all that most of them come to. */
static void require(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                    const char *reason)
{
    const struct rcc_length_formula *slack = rcc_length_sub(graph, b, a).formula;
    if (slack && __builtin_popcountll(slack->dims) == 1) {
        int index = __builtin_ctzll(slack->dims);
        struct rcc_dim *dim = &graph->dims.items[index];
        struct point point = point_with(graph, slack->dims);
        while (point.dims[index] < dim->value && point.dims[index] - dim->least < 1 << 20 &&
               !holds_at(slack, &point))
            point.dims[index]++;
        if (point.dims[index] > dim->least)
            dim->why_least = reason;
        dim->least = point.dims[index];
        if (dim->least == dim->value)
            rcc_make_exact(graph, slack->dims, "%s", reason);
    }
    if (!slack || rcc_length_at_most(graph, a, b))
        return;
    struct rcc_lengths *lengths = graph->lengths;
    for (size_t i = 0; i < lengths->conditions.count; i++)
        if (!strcmp(lengths->conditions.items[i].formula->text, slack->text))
            return;
    RCC_PUSH(lengths->arena, &lengths->conditions, (struct rcc_condition){slack, reason});
}

static const char *need_text(const struct rcc_graph *graph, const char *who, struct rcc_length a,
                             const char *relation, struct rcc_length b)
{
    struct rcc_arena *arena = graph->lengths->arena;
    return rcc_format(arena, "%s needs %s to %s %s", who, rcc_length_text(arena, a), relation,
                      rcc_length_text(arena, b));
}

void rcc_require_at_most(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                         const char *who)
{
    if (dims_of_both(a, b) && !rcc_length_at_most(graph, a, b))
        require(graph, a, b,
                a.formula ? need_text(graph, who, a, "be at most", b)
                          : need_text(graph, who, b, "be at least", a));
}

static bool has_factor(struct rcc_length length, struct rcc_length dim)
{
    for (size_t i = 0; length.formula && i < length.formula->term_count; i++) {
        struct rcc_term term = length.formula->terms[i];
        if (!divide_term(&term, dim.formula->terms))
            return false;
    }
    return length.formula != NULL;
}

void rcc_require_equal(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                       const char *who)
{
    if (!dims_of_both(a, b) || rcc_length_equal(a, b))
        return;
    for (uint64_t left = rcc_length_dims(a) & rcc_length_dims(b); left; left &= left - 1) {
        struct rcc_length dim = rcc_length_of_dim(graph, (size_t)__builtin_ctzll(left));
        if (dim.formula && dim.formula->least && has_factor(a, dim) && has_factor(b, dim)) {
            a = rcc_length_div(graph, a, dim);
            b = rcc_length_div(graph, b, dim);
        }
    }
    const char *reason = a.formula ? need_text(graph, who, a, "be", b) : need_text(graph, who, b, "be", a);
    if ((!a.formula || !b.formula) && __builtin_popcountll(dims_of_both(a, b)) > 1)
        rcc_make_exact(graph, dims_of_both(a, b), "%s", reason);
    require(graph, a, b, reason);
    require(graph, b, a, reason);
}

void rcc_require_room(const struct rcc_graph *graph, struct rcc_length length, const char *who)
{
    rcc_require_at_most(graph, rcc_fixed(0), length, who);
    for (uint64_t left = rcc_length_dims(length); left; left &= left - 1) {
        struct point point = point_with(graph, left & -left);
        int64_t value;
        if (evaluate(length.formula, &point, &value) && value > length.size)
            rcc_make_exact(graph, left & -left, "%s has an axis of %s, which grows as it shrinks", who,
                           length.formula->text);
    }
    rcc_require_at_most(graph, length, rcc_fixed(length.size), who);
}
