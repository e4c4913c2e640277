/* Entry points, and their inputs and outputs by name. */
#include "runtime/error.h"
#include "runtime/instance.h"

#define SAME_NUMBER(type) ((int)REGCC_##type == (int)RCC_##type)
_Static_assert(SAME_NUMBER(F16) && SAME_NUMBER(F32) && SAME_NUMBER(BF16) && SAME_NUMBER(I4) &&
                   SAME_NUMBER(I8) && SAME_NUMBER(I16) && SAME_NUMBER(I32) && SAME_NUMBER(I64) &&
                   SAME_NUMBER(BOOL),
               "regcc_dtype has the numbers that bundles store");

size_t regcc_model_entry_count(const regcc_model *model)
{
    return model->bundle->entries.count;
}

const regcc_entry_info *regcc_model_entry(const regcc_model *model, size_t entry)
{
    return entry < model->bundle->entries.count ? &model->entries[entry] : NULL;
}

const regcc_tensor_info *regcc_model_input(const regcc_model *model, size_t entry, size_t index)
{
    if (entry >= model->bundle->entries.count || index >= model->entries[entry].input_count)
        return NULL;
    return &model->tensors[model->bundle->entries.items[entry].inputs.first + index];
}

const regcc_tensor_info *regcc_model_output(const regcc_model *model, size_t entry, size_t index)
{
    if (entry >= model->bundle->entries.count || index >= model->entries[entry].output_count)
        return NULL;
    return &model->tensors[model->bundle->entries.items[entry].outputs.first + index];
}

static const regcc_tensor_info *tensor_named(const regcc_model *model, struct rcc_span tensors,
                                             const char *name)
{
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++)
        if (strcmp(model->tensors[i].name, name) == 0)
            return &model->tensors[i];
    return NULL;
}

static void append_shape(regcc_error *error, const char *name, size_t rank, const int64_t *dims)
{
    rcc_append(error, " %s[", name);
    for (size_t d = 0; d < rank; d++)
        rcc_append(error, "%s%lld", d ? ", " : "", (long long)dims[d]);
    rcc_append(error, "]");
}

static void append_tensors(regcc_error *error, const regcc_model *model, struct rcc_span tensors)
{
    for (uint32_t i = tensors.first; i < tensors.first + tensors.count; i++)
        append_shape(error, model->tensors[i].name, model->tensors[i].rank, model->tensors[i].dims);
    if (!tensors.count)
        rcc_append(error, " none");
}

static bool takes_shapes(const regcc_model *model, size_t entry, const regcc_input_shape *shapes,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const regcc_tensor_info *input =
            tensor_named(model, model->bundle->entries.items[entry].inputs, shapes[i].name);
        if (!input || input->rank != shapes[i].rank)
            return false;
        for (size_t d = 0; d < input->rank; d++)
            if (input->dims[d] != shapes[i].dims[d])
                return false;
    }
    return true;
}

regcc_status regcc_model_find_entry(const regcc_model *model, const regcc_input_shape *shapes, size_t count,
                                    size_t *out_entry, regcc_error *error)
{
    for (size_t entry = 0; entry < model->bundle->entries.count; entry++) {
        if (takes_shapes(model, entry, shapes, count)) {
            *out_entry = entry;
            return REGCC_OK;
        }
    }
    rcc_append(rcc_cleared(error), "no entry point takes");
    for (size_t i = 0; i < count; i++)
        append_shape(error, shapes[i].name, shapes[i].rank, shapes[i].dims);
    rcc_append(error, "; compile the graph for these shapes, or give");
    for (size_t entry = 0; entry < model->bundle->entries.count; entry++) {
        rcc_append(error, "%s", entry ? ", or" : "");
        append_tensors(error, model, model->bundle->entries.items[entry].inputs);
    }
    return REGCC_BAD_ARGUMENT;
}

regcc_status regcc_select_entry(regcc_instance *instance, size_t entry, regcc_error *error)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    if (entry >= bundle->entries.count)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "there is no entry point %zu; choose from 0 to %zu", entry,
                        bundle->entries.count - 1);
    /* Entry points lay their tensors over the same bytes. */
    if (instance->entry != &bundle->entries.items[entry]) {
        rcc_mark_tensors(instance, instance->entry->inputs, false);
        rcc_mark_tensors(instance, instance->entry->outputs, false);
        instance->unclean_kinds |= 1U << RCC_BUFFER_IO; /* by inputs that were set but never run */
    }
    instance->entry = &bundle->entries.items[entry];
    return REGCC_OK;
}

/* What a caller says of an input or output. */
struct claim {
    const char *role, *name;
    regcc_dtype dtype;
    size_t bytes;
};

static regcc_status check_claim(const regcc_model *model, struct rcc_span tensors, struct claim claim,
                                size_t *out_tensor, regcc_error *error)
{
    const regcc_tensor_info *tensor = tensor_named(model, tensors, claim.name);
    if (!tensor) {
        rcc_append(rcc_cleared(error), "there is no %s '%s'; the entry point has", claim.role, claim.name);
        append_tensors(error, model, tensors);
        return REGCC_BAD_ARGUMENT;
    }
    *out_tensor = (size_t)(tensor - model->tensors);
    if (tensor->dtype == claim.dtype && tensor->bytes == claim.bytes)
        return REGCC_OK;
    rcc_append(rcc_cleared(error), "%s", claim.role);
    append_shape(error, tensor->name, tensor->rank, tensor->dims);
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

regcc_status regcc_map_input(regcc_instance *instance, const char *name, regcc_dtype dtype, size_t bytes,
                             void **out_data, regcc_error *error)
{
    *out_data = NULL;
    size_t tensor;
    struct claim claim = {"input", name, dtype, bytes};
    regcc_status status = check_claim(instance->model, instance->entry->inputs, claim, &tensor, error);
    if (status)
        return status;
    instance->is_valid[tensor] = true;
    *out_data = tensor_data(instance, tensor);
    return REGCC_OK;
}

regcc_status regcc_set_input(regcc_instance *instance, const char *name, regcc_dtype dtype, const void *data,
                             size_t bytes, regcc_error *error)
{
    void *place;
    regcc_status status = regcc_map_input(instance, name, dtype, bytes, &place, error);
    /* The data may be one of this instance's mapped tensors. */
    if (!status && bytes)
        memmove(place, data, bytes);
    return status;
}

regcc_status regcc_map_output(const regcc_instance *instance, const char *name, regcc_dtype dtype,
                              size_t bytes, const void **out_data, regcc_error *error)
{
    *out_data = NULL;
    size_t tensor;
    struct claim claim = {"output", name, dtype, bytes};
    regcc_status status = check_claim(instance->model, instance->entry->outputs, claim, &tensor, error);
    if (status)
        return status;
    if (!instance->is_valid[tensor])
        return RCC_FAIL(error, REGCC_NOT_READY,
                        "output '%s' has no value; fetch it after regcc_run has succeeded", name);
    *out_data = tensor_data(instance, tensor);
    return REGCC_OK;
}

regcc_status regcc_get_output(const regcc_instance *instance, const char *name, regcc_dtype dtype, void *data,
                              size_t bytes, regcc_error *error)
{
    const void *place;
    regcc_status status = regcc_map_output(instance, name, dtype, bytes, &place, error);
    if (!status && bytes)
        memmove(data, place, bytes);
    return status;
}
