#include "runtime/steady.h"

#include <string.h>

static bool holds_value_of(const regcc_instance *instance, uint32_t held, uint32_t tensor)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    const struct rcc_tensor_record *a = &bundle->tensors.items[held], *b = &bundle->tensors.items[tensor];
    return instance->is_valid[held] && a->name == b->name && a->buffer == b->buffer &&
           a->offset == b->offset &&
           instance->tensors[held].info.bytes == instance->model->tensors[tensor].bytes;
}

void rcc_hand_over_steady_inputs(regcc_instance *instance, const struct rcc_entry_record *next)
{
    struct rcc_span held = instance->entry->inputs;
    for (uint32_t i = next->inputs.first; i < next->inputs.first + next->inputs.count; i++)
        for (uint32_t h = held.first; h < held.first + held.count; h++)
            instance->is_valid[i] |=
                holds_value_of(instance, h, i) && rcc_is_steady_input(instance->model->bundle, i);
    instance->has_steady_results = instance->maps_steady_input = false;
}

void rcc_compare_steady_lengths(regcc_instance *instance, const struct rcc_run_sizes *next)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    for (size_t i = 0; i < next->length_count; i++)
        if (next->lengths[i].use == RCC_USE_STEADY_VALUE)
            instance->has_steady_results &= rcc_length_at(bundle, next, &next->lengths[i]) ==
                                            rcc_length_at(bundle, &instance->sizes, &next->lengths[i]);
}

/* A value with filler is not dense, so it can only stay where it is. */
static bool can_keep(const regcc_instance *instance, uint32_t tensor)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    const struct rcc_tensor_record *own = &bundle->tensors.items[tensor];
    if (!instance->is_valid[tensor] || !rcc_is_steady_input(bundle, tensor))
        return false;
    bool has_filler = instance->tensors[tensor].info.bytes != instance->model->tensors[tensor].bytes;
    for (size_t i = 0; has_filler && i < bundle->tensors.count; i++)
        if (bundle->tensors.items[i].name == own->name && bundle->tensors.items[i].offset != own->offset &&
            instance->model->tensors[i].bytes >= instance->tensors[tensor].info.bytes &&
            instance->model->tensors[i].bytes <= instance->model->tensors[tensor].bytes)
            return false;
    return true;
}

const regcc_input *rcc_with_kept_inputs(regcc_instance *instance, const regcc_input *inputs, size_t *count)
{
    struct rcc_span span = instance->entry->inputs;
    size_t given = *count;
    if (given >= span.count)
        return inputs;
    regcc_input *all = instance->all_inputs;
    for (size_t i = 0; i < given; i++)
        all[i] = inputs[i];
    for (uint32_t t = span.first; t < span.first + span.count && *count < span.count; t++) {
        struct rcc_own_tensor *own = &instance->tensors[t];
        const struct rcc_tensor_record *record = &instance->model->bundle->tensors.items[t];
        bool is_left_out = true;
        for (size_t i = 0; i < given; i++)
            is_left_out &= strcmp(inputs[i].name, own->info.name) != 0;
        if (is_left_out && can_keep(instance, t))
            all[(*count)++] = (regcc_input){own->info.name, own->info.dtype, own->info.rank,
                                            memcpy(own->kept_dims, own->dims, sizeof own->dims),
                                            instance->buffers.host[record->buffer] + record->offset};
    }
    return all;
}
