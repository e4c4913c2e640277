/* Entry points, and their inputs and outputs by name. */
#include "runtime/tensors.h"

#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"
#include "runtime/steady.h"

#define SAME_NUMBER(type) ((int)REGCC_##type == (int)RCC_##type)
_Static_assert(SAME_NUMBER(F16) && SAME_NUMBER(F32) && SAME_NUMBER(BF16) && SAME_NUMBER(I4) &&
                   SAME_NUMBER(I8) && SAME_NUMBER(I16) && SAME_NUMBER(I32) && SAME_NUMBER(I64) &&
                   SAME_NUMBER(U8) && SAME_NUMBER(BOOL),
               "regcc_dtype has the numbers that bundles store");

size_t regcc_model_entry_count(const regcc_model *model)
{
    return model ? model->bundle->entries.count : 0;
}

const regcc_entry_info *regcc_model_entry(const regcc_model *model, size_t entry)
{
    return entry < regcc_model_entry_count(model) ? &model->entries[entry] : NULL;
}

const regcc_tensor_info *regcc_model_input(const regcc_model *model, size_t entry, size_t index)
{
    if (entry >= regcc_model_entry_count(model) || index >= model->entries[entry].input_count)
        return NULL;
    return &model->tensors[model->bundle->entries.items[entry].inputs.first + index];
}

const regcc_tensor_info *regcc_model_output(const regcc_model *model, size_t entry, size_t index)
{
    if (entry >= regcc_model_entry_count(model) || index >= model->entries[entry].output_count)
        return NULL;
    return &model->tensors[model->bundle->entries.items[entry].outputs.first + index];
}

const regcc_tensor_info *rcc_tensor_named(const regcc_model *model, struct rcc_span tensors, const char *name)
{
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++)
        if (strcmp(model->tensors[i].name, name) == 0)
            return &model->tensors[i];
    return NULL;
}

void rcc_append_shape(regcc_error *error, const char *name, size_t rank, const int64_t *dims)
{
    rcc_append(error, " %s[", name);
    for (size_t d = 0; d < rank; d++)
        rcc_append(error, "%s%lld", d ? ", " : "", (long long)dims[d]);
    rcc_append(error, "]");
}

static void append_tensors(regcc_error *error, const regcc_model *model, struct rcc_span tensors)
{
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++)
        rcc_append_shape(error, model->tensors[i].name, model->tensors[i].rank, model->tensors[i].dims);
    if (!tensors.count)
        rcc_append(error, " none");
}

static bool repeats_shapes(const regcc_model *model, size_t entry)
{
    for (size_t earlier = 0; earlier < entry; earlier++) {
        const regcc_tensor_info *a, *b;
        size_t i = 0;
        while ((a = regcc_model_input(model, entry, i)) && (b = regcc_model_input(model, earlier, i)) &&
               a->rank == b->rank && !memcmp(a->dims, b->dims, a->rank * sizeof *a->dims))
            i++;
        if (!a)
            return true;
    }
    return false;
}

regcc_status rcc_offer_entries(const regcc_model *model, regcc_error *error)
{
    rcc_append(error, "; compile the graph for these shapes, or give");
    for (size_t entry = 0; entry < model->bundle->entries.count; entry++) {
        if (repeats_shapes(model, entry))
            continue;
        rcc_append(error, "%s", entry ? ", or" : "");
        append_tensors(error, model, model->bundle->entries.items[entry].inputs);
    }
    return REGCC_BAD_ARGUMENT;
}

static bool takes_shapes(const regcc_model *model, size_t entry, const regcc_input_shape *shapes,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const regcc_tensor_info *input =
            rcc_tensor_named(model, model->bundle->entries.items[entry].inputs, shapes[i].name);
        if (!input || input->rank != shapes[i].rank)
            return false;
        for (size_t d = 0; d < input->rank; d++)
            if (input->dims[d] != shapes[i].dims[d])
                return false;
    }
    return true;
}

regcc_status rcc_check_given_shape(const char *name, size_t rank, const int64_t *dims, regcc_error *error)
{
    return !name || (rank && !dims) ? rcc_null_argument(error, "an input's `name` or `dims`") : REGCC_OK;
}

regcc_status regcc_model_find_entry(const regcc_model *model, const regcc_input_shape *shapes, size_t count,
                                    size_t *out_entry, regcc_error *error)
{
    if (!model || (count && !shapes) || !out_entry)
        return rcc_null_argument(error, "`model`, `shapes` or `out_entry`");
    for (size_t i = 0; i < count; i++)
        if (rcc_check_given_shape(shapes[i].name, shapes[i].rank, shapes[i].dims, error))
            return REGCC_BAD_ARGUMENT;
    for (size_t entry = 0; entry < model->bundle->entries.count; entry++) {
        if (takes_shapes(model, entry, shapes, count)) {
            *out_entry = entry;
            return REGCC_OK;
        }
    }
    rcc_say(error, "no entry point takes");
    for (size_t i = 0; i < count; i++)
        rcc_append_shape(error, shapes[i].name, shapes[i].rank, shapes[i].dims);
    return rcc_offer_entries(model, error);
}

/* Returns whether any was filled up. */
static bool restore_shapes(regcc_instance *instance, struct rcc_span tensors)
{
    bool had_filler = false;
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++) {
        struct rcc_own_tensor *own = &instance->tensors[i];
        had_filler |= own->info.bytes != instance->model->tensors[i].bytes;
        own->info = instance->model->tensors[i];
        own->info.dims = memcpy(own->dims, own->info.dims, own->info.rank * sizeof *own->dims);
    }
    return had_filler;
}

regcc_status regcc_select_entry(regcc_instance *instance, size_t entry, regcc_error *error)
{
    if (!instance)
        return rcc_null_argument(error, "`instance`");
    const struct rcc_bundle *bundle = instance->model->bundle;
    if (entry >= bundle->entries.count)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "there is no entry point %zu; choose from 0 to %zu", entry,
                        bundle->entries.count - 1);
    if (instance->entry != &bundle->entries.items[entry])
        rcc_hand_over_steady_inputs(instance, &bundle->entries.items[entry]);
    bool had_filler = restore_shapes(instance, bundle->entries.items[entry].inputs);
    restore_shapes(instance, bundle->entries.items[entry].outputs);
    /* Entry points lay their tensors over the same bytes. */
    if (had_filler || instance->entry != &bundle->entries.items[entry]) {
        rcc_mark_tensors(instance, instance->entry->inputs, false);
        rcc_mark_tensors(instance, instance->entry->outputs, false);
        instance->unclean_kinds |= 1U << RCC_BUFFER_IO; /* by inputs that were set but never run */
    }
    instance->entry = &bundle->entries.items[entry];
    rcc_compiled_sizes(bundle, entry, &instance->sizes);
    return REGCC_OK;
}

size_t regcc_instance_entry(const regcc_instance *instance)
{
    return instance ? (size_t)(instance->entry - instance->model->bundle->entries.items) : 0;
}

const regcc_tensor_info *regcc_instance_output(const regcc_instance *instance, size_t index)
{
    struct rcc_span outputs = instance ? instance->entry->outputs : (struct rcc_span){0};
    return index < outputs.count ? &instance->tensors[outputs.first + index].info : NULL;
}

/* What a caller says of an input or output. */
struct claim {
    bool is_input;
    const char *name;
    const void *pointer; /* the caller's data, or its place for a mapping */
    regcc_dtype dtype;
    size_t bytes;
    bool maps;
};

static regcc_status check_claim(const regcc_instance *instance, struct claim claim, size_t *out_tensor,
                                regcc_error *error)
{
    if (!instance || !claim.name || !claim.pointer)
        return rcc_null_argument(error, !instance     ? "`instance`"
                                        : !claim.name ? "`name`"
                                        : claim.maps  ? "`out_data`"
                                                      : "`data`");
    const char *role = claim.is_input ? "input" : "output";
    struct rcc_span tensors = claim.is_input ? instance->entry->inputs : instance->entry->outputs;
    const regcc_model *model = instance->model;
    const regcc_tensor_info *tensor = rcc_tensor_named(model, tensors, claim.name);
    if (!tensor) {
        rcc_say(error, "there is no %s '%s'; the entry point has", role, claim.name);
        append_tensors(error, model, tensors);
        return REGCC_BAD_ARGUMENT;
    }
    *out_tensor = (size_t)(tensor - model->tensors);
    if (!claim.maps || !instance->tensors[*out_tensor].is_counted)
        tensor = &instance->tensors[*out_tensor].info;
    if (claim.maps && tensor->bytes != model->tensors[*out_tensor].bytes)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "%s '%s' is filled up to its bucket, so it cannot be mapped; copy it", role,
                        claim.name);
    if (tensor->dtype == claim.dtype && tensor->bytes == claim.bytes)
        return REGCC_OK;
    rcc_say(error, "%s", role);
    rcc_append_shape(error, tensor->name, tensor->rank, tensor->dims);
    rcc_append(error, " is %zu bytes of %s, not %zu bytes of %s; pass it in its declared type and shape",
               tensor->bytes, rcc_dtypes[tensor->dtype].name, claim.bytes,
               (unsigned)claim.dtype < RCC_DTYPE_COUNT ? rcc_dtypes[claim.dtype].name : "an unknown type");
    return REGCC_BAD_ARGUMENT;
}

static uint8_t *tensor_data(const regcc_instance *instance, size_t tensor)
{
    const struct rcc_tensor_record *record = &instance->model->bundle->tensors.items[tensor];
    return instance->buffers.host[record->buffer] + record->offset;
}

/* Eight bytes at a time, as every run pays for it. In an i4, the upper five bits of the byte are equal. */
regcc_status rcc_check_values(const char *name, regcc_dtype dtype, const void *data, size_t count,
                              regcc_error *error)
{
    const int8_t *values = data;
    size_t at = dtype == REGCC_I4 ? 0 : count;
    for (uint64_t eight; at + sizeof eight <= count; at += sizeof eight) {
        memcpy(&eight, values + at, sizeof eight);
        if ((eight ^ eight << 1) & UINT64_C(0xf0f0f0f0f0f0f0f0))
            break;
    }
    for (; at < count; at++)
        if (values[at] < rcc_dtypes[RCC_I4].min || values[at] > rcc_dtypes[RCC_I4].max)
            return RCC_FAIL(error, REGCC_OUT_OF_RANGE,
                            "element %zu of input '%s' is %d, but i4 holds -8 to 7; give each value a byte, "
                            "with its sign extended",
                            at, name, values[at]);
    return REGCC_OK;
}

regcc_status rcc_check_held_inputs(const regcc_instance *instance, regcc_error *error)
{
    struct rcc_span inputs = instance->entry->inputs;
    regcc_status status = REGCC_OK;
    for (uint32_t i = inputs.first; !status && i < inputs.first + inputs.count; i++) {
        const regcc_tensor_info *input = &instance->model->tensors[i];
        status = rcc_check_values(input->name, input->dtype, tensor_data(instance, i), input->bytes, error);
    }
    return status;
}

/* A tensor, or a part of one, in the caller's shape and in the entry point's. */
struct block {
    uint8_t *own, *bucket;
    size_t own_bytes, bucket_bytes;
    const int64_t *own_dims, *bucket_dims;
};

static struct block whole_block(const regcc_instance *instance, size_t tensor, const void *data)
{
    const regcc_tensor_info *own = &instance->tensors[tensor].info,
                            *bucket = &instance->model->tensors[tensor];
    return (struct block){
        (uint8_t *)data, tensor_data(instance, tensor), own->bytes, bucket->bytes, own->dims, bucket->dims};
}

/* Filler repeats the last slice of an axis, and so overflows nowhere that the caller's own values do not. */
static void copy_block(const struct block *b, bool fills_up)
{
    if (!b->own_bytes) {
        if (fills_up && b->bucket_bytes)
            memset(b->bucket, 0, b->bucket_bytes);
        return;
    }
    /* The data may be one of this instance's mapped tensors. */
    if (b->own_bytes == b->bucket_bytes) {
        memmove(fills_up ? b->bucket : b->own, fills_up ? b->own : b->bucket, b->own_bytes);
        return;
    }
    struct block slice = {.own_bytes = b->own_bytes / (size_t)*b->own_dims,
                          .bucket_bytes = b->bucket_bytes / (size_t)*b->bucket_dims,
                          b->own_dims + 1,
                          b->bucket_dims + 1};
    /* In this order a value may grow or shrink in its own place. */
    for (size_t i = 0, count = (size_t)*b->own_dims; i < count; i++) {
        size_t place = fills_up ? count - 1 - i : i;
        slice.own = b->own + place * slice.own_bytes;
        slice.bucket = b->bucket + place * slice.bucket_bytes;
        copy_block(&slice, fills_up);
    }
    slice.bucket = b->bucket + (size_t)*b->own_dims * slice.bucket_bytes;
    for (; fills_up && slice.bucket < b->bucket + b->bucket_bytes; slice.bucket += slice.bucket_bytes)
        memcpy(slice.bucket, slice.bucket - slice.bucket_bytes, slice.bucket_bytes);
}

void rcc_write_input(regcc_instance *instance, size_t tensor, const void *data)
{
    struct block block = whole_block(instance, tensor, data);
    bool is_steady = rcc_is_steady_input(instance->model->bundle, tensor);
    /* Comparing costs far less than packing, and stops early where the value is new. */
    bool is_same = is_steady && block.own_bytes == block.bucket_bytes &&
                   (block.own == block.bucket ||
                    (instance->is_valid[tensor] &&
                     (!block.own_bytes || !memcmp(block.own, block.bucket, block.own_bytes))));
    if (!is_same) {
        if ((uintptr_t)block.own - (uintptr_t)block.bucket < block.bucket_bytes)
            block.own = memmove(block.bucket, block.own, block.own_bytes);
        copy_block(&block, true);
        instance->has_steady_results &= !is_steady;
    }
    instance->is_valid[tensor] = true;
}

regcc_status regcc_map_input(regcc_instance *instance, const char *name, regcc_dtype dtype, size_t bytes,
                             void **out_data, regcc_error *error)
{
    if (out_data)
        *out_data = NULL;
    size_t tensor;
    struct claim claim = {true, name, out_data, dtype, bytes, true};
    regcc_status status = check_claim(instance, claim, &tensor, error);
    if (status)
        return status;
    instance->is_valid[tensor] = true;
    instance->maps_steady_input |= rcc_is_steady_input(instance->model->bundle, tensor);
    *out_data = tensor_data(instance, tensor);
    return REGCC_OK;
}

regcc_status regcc_set_input(regcc_instance *instance, const char *name, regcc_dtype dtype, const void *data,
                             size_t bytes, regcc_error *error)
{
    size_t tensor;
    struct claim claim = {true, name, data, dtype, bytes, false};
    regcc_status status = check_claim(instance, claim, &tensor, error);
    if (!status)
        status = rcc_check_values(name, dtype, data, bytes, error);
    if (!status)
        rcc_write_input(instance, tensor, data);
    return status;
}

static regcc_status find_output(const regcc_instance *instance, struct claim claim, size_t *out_tensor,
                                regcc_error *error)
{
    regcc_status status = check_claim(instance, claim, out_tensor, error);
    if (!status && !instance->is_valid[*out_tensor])
        return RCC_FAIL(error, REGCC_NOT_READY,
                        "output '%s' has no value; fetch it after regcc_run has succeeded", claim.name);
    return status;
}

regcc_status regcc_map_output(const regcc_instance *instance, const char *name, regcc_dtype dtype,
                              size_t bytes, const void **out_data, regcc_error *error)
{
    size_t tensor;
    regcc_status status =
        find_output(instance, (struct claim){false, name, out_data, dtype, bytes, true}, &tensor, error);
    if (out_data)
        *out_data = status ? NULL : tensor_data(instance, tensor);
    return status;
}

regcc_status regcc_get_output(const regcc_instance *instance, const char *name, regcc_dtype dtype, void *data,
                              size_t bytes, regcc_error *error)
{
    size_t tensor;
    regcc_status status =
        find_output(instance, (struct claim){false, name, data, dtype, bytes, false}, &tensor, error);
    if (status)
        return status;
    struct block block = whole_block(instance, tensor, data);
    copy_block(&block, false);
    return REGCC_OK;
}

void rcc_take_output_sizes(regcc_instance *instance)
{
    const regcc_model *model = instance->model;
    struct rcc_span outputs = instance->entry->outputs;
    for (size_t i = 0; i < instance->sizes.length_count; i++) {
        const struct rcc_length_record *length = &instance->sizes.lengths[i];
        uint64_t from = length->use == RCC_USE_SIZE
                            ? (uint64_t)rcc_length_at(model->bundle, &instance->sizes, length)
                            : UINT64_MAX;
        if (from - outputs.first >= outputs.count || length->tensor - outputs.first >= outputs.count ||
            model->tensors[from].bytes != sizeof(int64_t))
            continue;
        struct rcc_own_tensor *own = &instance->tensors[length->tensor];
        int64_t size = rcc_load_integer(RCC_I64, tensor_data(instance, from), 0);
        own->dims[length->index] =
            rcc_max(0, rcc_min(size, model->tensors[length->tensor].dims[length->index]));
        own->is_counted = true;
        own->info.bytes = (size_t)rcc_dtypes[own->info.dtype].size;
        for (size_t d = 0; d < own->info.rank; d++)
            own->info.bytes *= (size_t)own->dims[d];
    }
}
