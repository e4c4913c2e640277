/* How the runtime and its back ends report failures, and read options of any version. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "regcc/runtime.h"

/* Adds to the message, for one that lists things. */
__attribute__((format(printf, 2, 3))) static inline void rcc_append(regcc_error *error, const char *format,
                                                                    ...)
{
    if (!error)
        return;
    size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

static inline regcc_error *rcc_cleared(regcc_error *error)
{
    if (error)
        error->message[0] = '\0';
    return error;
}

/* Sets the message, as "cause; way out", and evaluates to `status`. */
#define RCC_FAIL(error, status, ...) (rcc_append(rcc_cleared(error), __VA_ARGS__), (status))

static inline regcc_status rcc_no_memory(regcc_error *error)
{
    return RCC_FAIL(error, REGCC_NO_MEMORY, "out of host memory; free some, or use fewer instances");
}

/* Copies a caller's options, which start with their size, over `known` zeroed bytes. An older caller's struct
 * is shorter. A newer one's is longer, and is accepted if it leaves what we do not know at the default. */
static inline regcc_status rcc_read_options(void *out_options, size_t known, const void *given,
                                            regcc_error *error)
{
    if (!given)
        return REGCC_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof size)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "the options have no size; set `size` to their sizeof");
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                            "an option is unknown to this runtime; use a later one");
    memcpy(out_options, given, size < known ? size : known);
    return REGCC_OK;
}
