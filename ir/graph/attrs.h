/* The attributes of each op, by name. Every front end and printer goes through this table. */
#pragma once

#include "ir/graph/graph.h"

enum rcc_literal_kind {
    RCC_LITERAL_INTEGER,
    RCC_LITERAL_REAL,
    RCC_LITERAL_BOOL,
    RCC_LITERAL_WORD,
    RCC_LITERAL_LIST
};

/* A value as a graph file spells it. */
struct rcc_literal {
    enum rcc_literal_kind kind;
    struct rcc_loc loc;
    const struct rcc_varying *varying; /* how a number follows the dims, or NULL; the front end's own */
    union {
        int64_t integer; /* also a bool */
        double real;
        const char *word;
        struct {
            struct rcc_literal *items;
            size_t count;
        };
    };
};

bool rcc_literal_is_number(const struct rcc_literal *literal);
/* Of a number or a bool. */
double rcc_literal_real(const struct rcc_literal *literal);
/* True for an integer, and for a real such as 2.0 that is too small to have been rounded. */
bool rcc_literal_whole(const struct rcc_literal *literal, int64_t *out_value);

enum rcc_attr_kind {
    RCC_ATTR_AXIS,
    RCC_ATTR_INTEGER,
    RCC_ATTR_REAL,
    RCC_ATTR_BOOL,
    RCC_ATTR_DTYPE,
    RCC_ATTR_GELU_FORM,
    RCC_ATTR_WORD,
    RCC_ATTR_SHAPE,
    RCC_ATTR_PERM,
    RCC_ATTR_WINDOW,  /* height and width, each at least 1 */
    RCC_ATTR_PADDING, /* top, left, bottom and right */
    RCC_ATTR_MARGIN,  /* height and width, neither negative */
    RCC_ATTR_REALS,   /* as many as the field holds */
    RCC_ATTR_CHOICE,  /* an enum, spelled as one of `choices` */
};

struct rcc_attr_info {
    enum rcc_op op;
    enum rcc_attr_kind kind;
    const char *name;
    size_t offset, size; /* in struct rcc_attrs */
    double preset;       /* the default of a scalar, unless the operands decide it */
    bool required;
    const char *const *choices; /* ends with NULL; the first is the default */
};

/* The attributes of `op`, in the order in which they are printed. */
const struct rcc_attr_info *rcc_attrs_of(enum rcc_op op, size_t *out_count);

/* `rank` is that of the op's first operand. Returns false after reporting at the literal. */
bool rcc_attr_set(struct rcc_ctx *ctx, const struct rcc_attr_info *attr, const struct rcc_literal *value,
                  int rank, struct rcc_attrs *attrs);
struct rcc_literal rcc_attr_get(struct rcc_arena *arena, const struct rcc_attr_info *attr,
                                const struct rcc_node *node);

bool rcc_attr_equal(const struct rcc_attr_info *attr, const struct rcc_attrs *a, const struct rcc_attrs *b);
bool rcc_attrs_equal(enum rcc_op op, const struct rcc_attrs *a, const struct rcc_attrs *b);

/* Copies the fields that `op` uses, and clears every other byte. */
void rcc_attrs_copy(enum rcc_op op, const struct rcc_attrs *from, struct rcc_attrs *to);
