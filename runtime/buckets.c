/* Picks the entry point for a caller's inputs. The compiler has recorded which axes may be filled up. */
#include <string.h>

#include "runtime/error.h"
#include "runtime/steady.h"
#include "runtime/tensors.h"

struct request {
    const regcc_model *model;
    const regcc_input *inputs;
    size_t count;
};

/* How an entry point suits a request. */
struct fit {
    enum { OTHER_SHAPES, FORBIDDEN, TOO_SHORT, FITS } verdict;
    size_t bytes;     /* of its inputs */
    int64_t room;     /* the least by which a position could still grow; below 0 if one is too large */
    int64_t largest;  /* that position's limit */
    uint32_t tensor;  /* and its input */
    uint32_t refusal; /* a name */
};

static const struct rcc_bucket_record *bucket_of(const regcc_model *model, uint32_t tensor)
{
    static const struct rcc_bucket_record fixed = {.largest_value = INT64_MAX};
    return model->bundle->buckets.count ? &model->bundle->buckets.items[tensor] : &fixed;
}

static const regcc_input *given_input(const struct request *r, uint32_t tensor)
{
    for (size_t i = 0; i < r->count; i++)
        if (strcmp(r->inputs[i].name, r->model->tensors[tensor].name) == 0)
            return &r->inputs[i];
    return NULL;
}

/* The caller's size for an axis. The first input that has the axis's dimension sets it for every tensor.
 * Taking the filler away leaves at least 1, even where a file's sizes are not in proportion. */
static int64_t own_size(const struct request *r, struct rcc_span inputs, uint32_t tensor, size_t axis)
{
    uint32_t dimension = bucket_of(r->model, tensor)->dimensions[axis];
    int64_t size = r->model->tensors[tensor].dims[axis];
    for (uint32_t i = inputs.first; dimension && i < inputs.first + inputs.count; i++)
        for (size_t d = 0; d < r->model->tensors[i].rank; d++)
            if (bucket_of(r->model, i)->dimensions[d] == dimension)
                return size - size / r->model->tensors[i].dims[d] *
                                  (r->model->tensors[i].dims[d] - given_input(r, i)->dims[d]);
    return size;
}

static void note_position(const regcc_input *given, uint32_t tensor, int64_t largest, struct fit *fit)
{
    if (largest == INT64_MAX)
        return;
    /* A negative position fails the run, whichever entry point takes it. */
    int64_t position = rcc_load_integer((enum rcc_dtype)given->dtype, given->data, 0);
    int64_t room = largest - (position < 0 ? 0 : position);
    if (room < fit->room) {
        fit->room = room;
        fit->largest = largest;
        fit->tensor = tensor;
    }
}

static struct fit try_entry(const struct request *r, struct rcc_span inputs)
{
    struct fit fit = {.room = INT64_MAX};
    for (uint32_t i = inputs.first; i < inputs.first + inputs.count; i++) {
        const regcc_tensor_info *input = &r->model->tensors[i];
        const struct rcc_bucket_record *bucket = bucket_of(r->model, i);
        const regcc_input *given = given_input(r, i);
        if (inputs.count != r->count || !given || given->dtype != input->dtype || given->rank != input->rank)
            return fit;
        for (size_t d = 0; d < input->rank; d++) {
            if (given->dims[d] < 1 || given->dims[d] > input->dims[d])
                return fit;
            if (given->dims[d] < input->dims[d] && bucket->refusals[d])
                fit.refusal = bucket->refusals[d];
            else if (given->dims[d] != own_size(r, inputs, i, d))
                return fit;
        }
        fit.bytes += input->bytes;
        note_position(given, i, bucket->largest_value, &fit);
    }
    if (inputs.count == r->count)
        fit.verdict = fit.refusal ? FORBIDDEN : fit.room < 0 ? TOO_SHORT : FITS;
    return fit;
}

static bool is_better(const struct fit *a, const struct fit *b)
{
    if (a->verdict != b->verdict)
        return a->verdict > b->verdict;
    if (a->verdict == TOO_SHORT)
        return a->room > b->room;
    return a->bytes != b->bytes ? a->bytes < b->bytes : a->room < b->room;
}

static regcc_status refuse(const struct request *r, const struct fit *nearest, regcc_error *error)
{
    if (nearest->verdict == TOO_SHORT)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "input '%s' is %lld, but with these shapes the state has room only up to %lld; start "
                        "again from 0, or compile for a greater length",
                        r->model->tensors[nearest->tensor].name,
                        (long long)(nearest->largest - nearest->room), (long long)nearest->largest);
    rcc_say(error, "no entry point takes");
    for (size_t i = 0; i < r->count; i++)
        rcc_append_shape(error, r->inputs[i].name, r->inputs[i].rank, r->inputs[i].dims);
    if (nearest->verdict == FORBIDDEN)
        rcc_append(error, ", and %s", rcc_bundle_name(r->model->bundle, nearest->refusal));
    return rcc_offer_entries(r->model, error);
}

/* Names the input where the fault is one that no choice of entry point could mend. */
static regcc_status check_inputs(const struct request *r, regcc_error *error)
{
    const regcc_tensor_info *input;
    for (size_t i = 0; (input = regcc_model_input(r->model, 0, i)); i++) {
        const regcc_input *given = given_input(r, (uint32_t)(input - r->model->tensors));
        if (!given || given->dtype != input->dtype)
            return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "input '%s' is %s; give it as %s", input->name,
                            given ? "of another type" : "missing", rcc_dtypes[input->dtype].name);
    }
    return REGCC_OK;
}

static void shrink(regcc_instance *instance, const struct request *r, struct rcc_span tensors)
{
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++) {
        struct rcc_own_tensor *own = &instance->tensors[i];
        for (size_t d = 0; d < own->info.rank; d++) {
            int64_t size = own_size(r, instance->entry->inputs, i, d);
            own->info.bytes = own->info.bytes / (size_t)own->dims[d] * (size_t)size;
            own->dims[d] = size;
        }
    }
}

static regcc_status check_pointers(const regcc_input *inputs, size_t count, regcc_error *error)
{
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && i < count; i++)
        status = inputs[i].data ? rcc_check_given_shape(inputs[i].name, inputs[i].rank, inputs[i].dims, error)
                                : rcc_null_argument(error, "an input's `data`");
    return status;
}

/* Only once an entry point fits are the sizes known to be sound. */
static regcc_status check_values(const struct request *r, regcc_error *error)
{
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && i < r->count; i++) {
        const regcc_input *input = &r->inputs[i];
        size_t elements = 1;
        for (size_t d = 0; d < input->rank; d++)
            elements *= (size_t)input->dims[d];
        status = rcc_check_values(input->name, input->dtype, input->data, elements, error);
    }
    return status;
}

regcc_status regcc_set_inputs(regcc_instance *instance, const regcc_input *inputs, size_t count,
                              regcc_error *error)
{
    if (!instance || (count && !inputs))
        return rcc_null_argument(error, "`instance` or `inputs`");
    regcc_status status = check_pointers(inputs, count, error);
    if (status)
        return status;
    inputs = rcc_with_kept_inputs(instance, inputs, &count);
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct request r = {instance->model, inputs, count};
    struct fit best = {0};
    size_t entry = 0;
    for (size_t i = 0; i < bundle->entries.count; i++) {
        struct fit fit = try_entry(&r, bundle->entries.items[i].inputs);
        if (is_better(&fit, &best)) {
            best = fit;
            entry = i;
        }
    }
    if (best.verdict != FITS)
        return check_inputs(&r, error) ? REGCC_BAD_ARGUMENT : refuse(&r, &best, error);
    status = check_values(&r, error);
    if (status)
        return status;

    regcc_select_entry(instance, entry, error);
    struct rcc_span own = instance->entry->inputs;
    rcc_mark_tensors(instance, instance->entry->outputs, false);
    shrink(instance, &r, own);
    shrink(instance, &r, instance->entry->outputs);
    for (uint32_t i = own.first; i < own.first + own.count; i++)
        rcc_write_input(instance, i, given_input(&r, i)->data);
    return REGCC_OK;
}

size_t regcc_model_sizes(const regcc_model *model, const char *input, size_t axis, int64_t *out_sizes,
                         size_t capacity)
{
    if (!model || !input || (capacity && !out_sizes))
        return 0;
    int64_t latest = 0;
    for (size_t count = 0;; count++) {
        int64_t next = INT64_MAX;
        for (size_t i = 0; i < model->bundle->entries.count; i++) {
            const regcc_tensor_info *tensor =
                rcc_tensor_named(model, model->bundle->entries.items[i].inputs, input);
            if (tensor && axis < tensor->rank && tensor->dims[axis] > latest && tensor->dims[axis] < next)
                next = tensor->dims[axis];
        }
        if (next == INT64_MAX)
            return count;
        if (count < capacity)
            out_sizes[count] = next;
        latest = next;
    }
}
