#include "compiler/dim_ranges.h"

/* Each size costs a plan and its register words. Halving wastes at most half of a run on filler. */
enum { MOST_HALVINGS = 4, MOST_SIZES = MOST_HALVINGS + 2, MOST_COMBINATIONS = 16 };

struct ladder {
    int64_t sizes[MOST_SIZES]; /* falling */
    size_t count, used;
};

/* A range's first size is worth an entry point if it is 0 or 1: a first step, a decoding step or a lone item.
 */
static struct ladder ladder_of(int64_t least, int64_t most)
{
    struct ladder ladder = {{most}, 1, 0};
    for (int64_t size = RCC_MAX_ELEMENTS; size > 1 && size >= least && ladder.count <= MOST_HALVINGS;
         size /= 2)
        if (size * 4 <= most * 3)
            ladder.sizes[ladder.count++] = size;
    if (least <= 1 && least < most)
        ladder.sizes[ladder.count++] = least;
    ladder.used = ladder.count;
    return ladder;
}

/* Thins the longest ladder until the ranges together, and they with the lists, are within their limits. */
static void thin(struct ladder *ladders, size_t count, size_t listed)
{
    for (;;) {
        struct ladder *longest = ladders;
        double combinations = 1;
        for (struct ladder *ladder = ladders; ladder < ladders + count; ladder++) {
            combinations *= (double)ladder->used;
            longest = ladder->used > longest->used ? ladder : longest;
        }
        if (combinations == 1 ||
            (combinations <= MOST_COMBINATIONS && combinations * (double)listed <= RCC_MAX_ENTRY_POINTS))
            return;
        longest->used--;
    }
}

/* Only a decoder, which has state or a past that starts empty, spends most of its runs at one token. */
static bool is_decoder(const struct rcc_request *request)
{
    bool has_past = request->has_state;
    for (size_t i = 0; i < request->dims.count; i++) {
        const struct rcc_dim_list *list = &request->dims.items[i];
        has_past |= list->is_range && !list->least;
        for (size_t j = 0; j < list->values.count; j++)
            has_past |= !list->values.items[j];
    }
    return has_past;
}

/* In any other model, a long axis that must lose sizes loses 1 first. */
static void drop_lone_item(struct ladder *ladder)
{
    enum { LONG_AXIS = 256 };
    if (ladder->used < ladder->count && ladder->sizes[0] >= LONG_AXIS &&
        ladder->sizes[ladder->count - 1] == 1)
        ladder->count--;
}

const struct rcc_request *rcc_choose_range_sizes(struct rcc_arena *arena, const struct rcc_request *request)
{
    struct rcc_request *chosen = rcc_copy(arena, request, 1, sizeof *request);
    size_t count = request->dims.count, listed = 1;
    struct rcc_dim_list *dims = chosen->dims.items =
        rcc_copy(arena, request->dims.items, count, sizeof *dims);
    struct ladder *ladders = RCC_NEW_ARRAY(arena, struct ladder, count);
    for (size_t i = 0; i < count; i++) {
        ladders[i] =
            dims[i].is_range ? ladder_of(dims[i].least, dims[i].values.items[0]) : (struct ladder){.used = 1};
        listed *= dims[i].values.count;
    }
    thin(ladders, count, listed);
    for (size_t i = 0; i < count; i++) {
        struct ladder *ladder = &ladders[i];
        if (!dims[i].is_range)
            continue;
        if (!is_decoder(request))
            drop_lone_item(ladder);
        dims[i] = (struct rcc_dim_list){.name = dims[i].name, .is_range = true, .least = dims[i].least};
        /* Evenly from the smallest to the largest. */
        for (size_t rung = ladder->used; rung-- > 0;) {
            RCC_PUSH(arena, &dims[i].values,
                     ladder->sizes[rung ? rung * (ladder->count - 1) / (ladder->used - 1) : 0]);
            RCC_PUSH(arena, &dims[i].spellings, NULL);
        }
    }
    return chosen;
}
