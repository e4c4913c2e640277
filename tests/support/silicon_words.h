/* Compares the emitter's registers with those of programs that ran on silicon. */
#pragma once

#include "compiler/emit/task_words.h"
#include "ir/hw/regs.h"

/* What one task writes. */
struct test_program {
    uint32_t values[RCC_REG_COUNT];
    bool written[RCC_REG_COUNT];
    uint32_t enable;
    uint32_t lut_entries[2][RCC_LUT_POINTS], lut_access; /* the data words as written, and the next place */
};

/* Applies a word, and returns true if it was the enable word that ends the task. Links are left out. */
bool test_program_apply(struct test_program *program, uint64_t word);

/* Task number `index` in the regcmd.regs of a replay case. */
struct test_program test_case_program(struct rcc_ctx *ctx, const char *case_name, int index);

/* Emits `task`, with buffer i at addresses[i]. A refusal fails the test. */
void test_emit_at(const struct rcc_task *task, const uint32_t *addresses, struct rcc_task_words *out);

/* Each difference is a line of one of these forms, with our value before theirs:
 *
 *     LABEL: REGISTER.FIELD 3 for 4
 *     LABEL: REGISTER.unnamed 0 for 16384     bits that are in no field
 *     LABEL: REGISTER only ours 0x53          or "only theirs"
 *     LABEL: LUT entries differ
 *     LABEL: enable 0x1d for 0xd
 *
 * `pattern` matches such lines as in fnmatch. */
struct test_difference {
    const char *pattern, *reason;
    int uses;
};

struct test_comparison {
    struct rcc_ctx ctx;
    struct test_difference *deliberate;
    size_t deliberate_count;
    int compared, unlisted;
};

/* Emits `task`, with buffer i at addresses[i], and prints each difference that is not listed. */
void test_compare_task(struct test_comparison *comparison, const char *label, const struct rcc_task *task,
                       const uint32_t *addresses, const struct test_program *theirs);

/* Fails the test after an unlisted difference, an unused listed one, or another number of tasks. */
void test_end_comparison(struct test_comparison *comparison, int task_count);
