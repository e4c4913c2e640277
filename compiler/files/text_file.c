#include "compiler/files/text_file.h"

#include <string.h>

bool rcc_starts_with(struct rcc_bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && !memcmp(bytes.data, prefix, strlen(prefix));
}

struct rcc_bytes rcc_without_byte_order_mark(struct rcc_bytes bytes)
{
    return rcc_starts_with(bytes, "\xef\xbb\xbf") ? (struct rcc_bytes){bytes.data + 3, bytes.size - 3}
                                                  : bytes;
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *rcc_load_json(struct rcc_arena *arena, struct rcc_bytes bytes, json_error_t *out_error)
{
    bytes = rcc_without_byte_order_mark(bytes);
    json_t *json = json_loadb((const char *)bytes.data, bytes.size, JSON_REJECT_DUPLICATES, out_error);
    rcc_defer(arena, release_json, json);
    return json;
}

bool rcc_hint_unknown_format(struct rcc_ctx *ctx, struct rcc_bytes bytes, const char *otherwise)
{
    return rcc_hint(ctx, "%s",
                    rcc_starts_with(bytes, "version https://git-lfs")
                        ? "it is a Git LFS pointer; fetch its content with 'git lfs pull'"
                        : otherwise);
}
