#include "compiler/cli/inspect/bundle_file.h"

#include <string.h>

#include "ir/base/read_at.h"
#include "ir/bundle/loader.h"

bool rcc_cli_is_bundle(const char *path)
{
    char start[sizeof RCC_BUNDLE_MAGIC - 1];
    int descriptor = rcc_open_to_read(path);
    if (descriptor < 0)
        return false;
    bool is_bundle =
        !rcc_read_at(descriptor, 0, sizeof start, start) && !memcmp(start, RCC_BUNDLE_MAGIC, sizeof start);
    close(descriptor);
    return is_bundle;
}

static void unload(void *file)
{
    rcc_bundle_unload(file);
}

const struct rcc_bundle_file *rcc_cli_open_bundle(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_bundle_file *file = RCC_NEW(&ctx->arena, struct rcc_bundle_file);
    rcc_defer(&ctx->arena, unload, file);
    struct rcc_bundle_fault fault;
    bool ok = rcc_bundle_load(path, file, &fault) && rcc_bundle_check_all_data(file, &fault);
    rcc_bundle_end_reading(file);
    if (ok)
        return file;
    rcc_error(ctx, rcc_file_loc(ctx, path), "%s", fault.message);
    return NULL;
}
