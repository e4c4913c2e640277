/* A formula of named dimensions as a program for a stack, which is how a bundle holds one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bundles store these numbers: only append. */
enum rcc_length_op {
    RCC_LENGTH_NUMBER,    /* pushes the operand */
    RCC_LENGTH_DIMENSION, /* pushes the dimension whose index is the operand */
    RCC_LENGTH_ADD,       /* the rest replace the top two values by one */
    RCC_LENGTH_MUL,
    RCC_LENGTH_DIV, /* rounds down */
    RCC_LENGTH_MIN,
    RCC_LENGTH_MAX,
};

struct rcc_length_step {
    int32_t op, operand;
};

enum { RCC_LENGTH_STACK = 32 };

/* Takes any program. False if it is malformed, overflows, or divides by less than 1. */
bool rcc_length_evaluate(const struct rcc_length_step *steps, size_t count, const int64_t *dimensions,
                         size_t dimension_count, int64_t *out_value);
