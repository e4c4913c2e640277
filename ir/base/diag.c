#include "ir/base/diag.h"

struct rcc_loc rcc_file_loc(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_source *source = RCC_NEW(&ctx->arena, struct rcc_source);
    source->path = rcc_format(&ctx->arena, "%s", path);
    return (struct rcc_loc){.source = source};
}

static void report(struct rcc_ctx *ctx, enum rcc_severity severity, struct rcc_loc loc, const char *message)
{
    RCC_PUSH(&ctx->arena, &ctx->diagnostics, (struct rcc_diagnostic){severity, loc, message, NULL});
    ctx->error_count += severity == RCC_ERROR;
}

#define FORMATTED(text)                                             \
    va_list arguments;                                              \
    va_start(arguments, format);                                    \
    const char *text = rcc_vformat(&ctx->arena, format, arguments); \
    va_end(arguments)

bool rcc_error(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...)
{
    FORMATTED(message);
    report(ctx, RCC_ERROR, loc, message);
    return false;
}

bool rcc_internal_error(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...)
{
    FORMATTED(message);
    report(ctx, RCC_ERROR, loc, rcc_format(&ctx->arena, "internal error: %s", message));
    return rcc_hint(ctx, "this is a fault in regcc; please report it with the graph");
}

void rcc_warning(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...)
{
    FORMATTED(message);
    report(ctx, RCC_WARNING, loc, message);
}

void rcc_note(struct rcc_ctx *ctx, struct rcc_loc loc, const char *format, ...)
{
    FORMATTED(message);
    report(ctx, RCC_NOTE, loc, message);
}

bool rcc_hint(struct rcc_ctx *ctx, const char *format, ...)
{
    FORMATTED(hint);
    if (ctx->diagnostics.count)
        ctx->diagnostics.items[ctx->diagnostics.count - 1].hint = hint;
    return false;
}
