/* A simulated NPU as a device for regcc/runtime.h. Link libregcc-simulator to use it. */
#ifndef REGCC_SIMULATOR_H
#define REGCC_SIMULATOR_H

#include <stdbool.h>

#include "regcc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All but `threads` are for tests: a correct bundle gives the same bytes whatever they are. */
typedef struct regcc_simulator_options {
    size_t size;
    int threads;           /* for each instance; 0 is one for each usable CPU */
    bool poison_scratch;   /* scratch, on the device and on the host, starts each run as NaN */
    bool separate_memory;  /* each core and the host see only what they wrote or were sent */
    uint64_t shuffle_seed; /* unless 0, cores and the host take turns in an order drawn from it */
} regcc_simulator_options;

REGCC_API regcc_status regcc_device_open_simulator(const regcc_simulator_options *options,
                                                   regcc_device **out_device, regcc_error *error);

/* The instance owns it, and later versions may append fields. */
typedef struct regcc_simulator_counters {
    uint64_t submits, tasks;
    uint64_t macs; /* spare rows and columns included */
    uint64_t read_bytes, written_bytes;
} regcc_simulator_counters;

/* What the three cores did in the latest run. NULL if the instance is not on a simulator. */
REGCC_API const regcc_simulator_counters *regcc_simulator_last_run(const regcc_instance *instance);

#ifdef __cplusplus
}
#endif

#endif
