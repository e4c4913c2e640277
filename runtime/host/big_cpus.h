/* Keeps the runtime's threads off the small CPUs. On an RK3588 those are the four Cortex-A55. */
#pragma once

#include "ir/base/threads.h"

/* Those of `allowed` that are about as fast as its fastest, by `folder`/cpuN/cpu_capacity. All of them if a
 * capacity cannot be read. */
cpu_set_t rcc_big_cpus_of(const char *folder, cpu_set_t allowed);
/* The same within the caller's affinity. Empty if that is not known. */
cpu_set_t rcc_big_cpus(void);

/* As rcc_start_thread. If the set is empty or Linux refuses it, the thread keeps the caller's affinity. */
bool rcc_start_thread_on(const cpu_set_t *cpus, pthread_t *out_thread, void *(*run)(void *), void *argument);
