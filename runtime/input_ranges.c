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

/* The ranges take in 0, which int8 holds exactly and which fills up a bucket. */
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

static struct tally tally_input(enum rcc_dtype dtype, const void *data, int64_t count, struct limits limits)
{
    struct tally tally = {0};
    for (int64_t first = 0; first < count; first += BLOCK) {
        if (dtype == RCC_F32 && count - first >= BLOCK) {
            tally_block((const float *)data + first, BLOCK, limits, &tally);
            continue;
        }
        float values[BLOCK] = {0};
        for (int64_t i = 0; i < BLOCK && first + i < count; i++)
            values[i] = (float)rcc_load_real(dtype, data, first + i);
        tally_block(values, BLOCK, limits, &tally);
    }
    return tally;
}

static regcc_status refuse(const regcc_tensor_info *input, const void *data, int64_t count,
                           const struct rcc_range_record *range, const char *fault, regcc_error *error)
{
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double value = rcc_load_real((enum rcc_dtype)input->dtype, data, i);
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
    const regcc_tensor_info *input = &instance->model->tensors[range->tensor];
    const void *data = instance->buffers.host[record->buffer] + record->offset;
    enum rcc_dtype dtype = (enum rcc_dtype)record->dtype;
    int64_t count = (int64_t)input->bytes / rcc_dtypes[dtype].size;
    int64_t without_filler = (int64_t)instance->tensors[range->tensor].info.bytes / rcc_dtypes[dtype].size;
    struct tally tally = tally_input(dtype, data, count, limits_of(range));
    if (tally.far || tally.strays > FREE_STRAYS + without_filler / STRAY_RARITY)
        return refuse(input, data, count, range, "far outside", error);
    if (tally.non_zero && !tally.audible)
        return refuse(input, data, count, range, "far smaller than", error);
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
