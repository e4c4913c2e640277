/* How far a compilation has come. Library code reports it, and whoever owns the context may listen. */
#pragma once

#include <stdint.h>

/* Each counts its own unit: entry points, runs, nodes, storages, steps, and bytes. With several entry points,
 * lowering and planning start again for each. */
enum rcc_phase {
    RCC_READING,
    RCC_CALIBRATING,
    RCC_LOWERING,
    RCC_PLANNING,
    RCC_VERIFYING,
    RCC_PACKING,
    RCC_FINISHED
};

/* A zeroed struct listens to nothing. Calls never overlap, but may come from any thread, so a listener must
 * not allocate from the arena. */
struct rcc_progress {
    void (*listen)(void *listener, enum rcc_phase phase, uint64_t done, uint64_t total);
    void *listener;
};

static inline void rcc_report(const struct rcc_progress *progress, enum rcc_phase phase, uint64_t done,
                              uint64_t total)
{
    if (progress->listen)
        progress->listen(progress->listener, phase, done, total);
}
