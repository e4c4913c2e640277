#include "compiler/cli/bundle_file.h"

#include <string.h>

bool rcc_cli_is_bundle(const char *path)
{
    struct rcc_ctx quiet = {0};
    struct rcc_bytes bytes;
    size_t length = strlen(RCC_BUNDLE_MAGIC);
    bool is_bundle = rcc_map_file(&quiet, RCC_NOWHERE, path, &bytes) && bytes.size >= length &&
                     !memcmp(bytes.data, RCC_BUNDLE_MAGIC, length);
    rcc_arena_free(&quiet.arena);
    return is_bundle;
}

const struct rcc_bundle_file *rcc_cli_open_bundle(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_bytes bytes;
    if (!rcc_map_file(ctx, RCC_NOWHERE, path, &bytes))
        return NULL;
    struct rcc_bundle_file *file = RCC_NEW(&ctx->arena, struct rcc_bundle_file);
    struct rcc_bundle_fault fault;
    if (rcc_bundle_open(bytes.data, bytes.size, file, &fault) && rcc_bundle_check_all_data(file, &fault))
        return file;
    rcc_error(ctx, rcc_file_loc(ctx, path), "%s", fault.message);
    return NULL;
}
