/* A register-level simulator of the RK3588 NPU. It sees what the chip sees: memory, and what a driver writes
 * to a core's PC block.
 *
 *     struct rcc_sim *sim = rcc_sim_create(NULL);
 *     struct rcc_sim_space *space = rcc_sim_space_create();
 *     rcc_sim_map(space, iova, bytes, size, true);
 *     if (!rcc_sim_run(sim, core, space, &start, &result))
 *         puts(result.stop.text);
 *     rcc_sim_end_job(sim, core, RCC_SIM_KEEP_STATE);
 *
 * Different cores may be driven from different threads at once, each core by one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ir/hw/regs.h"

enum { RCC_SIM_CORES = 3 };

/* What an IOMMU domain is to the chip. Maps and unmaps may come from any thread; they wait for the task that
 * is running in the space. */
struct rcc_sim_space;

/* NULL when memory runs out. */
struct rcc_sim_space *rcc_sim_space_create(void);
void rcc_sim_space_destroy(struct rcc_sim_space *space);

/* The memory stays the caller's. Fails if the range is empty, passes 4 GiB or overlaps another, or if memory
 * runs out. Each tensor and each fetch of commands must lie within one mapping, even where two are adjacent.
 */
bool rcc_sim_map(struct rcc_sim_space *space, uint32_t iova, void *memory, size_t size, bool writable);
/* Lifts that last rule, as the chip's IOMMU does, for mappings whose memory is adjacent too. */
void rcc_sim_join_mappings(struct rcc_sim_space *space);
/* Fails if no mapping starts at `iova`. */
bool rcc_sim_unmap(struct rcc_sim_space *space, uint32_t iova);

/* Each gives the same bytes. */
enum rcc_sim_isa { RCC_SIM_ISA_BEST, RCC_SIM_ISA_PORTABLE, RCC_SIM_ISA_AVX2, RCC_SIM_ISA_NEON };

/* A zeroed struct holds the defaults. */
struct rcc_sim_options {
    int threads; /* that share a large task, the caller's included; 0 is one for each usable CPU */
    enum rcc_sim_isa isa;
};

struct rcc_sim;

/* Three cores as at power-on. `options` may be NULL. Returns NULL if the ISA is not available or memory runs
 * out. Threads start with the first large task. */
struct rcc_sim *rcc_sim_create(const struct rcc_sim_options *options);
void rcc_sim_destroy(struct rcc_sim *sim);

/* What a driver writes to the PC block to start a core. */
struct rcc_sim_start {
    uint32_t regcmd_address; /* BASE_ADDRESS */
    uint32_t amount;         /* PC_DATA_AMOUNT of the first task: see rcc_fetch_amount */
    uint32_t task_count;     /* TASK_NUMBER; tasks after the first are found through the links */
    bool ping_pong;          /* TASK_PP_EN */
    uint32_t interrupt_mask;
};

enum rcc_sim_reason {
    RCC_SIM_DONE,
    RCC_SIM_UNMAPPED,      /* a read or write outside mapped memory, or a write to read-only memory */
    RCC_SIM_BANK_OVERFLOW, /* features or weights do not fit their CBUF banks */
    RCC_SIM_BAD_REUSE,     /* a reuse bit, when the CBUF does not hold that data */
    RCC_SIM_MISSING_STATE, /* a register or a LUT that the core was not given, or has lost */
    RCC_SIM_BAD_PROGRAM,   /* known to hang or to go wrong on the chip, or registers that disagree */
    RCC_SIM_UNMODELLED,    /* a setting whose effect is not known */
    RCC_SIM_NO_MEMORY      /* on the host */
};

struct rcc_sim_stop {
    enum rcc_sim_reason reason;
    uint32_t task;    /* from 0, within this start */
    enum rcc_reg reg; /* the register to blame, or RCC_REG_COUNT */
    char text[256];   /* one line with all of the above: "task 2: CNA_CBUF_CON0: overfull bank: ..." */
};

struct rcc_sim_result {
    uint32_t raw_status;       /* INTERRUPT_RAW_STATUS: what the last task raised */
    uint32_t interrupt_status; /* the same under the mask. With 0, a driver would wait until its timeout */
    uint32_t tasks_done;
    struct rcc_sim_stop stop;
};

/* Runs the tasks to their end. Returns false at a stop, with the core's registers as they then were.
 * A core allocates only when a task is larger than any it has run. */
bool rcc_sim_run(struct rcc_sim *sim, int core, struct rcc_sim_space *space,
                 const struct rcc_sim_start *start, struct rcc_sim_result *out_result);

enum rcc_sim_job_end {
    RCC_SIM_KEEP_STATE,   /* registers and LUT stay, as on an idle chip */
    RCC_SIM_POISON_STATE, /* as after another program's job: a task that relies on either stops */
    RCC_SIM_RESET_STATE   /* as at power-on */
};

/* Ends a submit, which may have been several starts. The CBUF's contents are always lost. */
void rcc_sim_end_job(struct rcc_sim *sim, int core, enum rcc_sim_job_end end);

/* Sums since the simulator was created. A fetch that a reuse bit skips is not counted. */
struct rcc_sim_counters {
    uint64_t tasks;
    uint64_t macs; /* M * K * N of each task, spare rows and columns included */
    uint64_t feature_bytes, weight_bytes;
    uint64_t operand_bytes; /* all that DPU_RDMA and PPU_RDMA read */
    uint64_t written_bytes;
};

struct rcc_sim_counters rcc_sim_counters(const struct rcc_sim *sim, int core);
