#include "runtime/input_ranges.h"

#include <math.h>
#include <string.h>

#include "runtime/error.h"

/* The reach of the samples is their largest magnitude. A stray lies outside them by over 1 / MARGIN of that.
 * One value in STRAY_RARITY may, and FREE_STRAYS more, so that a short input may have some too. */
enum { MARGIN = 8, STRAY_RARITY = 64, FREE_STRAYS = 2 };

/* An input this many times quieter than every sample has lost three of int8's seven bits. */
enum { QUIETER = 8 };

enum { LANES = 4, BLOCK = 1024 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t))));

struct limits {
    float far_low, far_high, stray_low, stray_high, quiet;
};

/* Counts of values. A NaN is far. */
struct tally {
    int64_t far, strays, audible, non_zero;
};

/* The ranges take in 0, which int8 holds exactly. */
static struct limits limits_of(const struct rcc_range_record *range)
{
    float low = fminf(range->low, 0), high = fmaxf(range->high, 0), reach = fmaxf(-low, high);
    return (struct limits){low - reach, high + reach, low - reach / MARGIN, high + reach / MARGIN,
                           range->least_peak / QUIETER};
}

/* `count` is a multiple of LANES. A comparison of vectors gives -1 for true. */
static void tally_block(const float *values, int64_t count, struct limits limits, struct tally *tally)
{
    ints far = {0}, strays = {0}, audible = {0}, non_zero = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        floats x;
        memcpy(&x, values + i, sizeof x);
        far -= ~((x >= limits.far_low) & (x <= limits.far_high));
        strays -= (x < limits.stray_low) | (x > limits.stray_high);
        audible -= (x <= -limits.quiet) | (x >= limits.quiet);
        non_zero -= x != 0;
    }
    for (int lane = 0; lane < LANES; lane++) {
        tally->far += far[lane];
        tally->strays += strays[lane];
        tally->audible += audible[lane];
        tally->non_zero += non_zero[lane];
    }
}

/* The caller's own values, which lie in runs between the filler. */
struct real_values {
    const regcc_tensor_info *own, *bucket;
    const uint8_t *data;
    enum rcc_dtype dtype;
    int64_t count, run;
};

static const void *value_at(const struct real_values *v, int64_t index)
{
    int64_t offset = 0, step = rcc_dtypes[v->dtype].size;
    for (size_t d = v->own->rank; d-- > 0; step *= v->bucket->dims[d]) {
        offset += index % v->own->dims[d] * step;
        index /= v->own->dims[d];
    }
    return v->data + offset;
}

static void tally_run(enum rcc_dtype dtype, const void *data, int64_t count, struct limits limits,
                      struct tally *tally)
{
    for (int64_t first = 0; first < count; first += BLOCK) {
        if (dtype == RCC_F32 && count - first >= BLOCK) {
            tally_block((const float *)data + first, BLOCK, limits, tally);
            continue;
        }
        float values[BLOCK];
        int64_t held = 0;
        for (; held < BLOCK && (first + held < count || held % LANES); held++)
            values[held] = first + held < count ? (float)rcc_load_real(dtype, data, first + held) : 0;
        tally_block(values, held, limits, tally);
    }
}

static regcc_status refuse(const struct real_values *v, const struct rcc_range_record *range,
                           const char *fault, regcc_error *error)
{
    const regcc_tensor_info *input = v->own;
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < v->count; i++) {
        double value = rcc_load_real(v->dtype, value_at(v, i), 0);
        if (!isfinite(value))
            return RCC_FAIL(
                error, REGCC_OUT_OF_RANGE,
                "input '%s' has %s at element %lld, which int8 cannot hold; replace it, or compile "
                "without --quantize int8",
                input->name, isnan(value) ? "a NaN" : "an infinity", (long long)i);
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    return RCC_FAIL(
        error, REGCC_OUT_OF_RANGE,
        "input '%s' is %s the samples that its int8 scales come from: it spans %.3g to %.3g, and they "
        "%.3g to %.3g; prepare it as they were, add inputs like it to --calibrate, or compile without "
        "--quantize int8",
        input->name, fault, low, high, (double)range->low, (double)range->high);
}

static regcc_status check_input(const regcc_instance *instance, const struct rcc_range_record *range,
                                regcc_error *error)
{
    const struct rcc_tensor_record *record = &instance->model->bundle->tensors.items[range->tensor];
    struct real_values v = {.own = &instance->tensors[range->tensor].info,
                            .bucket = &instance->model->tensors[range->tensor],
                            .data = instance->buffers.host[record->buffer] + record->offset,
                            .dtype = (enum rcc_dtype)record->dtype,
                            .run = 1};
    v.count = (int64_t)v.own->bytes / rcc_dtypes[v.dtype].size;
    for (size_t d = 0; d < v.own->rank; d++)
        v.run = (v.own->dims[d] == v.bucket->dims[d] ? v.run : 1) * v.own->dims[d];
    struct tally tally = {0};
    for (int64_t first = 0; first < v.count; first += v.run)
        tally_run(v.dtype, value_at(&v, first), v.run, limits_of(range), &tally);
    if (tally.far || tally.strays > FREE_STRAYS + v.count / STRAY_RARITY)
        return refuse(&v, range, "far outside", error);
    if (tally.non_zero && !tally.audible)
        return refuse(&v, range, "far smaller than", error);
    return REGCC_OK;
}

regcc_status rcc_check_input_ranges(const regcc_instance *instance, regcc_error *error)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct rcc_span inputs = instance->entry->inputs;
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && i < bundle->input_ranges.count; i++)
        if (bundle->input_ranges.items[i].tensor - inputs.first < inputs.count)
            status = check_input(instance, &bundle->input_ranges.items[i], error);
    return status;
}
