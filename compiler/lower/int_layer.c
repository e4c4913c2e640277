#include "compiler/lower/int_layer.h"

#include "compiler/lower/maps.h"
#include "ir/graph/integers.h"

/* NULL where there is no operand, or it is all zeros. */
static bool read_operand(struct rcc_arena *arena, const struct rcc_node *product, int index, int64_t count,
                         const int32_t **out_values)
{
    const struct rcc_node *operand = rcc_optional_operand(product, index);
    *out_values = NULL;
    if (!operand || !operand->constant)
        return !operand;
    int32_t *values = RCC_NEW_ARRAY(arena, int32_t, count);
    rcc_constant_read_as(operand->constant, 0, 1, count, RCC_I32, values);
    for (int64_t i = 0; i < count; i++)
        if (values[i])
            *out_values = values;
    return true;
}

bool rcc_read_offsets(struct rcc_arena *arena, const struct rcc_node *product, int64_t filters,
                      struct rcc_int8_product *numbers)
{
    numbers->filters = filters;
    numbers->input_zero = (int32_t)product->attrs.zero;
    return read_operand(arena, product, RCC_BIAS_OPERAND, filters, &numbers->bias) &&
           read_operand(arena, product, RCC_WEIGHT_ZERO_OPERAND, filters, &numbers->weight_zeros);
}

bool rcc_read_filters(struct rcc_arena *arena, const struct rcc_node *conv, struct rcc_int8_product *numbers)
{
    const struct rcc_constant *weights = conv->inputs[1]->constant;
    struct rcc_geometry layer = rcc_layer_of(conv);
    if (!weights || (layer.depthwise && conv->attrs.groups != layer.channels) ||
        !rcc_read_offsets(arena, conv, layer.filters, numbers))
        return false;
    int64_t count = rcc_shape_elements(&weights->shape);
    int8_t *values = RCC_NEW_ARRAY(arena, int8_t, count);
    rcc_constant_read_as(weights, 0, 1, count, RCC_I8, values);
    numbers->weights = values;
    numbers->depth = count / layer.filters;
    numbers->written_filters = rcc_written_channels(&layer, RCC_I8);
    return true;
}

bool rcc_read_gains(struct rcc_arena *arena, const struct rcc_node *requantize, int axis,
                    struct rcc_int8_product *numbers)
{
    const struct rcc_constant *given = rcc_gains_along(requantize, axis);
    if (!given)
        return false;
    int64_t count = rcc_shape_elements(&given->shape);
    float *stored = RCC_NEW_ARRAY(arena, float, count);
    double *gains = RCC_NEW_ARRAY(arena, double, numbers->filters);
    rcc_constant_read_floats(given, 0, 1, count, stored);
    for (int64_t n = 0; n < numbers->filters; n++)
        gains[n] = stored[n % count];
    numbers->gains = gains;
    numbers->result = rcc_result_of(requantize);
    return true;
}

void rcc_apply_fit(struct rcc_lowering *l, struct rcc_kernel *kernel, const struct rcc_int8_fit *fit)
{
    kernel->epilogue = fit->epilogue;
    if (!rcc_column_bytes(&fit->epilogue))
        return;
    bool has_columns = fit->epilogue.requant.has_columns;
    enum rcc_dtype dtype = has_columns ? RCC_I8 : RCC_I32;
    struct rcc_tensor table = {dtype, {1, {fit->table_bytes / rcc_dtypes[dtype].size}}, fit->table};
    *(has_columns ? &kernel->columns : &kernel->bias) =
        rcc_constant_view(l, rcc_constant_of_tensor(&l->ctx->arena, &table));
}
