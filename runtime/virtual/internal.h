/* What the parts under the drivers share. Unless a comment says otherwise, the lock must be held. */
#pragma once

#include <sys/types.h>

#include "runtime/virtual/linux.h"

/* process.c */

struct rcc_virtual_counts {
    int64_t calls, jobs, syncs, sync_bytes, broken_rules;
    int64_t starts[RCC_SIM_CORES];
    int64_t descriptors, buffers, mappings, bytes; /* at present */
};

extern struct rcc_virtual_counts rcc_virtual_counts;

void rcc_virtual_lock(void);
void rcc_virtual_unlock(void);
const struct rcc_virtual_driver *rcc_virtual_driver(void);
/* Counts a call. Returns the negated errno that --fail-call gives it, or 0. */
int rcc_virtual_count_call(void);
void rcc_virtual_hazard(enum rcc_virtual_hazard hazard, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Makes room for one more item. Ends the process if memory runs out. */
void *rcc_virtual_grow(void *items, size_t count, size_t *capacity, size_t size);

/* nodes.c. None of these needs the lock. */

enum rcc_virtual_node_kind {
    RCC_VIRTUAL_FOLDER,
    RCC_VIRTUAL_NPU,
    RCC_VIRTUAL_DISPLAY,
    RCC_VIRTUAL_HEAP, /* it opens, and takes no DRM request */
    RCC_VIRTUAL_TEXT
};

enum rcc_virtual_presence {
    RCC_VIRTUAL_ALWAYS,
    RCC_VIRTUAL_WITH_RKNPU,
    RCC_VIRTUAL_WITH_ROCKET,
    RCC_VIRTUAL_WITH_HEAP,
    RCC_VIRTUAL_UNLESS_MASKED
};

struct rcc_virtual_node {
    const char *path;
    enum rcc_virtual_node_kind kind;
    enum rcc_virtual_presence presence;
    unsigned major, minor;
    const char *text; /* of a text file; NULL for the device tree's list */
};

/* Whether the path is answered here. If so, *out_node is NULL where nothing exists. */
bool rcc_virtual_claims(const char *path, const struct rcc_virtual_node **out_node);
/* The entry of `folder` after `previous`, which is NULL at first. NULL at the end. */
const struct rcc_virtual_node *rcc_virtual_next_entry(const struct rcc_virtual_node *folder,
                                                      const struct rcc_virtual_node *previous);
/* A descriptor from which to read a text file, or a negated errno. */
int rcc_virtual_open_text(const struct rcc_virtual_node *node, int flags);

/* files.c and mappings.c. These take the lock themselves, and return a negated errno on failure. */

/* NULL for a descriptor that is not a device's. */
const struct rcc_virtual_node *rcc_virtual_node_of(int descriptor);
int rcc_virtual_open(const struct rcc_virtual_node *node, int flags);
void rcc_virtual_closing(int descriptor);
void rcc_virtual_duplicated(int from, int to);
int rcc_virtual_ioctl(int descriptor, uint32_t request, void *argument);
int rcc_virtual_mmap(void **address, size_t size, int protection, int flags, int descriptor, off_t offset);
void rcc_virtual_unmapped(const void *address, size_t size);

/* With the lock held. */
void rcc_virtual_add_mapping(struct rcc_virtual_buffer *buffer, const void *address, size_t size);

/* For the child of a fork, which starts with no device open. */
void rcc_virtual_forget_files(void);
void rcc_virtual_forget_mappings(void);
void rcc_virtual_forget_cores(void);

/* buffers.c */

struct rcc_sim_space *rcc_virtual_sim_space(const struct rcc_virtual_space *space);

/* cache.c */

/* Whether the device's copy is a private view of the CPU's, so that only pages that differ take memory. */
bool rcc_virtual_shares_pages(const struct rcc_virtual_buffer *buffer);
/* Before a job reads or writes the bytes. Returns whether any of their lines is dirty. */
bool rcc_virtual_device_touches(struct rcc_virtual_buffer *buffer, int64_t first, int64_t end, bool is_write);
/* Writes the dirty lines of the range back, as the cache may at any time. */
void rcc_virtual_evict(struct rcc_virtual_buffer *buffer, int64_t first, int64_t end);

/* accesses.c */

/* Makes the simulator's accesses those of `core` in `space`, until the next call. */
void rcc_virtual_watch(int core, struct rcc_virtual_space *space);
void rcc_virtual_corrupt_results(int core);
/* Lets dirty lines fall on what the start has written. */
void rcc_virtual_evict_over_results(int core);
void rcc_virtual_clear_accesses(int core);
void rcc_virtual_forget_buffer(const struct rcc_virtual_buffer *buffer);
/* Reports the `action` if a job that has not ended used any of the bytes. */
void rcc_virtual_check_unused(const struct rcc_virtual_buffer *buffer, int64_t first, int64_t end,
                              const char *action);
