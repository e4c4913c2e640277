#include "compiler/cost/column_blocks.h"

#include <math.h>

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"

enum { MOST_BLOCKS = 12 };

double rcc_host_program_us(const struct rcc_machine *machine, const struct rcc_host_program *host,
                           int64_t cols)
{
    struct rcc_operand operands[RCC_MAX_STEP_INSTRUCTIONS];
    struct rcc_host_step step = {.rank = host->shape.rank,
                                 .operands = operands,
                                 .instructions = host->instructions.items,
                                 .operand_count = host->operands.count,
                                 .instruction_count = host->instructions.count};
    for (int d = 0; d < step.rank; d++)
        step.dims[d] = d == step.rank - 1 ? cols : host->shape.dims[d];
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_view *view = &host->operands.items[i].view;
        operands[i] = (struct rcc_operand){.dtype = (uint16_t)view->storage->dtype,
                                           .is_written = host->operands.items[i].is_written,
                                           .layout = rcc_storage_layout(view->storage)};
        for (int d = 0; d < step.rank; d++) {
            operands[i].row_step[d] = view->step[d].batch * view->storage->rows + view->step[d].row;
            operands[i].col_step[d] = view->step[d].col;
        }
    }
    return rcc_host_step_us(machine, &step);
}

/* The host has block i while the cores have the matmuls before block i + 1 and the slices after block i - 1.
 * Each core's thread syncs what it wrote, and the host what it wrote, unless syncs stop them all. */
double rcc_handover_us(const struct rcc_machine *machine, const struct rcc_handover *h, int64_t cols)
{
    int64_t all = rcc_last_dim(&h->host->shape, 1), count = rcc_ceil_div(all, cols);
    double share = (double)cols / (double)all, more = (double)(count - 1);
    double take = rcc_sync_us(machine, h->taken_bytes * share);
    double give = h->given_bytes ? rcc_sync_us(machine, h->given_bytes * share) : 0;
    double stops = machine->has_core_copies ? (take + give) / share : 0,
           own = machine->has_core_copies ? 0 : 1.0 / RCC_CORES;
    double start = rcc_barrier_us(machine) + take * own;
    double features = h->feature_bytes / RCC_CORES / (machine->read_bytes_per_cycle * machine->mhz);
    double first = start + h->before_us * share, before = start + h->before_us + more * (start + features);
    double host = rcc_host_program_us(machine, h->host, cols) + (machine->has_core_copies ? 0 : give);
    double after = h->after_us;
    double early = rcc_feeds_slices(h, cols) ? after * more * share : 0;
    /* Once the matmuls before have ended, a slice has no job of theirs to join. */
    double early_jobs = early ? rcc_barrier_us(machine) : 0;
    double last = after ? rcc_barrier_us(machine) + after - early : 0;
    double moved = h->taken_bytes + h->given_bytes;
    double memory = rcc_memory_us(machine, h->weight_bytes + moved + (double)count * h->feature_bytes, moved);
    /* The cores wait for the last block, so their threads share its write-back. */
    double shared = machine->has_core_copies ? 0 : give * (1 - own);
    double ready = fmax(fmax(first + host / share, before + host) - shared, before + early_jobs + early);
    return stops + fmax(ready + last, memory);
}

static void try_block(const struct rcc_machine *machine, const struct rcc_handover *handover, int64_t cols,
                      struct rcc_column_block *best)
{
    int64_t all = rcc_last_dim(&handover->host->shape, 1);
    if (cols <= 0 || cols >= all || cols % handover->col_unit || rcc_ceil_div(all, cols) > MOST_BLOCKS)
        return;
    double us = rcc_handover_us(machine, handover, cols);
    if (us < best->us)
        *best = (struct rcc_column_block){cols, us};
}

struct rcc_column_block rcc_choose_column_block(const struct rcc_machine *machine,
                                                const struct rcc_handover *handover)
{
    int64_t all = rcc_last_dim(&handover->host->shape, 1);
    struct rcc_column_block best = {all, rcc_handover_us(machine, handover, all)};
    for (int64_t slices = 1; slices <= MOST_BLOCKS; slices++)
        try_block(machine, handover, slices * handover->slice, &best);
    for (int64_t count = 2; count <= MOST_BLOCKS; count++)
        try_block(machine, handover, rcc_round_up(rcc_ceil_div(all, count), RCC_CORES * handover->col_unit),
                  &best);
    return best;
}
