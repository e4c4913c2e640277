/* What there is one of in a process: the settings, the lock, the counts and the reports. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

enum { DETAIL_BYTES = 512, NS_PER_SECOND = 1000000000 };

struct rcc_virtual_counts rcc_virtual_counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rcc_virtual_settings settings;
static uint32_t reported_rules;

static int64_t number_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : 0;
}

static void start_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rcc_virtual_counts = (struct rcc_virtual_counts){0};
    rcc_virtual_forget_files();
    rcc_virtual_forget_mappings();
    rcc_virtual_forget_cores();
}

static void read_settings(void)
{
#define READ(name) settings.name = number_from(RCC_VIRTUAL_PREFIX #name);
    RCC_VIRTUAL_NUMBERS(READ)
#undef READ
    const char *soc = getenv(RCC_VIRTUAL_PREFIX "soc");
    settings.soc = soc ? soc : "rk3588";
    pthread_atfork(NULL, NULL, start_child);
}

const struct rcc_virtual_settings *rcc_virtual_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

const struct rcc_virtual_driver *rcc_virtual_driver(void)
{
    return rcc_virtual_settings()->rocket ? &rcc_virtual_rocket : &rcc_virtual_rknpu;
}

void rcc_virtual_lock(void)
{
    pthread_mutex_lock(&lock);
}

void rcc_virtual_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

int64_t rcc_virtual_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)NS_PER_SECOND + now.tv_nsec;
}

bool rcc_virtual_sleep(int64_t ns)
{
    rcc_virtual_unlock();
    bool whole = ns <= 0 || nanosleep(&(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND}, NULL) == 0;
    rcc_virtual_lock();
    return whole;
}

void rcc_virtual_deliver_signals(const sigset_t *mask)
{
    rcc_virtual_unlock();
    pthread_sigmask(SIG_SETMASK, mask, NULL);
    rcc_virtual_lock();
}

uint32_t rcc_virtual_random(uint32_t bound)
{
    static uint64_t index;
    return (uint32_t)(rcc_random_at((uint64_t)settings.seed, index++) % bound);
}

bool rcc_virtual_copy_in(void *to, uint64_t address, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)(uintptr_t)address, size};
    return size == 0 || process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

void *rcc_virtual_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 64;
    void *grown = reallocarray(items, *capacity, size);
    if (!grown) {
        rcc_virtual_log("out of memory");
        abort();
    }
    return grown;
}

int rcc_virtual_count_call(void)
{
    if (++rcc_virtual_counts.calls != rcc_virtual_settings()->fail_call)
        return 0;
    return -(int)settings.fail_errno;
}

void rcc_virtual_count_sync(uint64_t bytes)
{
    rcc_virtual_counts.sync_bytes += (int64_t)bytes;
    rcc_virtual_counts.syncs++;
}

void rcc_virtual_log(const char *format, ...)
{
    char line[2 * DETAIL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "regcc virtual: %s\n", line);
}

__attribute__((format(printf, 2, 0))) static void report(int number, const char *format, va_list arguments)
{
    if (number == 0 || reported_rules >> number & 1)
        return;
    reported_rules |= 1U << number;
    rcc_virtual_counts.broken_rules++;
    char details[DETAIL_BYTES];
    vsnprintf(details, sizeof details, format, arguments);
    const struct rcc_virtual_driver *driver = rcc_virtual_driver();
    const struct rcc_virtual_rule *rule = &driver->rules[number];
    rcc_virtual_log("%s rule %d (%s) is broken: %s\n  on a board: %s", driver->name, number, rule->name,
                    details, rule->consequence);
    /* Not exit: the program's handlers would call back in, and wait for the lock. */
    if (settings.strict)
        _exit(RCC_VIRTUAL_EXIT_BROKEN_RULE);
}

void rcc_virtual_broken(int rule, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(rule, format, arguments);
    va_end(arguments);
}

void rcc_virtual_hazard(enum rcc_virtual_hazard hazard, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(rcc_virtual_driver()->hazard_rules[hazard], format, arguments);
    va_end(arguments);
}

__attribute__((destructor)) static void print_counts(void)
{
    const struct rcc_virtual_counts *counts = &rcc_virtual_counts;
    if (settings.report && counts->calls > 0)
        rcc_virtual_log("calls=%" PRId64 " jobs=%" PRId64 " syncs=%" PRId64 " sync_bytes=%" PRId64
                        " broken=%" PRId64 " left: descriptors=%" PRId64 " buffers=%" PRId64
                        " mappings=%" PRId64,
                        counts->calls, counts->jobs, counts->syncs, counts->sync_bytes, counts->broken_rules,
                        counts->descriptors, counts->buffers, counts->mappings);
    if (settings.report && counts->jobs > 0)
        rcc_virtual_log("starts: core0=%" PRId64 " core1=%" PRId64 " core2=%" PRId64, counts->starts[0],
                        counts->starts[1], counts->starts[2]);
}
