/* Starting the library's own threads. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>

static inline int rcc_usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : CPU_COUNT(&cpus);
}

/* The thread blocks every signal, so that the program's handlers run only on the program's threads. */
static inline bool rcc_start_thread(pthread_t *out_thread, void *(*run)(void *), void *argument)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    bool started = pthread_create(out_thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return started;
}
