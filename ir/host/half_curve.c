#include "ir/host/half_curve.h"

/* A smaller step would spend longer on bringing the table into the cache than it saves. */
enum { LEAST_ELEMENTS = RCC_HALF_VALUES / 2, ATOM_HALVES = RCC_ATOM_BYTES / 2 };

static bool is_costly(enum rcc_opcode opcode)
{
    switch (opcode) {
    case RCC_HOST_EXP:
    case RCC_HOST_LOG:
    case RCC_HOST_SIGMOID:
    case RCC_HOST_TANH:
    case RCC_HOST_ERF:
    case RCC_HOST_ERFC:
    case RCC_HOST_SOFTPLUS:
    case RCC_HOST_SIN:
    case RCC_HOST_COS:
        return true;
    default:
        return false;
    }
}

static bool moves_by_atoms(const struct rcc_host_step *step, const struct rcc_instruction *in, int opcode)
{
    if (in->opcode != opcode || !rcc_dtypes[in->dtype].is_float)
        return false;
    const struct rcc_operand *operand = &step->operands[in->operand];
    int last = step->rank - 1;
    for (int d = 0; d < last; d++)
        if (step->dims[d] > 1 &&
            (operand->col_step[d] % ATOM_HALVES || (!operand->col_step[d] && !operand->row_step[d])))
            return false;
    return operand->dtype == RCC_F16 && operand->col_step[last] == 1 && !operand->row_step[last] &&
           step->dims[last] % ATOM_HALVES == 0 && operand->first_col % ATOM_HALVES == 0 &&
           operand->layout.col_block % ATOM_HALVES == 0;
}

bool rcc_is_half_curve(const struct rcc_host_step *step)
{
    size_t count = step->instruction_count;
    if (count < 3 || !moves_by_atoms(step, step->instructions, RCC_HOST_LOAD) ||
        !moves_by_atoms(step, &step->instructions[count - 1], RCC_HOST_STORE))
        return false;
    bool pays = false;
    for (const struct rcc_instruction *in = step->instructions + 1; in < step->instructions + count - 1;
         in++) {
        bool is_pure = in->opcode == RCC_HOST_CONSTANT ||
                       (rcc_opcodes[in->opcode].class == RCC_CLASS_EACH && in->opcode != RCC_HOST_GUARD);
        if (!is_pure || !rcc_dtypes[in->dtype].is_float)
            return false;
        pays |= is_costly(in->opcode);
    }
    double elements = 1;
    for (int d = 0; d < step->rank; d++)
        elements *= (double)step->dims[d];
    return pays && elements >= LEAST_ELEMENTS;
}
