/* The PC block: fetches words, writes them to the register groups, starts tasks and follows links. */
#include <inttypes.h>
#include <string.h>

#include "runtime/sim/core.h"
#include "runtime/sim/space.h"

enum {
    CONVOLUTION = RCC_ENABLE_CNA | RCC_ENABLE_CORE | RCC_ENABLE_DPU,
    STANDALONE = RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA,
    POOLING = RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA
};

enum { POINTER_ALTERNATES = 0xe, POINTER_RESETS = 0x30 };

/* A block's S_POINTER and S_STATUS have one copy. */
static const struct block {
    enum rcc_block block;
    enum rcc_reg pointer;
    uint32_t enable;
    uint32_t interrupts; /* of group 0; group 1 has the next bits up */
} blocks[] = {
    {RCC_BLOCK_CNA, CNA_S_POINTER, RCC_ENABLE_CNA, 0x15},
    {RCC_BLOCK_CORE, CORE_S_POINTER, RCC_ENABLE_CORE, 0x40},
    {RCC_BLOCK_DPU, DPU_S_POINTER, RCC_ENABLE_DPU, 0x100},
    {RCC_BLOCK_DPU_RDMA, DPU_RDMA_S_POINTER, RCC_ENABLE_DPU_RDMA, 0},
    {RCC_BLOCK_PPU, PPU_S_POINTER, RCC_ENABLE_PPU, 0x400},
    {RCC_BLOCK_PPU_RDMA, PPU_RDMA_S_POINTER, RCC_ENABLE_PPU_RDMA, 0},
};

struct fetch {
    uint32_t address, amount; /* of the next fetch */
    bool has_address, has_amount, has_run;
    bool overlaps_tasks; /* ping-pong is on, and there is more than one task */
};

static bool run_units(struct rcc_sim_core *core, uint32_t enable)
{
    if ((enable & ~(uint32_t)RCC_ENABLE_DPU_RDMA) == CONVOLUTION)
        return rcc_sim_run_convolution(core, enable & RCC_ENABLE_DPU_RDMA);
    /* Reuse is measured only from the task just before. */
    core->cbuf.filled = false;
    if (enable == STANDALONE)
        return rcc_sim_run_standalone(core);
    if (enable == POOLING)
        return rcc_sim_run_pooling(core);
    return rcc_sim_halt(core, RCC_SIM_UNMODELLED, ENABLE_OPERATION_ENABLE,
                        "no known task enables the blocks 0x%" PRIx32, enable);
}

static void run_task(struct rcc_sim_core *core, struct fetch *fetch, uint32_t enable)
{
    if (fetch->has_run) {
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, PC_REGISTER_AMOUNTS, "the fetch reaches a second enable word");
        return;
    }
    fetch->has_run = true;
    for (const struct block *block = blocks; block < blocks + RCC_COUNT(blocks); block++)
        if (enable & block->enable && block->block > RCC_BLOCK_CORE)
            rcc_sim_reg(core, block->pointer); /* which the job must have written */
    if (!rcc_sim_running(core) || !run_units(core, enable))
        return;
    core->counters.tasks++;
    core->result->raw_status = 0;
    for (const struct block *block = blocks; block < blocks + RCC_COUNT(blocks); block++) {
        if (enable & block->enable) {
            core->result->raw_status |= block->interrupts << core->group[block->block];
            core->group[block->block] ^= core->alternates[block->block];
        }
    }
}

static void write_pointer(struct rcc_sim_core *core, enum rcc_reg reg, uint32_t value)
{
    int block = rcc_regs[reg].block;
    if (value != POINTER_ALTERNATES && value != POINTER_RESETS) {
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, reg, "0x%" PRIx32 " is neither 0xe nor 0x30", value);
        return;
    }
    core->alternates[block] = value == POINTER_ALTERNATES;
    if (value == POINTER_RESETS)
        core->group[block] = 0;
    core->poisoned[0][reg] = core->poisoned[1][reg] = false;
}

static void write_plain(struct rcc_sim_core *core, enum rcc_reg reg, uint32_t value)
{
    enum { FIRST_SETTING = 0x00c }; /* below it are a block's status, pointer and enable */
    int block = rcc_regs[reg].block;
    if (block == RCC_BLOCK_PC || (rcc_regs[reg].offset & 0xfff) < FIRST_SETTING) {
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, reg, "no known program writes it from a command");
        return;
    }
    core->registers[core->group[block]][reg] = value;
    core->poisoned[core->group[block]][reg] = false;
}

static void write_register(struct rcc_sim_core *core, struct fetch *fetch, enum rcc_reg reg, uint32_t value)
{
    switch (reg) {
    case ENABLE_OPERATION_ENABLE:
        run_task(core, fetch, value);
        break;
    case PC_BASE_ADDRESS:
        fetch->address = value;
        fetch->has_address = value != 0;
        break;
    case PC_REGISTER_AMOUNTS:
        fetch->amount = (uint32_t)rcc_field_get(PC_REGISTER_AMOUNTS_PC_DATA_AMOUNT, value);
        fetch->has_amount = true;
        break;
    case CNA_S_POINTER:
    case CORE_S_POINTER:
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, reg,
                     "the driver keeps the core's index here; the task would hang");
        break;
    case DPU_S_POINTER:
    case DPU_RDMA_S_POINTER:
    case PPU_S_POINTER:
    case PPU_RDMA_S_POINTER:
        write_pointer(core, reg, value);
        break;
    case DPU_LUT_ACCESS_CFG:
    case DPU_LUT_ACCESS_DATA:
        rcc_sim_lut_access(core, reg, value, fetch->overlaps_tasks);
        break;
    default:
        write_plain(core, reg, value);
    }
}

static void apply_word(struct rcc_sim_core *core, struct fetch *fetch, uint64_t word)
{
    if (word == RCC_WORD_NOP || word == RCC_WORD_SYNC || word == RCC_WORD_NO_BLOCK)
        return;
    enum rcc_reg reg = rcc_word_reg(word);
    uint32_t value = rcc_word_value(word);
    if (reg == RCC_REG_COUNT)
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, reg, "the word %016" PRIx64 " names no register", word);
    else if (value & ~core->known_bits[reg])
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, reg, "0x%" PRIx32 " sets reserved bits", value);
    else
        write_register(core, fetch, reg, value);
}

static bool run_fetch(struct rcc_sim_core *core, struct fetch *fetch)
{
    if (!fetch->has_address || !fetch->has_amount)
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM,
                            fetch->has_address ? PC_REGISTER_AMOUNTS : PC_BASE_ADDRESS,
                            "the task before has no link to this one, so the chain would stall");
    if (fetch->address % 16)
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PC_BASE_ADDRESS,
                            "0x%08" PRIx32 " is not a multiple of 16", fetch->address);
    int64_t size = 16 * ((int64_t)fetch->amount + 1);
    const uint8_t *bytes = rcc_sim_space_find(core->space, fetch->address, fetch->address + size, false);
    if (!bytes)
        return rcc_sim_halt(core, RCC_SIM_UNMAPPED, PC_BASE_ADDRESS,
                            "no mapping holds the %" PRId64 " bytes of commands at 0x%08" PRIx32, size,
                            fetch->address);
    fetch->has_address = fetch->has_amount = fetch->has_run = false;
    for (int64_t at = 0; at < size && rcc_sim_running(core); at += 8) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        apply_word(core, fetch, word);
    }
    if (!fetch->has_run)
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PC_REGISTER_AMOUNTS,
                     "the %" PRId64 " words fetched hold no enable word, so the core would hang", size / 8);
    return rcc_sim_running(core);
}

void rcc_sim_run_chain(struct rcc_sim_core *core, const struct rcc_sim_start *start)
{
    uint32_t most = rcc_field_mask(PC_TASK_CON_TASK_NUMBER);
    if (start->task_count == 0 || start->task_count > most) {
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PC_TASK_CON,
                     "one start runs 1 to %" PRIu32 " tasks, not %" PRIu32, most, start->task_count);
        return;
    }
    if (start->amount > rcc_field_mask(PC_REGISTER_AMOUNTS_PC_DATA_AMOUNT)) {
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PC_REGISTER_AMOUNTS, "%" PRIu32 " does not fit",
                     start->amount);
        return;
    }
    struct fetch fetch = {.address = start->regcmd_address,
                          .amount = start->amount,
                          .has_address = true,
                          .has_amount = true,
                          .overlaps_tasks = start->ping_pong && start->task_count > 1};
    while (rcc_sim_running(core) && core->result->tasks_done < start->task_count) {
        rcc_sim_space_hold(core->space);
        core->result->tasks_done += run_fetch(core, &fetch);
        rcc_sim_space_release(core->space);
    }
}
