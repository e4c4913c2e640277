#include "ir/hw/regs.h"

_Static_assert(RCC_REG_COUNT < UINT8_MAX, "register numbers are stored in a byte");

const uint16_t rcc_block_targets[RCC_BLOCK_COUNT] = {
    [RCC_BLOCK_PC] = 0x0101,       [RCC_BLOCK_CNA] = 0x0201,      [RCC_BLOCK_CORE] = 0x0801,
    [RCC_BLOCK_DPU] = 0x1001,      [RCC_BLOCK_DPU_RDMA] = 0x2001, [RCC_BLOCK_PPU] = 0x4001,
    [RCC_BLOCK_PPU_RDMA] = 0x8001, [RCC_BLOCK_ENABLE] = 0x0081,
};

const struct rcc_reg_info rcc_regs[RCC_REG_COUNT] = {
#define RCC_REG(name, block, offset) {offset, RCC_BLOCK_##block},
#include "ir/hw/regs.def"
};

const struct rcc_field_info rcc_fields[RCC_FIELD_COUNT] = {
#define RCC_FIELD(reg, name, low, width, kind) {reg, low, width, kind},
#include "ir/hw/regs.def"
};

/* Each block has a 4 KiB page and uses the start of it. The enable word takes the page that no block has. */
enum { PAGES = 8, PAGE_SLOTS = 128, ENABLE_PAGE = 2 };

/* One more than the register's number, or 0. */
static const uint8_t reg_slots[PAGES][PAGE_SLOTS] = {
#define RCC_REG(name, block, offset) \
    [RCC_BLOCK_##block == RCC_BLOCK_ENABLE ? ENABLE_PAGE : (offset) >> 12][((offset)&0xfff) / 4] = (name) + 1,
#include "ir/hw/regs.def"
};

enum rcc_reg rcc_reg_at(uint16_t offset)
{
    unsigned page = offset >> 12, slot = (offset & 0xfffU) / 4;
    if (offset % 4 || page >= PAGES || page == ENABLE_PAGE || slot >= PAGE_SLOTS || !reg_slots[page][slot])
        return RCC_REG_COUNT;
    return (enum rcc_reg)(reg_slots[page][slot] - 1);
}

/* It does not read rcc_fields, so that the runtime's library can leave that table out. */
bool rcc_reg_is_address(enum rcc_reg reg)
{
    bool is_address = false;
#define RCC_FIELD(owner, name, low, width, kind) is_address |= (int)(kind) == RCC_ADDR && reg == (owner);
#include "ir/hw/regs.def"
    return is_address;
}

enum rcc_reg rcc_word_reg(uint64_t word)
{
    enum rcc_reg reg = rcc_reg_at(rcc_word_offset(word));
    if (reg == RCC_REG_COUNT || rcc_word_target(word) == rcc_block_targets[rcc_regs[reg].block])
        return reg;
    return word == rcc_word(ENABLE_OPERATION_ENABLE, rcc_word_value(word)) ? ENABLE_OPERATION_ENABLE
                                                                           : RCC_REG_COUNT;
}

void rcc_trailer(uint64_t out_words[RCC_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                 uint32_t next_words)
{
    out_words[0] = next_words ? rcc_word(PC_BASE_ADDRESS, next_address) : RCC_WORD_NOP;
    /* A zero word here hangs even a lone task (measured: oRKLLM/ork-driver). */
    out_words[1] = rcc_word(PC_REGISTER_AMOUNTS, next_words ? rcc_fetch_amount(next_words) : 0);
    out_words[2] = RCC_WORD_SYNC;
    out_words[3] = rcc_word(ENABLE_OPERATION_ENABLE, enable);
}
