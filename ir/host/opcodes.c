#include "ir/host/step.h"

const struct rcc_opcode_info rcc_opcodes[RCC_OPCODE_COUNT] = {
#define RCC_OPCODE(id, name, class, sources, domains) \
    {name, RCC_CLASS_##class, sources, RCC_DOMAINS_##domains},
#include "ir/host/opcodes.def"
#undef RCC_OPCODE
};
