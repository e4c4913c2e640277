/* What the checker of host steps shares with their printer and executor. */
#pragma once

#include "ir/host/step.h"

struct rcc_reach {
    int64_t low, high; /* both included */
};

/* The rows, or the columns, that the operand can name. */
struct rcc_reach rcc_operand_reach(const struct rcc_host_step *step, const struct rcc_operand *operand,
                                   bool of_rows);

static inline bool rcc_opcode_stores(int opcode)
{
    return opcode == RCC_HOST_STORE || opcode == RCC_HOST_STORE_AT || opcode == RCC_HOST_SCATTER;
}

/* The index is the last source. */
static inline bool rcc_opcode_is_indexed(int opcode)
{
    return opcode == RCC_HOST_LOAD_AT || opcode == RCC_HOST_STORE_AT || opcode == RCC_HOST_SCATTER;
}

static inline bool rcc_opcode_finds_places(int opcode)
{
    return opcode == RCC_HOST_TOP_PLACES || opcode == RCC_HOST_SUPPRESS;
}

static inline bool rcc_opcode_takes_rows(int opcode)
{
    return rcc_opcodes[opcode].class == RCC_CLASS_ROW || rcc_opcodes[opcode].class == RCC_CLASS_REDUCE ||
           rcc_opcode_finds_places(opcode);
}
