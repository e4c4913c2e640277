#include "ir/base/diag.h"

void rcc_print_diagnostics(const struct rcc_ctx *ctx, FILE *out, bool colour)
{
    static const char *const names[] = {"error", "warning", "note"};
    (void)colour;
    for (size_t i = 0; i < ctx->diagnostics.count; i++) {
        const struct rcc_diagnostic *d = &ctx->diagnostics.items[i];
        fprintf(out, "%s: %s: %s\n", d->loc.source ? d->loc.source->path : "regcc", names[d->severity],
                d->message);
        if (d->hint)
            fprintf(out, "  hint: %s\n", d->hint);
    }
}
