/* From a bundle's task bodies to the words that a core fetches: addresses patched, trailers written. */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/hw/regs.h"
#include "regcc/runtime.h"

/* The width of PC_TASK_CON's count. Drivers before 0.9.6 let a larger one spill into the control bits. */
enum { RCC_MAX_CHAIN_TASKS = 4095 };

struct rcc_placed_task {
    const struct rcc_task_record *record;
    uint32_t offset; /* in bytes, in its core's commands */
    uint32_t words;  /* with the trailer */
};

/* Tasks that one submit may hold and that need nothing from the submit before: a job, or a part of one. */
struct rcc_chain {
    const struct rcc_placed_task *tasks;
    uint32_t task_count, core;
    bool ping_pong, linked;
    uint32_t domain;
    int64_t f16_weights; /* of a linked chain, the buffer from which it fetches fp16 weights, or -1 */
};

/* Where every task of every entry point lies. It holds no address, so instances share it. */
struct rcc_commands {
    struct rcc_placed_task *tasks;
    struct rcc_chain *chains;
    size_t chain_count;
    uint32_t *first_chains; /* for each job, and one past the last */
    size_t bytes[RCC_CORES];
};

/* With `linked`, the hardware follows a chain by itself, as on rknpu. Without, the driver starts each task,
 * as on rocket, and chains are cut to keep within its time limit. Free the result even after a failure. */
regcc_status rcc_place_commands(const struct rcc_bundle *bundle, bool linked,
                                struct rcc_commands *out_commands, regcc_error *error);
void rcc_commands_free(struct rcc_commands *commands);

static inline struct rcc_span rcc_chains_of(const struct rcc_commands *commands, struct rcc_span jobs)
{
    uint32_t first = commands->first_chains[jobs.first];
    return (struct rcc_span){first, commands->first_chains[jobs.first + jobs.count] - first};
}

/* The interrupt that ends a task. That of an earlier block would come before its output is written. */
static inline uint32_t rcc_task_interrupts(const struct rcc_task_record *task)
{
    return task->enable & RCC_ENABLE_PPU ? RCC_INTERRUPT_PPU : RCC_INTERRUPT_DPU;
}

/* The offset just past the chain in its core's commands. */
uint32_t rcc_chain_end(const struct rcc_chain *chain);

struct rcc_addresses {
    uint32_t (*locate)(const void *context, uint32_t core, const struct rcc_relocation *relocation);
    const void *context;
    uint32_t commands[RCC_CORES];
};

/* `out_words` is the place of the chain's first task, and is zeroed. */
void rcc_write_chain(const struct rcc_bundle *bundle, const struct rcc_chain *chain,
                     const struct rcc_addresses *addresses, uint64_t *out_words);
