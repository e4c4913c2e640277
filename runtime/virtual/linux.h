/* What a stand-in driver is built on: files, buffers, address spaces, cores and reports.
 *
 * One lock covers all of it. It is held in every callback, the simulator's runs included, and only
 * rcc_virtual_sleep and rcc_virtual_deliver_signals let go of it. This library stands where Linux would,
 * so unlike the others it has global state, prints, and may end the process. */
#pragma once

#include <signal.h>

#include "runtime/sim/port.h"
#include "runtime/virtual/settings.h"

enum { RCC_VIRTUAL_PAGE = 4096, RCC_VIRTUAL_LINE = 64 };

const struct rcc_virtual_settings *rcc_virtual_settings(void);

/* Files */

struct rcc_virtual_buffer;

/* One `open` of a node. Duplicated descriptors share it. */
struct rcc_virtual_file {
    const struct rcc_virtual_driver *driver;
    void *state; /* the driver's */

    /* The rest is not for drivers. */
    const struct rcc_virtual_node *node;
    int store; /* a memfd that holds the CPU's copy of each buffer, at the buffer's map_offset */
    uint64_t store_end;
    int descriptors, calls; /* that keep it open */
    struct rcc_virtual_buffer **handles;
    size_t handle_capacity;
};

/* What the shared code notices on a driver's behalf. */
enum rcc_virtual_hazard {
    RCC_VIRTUAL_NEVER_SYNCED,  /* a job touches a line that has been dirty since allocation */
    RCC_VIRTUAL_DIRTY_LINE,    /* a job touches a line that the CPU wrote and did not clean */
    RCC_VIRTUAL_LOST_WRITE,    /* an invalidate discards what the CPU wrote */
    RCC_VIRTUAL_IN_USE,        /* a clean, munmap or handle close hits what a job that has not ended used */
    RCC_VIRTUAL_RACE,          /* jobs that have not ended share bytes across cores, and one writes them */
    RCC_VIRTUAL_STALE_STATE,   /* a task relies on registers, CBUF or LUT from before its job */
    RCC_VIRTUAL_LUT_PING_PONG, /* a LUT load in a chain with ping-pong */
    RCC_VIRTUAL_POINTER,       /* a write to the S_POINTER of CNA or CORE */
    RCC_VIRTUAL_BAD_CHAIN,     /* a missing link, or a fetch with no enable word or two */
    RCC_VIRTUAL_BAD_ADDRESS,   /* an address that no buffer of the space holds */
    RCC_VIRTUAL_WRONG_NODE,    /* a driver's request on another driver's node */
    RCC_VIRTUAL_HAZARD_COUNT
};

struct rcc_virtual_rule {
    const char *name;        /* "sync-new-buffers" */
    const char *consequence; /* what the driver or the hardware would do */
};

/* Callbacks return 0 or more, or a negated errno. Those marked optional may be NULL. */
struct rcc_virtual_driver {
    const char *name, *date, *description;      /* for DRM_IOCTL_VERSION, with settings->version */
    const struct rcc_virtual_rule *rules;       /* indexed by rule number; entry 0 is unused */
    int hazard_rules[RCC_VIRTUAL_HAZARD_COUNT]; /* the rule that each hazard breaks, or 0 for no report */

    int (*open)(struct rcc_virtual_file *file); /* optional */
    /* Optional. At the last close, before the file's handles are dropped. */
    void (*close)(struct rcc_virtual_file *file);
    /* A driver's own request: `number` is the low byte, 0x40 and up. As in the DRM core, `data` is a copy of
     * the caller's struct, extended with zeros to 128 bytes or more, and is copied back even on failure if
     * the request says so. VERSION and GEM_CLOSE are served before this. */
    int (*ioctl)(struct rcc_virtual_file *file, unsigned number, void *data);
    /* Optional. PRIME_FD_TO_HANDLE; returns the handle. */
    int (*import)(struct rcc_virtual_file *file, int descriptor);
};

extern const struct rcc_virtual_driver rcc_virtual_rknpu;
extern const struct rcc_virtual_driver rcc_virtual_rocket;

/* Copies from the program's memory. Returns false, where Linux gives EFAULT, if it cannot be read. */
bool rcc_virtual_copy_in(void *to, uint64_t address, size_t size);

/* Address spaces and buffers */

/* 4 GiB of device addresses. */
struct rcc_virtual_space;

/* Hands out the highest free range, or else the lowest, which may be 0. NULL when memory runs out. */
struct rcc_virtual_space *rcc_virtual_space_create(bool from_top);
/* Lets a tensor lie across adjoining buffers of an empty space, if the host's pages are the board's. False
 * when memory runs out. */
bool rcc_virtual_space_join_buffers(struct rcc_virtual_space *space);
/* The space goes when its last buffer has gone too. */
void rcc_virtual_space_release(struct rcc_virtual_space *space);

enum rcc_virtual_caching {
    RCC_VIRTUAL_UNCACHED,    /* one copy */
    RCC_VIRTUAL_CACHED,      /* two copies, which start as zeros */
    RCC_VIRTUAL_CACHED_DIRTY /* the same, with every line dirty until it is first synced */
};

struct rcc_virtual_buffer {
    uint32_t handle; /* the lowest free one of its file, from 1; 0 once it is closed */
    uint32_t iova;
    uint64_t size;       /* whole pages */
    uint64_t map_offset; /* for mmap; from 0x100000000 up */
    uint64_t serial;     /* from 1, never used again */
    uint8_t *cpu, *device;
    struct rcc_virtual_space *space;
    enum rcc_virtual_caching caching;
    uint64_t driver_data[2]; /* the driver's; starts as zeros */

    /* The rest is not for drivers. */
    int references;
    bool is_import, is_size_aligned;
    uint64_t *line_hashes;
    struct rcc_virtual_buffer *next; /* in its space, in the order in which addresses are handed out */
};

/* Makes a buffer with a handle in `file`. Returns 0, -ENOMEM (no memory, or past the cap) or -ENOSPC (no
 * range of addresses). With `is_size_aligned`, in a space that starts from the top, the address is not 0 and
 * is a multiple of the size rounded up to a power of two. */
int rcc_virtual_buffer_create(struct rcc_virtual_file *file, struct rcc_virtual_space *space, uint64_t size,
                              bool is_size_aligned, enum rcc_virtual_caching caching,
                              struct rcc_virtual_buffer **out_buffer);
/* The same for the first `size` bytes of a file, which stands for a dma-buf. It has one copy. */
int rcc_virtual_buffer_import(struct rcc_virtual_file *file, struct rcc_virtual_space *space, int descriptor,
                              uint64_t size, struct rcc_virtual_buffer **out_buffer);
/* A buffer lives while it has a handle, a mapping or a hold. */
void rcc_virtual_buffer_hold(struct rcc_virtual_buffer *buffer);
void rcc_virtual_buffer_release(struct rcc_virtual_buffer *buffer);

/* Each is NULL if there is none. */
struct rcc_virtual_buffer *rcc_virtual_buffer_of(const struct rcc_virtual_file *file, uint32_t handle);
struct rcc_virtual_buffer *rcc_virtual_buffer_at(const struct rcc_virtual_space *space, uint64_t iova);
struct rcc_virtual_buffer *rcc_virtual_buffer_by_serial(const struct rcc_virtual_space *space,
                                                        uint64_t serial);

/* Returns 0 or -EINVAL. */
int rcc_virtual_handle_close(struct rcc_virtual_file *file, uint32_t handle);

/* Both act on every line that the range touches, which must lie in the buffer. A clean writes dirty lines to
 * the device's copy. An invalidate makes the CPU's copy that of the device; dirty lines that lie wholly in
 * the range are lost. Until then, bytes that a job wrote read as noise on the CPU. A clean returns
 * whether the CPU had written any of the lines. */
bool rcc_virtual_clean(struct rcc_virtual_buffer *buffer, uint64_t offset, uint64_t size);
void rcc_virtual_invalidate(struct rcc_virtual_buffer *buffer, uint64_t offset, uint64_t size);

/* For --report. */
void rcc_virtual_count_sync(uint64_t bytes);

/* Cores */

/* Counts a job. Returns false for the one that --hang-job names, which must not run. */
bool rcc_virtual_begin_job(void);

/* Runs one start to its end. Returns false at a stop, which it has printed and, if it is a hazard, reported.
 * A job may be several starts. */
bool rcc_virtual_run(int core, struct rcc_virtual_space *space, const struct rcc_sim_start *start,
                     struct rcc_sim_result *out_result);

/* What the starts on `core` since its last end_job read and wrote, in order. */
struct rcc_virtual_access {
    struct rcc_virtual_buffer *buffer; /* NULL if it has been freed since */
    bool is_write;
    int64_t first, end;       /* in the buffer; a strided access leaves gaps */
    struct rcc_sim_port port; /* its atoms. A fetch of commands has PC_BASE_ADDRESS as its register */
    bool is_doomed;           /* a write that --corrupt has yet to spoil */
    bool is_f16_weights;
};

const struct rcc_virtual_access *rcc_virtual_accesses(int core, size_t *out_count);

struct rcc_sim_counters rcc_virtual_counters(int core);
/* A rough model of the time that the core has worked since it had those counters. */
int64_t rcc_virtual_cycles_since(int core, struct rcc_sim_counters before, bool is_f16);

/* Registers and LUT stay, or are poisoned under --strict. `reset` is for a job that hung. */
void rcc_virtual_end_job(int core, bool reset);

/* A number that depends on --seed, the core and how many jobs it has ended, and not on the order in which
 * threads arrive. */
uint64_t rcc_virtual_core_random(int core);
/* The next number below `bound` of the sequence that --seed picks. */
uint32_t rcc_virtual_random(uint32_t bound);

/* CLOCK_MONOTONIC. */
int64_t rcc_virtual_now_ns(void);
/* Sleeps without the lock. Returns false if a signal handler cut it short. */
bool rcc_virtual_sleep(int64_t ns);
/* Sets the thread's signal mask, and lets the handlers that were waiting run without the lock. */
void rcc_virtual_deliver_signals(const sigset_t *mask);

/* Reports */

/* Prints the rule's number and name, the details, and its consequence, the first time that it is broken.
 * Under --strict it then ends the process with RCC_VIRTUAL_EXIT_BROKEN_RULE. */
void rcc_virtual_broken(int rule, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A line on stderr, as Linux would log one. */
void rcc_virtual_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
