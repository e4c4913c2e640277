/* A softmax or norm that the runtime does in one routine, together with the loads, sum, gain, bias and stores
 * around it. The cost model finds it in the same way. It rounds differently from the instructions that it
 * replaces, so it is found from the program alone: no layout or split of the rows changes a result. */
#pragma once

#include "ir/host/step.h"

/* The `integer` of a softmax or norm that allows a row pass. With any other, it rounds as it does alone. */
enum { RCC_ROUND_FREELY = 1 };

enum { RCC_LEAST_PASS_COLS = 32, RCC_MOST_PASS_COLS = 8192, RCC_MOST_TAKEN = 12 };

/* The input is half * scale + addend. The result is function(input) * gain + bias. */
enum rcc_row_role {
    RCC_ROW_HALF,        /* an f16 load */
    RCC_ROW_ADDEND,      /* an f16 or f32 load, if it is taken; otherwise any value */
    RCC_ROW_INPUT_STORE, /* f32, of a norm */
    RCC_ROW_HALF_STORE,  /* all that a softmax gives */
    RCC_ROW_FLOAT_STORE,
    RCC_ROW_GAIN, /* these two are values that are the same in every row */
    RCC_ROW_BIAS,
    RCC_ROW_ROLES
};

/* Instructions are named by their numbers, or are -1 where absent. */
struct rcc_row_pass {
    int function, result;
    int roles[RCC_ROW_ROLES];
    float scale;
    bool takes_addend;
    bool keeps_result; /* for users other than the stores above */
    int taken_count, taken[RCC_MOST_TAKEN];
};

/* For a step that is well formed. */
bool rcc_find_row_pass(const struct rcc_host_step *step, struct rcc_row_pass *out_pass);
