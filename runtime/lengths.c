#include "runtime/lengths.h"

void rcc_compiled_sizes(const struct rcc_bundle *bundle, size_t entry, struct rcc_run_sizes *out_sizes)
{
    struct rcc_sizing_record sizing =
        bundle->sizings.count ? bundle->sizings.items[entry] : (struct rcc_sizing_record){0};
    out_sizes->dimensions =
        sizing.dimensions.count ? &bundle->dimensions.items[sizing.dimensions.first] : NULL;
    out_sizes->lengths = sizing.lengths.count ? &bundle->lengths.items[sizing.lengths.first] : NULL;
    out_sizes->dimension_count = sizing.dimensions.count;
    out_sizes->length_count = sizing.lengths.count;
    for (size_t i = 0; i < sizing.dimensions.count; i++)
        out_sizes->values[i] = out_sizes->dimensions[i].most;
}

int64_t rcc_length_at(const struct rcc_bundle *bundle, const struct rcc_run_sizes *sizes,
                      const struct rcc_length_record *length)
{
    int64_t value;
    return length->steps.count &&
                   rcc_length_evaluate(&bundle->length_steps.items[length->steps.first], length->steps.count,
                                       sizes->values, sizes->dimension_count, &value)
               ? value
               : -1;
}

const struct rcc_length_record *rcc_find_length(const struct rcc_run_sizes *sizes, enum rcc_length_use use,
                                                uint32_t tensor, size_t index)
{
    for (size_t i = 0; i < sizes->length_count; i++) {
        const struct rcc_length_record *length = &sizes->lengths[i];
        if (length->use == use && length->tensor == tensor && length->index == index)
            return length;
    }
    return NULL;
}

void rcc_write_lengths(const struct rcc_bundle *bundle, const struct rcc_run_sizes *sizes,
                       uint8_t *const *buffers)
{
    for (size_t i = 0; i < sizes->length_count; i++) {
        const struct rcc_length_record *length = &sizes->lengths[i];
        const struct rcc_tensor_record *tensor = &bundle->tensors.items[length->tensor];
        if (length->use == RCC_USE_VALUE || length->use == RCC_USE_STEADY_VALUE)
            rcc_store_integer(RCC_I64, buffers[tensor->buffer] + tensor->offset, length->index,
                              rcc_length_at(bundle, sizes, length));
    }
}
