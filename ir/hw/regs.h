/* The register table (regs.def), and the 64-bit command words that write registers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rcc_block {
    RCC_BLOCK_PC,
    RCC_BLOCK_CNA,
    RCC_BLOCK_CORE,
    RCC_BLOCK_DPU,
    RCC_BLOCK_DPU_RDMA,
    RCC_BLOCK_PPU,
    RCC_BLOCK_PPU_RDMA,
    RCC_BLOCK_ENABLE,
    RCC_BLOCK_COUNT
};

/* As in CNA_CBUF_CON0, in order of block and offset. */
enum rcc_reg {
#define RCC_REG(name, block, offset) name,
#include "ir/hw/regs.def"
    RCC_REG_COUNT
};

/* As in CNA_CBUF_CON0_WEIGHT_BANK. A register's fields are adjacent, highest bits first. */
enum rcc_field {
#define RCC_FIELD(reg, name, low, width, kind) reg##_##name,
#include "ir/hw/regs.def"
    RCC_FIELD_COUNT
};

/* RCC_ADDR marks the nine data addresses. The whole register holds the byte address. */
enum rcc_field_kind { RCC_UINT, RCC_SINT, RCC_ADDR };

struct rcc_reg_info {
    uint16_t offset;
    uint8_t block; /* enum rcc_block */
};

struct rcc_field_info {
    uint8_t reg; /* enum rcc_reg */
    uint8_t low, width;
    uint8_t kind; /* enum rcc_field_kind */
};

extern const uint16_t rcc_block_targets[RCC_BLOCK_COUNT];
extern const struct rcc_reg_info rcc_regs[RCC_REG_COUNT];
extern const struct rcc_field_info rcc_fields[RCC_FIELD_COUNT];

/* The names are in an object file of their own, so that a runtime that prints none links none. */
const char *rcc_reg_name(enum rcc_reg reg);       /* "CNA_CBUF_CON0" */
const char *rcc_field_name(enum rcc_field field); /* "WEIGHT_BANK" */

/* RCC_REG_COUNT if there is none. Offset 8 is PC's; the enable word differs only in its target. */
enum rcc_reg rcc_reg_at(uint16_t offset);
bool rcc_reg_is_address(enum rcc_reg reg);

/* The field's bits, in place. */
static inline uint32_t rcc_field_mask(enum rcc_field field)
{
    return UINT32_MAX >> (32 - rcc_fields[field].width) << rcc_fields[field].low;
}

/* The field within its register's `value`, sign-extended if it is RCC_SINT. */
static inline int64_t rcc_field_get(enum rcc_field field, uint32_t value)
{
    const struct rcc_field_info *info = &rcc_fields[field];
    int64_t bits = (value & rcc_field_mask(field)) >> info->low;
    int64_t sign = info->kind == RCC_SINT ? INT64_C(1) << (info->width - 1) : 0;
    return (bits ^ sign) - sign;
}

/* A word is target << 48 | value << 16 | offset, stored little-endian. */
static inline uint64_t rcc_word(enum rcc_reg reg, uint32_t value)
{
    return (uint64_t)rcc_block_targets[rcc_regs[reg].block] << 48 | (uint64_t)value << 16 |
           rcc_regs[reg].offset;
}

static inline uint16_t rcc_word_target(uint64_t word)
{
    return (uint16_t)(word >> 48);
}

static inline uint32_t rcc_word_value(uint64_t word)
{
    return (uint32_t)(word >> 16);
}

static inline uint16_t rcc_word_offset(uint64_t word)
{
    return (uint16_t)word;
}

/* The register that a word writes, or RCC_REG_COUNT if its target and offset name none. */
enum rcc_reg rcc_word_reg(uint64_t word);

#define RCC_WORD_NOP UINT64_C(0)
/* Another word that does nothing, which allbilly/rk3588 fills gaps with. */
#define RCC_WORD_NO_BLOCK UINT64_C(0x0001000000000000)
/* The TRM requires this word before the enable word, and does not say what it does. */
#define RCC_WORD_SYNC UINT64_C(0x0041000000000000)

/* Bits of the enable word. */
enum {
    RCC_ENABLE_CNA = 0x01,
    RCC_ENABLE_CORE = 0x04,
    RCC_ENABLE_DPU = 0x08,
    RCC_ENABLE_DPU_RDMA = 0x10,
    RCC_ENABLE_PPU = 0x20,
    RCC_ENABLE_PPU_RDMA = 0x40
};

/* Interrupt bits for the end of a task, in either register group. */
enum { RCC_INTERRUPT_DPU = 0x300, RCC_INTERRUPT_PPU = 0xc00 };

enum { RCC_TRAILER_WORDS = 4 };

/* PC_DATA_AMOUNT for a fetch of `words` words, trailer included. The PC fetches pairs. */
static inline uint32_t rcc_fetch_amount(uint32_t words)
{
    return (words + 1) / 2 - 1;
}

/* The words that end a task. `next_words` counts the next task of a chain with its trailer; 0 means no link.
 */
void rcc_trailer(uint64_t out_words[RCC_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                 uint32_t next_words);
