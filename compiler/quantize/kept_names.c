#include "compiler/quantize/kept_names.h"

#include <fnmatch.h>

struct rcc_kept_names rcc_new_kept_names(struct rcc_ctx *ctx, const struct rcc_quantize_options *options)
{
    return (struct rcc_kept_names){ctx, options, RCC_NEW_ARRAY(&ctx->arena, bool, options->kept_names.count),
                                   NULL};
}

const char *rcc_written_name(struct rcc_arena *arena, const struct rcc_node *node)
{
    const char *suffix = strstr(node->name, " (part ");
    return suffix ? rcc_strndup(arena, node->name, (size_t)(suffix - node->name)) : node->name;
}

const char *rcc_key_in_file(const struct rcc_constant *constant)
{
    while (constant->source)
        constant = constant->source;
    return constant->key;
}

const char *rcc_kept_by_name(struct rcc_kept_names *names, const struct rcc_node *layer,
                             const struct rcc_node *weights)
{
    struct rcc_arena *arena = &names->ctx->arena;
    const char *key = rcc_key_in_file(weights->constant), *reason = NULL;
    const char *known[] = {key ? key : layer->name, rcc_written_name(arena, weights),
                           rcc_written_name(arena, layer), layer->name};
    if (!names->example)
        names->example = known[key == NULL];
    for (size_t i = 0; i < names->options->kept_names.count; i++) {
        const char *glob = names->options->kept_names.items[i];
        for (size_t k = 0; k < RCC_COUNT(known); k++) {
            /* A name may hold brackets, so it also matches itself. */
            if (strcmp(glob, known[k]) != 0 && fnmatch(glob, known[k], 0) != 0)
                continue;
            names->has_matched[i] = true;
            reason = rcc_format(arena, "it matches '%s'", glob);
        }
    }
    return reason;
}

bool rcc_all_globs_matched(const struct rcc_kept_names *names)
{
    bool ok = true;
    for (size_t i = 0; i < names->options->kept_names.count; i++) {
        if (names->has_matched[i])
            continue;
        ok = rcc_error(names->ctx, RCC_NOWHERE, "keep-fp16 '%s' matches no layer",
                       names->options->kept_names.items[i]);
        if (names->example)
            rcc_hint(names->ctx, "it must match the whole name of a layer or of its weights, such as '%s'",
                     names->example);
    }
    return ok;
}
