/* What the runtime asks of a driver or of the simulator. A back end starts its own device, memory and
 * queue structs with the ones here. Calls on a device or on different queues may come from several threads.
 */
#pragma once

#include "ir/bundle/syncs.h"
#include <stdatomic.h>

#include "runtime/commands.h"

enum { RCC_TO_CORES = (1 << RCC_CORES) - 1, RCC_TO_HOST = 1 << RCC_HOST };

enum { RCC_TENANT_BITS = 21 };

struct regcc_device {
    const struct rcc_backend *backend;
    bool poisons_scratch; /* the runtime fills scratch with NaN before each run */
    bool cores_share_memory;
    /* Repeated timeouts can disable a core until the power is cycled (measured:
     * gregordinary/rockchip-npu-notes), so nothing runs after one. A device's domains share this. NULL on the
     * simulator. */
    atomic_bool *has_timed_out;
    /* Whether a run may follow the bundle's items: transfers and syncs touch only their own lines, and may be
     * called from any lane's thread. Otherwise it follows the stages. */
    bool overlaps;
    uint32_t cores_to_choose; /* for a one-core bundle; 0 if the driver chooses */
    _Atomic uint64_t tenants; /* for each core, in RCC_TENANT_BITS, how many one-core instances it has */
};

struct rcc_memory_request {
    size_t size;    /* never 0 */
    uint32_t cores; /* a bit for each core that may touch it */
    /* NULL for commands. Otherwise the relocations that name `buffer` tell which core needs which bytes. */
    const struct rcc_bundle *bundle;
    uint32_t buffer;
};

/* Each place may have its own cache or its own copy: only a transfer makes one see what another wrote. */
struct rcc_memory {
    uint8_t *host; /* aligned to a page */
    size_t size;
    uint32_t address;          /* where every core has the same one */
    struct rcc_memory **parts; /* for each domain, on a device made of several; otherwise NULL */
};

static inline uint32_t rcc_shared_address(const struct rcc_memory *memory, uint32_t core, uint32_t offset)
{
    (void)core;
    return memory->address + offset;
}

/* Everything that one instance will ever submit, so that a back end can build its descriptors once. It stays
 * as it is while the queue lives. */
struct rcc_backend_work {
    const struct rcc_bundle *bundle;
    const struct rcc_commands *commands;
    struct rcc_memory *const *command_memories; /* for each core; NULL where it has no task */
    struct rcc_memory *const *memories;         /* for each buffer; NULL where it is not on the device */
    bool no_ping_pong;
    uint32_t first_core; /* the one that runs the bundle's core 0 */
};

static inline bool rcc_uses_ping_pong(const struct rcc_backend_work *work, const struct rcc_chain *chain)
{
    return chain->ping_pong && !work->no_ping_pong;
}

struct rcc_queue {
    struct rcc_backend_work work;
    struct rcc_queue
        *leader; /* on a device made of several domains, the queue in the first; otherwise NULL */
};

struct rcc_fault {
    const struct rcc_task_record *task; /* the one to blame, or the first of a chain that failed as a whole */
    uint32_t core;
    bool is_timeout;
    regcc_error reason;
};

struct rcc_backend {
    /* The simulator is a library of its own, and may be of another release than the runtime that it meets. So
     * these three, and `backend` in a device, keep their places in every release. */
    const char *release;
    regcc_driver driver;
    void (*close)(regcc_device *device);

    enum rcc_target runs; /* it refuses a bundle that has none of these bits */
    bool links_tasks;
    /* The same NPU with another 4 GiB of addresses, numbered from 1. Close it before `device`. */
    regcc_status (*open_domain)(regcc_device *device, uint32_t domain, regcc_device **out_device,
                                regcc_error *error);

    /* What create_memory and create_queue would take on the device. The first may be NULL for whole pages,
     * and the second for nothing. The second reads only the bundle and the commands. */
    int64_t (*buffer_bytes)(const struct rcc_bundle *bundle, uint32_t buffer);
    int64_t (*queue_bytes)(const struct rcc_backend_work *work);

    /* The memory is zero as every place sees it. */
    regcc_status (*create_memory)(regcc_device *device, const struct rcc_memory_request *request,
                                  struct rcc_memory **out_memory, regcc_error *error);
    void (*destroy_memory)(regcc_device *device, struct rcc_memory *memory);
    uint32_t (*address)(const struct rcc_memory *memory, uint32_t core, uint32_t offset);
    /* Unless the device overlaps, called only while no chain that touches the memory runs. The region's
     * `buffer` is not used. */
    regcc_status (*transfer)(regcc_device *device, struct rcc_memory *memory,
                             const struct rcc_transfer *transfer, regcc_error *error);
    /* NULL unless every transfer is a cache sync. Then a run makes each item's syncs in their place. */
    regcc_status (*sync)(regcc_device *device, struct rcc_memory *memory, const struct rcc_sync *sync,
                         regcc_error *error);

    regcc_status (*create_queue)(regcc_device *device, const struct rcc_backend_work *work,
                                 struct rcc_queue **out_queue, regcc_error *error);
    void (*destroy_queue)(struct rcc_queue *queue);
    /* None of the rest allocates, and each may be NULL. Jobs run either in `run_job`, or from `start` to
     * `finish`. */
    void (*begin_run)(struct rcc_queue *queue);
    /* Runs one job's chains to their end, even at a failure. Different cores' jobs come from different
     * threads.
     */
    regcc_status (*run_job)(struct rcc_queue *queue, struct rcc_span chains, struct rcc_fault *out_fault);
    /* With this the lanes have no threads, and it picks which of those with a bit in `ready` goes next. */
    uint32_t (*choose_lane)(struct rcc_queue *queue, uint32_t ready);
    /* These two are for a device that does not overlap. */
    /* Sets a stage's chains going, in order on each core, and leaves the caller free for the host steps. */
    void (*start)(struct rcc_queue *queue, struct rcc_span chains);
    /* Follows each start. Even at a failure, it returns only when the device has let go of the memory. */
    regcc_status (*finish)(struct rcc_queue *queue, struct rcc_fault *out_fault);
};
