#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn void fail(const char *subject, const char *cause)
{
    fprintf(stderr, "transcribe: %s: %s\n", subject, cause);
    exit(1);
}
