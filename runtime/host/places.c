#include "runtime/host/places.h"

#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/base/words.h"

struct entry {
    int64_t key, place;
};

struct box {
    float low[2], high[2], area;
};

_Static_assert(sizeof(struct entry) + sizeof(struct box) <= RCC_PLACES_ROOM, "one of each for an element");

/* Keys have the order of their values, with NaN above all and -0 equal to 0. */
static inline int64_t key_at(struct rcc_row row, int64_t place, enum rcc_domain domain)
{
    if (domain == RCC_DOMAIN_I64)
        return ((const int64_t *)row.data)[place * row.step];
    int32_t bits;
    memcpy(&bits, row.data + place * row.step * (int64_t)sizeof bits, sizeof bits);
    if (domain == RCC_DOMAIN_I32)
        return bits;
    int32_t size = bits & INT32_MAX;
    return size > (union rcc_float_bits){.real = INFINITY}.bits ? INT32_MAX : bits < 0 ? -size : size;
}

static bool is_before(struct entry a, struct entry b)
{
    return a.key > b.key || (a.key == b.key && a.place < b.place);
}

static void sift(struct entry *heap, int64_t count, int64_t at)
{
    struct entry sinking = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static void make_heap(struct entry *heap, int64_t count)
{
    for (int64_t at = count / 2; at-- > 0;)
        sift(heap, count, at);
}

/* Leaves the best entry just behind the heap. */
static int32_t pop(struct entry *heap, int64_t count)
{
    struct entry best = heap[0];
    heap[0] = heap[count - 1];
    sift(heap, count - 1, 0);
    heap[count - 1] = best;
    return (int32_t)best.place;
}

static void fill_rest(struct rcc_places places, int64_t found)
{
    memset(places.out + found, -1, (size_t)(places.length - found) * sizeof *places.out);
}

/* At least `wanted` keys reach the least of the maxima of that many groups, and seldom many more pass it. */
static int64_t lowest_wanted(struct rcc_places places, struct rcc_row values, enum rcc_domain domain)
{
    int64_t lowest = INT64_MAX, size = places.length / places.wanted;
    for (int64_t first = 0; first < size * places.wanted; first += size) {
        int64_t largest = INT64_MIN;
        for (int64_t place = first; place < first + size; place++)
            largest = rcc_max(largest, key_at(values, place, domain));
        lowest = rcc_min(lowest, largest);
    }
    return lowest;
}

/* Keys that equal the lowest are in order as they come. So may the others be, as the ones of a mask are. */
void rcc_find_top_places(struct rcc_places places, struct rcc_row values, enum rcc_domain domain)
{
    struct entry *heap = places.room;
    int32_t *level = (int32_t *)(heap + places.length);
    int64_t lowest = lowest_wanted(places, values, domain), above = 0, equal = 0, found = 0;
    bool is_sorted = true;
    for (int64_t place = 0; place < places.length; place++) {
        int64_t key = key_at(values, place, domain);
        if (key > lowest) {
            is_sorted &= !above || heap[above - 1].key >= key;
            heap[above++] = (struct entry){key, place};
        } else if (key == lowest) {
            level[equal++] = (int32_t)place;
        }
    }
    if (!is_sorted)
        make_heap(heap, above);
    for (; found < rcc_min(above, places.wanted); found++)
        places.out[found] = is_sorted ? (int32_t)heap[found].place : pop(heap, above - found);
    memcpy(places.out + found, level, (size_t)(places.wanted - found) * sizeof *level);
    fill_rest(places, places.wanted);
}

static float lesser(float a, float b)
{
    return a < b ? a : b;
}

static float greater(float a, float b)
{
    return a < b ? b : a;
}

static struct box box_at(const struct rcc_boxes *boxes, int64_t place)
{
    struct box box;
    for (int axis = 0; axis < 2; axis++) {
        float a = boxes->corner(boxes->context, place, axis),
              b = boxes->corner(boxes->context, place, axis + 2);
        box.low[axis] = lesser(a, b);
        box.high[axis] = greater(a, b);
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

static bool hides(const struct box *a, const struct box *b, float most_overlap)
{
    float height = lesser(a->high[0], b->high[0]) - greater(a->low[0], b->low[0]);
    if (!(height > 0))
        return false;
    float shared = height * (lesser(a->high[1], b->high[1]) - greater(a->low[1], b->low[1]));
    return shared > 0 && shared / (a->area + b->area - shared) > most_overlap;
}

void rcc_suppress_boxes(struct rcc_places places, const struct rcc_boxes *boxes)
{
    struct entry *heap = places.room;
    struct box *kept = (struct box *)(heap + places.length);
    int64_t left = 0, found = 0;
    for (int64_t place = 0; place < places.length; place++)
        if (key_at(boxes->allowed, place, RCC_DOMAIN_F32))
            heap[left++] = (struct entry){key_at(boxes->scores, place, RCC_DOMAIN_F32), place};
    make_heap(heap, left);
    for (; left && found < places.wanted; left--) {
        places.out[found] = pop(heap, left);
        struct box box = box_at(boxes, places.out[found]);
        int64_t better = 0;
        while (better < found && !hides(&kept[better], &box, boxes->most_overlap))
            better++;
        if (better == found)
            kept[found++] = box;
    }
    fill_rest(places, found);
}

void rcc_merge_element(enum rcc_merge merge, const struct rcc_side *to, const void *values, int64_t at)
{
    if (to->format == RCC_I64) {
        int64_t *a = (int64_t *)to->base + to->at, b = ((const int64_t *)values)[at];
        *a = merge == RCC_MERGE_ADD   ? (int64_t)((uint64_t)*a + (uint64_t)b)
             : merge == RCC_MERGE_MUL ? (int64_t)((uint64_t)*a * (uint64_t)b)
             : merge == RCC_MERGE_MAX ? rcc_max(*a, b)
                                      : rcc_min(*a, b);
        return;
    }
    float *a = (float *)to->base + to->at, b = ((const float *)values)[at];
    float merged = merge == RCC_MERGE_MUL                         ? *a * b
                   : merge == RCC_MERGE_ADD || isunordered(*a, b) ? *a + b
                   : merge == RCC_MERGE_MAX                       ? greater(*a, b)
                                                                  : lesser(*a, b);
    *a = isnan(merged) ? (union rcc_float_bits){.bits = -1}.real : merged;
}
