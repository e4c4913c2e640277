/* Picks the entry point for a caller's inputs, and works out the sizes of the run. */
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"
#include "runtime/steady.h"
#include "runtime/tensors.h"

struct request {
    const regcc_model *model;
    const regcc_input *inputs;
    size_t count;

    const struct rcc_entry_record *entry; /* that is being tried */
    struct rcc_run_sizes sizes;
};

/* How an entry point suits a request. */
struct fit {
    enum { OTHER_SHAPES, FORBIDDEN, TOO_SMALL, DISAGREES, TOO_SHORT, FITS } verdict;
    size_t bytes;   /* of its inputs */
    int64_t room;   /* the least by which a position could still grow; below 0 if one is too large */
    int64_t wanted; /* that position's limit, or the size that an axis should have or reach */
    uint32_t tensor, axis;
    uint32_t dimension, reason; /* names: what forbids the sizes, or the formula of that axis */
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

/* The caller's size for an axis. In a bucket record, axes of one name shrink in proportion to the first. */
static int64_t own_size(const struct request *r, uint32_t tensor, size_t axis)
{
    const struct rcc_length_record *length = rcc_find_length(&r->sizes, RCC_USE_AXIS, tensor, axis);
    if (length)
        return rcc_length_at(r->model->bundle, &r->sizes, length);
    struct rcc_span inputs = r->entry->inputs;
    uint32_t dimension = bucket_of(r->model, tensor)->dimensions[axis];
    int64_t size = r->model->tensors[tensor].dims[axis];
    for (uint32_t i = inputs.first; dimension && i < inputs.first + inputs.count; i++)
        for (size_t d = 0; d < r->model->tensors[i].rank; d++)
            if (bucket_of(r->model, i)->dimensions[d] == dimension && given_input(r, i)->dims[d])
                return size - size / r->model->tensors[i].dims[d] *
                                  (r->model->tensors[i].dims[d] - given_input(r, i)->dims[d]);
    return size;
}

static bool holds_inputs(const struct request *r)
{
    struct rcc_span inputs = r->entry->inputs;
    for (uint32_t i = inputs.first; i < inputs.first + inputs.count; i++) {
        const regcc_tensor_info *input = &r->model->tensors[i];
        const regcc_input *given = given_input(r, i);
        if (!given || given->dtype != input->dtype || given->rank != input->rank)
            return false;
        for (size_t d = 0; d < input->rank; d++)
            if (given->dims[d] < 0 || given->dims[d] > input->dims[d])
                return false;
    }
    return inputs.count == r->count;
}

/* False if the entry point cannot hold the inputs. */
static bool take_entry(struct request *r, size_t entry)
{
    r->entry = &r->model->bundle->entries.items[entry];
    rcc_compiled_sizes(r->model->bundle, entry, &r->sizes);
    bool holds = holds_inputs(r);
    for (size_t i = 0; holds && i < r->sizes.dimension_count; i++) {
        const struct rcc_dimension_record *dimension = &r->sizes.dimensions[i];
        if (dimension->least != dimension->most)
            r->sizes.values[i] = given_input(r, dimension->tensor)->dims[dimension->axis];
    }
    return holds;
}

/* For an axis that the caller gives in another size than it should have. */
static struct fit misfit(const struct request *r, uint32_t tensor, uint32_t axis)
{
    const struct rcc_length_record *length = rcc_find_length(&r->sizes, RCC_USE_AXIS, tensor, axis);
    if (length)
        return (struct fit){DISAGREES, .wanted = own_size(r, tensor, axis), tensor, axis,
                            .reason = length->text};
    struct fit fit = {.reason = bucket_of(r->model, tensor)->refusals[axis]};
    for (size_t i = 0; !fit.reason && i < r->sizes.dimension_count; i++)
        if (r->sizes.dimensions[i].least == r->sizes.dimensions[i].most)
            fit = (struct fit){.dimension = r->sizes.dimensions[i].name,
                               .reason = r->sizes.dimensions[i].refusal};
    fit.verdict = fit.reason ? FORBIDDEN : OTHER_SHAPES;
    return fit;
}

static void note_position(const struct request *r, uint32_t tensor, struct fit *fit)
{
    const struct rcc_length_record *length = rcc_find_length(&r->sizes, RCC_USE_POSITION, tensor, 0);
    int64_t largest = length ? rcc_max(rcc_length_at(r->model->bundle, &r->sizes, length), -1)
                             : bucket_of(r->model, tensor)->largest_value;
    const regcc_input *given = given_input(r, tensor);
    if (largest == INT64_MAX || (given->rank && !given->dims[0]))
        return;
    /* A negative position fails the run, whichever entry point takes it. */
    int64_t room = largest - rcc_max(rcc_load_integer((enum rcc_dtype)given->dtype, given->data, 0), 0);
    if (room < fit->room) {
        fit->room = room;
        fit->wanted = largest;
        fit->tensor = tensor;
    }
}

static const struct rcc_length_record *broken_length(const struct request *r)
{
    for (size_t i = 0; i < r->sizes.length_count; i++) {
        const struct rcc_length_record *length = &r->sizes.lengths[i];
        int64_t value = rcc_length_at(r->model->bundle, &r->sizes, length);
        if ((length->use == RCC_USE_CONDITION && value < 0) ||
            (length->use == RCC_USE_AXIS &&
             (value < 0 || value > r->model->tensors[length->tensor].dims[length->index])))
            return length;
    }
    return NULL;
}

static struct fit try_entry(struct request *r, size_t entry)
{
    struct fit fit = {.room = INT64_MAX};
    if (!take_entry(r, entry))
        return fit;
    for (size_t i = 0; i < r->sizes.dimension_count; i++) {
        const struct rcc_dimension_record *dimension = &r->sizes.dimensions[i];
        if (r->sizes.values[i] < dimension->least)
            return (struct fit){TOO_SMALL, .wanted = dimension->least, .dimension = dimension->name,
                                .reason = dimension->refusal};
    }
    struct rcc_span inputs = r->entry->inputs;
    for (uint32_t i = inputs.first; i < inputs.first + inputs.count; i++) {
        const regcc_input *given = given_input(r, i);
        for (uint32_t d = 0; d < given->rank; d++)
            if (given->dims[d] != own_size(r, i, d))
                return misfit(r, i, d);
        fit.bytes += r->model->tensors[i].bytes;
        note_position(r, i, &fit);
    }
    const struct rcc_length_record *broken = broken_length(r);
    if (broken)
        return (struct fit){FORBIDDEN, .reason = broken->text};
    fit.verdict = fit.room < 0 ? TOO_SHORT : FITS;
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

static void append_excess(const struct request *r, const regcc_input *given, regcc_error *error)
{
    for (size_t d = 0; d < given->rank; d++) {
        int64_t largest = -1;
        for (size_t i = 0; i < r->model->bundle->entries.count; i++) {
            const regcc_tensor_info *input =
                rcc_tensor_named(r->model, r->model->bundle->entries.items[i].inputs, given->name);
            if (input && input->rank == given->rank)
                largest = rcc_max(largest, input->dims[d]);
        }
        if (largest >= 0 && given->dims[d] > largest)
            rcc_append(error, ", and axis %zu of '%s' holds at most %lld", d, given->name,
                       (long long)largest);
    }
}

static regcc_status refuse(const struct request *r, const struct fit *nearest, regcc_error *error)
{
    const struct rcc_bundle *bundle = r->model->bundle;
    const char *name = r->model->tensors[nearest->tensor].name,
               *reason = rcc_bundle_name(bundle, nearest->reason);
    if (nearest->verdict == TOO_SHORT)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "input '%s' is %lld, but with these shapes the state has room only up to %lld; start "
                        "again from 0, or compile for a greater length",
                        name, (long long)(nearest->wanted - nearest->room), (long long)nearest->wanted);
    if (nearest->verdict == DISAGREES)
        return RCC_FAIL(
            error, REGCC_BAD_ARGUMENT,
            "the inputs disagree: axis %u of '%s' has the size %lld, but it is %s, which is %lld by "
            "the other axes; give them matching sizes",
            nearest->axis, name, (long long)given_input(r, nearest->tensor)->dims[nearest->axis], reason,
            (long long)nearest->wanted);
    rcc_say(error, "no entry point takes");
    for (size_t i = 0; i < r->count; i++)
        rcc_append_shape(error, r->inputs[i].name, r->inputs[i].rank, r->inputs[i].dims);
    if (nearest->verdict == FORBIDDEN)
        rcc_append(error, ", and %s%s%s", rcc_bundle_name(bundle, nearest->dimension),
                   nearest->dimension ? " must be exact: " : "", reason);
    if (nearest->verdict == TOO_SMALL)
        rcc_append(error, ", and %s must be at least %lld%s%s", rcc_bundle_name(bundle, nearest->dimension),
                   (long long)nearest->wanted, *reason ? ": " : "", reason);
    for (size_t i = 0; i < r->count; i++)
        append_excess(r, &r->inputs[i], error);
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
        own->info.bytes = (size_t)rcc_dtypes[own->info.dtype].size;
        for (size_t d = 0; d < own->info.rank; d++) {
            own->dims[d] = own_size(r, i, d);
            own->info.bytes *= (size_t)own->dims[d];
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
    size_t first_kept = count;
    inputs = rcc_with_kept_inputs(instance, inputs, &count);
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct request r = {.model = instance->model, .inputs = inputs, .count = count};
    struct fit best = {0};
    size_t entry = 0;
    for (size_t i = 0; i < bundle->entries.count; i++) {
        struct fit fit = try_entry(&r, i);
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

    take_entry(&r, entry);
    rcc_compare_steady_lengths(instance, &r.sizes);
    regcc_select_entry(instance, entry, error);
    instance->sizes = r.sizes;
    struct rcc_span own = instance->entry->inputs;
    rcc_mark_tensors(instance, instance->entry->outputs, false);
    shrink(instance, &r, own);
    shrink(instance, &r, instance->entry->outputs);
    for (uint32_t i = own.first; i < own.first + own.count; i++) {
        const regcc_input *given = given_input(&r, i);
        if (given >= inputs + first_kept && instance->tensors[i].info.bytes != r.model->tensors[i].bytes)
            instance->is_valid[i] = true; /* it lies there already, with its filler */
        else
            rcc_write_input(instance, i, given->data);
    }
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
