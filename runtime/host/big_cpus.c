#include "runtime/host/big_cpus.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* 0 if it cannot be read. */
static long capacity_of(const char *folder, int cpu)
{
    char path[PATH_MAX], text[16];
    snprintf(path, sizeof path, "%s/cpu%d/cpu_capacity", folder, cpu);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long capacity = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return capacity;
}

cpu_set_t rcc_big_cpus_of(const char *folder, cpu_set_t allowed)
{
    long capacities[CPU_SETSIZE] = {0}, largest = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        capacities[cpu] = capacity_of(folder, cpu);
        if (capacities[cpu] <= 0)
            return allowed;
        largest = capacities[cpu] > largest ? capacities[cpu] : largest;
    }
    /* Capacities follow each cluster's top clock, so those of two big clusters may differ a little. */
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (capacities[cpu] < largest - largest / 4)
            CPU_CLR(cpu, &allowed);
    return allowed;
}

cpu_set_t rcc_big_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        CPU_ZERO(&allowed);
    return rcc_big_cpus_of("/sys/devices/system/cpu", allowed);
}

bool rcc_start_thread_on(const cpu_set_t *cpus, pthread_t *out_thread, void *(*run)(void *), void *argument)
{
    if (!rcc_start_thread(out_thread, run, argument))
        return false;
    if (CPU_COUNT(cpus))
        pthread_setaffinity_np(*out_thread, sizeof *cpus, cpus);
    return true;
}
