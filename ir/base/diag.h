/* Diagnostics are collected, never printed, by library code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "ir/base/arena.h"
#include "ir/base/progress.h"

struct rcc_source {
    const char *path;
    const char *text; /* NULL for a binary file */
    size_t size;
};

/* A place in a file. A zeroed struct is no place. */
struct rcc_loc {
    const struct rcc_source *source;
    uint32_t offset, length; /* bytes of source->text; with length 0 no line is named */
    const char *where;       /* a JSON path or an ONNX node, or NULL */
};

enum rcc_severity { RCC_ERROR, RCC_WARNING, RCC_NOTE };

struct rcc_diagnostic {
    enum rcc_severity severity;
    struct rcc_loc loc;
    const char *message;
    const char *hint; /* the way out, or NULL */
};

/* One compilation or command. A zeroed struct is ready; rcc_arena_free(&ctx->arena) ends it. */
struct rcc_ctx {
    struct rcc_arena arena;
    RCC_VEC(struct rcc_diagnostic) diagnostics;
    size_t error_count;
    struct rcc_progress progress;
    struct rcc_input_files *inputs;            /* every file that was opened to be read */
    const struct rcc_output *volatile outputs; /* the latest that was opened; a signal handler reads it */
};

#define RCC_NOWHERE ((struct rcc_loc){0})
#define RCC_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))

/* The place that is a whole file. */
struct rcc_loc rcc_file_loc(struct rcc_ctx *ctx, const char *path);

/* Always returns false, for `return rcc_error(...)`. */
bool rcc_error(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...) RCC_PRINTF(3);
/* A broken invariant: the fault is regcc's, and the message says so. Returns false. */
bool rcc_internal_error(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...) RCC_PRINTF(3);
void rcc_warning(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...) RCC_PRINTF(3);
void rcc_note(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...) RCC_PRINTF(3);
/* Adds a way out to the latest diagnostic. Returns false. */
bool rcc_hint(struct rcc_ctx *ctx, const char *format, ...) RCC_PRINTF(2);

/* Writes each diagnostic with its line and a caret. */
void rcc_print_diagnostics(const struct rcc_ctx *ctx, FILE *out, bool colour);

struct rcc_glyph {
    size_t bytes; /* 0 if it is malformed or would steer a terminal: escape its first byte and go on */
    int columns;
};

/* The UTF-8 character at the start of `text`, which has `size` bytes, at least one. */
struct rcc_glyph rcc_next_glyph(const char *text, size_t size);
