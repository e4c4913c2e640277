/* How the runtime and its back ends report failures, and read options of any version. */
#pragma once

#include "regcc/runtime.h"

/* Starts a message, or adds to one that lists things. One that does not fit ends in "...". */
void rcc_say(regcc_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
void rcc_append(regcc_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the message, as "cause; way out", and evaluates to `status`. */
#define RCC_FAIL(error, status, ...) (rcc_say(error, __VA_ARGS__), (status))

static inline regcc_status rcc_no_memory(regcc_error *error)
{
    return RCC_FAIL(error, REGCC_NO_MEMORY, "out of host memory; free some, or use fewer instances");
}

static inline regcc_status rcc_refuse_after_timeout(regcc_error *error)
{
    return RCC_FAIL(
        error, REGCC_DEVICE_FAILED,
        "a job on this device has timed out, and more timeouts can disable a core until the power is cycled; "
        "close the device and open it again");
}

/* `what` is a parameter of the public header, or the ones among which the NULL is. */
regcc_status rcc_null_argument(regcc_error *error, const char *what);

/* Copies a caller's options, which start with their size, over `known` zeroed bytes. An older caller's struct
 * is shorter. A newer one's is longer, and is accepted if it leaves what we do not know at the default. So an
 * options struct must never end in a gap, which a caller need not zero and a later field would fall in. */
regcc_status rcc_read_options(void *out_options, size_t known, const void *given, regcc_error *error);
