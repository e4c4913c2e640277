/* A host step: a short program that the CPU runs for each row of a shape. One form serves layout changes,
 * sums of K slices and every op that the NPU lacks, so any run of them fuses into one pass over memory.
 * Bundles store the operands and instructions as they are. */
#pragma once

#include <stdio.h>

#include "ir/base/dtype.h"
#include "ir/base/layout.h"
#include "ir/base/places.h"

enum rcc_opcode {
#define RCC_OPCODE(id, ...) RCC_HOST_##id,
#include "ir/host/opcodes.def"
#undef RCC_OPCODE
    RCC_OPCODE_COUNT
};

enum rcc_opcode_class { RCC_CLASS_MEMORY, RCC_CLASS_SOURCE, RCC_CLASS_EACH, RCC_CLASS_ROW, RCC_CLASS_REDUCE };
enum rcc_opcode_domains { RCC_DOMAINS_FLOAT, RCC_DOMAINS_INTEGER, RCC_DOMAINS_ANY };

/* With no pointer, the table needs no relocation in the runtime's shared library. */
struct rcc_opcode_info {
    char name[13];
    uint8_t class; /* an enum rcc_opcode_class */
    uint8_t sources;
    uint8_t domains; /* an enum rcc_opcode_domains */
};

extern const struct rcc_opcode_info rcc_opcodes[RCC_OPCODE_COUNT];

/* Values are held as f32 for the float types, as i64 for i64, and as i32 for the other integers and bool. */
enum rcc_domain { RCC_DOMAIN_F32, RCC_DOMAIN_I32, RCC_DOMAIN_I64 };

static inline enum rcc_domain rcc_domain_of(enum rcc_dtype dtype)
{
    return rcc_dtypes[dtype].is_float ? RCC_DOMAIN_F32 : dtype == RCC_I64 ? RCC_DOMAIN_I64 : RCC_DOMAIN_I32;
}

enum { RCC_MAX_STEP_INSTRUCTIONS = 256, RCC_MAX_STEP_RANK = RCC_MAX_RANK + 2 };

enum rcc_guard_kind {
    RCC_GUARD_INFINITY,     /* fails on an infinity */
    RCC_GUARD_STRAND_START, /* fails on a number beyond fp16, and notes an infinity or a NaN */
    RCC_GUARD_STRAND_END,   /* fails on an infinity or a NaN, unless this run has noted one */
    RCC_GUARD_ROUNDING,     /* fails on an infinity or a NaN, of which int8 would make a number */
    RCC_GUARD_KIND_COUNT
};

/* A strided view of a matrix. At index i[] of the step's shape it names the element in
 * row first_row + sum(i[d] * row_step[d]) and column first_col + sum(i[d] * col_step[d]).
 * Steps may be negative, or 0 to broadcast; the row and column never are negative. */
struct rcc_operand {
    uint32_t buffer;
    uint16_t dtype;
    uint8_t is_written;
    uint8_t is_nibbles; /* i4 only: two elements a byte, the even index low */
    int64_t offset;     /* in bytes, of row 0 and column 0; a multiple of the element size */
    struct rcc_layout layout;
    int64_t first_row, first_col;
    int64_t row_step[RCC_MAX_STEP_RANK], col_step[RCC_MAX_STEP_RANK];
    int64_t index_row_step, index_col_step, index_count; /* 0 for LOAD and STORE */
};

/* The program is in SSA form: instruction i defines value i, and `sources` name earlier instructions.
 * A value is one number for the whole row (uniform) if it is a CONSTANT, a reduction, a POSITION or load that
 * does not move along the last dimension, or computed from uniform values alone. A ROW or REDUCE instruction
 * sees a uniform source as repeated along the row. A store that does not move along the last dimension takes
 * a uniform value. Only SCATTER reads bytes that its step writes. */
struct rcc_instruction {
    uint8_t opcode;
    uint8_t
        dtype; /* of the result, or of a stored value; it gives the domain. Only CAST rounds a float to it */
    uint16_t operand;
    uint16_t sources[3];
    uint16_t reserved;
    float real;
    int64_t integer;
};

struct rcc_host_step {
    int rank; /* at least 1; the last dimension is the row */
    int64_t dims[RCC_MAX_STEP_RANK];
    const struct rcc_region *clears; /* zeroed before the program runs: the spare part of what it writes */
    const struct rcc_operand *operands;
    const struct rcc_instruction *instructions;
    size_t clear_count, operand_count, instruction_count;
};

/* NULL if the step is well formed and stays inside the buffers; otherwise what is wrong. Safe on any bytes.
 */
const char *rcc_host_step_fault(const struct rcc_host_step *step, const int64_t *buffer_sizes,
                                size_t buffer_count);

/* One run of bytes that holds everything the operand can touch. */
struct rcc_region rcc_operand_extent(const struct rcc_host_step *step, const struct rcc_operand *operand);

/* What the step does, in a few words for one line of a schedule: "layout change", "add, layernorm, mul". */
void rcc_host_step_summarise(const struct rcc_host_step *step, char *out, size_t size);

/* The whole program, an instruction a line. */
void rcc_host_step_print(const struct rcc_host_step *step, const char *indent, FILE *out);
