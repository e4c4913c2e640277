#include "compiler/cli/inspect/bundle_sizes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/common/table.h"
#include "ir/base/map.h"
#include "ir/base/numbers.h"

enum { CONDITIONS_SHOWN = 4 };

typedef RCC_VEC(struct rcc_dimension_record) dimension_list;

static int by_least(const void *left, const void *right)
{
    const struct rcc_dimension_record *a = left, *b = right;
    return (a->least > b->least) - (a->least < b->least);
}

/* `all` are one dimension's records in every entry point. */
static void print_dimension(struct rcc_arena *arena, const struct rcc_bundle *bundle, dimension_list all,
                            FILE *out)
{
    qsort(all.items, all.count, sizeof *all.items, by_least);
    const char *sizes = "", *refusal = "";
    bool varies = false;
    for (size_t i = 0, next; i < all.count; i = next) {
        int64_t least = all.items[i].least, most = all.items[i].most;
        for (next = i; next < all.count && all.items[next].least - 1 <= most; next++) {
            const struct rcc_dimension_record *own = &all.items[next];
            most = rcc_max(most, own->most);
            varies |= own->least != own->most;
            if (own->least == least && least > 1 && !*refusal)
                refusal = rcc_bundle_name(bundle, own->refusal);
        }
        sizes = rcc_format(arena, "%s%s%" PRId64, sizes, !i ? "" : next < all.count ? ", " : " or ", least);
        if (most > least)
            sizes = rcc_format(arena, "%s to %" PRId64, sizes, most);
    }
    if (varies || *refusal)
        fprintf(out, "%s %s %s%s%s\n", rcc_printable(arena, rcc_bundle_name(bundle, all.items->name)),
                varies ? "may be" : "must be exactly", sizes, *refusal ? ", because " : "",
                rcc_printable(arena, refusal));
}

static bool is_new(struct rcc_arena *arena, struct rcc_map *seen, const char *text)
{
    bool was_seen = rcc_map_get(seen, text, strlen(text));
    rcc_map_put(arena, seen, text, strlen(text), seen);
    return !was_seen;
}

static void print_conditions(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct rcc_map seen = {0};
    size_t count = 0;
    for (size_t i = 0; i < bundle->lengths.count; i++) {
        const char *text = rcc_bundle_name(bundle, bundle->lengths.items[i].text);
        if (bundle->lengths.items[i].use == RCC_USE_CONDITION && is_new(arena, &seen, text) &&
            count++ < CONDITIONS_SHOWN)
            fprintf(out, "  but %s\n", rcc_printable(arena, text));
    }
    if (count > CONDITIONS_SHOWN)
        fprintf(out, "  and %zu more conditions\n", count - CONDITIONS_SHOWN);
}

void rcc_bundle_print_sizes(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct rcc_map seen = {0};
    for (size_t i = 0; i < bundle->dimensions.count; i++) {
        const char *name = rcc_bundle_name(bundle, bundle->dimensions.items[i].name);
        if (!is_new(arena, &seen, name))
            continue;
        dimension_list all = {0};
        for (size_t j = i; j < bundle->dimensions.count; j++)
            if (!strcmp(rcc_bundle_name(bundle, bundle->dimensions.items[j].name), name))
                RCC_PUSH(arena, &all, bundle->dimensions.items[j]);
        print_dimension(arena, bundle, all, out);
    }
    print_conditions(arena, bundle, out);
}
