#include "ir/hw/regs.h"

const char *rcc_reg_name(enum rcc_reg reg)
{
    static const char *const names[RCC_REG_COUNT] = {
#define RCC_REG(name, block, offset) #name,
#include "ir/hw/regs.def"
    };
    return names[reg];
}

const char *rcc_field_name(enum rcc_field field)
{
    static const char *const names[RCC_FIELD_COUNT] = {
#define RCC_FIELD(reg, name, low, width, kind) #name,
#include "ir/hw/regs.def"
    };
    return names[field];
}
