#include "ir/graph/ops.h"

/* Rows leave out the prefixes. */
#define SHORT(trait) trait = RCC_TRAIT_##trait
enum {
    SHORT(ARITHMETIC),
    SHORT(LOGIC),
    SHORT(PERIODIC),
    SHORT(PIECEWISE),
    SHORT(CURVE),
    SHORT(CONVERTS),
    SHORT(SOURCE),
    SHORT(PRODUCT),
    SHORT(ROW),
    SHORT(MOVES),
    SHORT(WINDOW),
    SHORT(WRITES_STATE),
    SHORT(VIEW),
    SHORT(NORM),
    SHORT(REDUCTION),
    SHORT(GENTLE),
    SHORT(STEEP_AT_ZERO),
    SHORT(FOLDS)
};

#define UNBOUNDED .kind = RCC_RANGE_UNBOUNDED
#define MONOTONIC .kind = RCC_RANGE_MONOTONIC
#define TURNS_AT(x) MONOTONIC, .turn = (x)
#define BETWEEN(least, most) .kind = RCC_RANGE_BETWEEN, .low = (least), .high = (most)
#define TO_WHOLE .kind = RCC_RANGE_TO_WHOLE
#define KEEPS_VALUES .kind = RCC_RANGE_KEEPS_VALUES
#define AVERAGES .kind = RCC_RANGE_AVERAGES
#define OWN_RULE .kind = RCC_RANGE_OWN_RULE
#define POLE_AT_ZERO .has_pole_at_zero = true
#define NAN_BELOW_ZERO .is_nan_below_zero = true

const struct rcc_op_info rcc_ops[RCC_OP_COUNT] = {
#define RCC_OP(id, name, least, most, traits, type_rule, real, integer, ...) \
    {name, least, most, traits, {__VA_ARGS__}},
#include "ir/graph/ops.def"
#undef RCC_OP
};
