/* Follows words into the two register groups of each block. */
#include <inttypes.h>
#include <string.h>

#include "ir/bundle/hangs.h"
#include "ir/verify/verifier.h"

enum { ALTERNATE = 0xe, STAY_IN_GROUP_0 = 0x30 };

static const uint32_t block_enables[RCC_BLOCK_COUNT] = {
    [RCC_BLOCK_CNA] = RCC_ENABLE_CNA, [RCC_BLOCK_CORE] = RCC_ENABLE_CORE,
    [RCC_BLOCK_DPU] = RCC_ENABLE_DPU, [RCC_BLOCK_DPU_RDMA] = RCC_ENABLE_DPU_RDMA,
    [RCC_BLOCK_PPU] = RCC_ENABLE_PPU, [RCC_BLOCK_PPU_RDMA] = RCC_ENABLE_PPU_RDMA,
};

void rcc_begin_job(struct rcc_verifier *v, int core, bool ping_pong_chain)
{
    v->place = core;
    v->core = &v->cores[core];
    v->ping_pong_chain = ping_pong_chain;
    memset(v->core->is_written, 0, sizeof v->core->is_written);
    v->core->lut_filled[0] = v->core->lut_filled[1] = 0;
    v->core->tasks_in_job = 0;
    v->core->task.enable = 0;
    v->core->alternates[RCC_BLOCK_CNA] = v->core->alternates[RCC_BLOCK_CORE] = true;
}

static uint16_t offset_in_block(enum rcc_reg reg)
{
    return rcc_regs[reg].offset & 0xfff;
}

static void write_lut(struct rcc_core_state *core, uint32_t value)
{
    int64_t table = rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_TABLE_ID, core->lut_access);
    int64_t entry = rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ADDR, core->lut_access);
    if (!rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ACCESS_TYPE, core->lut_access) || entry >= RCC_LUT_ENTRIES)
        return;
    core->lut[table][entry] = (int16_t)value;
    if (entry == 0 || entry == core->lut_filled[table])
        core->lut_filled[table] = (int)entry + 1;
    core->lut_access++;
    core->loads_lut = true;
}

static void write_pointer(struct rcc_verifier *v, enum rcc_reg reg, uint32_t value)
{
    enum rcc_block block = rcc_regs[reg].block;
    rcc_require(v, value == ALTERNATE || value == STAY_IN_GROUP_0, RCC_RULE_UNKNOWN_WORD,
                "%s is 0x%" PRIx32 ", not 0xe or 0x30", rcc_reg_name(reg), value);
    v->core->alternates[block] = value == ALTERNATE;
    v->core->group[block] &= value != STAY_IN_GROUP_0;
}

void rcc_apply_word(struct rcc_verifier *v, uint64_t word, const uint64_t *address)
{
    enum rcc_reg reg = rcc_word_reg(word);
    if (reg == RCC_REG_COUNT) {
        rcc_require(v, word == RCC_WORD_NOP, RCC_RULE_UNKNOWN_WORD,
                    "the word %016" PRIx64 " names no register", word);
        return;
    }
    enum rcc_block block = rcc_regs[reg].block;
    uint32_t value = rcc_word_value(word);
    if (!block_enables[block] || reg == CNA_S_POINTER || reg == CORE_S_POINTER) {
        rcc_require(v, false, RCC_RULE_KERNEL_REGISTER,
                    "its body writes %s, which is the driver's or the trailer's", rcc_reg_name(reg));
        return;
    }
    if (value & ~v->regs[reg].field_bits)
        rcc_require(v, false, RCC_RULE_RESERVED_BITS,
                    "%s is 0x%" PRIx32 ", of which 0x%" PRIx32 " is reserved", rcc_reg_name(reg), value,
                    value & ~v->regs[reg].field_bits);
    if ((value & v->regs[reg].fixed_bits) != v->regs[reg].fixed_value)
        rcc_check_fixed_fields(v, reg, value);
    struct rcc_core_state *core = v->core;
    if (offset_in_block(reg) == offset_in_block(DPU_S_POINTER))
        write_pointer(v, reg, value);
    else if (reg == DPU_LUT_ACCESS_CFG)
        core->lut_access = value;
    else if (reg == DPU_LUT_ACCESS_DATA)
        write_lut(core, value);
    core->groups[core->group[block]][reg] = address ? *address : value;
    core->is_written[core->group[block]][reg] = true;
}

/* No program writes the status, enable and clock registers, and the table's port holds no state. */
static bool configures_a_task(enum rcc_reg reg)
{
    return offset_in_block(reg) >= 0xc && reg != CNA_CLK_GATE && reg != CORE_MAC_GATING &&
           reg != DPU_LUT_ACCESS_CFG && reg != DPU_LUT_ACCESS_DATA;
}

static void take_registers(struct rcc_verifier *v, uint32_t enable)
{
    struct rcc_core_state *core = v->core;
    core->before = core->task;
    core->task.enable = enable;
    int stale = 0;
    enum rcc_reg first_stale = 0;
    for (enum rcc_reg reg = RCC_REG_COUNT; reg-- > 0;) {
        enum rcc_block block = rcc_regs[reg].block;
        core->task.values[reg] = core->groups[core->group[block]][reg];
        if (enable & block_enables[block] && !core->is_written[core->group[block]][reg] &&
            configures_a_task(reg)) {
            stale++;
            first_stale = reg;
        }
    }
    rcc_require(v, !stale, RCC_RULE_STALE_REGISTER, "its job has not written %s, one of %d such registers",
                rcc_reg_name(first_stale), stale);
    for (enum rcc_block block = 0; block < RCC_BLOCK_COUNT; block++)
        core->group[block] ^= enable & block_enables[block] && core->alternates[block];
}

static int64_t read_field(const void *task, enum rcc_field field)
{
    return rcc_task_field(task, field);
}

static void check_hangs(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    enum rcc_hang hang = rcc_known_hang(task->enable, read_field, task);
    if (hang)
        rcc_require(v, false, hang == RCC_HANG_WEIGHT_BANKS ? RCC_RULE_WEIGHT_BANKS : RCC_RULE_POOL_HANG,
                    "%s", rcc_hang_cause(hang));
}

bool rcc_start_task(struct rcc_verifier *v, uint32_t enable)
{
    enum {
        MATMUL = RCC_ENABLE_CNA | RCC_ENABLE_CORE | RCC_ENABLE_DPU,
        STANDALONE = RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA,
        POOLING = RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA,
    };
    v->verdict.tasks++;
    take_registers(v, enable);
    const struct rcc_task_state *task = &v->core->task;
    bool is_known = rcc_require(
        v, enable == MATMUL || enable == (MATMUL | STANDALONE) || enable == STANDALONE || enable == POOLING,
        RCC_RULE_ENABLE, "it starts the blocks 0x%" PRIx32 ", not 0xd, 0x1d, 0x18 or 0x60", enable);
    if (is_known)
        check_hangs(v, task);
    if (is_known && enable == POOLING) {
        rcc_check_ppu(v, task);
    } else if (is_known) {
        if (rcc_is_convolution(task))
            rcc_check_cna(v, task);
        rcc_check_dpu(v, task);
        rcc_check_lut(v, task);
        rcc_check_idle_fields(v, task);
    }
    v->core->tasks_in_job++;
    return is_known;
}
