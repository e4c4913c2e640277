#include "compiler/emit/registers.h"

#include <inttypes.h>

#include "ir/base/fp16.h"

void rcc_refuse_task(struct rcc_registers *r, const char *format, ...)
{
    if (r->failed)
        return;
    r->failed = true;
    va_list arguments;
    va_start(arguments, format);
    const char *reason = rcc_vformat(&r->ctx->arena, format, arguments);
    va_end(arguments);
    rcc_internal_error(r->ctx, RCC_NOWHERE, "cannot emit a task of '%s': %s",
                       r->task->node ? r->task->node : "", reason);
}

void rcc_set_field(struct rcc_registers *r, enum rcc_field field, int64_t value)
{
    const struct rcc_field_info *info = &rcc_fields[field];
    int64_t span = INT64_C(1) << info->width;
    int64_t min = info->kind == RCC_SINT ? -span / 2 : 0;
    if (info->kind == RCC_ADDR || value < min || value >= min + span) {
        rcc_refuse_task(r, "%s.%s cannot take the value %" PRId64, rcc_reg_name(info->reg),
                        rcc_field_name(field), value);
        return;
    }
    uint32_t mask = rcc_field_mask(field);
    r->values[info->reg] = (r->values[info->reg] & ~mask) | ((uint32_t)value << info->low & mask);
}

void rcc_set_half(struct rcc_registers *r, enum rcc_field field, float value)
{
    uint16_t half = rcc_f32_to_f16(value);
    if (rcc_f16_to_f32(half) != value)
        rcc_refuse_task(r, "the multiplier %.9g is not an fp16 value", (double)value);
    rcc_set_field(r, field, half);
}

void rcc_set_address(struct rcc_registers *r, enum rcc_reg reg, struct rcc_region region,
                     enum rcc_access access)
{
    int64_t extent = (region.count - 1) * region.stride + region.length;
    if (region.offset < 0 || region.offset % RCC_ATOM_BYTES || extent < 1 ||
        region.offset + extent > UINT32_MAX) {
        rcc_refuse_task(r, "%s cannot reach %" PRId64 " bytes at offset %" PRId64, rcc_reg_name(reg), extent,
                        region.offset);
        return;
    }
    int at = r->address_count++; /* they are kept in the order of their words */
    for (; at > 0 && r->addresses[at - 1].reg > reg; at--)
        r->addresses[at] = r->addresses[at - 1];
    r->addresses[at].reg = reg;
    r->addresses[at].relocation = (struct rcc_relocation){.access = access,
                                                          .buffer = region.buffer,
                                                          .offset = (uint32_t)region.offset,
                                                          .extent = (uint32_t)extent};
}

int rcc_precision(enum rcc_dtype dtype)
{
    static const int codes[RCC_DTYPE_COUNT] = {
        [RCC_I8] = 0,  [RCC_I16] = 1, [RCC_F16] = 2,  [RCC_BF16] = 3,  [RCC_I32] = 4,
        [RCC_F32] = 5, [RCC_I4] = 6,  [RCC_I64] = -1, [RCC_BOOL] = -1, [RCC_U8] = -1,
    };
    return codes[dtype];
}
