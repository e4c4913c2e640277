#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_OPTIONS_BYTES = 4096 };

__attribute__((format(printf, 3, 0))) static void write_at(regcc_error *error, size_t at, const char *format,
                                                           va_list arguments)
{
    size_t room = sizeof error->message - at;
    if ((size_t)vsnprintf(error->message + at, room, format, arguments) < room)
        return;
    /* Whole characters give way, so that bindings which decode the message as UTF-8 can. */
    char *end = error->message + sizeof error->message - 1, *dots = end - 3;
    while (dots > end - 6 && (*dots & 0xc0) == 0x80)
        dots--;
    memset(dots, '.', (size_t)(end - dots));
}

void rcc_say(regcc_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error)
        write_at(error, 0, format, arguments);
    va_end(arguments);
}

void rcc_append(regcc_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error)
        write_at(error, strlen(error->message), format, arguments);
    va_end(arguments);
}

regcc_status rcc_null_argument(regcc_error *error, const char *what)
{
    return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "%s is NULL; check the call that should have given it", what);
}

regcc_status rcc_read_options(void *out_options, size_t known, const void *given, regcc_error *error)
{
    if (!given)
        return REGCC_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > MAX_OPTIONS_BYTES)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "the options' `size` is %zu; zero the struct, and set that to its sizeof", size);
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                            "an option is unknown to this runtime; use a later one");
    memcpy(out_options, given, size < known ? size : known);
    return REGCC_OK;
}
