/* Lengths: whole numbers that follow the named dimensions, as N + 3 or (N + 1) / 2.
 *
 * A graph is compiled for one size of each dimension, and runs at any size from its `least` up to that,
 * provided that the graph's conditions hold. What cannot follow a dimension makes it exact. */
#pragma once

#include "ir/base/diag.h"
#include "ir/base/length_code.h"

struct rcc_graph;

/* In a normal form, so that two which are written differently mostly have one text. */
struct rcc_length_formula {
    const char *text;
    const struct rcc_length_step *steps; /* a dimension's index is its place in the graph's `dims` */
    size_t step_count;
    int64_t least, most; /* bounds, which need not be reached */
    uint64_t dims;       /* a bit for each that it reads */
    const struct rcc_term *terms;
    size_t term_count;
};

enum { RCC_MAX_VARYING_DIMS = 64 };

struct rcc_length {
    int64_t size;                             /* at the compiled sizes */
    const struct rcc_length_formula *formula; /* NULL if it is always that */
};

/* The sizes of a run are refused unless the formula is 0 or more. */
struct rcc_condition {
    const struct rcc_length_formula *formula;
    const char *reason; /* as in "add 'y' needs N to equal M" */
};

struct rcc_lengths {
    struct rcc_arena *arena;
    RCC_VEC(struct rcc_condition) conditions;
    /* An input whose value, and not its shape, gives a dimension; and that dimension's bit. Or NULL and 0. */
    const char *position;
    uint64_t position_dim;
    bool is_stale; /* a dimension turned exact, so the graph must be read again with it as a number */
};

static inline struct rcc_length rcc_fixed(int64_t size)
{
    return (struct rcc_length){size, NULL};
}

static inline uint64_t rcc_length_dims(struct rcc_length length)
{
    return length.formula ? length.formula->dims : 0;
}

/* Dimension `index` of the graph. */
struct rcc_length rcc_length_of_dim(const struct rcc_graph *graph, size_t index);

/* A result that is too long or too large to follow makes its dimensions exact. Division rounds down, and the
 * divisor's size is at least 1. */
typedef struct rcc_length rcc_length_operator(const struct rcc_graph *graph, struct rcc_length a,
                                              struct rcc_length b);
rcc_length_operator rcc_length_add, rcc_length_sub, rcc_length_mul, rcc_length_div, rcc_length_mod,
    rcc_length_min, rcc_length_max;

/* These two are true only of what holds at every size. */
bool rcc_length_equal(struct rcc_length a, struct rcc_length b);
bool rcc_length_at_most(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b);

const char *rcc_length_text(struct rcc_arena *arena, struct rcc_length length);

/* The reason for a dimension that callers do not set, such as a count of layers. */
#define RCC_NOT_AN_INPUT_SIZE "no axis of an input has that size"

/* Makes a set of dimensions exact. The reason names a node, as in "resize 'y' stretches it". */
void rcc_make_exact(const struct rcc_graph *graph, uint64_t dims, const char *format, ...) RCC_PRINTF(3);

/* Adds a condition that holds at the compiled sizes. `who` is as in "add 'y'". */
void rcc_require_at_most(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                         const char *who);
void rcc_require_equal(const struct rcc_graph *graph, struct rcc_length a, struct rcc_length b,
                       const char *who);
/* For the length of an axis, which has room only for its compiled size. */
void rcc_require_room(const struct rcc_graph *graph, struct rcc_length length, const char *who);
