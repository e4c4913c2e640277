/* Writes host programs. */
#include <math.h>

#include "compiler/lower/host_builder.h"

/* Leading dimensions of size 1 are dropped, so that equal work has an equal shape and can be fused. */
static struct rcc_shape program_shape(const struct rcc_shape *shape)
{
    struct rcc_shape result = {0};
    for (int d = 0; d < shape->rank - 1; d++)
        if (result.rank || shape->dims[d] > 1)
            result.dims[result.rank++] = shape->dims[d];
    result.dims[result.rank++] = rcc_last_dim(shape, 1);
    return result;
}

static struct rcc_view fit(const struct rcc_host_builder *b, const struct rcc_view *view)
{
    struct rcc_shape own = program_shape(&view->shape);
    struct rcc_view trimmed;
    rcc_view_reshape(view, &own, &trimmed);
    return rcc_view_broadcast(&trimmed, &b->host->shape);
}

static enum rcc_dtype working_type(enum rcc_dtype dtype)
{
    return rcc_dtypes[dtype].is_float ? RCC_F32 : dtype;
}

struct rcc_host_builder rcc_host_begin(struct rcc_lowering *l, const struct rcc_shape *shape,
                                       enum rcc_dtype dtype, const char *reason)
{
    struct rcc_host_program *host = &rcc_new_kernel(l, RCC_KIND_HOST)->host;
    host->shape = program_shape(shape);
    if (reason)
        RCC_PUSH(&l->ctx->arena, &host->fallbacks, (struct rcc_fallback){l->node, reason});
    return (struct rcc_host_builder){l, host, working_type(dtype)};
}

static int append(struct rcc_host_builder *b, enum rcc_dtype dtype, struct rcc_instruction instruction)
{
    instruction.dtype = (uint8_t)dtype;
    RCC_PUSH(&b->l->ctx->arena, &b->host->instructions, instruction);
    return (int)b->host->instructions.count - 1;
}

int rcc_host_emit(struct rcc_host_builder *b, struct rcc_instruction instruction)
{
    return append(b, b->dtype, instruction);
}

static uint16_t add_operand(struct rcc_host_builder *b, struct rcc_host_access access)
{
    access.view = fit(b, &access.view);
    RCC_PUSH(&b->l->ctx->arena, &b->host->operands, access);
    return (uint16_t)(b->host->operands.count - 1);
}

int rcc_host_emit_on(struct rcc_host_builder *b, struct rcc_instruction instruction,
                     const struct rcc_host_access *access)
{
    instruction.operand = add_operand(b, *access);
    return rcc_host_emit(b, instruction);
}

int rcc_host_number(struct rcc_host_builder *b, double value)
{
    bool is_float = rcc_dtypes[b->dtype].is_float;
    int64_t integer = 0;
    if (!is_float) /* the largest i64 is 2^63 as a double, which a plain conversion overflows */
        rcc_store_real(RCC_I64, &integer, 0, value);
    return rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT,
                                                     .real = is_float ? (float)value : 0,
                                                     .integer = integer});
}

int rcc_host_cast(struct rcc_host_builder *b, int value, enum rcc_dtype dtype)
{
    return append(b, dtype, (struct rcc_instruction){.opcode = RCC_HOST_CAST, .sources = {(uint16_t)value}});
}

/* A load has its storage's own type, so that fusion can put the stored value in its place. */
static int load(struct rcc_host_builder *b, const struct rcc_host_access *access,
                struct rcc_instruction instruction, const int *is_needed)
{
    enum rcc_dtype dtype = working_type(access->view.storage->dtype);
    instruction.operand = add_operand(b, *access);
    int value = append(b, dtype, instruction);
    const struct rcc_holding *held = &access->view.held;
    if (held->guarded && is_needed)
        value = rcc_host_select(b, *is_needed, value, rcc_host_number(b, 0));
    if (held->guarded)
        value = append(b, dtype,
                       (struct rcc_instruction){
                           .opcode = RCC_HOST_GUARD, .sources = {(uint16_t)value}, .integer = held->check});
    if (held->exponent) {
        int scale =
            append(b, dtype,
                   (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT, .real = ldexpf(1, held->exponent)});
        value = append(
            b, dtype,
            (struct rcc_instruction){.opcode = RCC_HOST_MUL, .sources = {(uint16_t)value, (uint16_t)scale}});
    }
    return rcc_domain_of(dtype) == rcc_domain_of(b->dtype) ? value : rcc_host_cast(b, value, b->dtype);
}

int rcc_host_load(struct rcc_host_builder *b, const struct rcc_view *view)
{
    enum rcc_dtype dtype = view->storage->dtype;
    double scalar;
    bool is_exact =
        rcc_dtypes[dtype].is_float == rcc_dtypes[b->dtype].is_float || rcc_dtypes[dtype].size == 1;
    if (dtype != RCC_I64 && is_exact && rcc_view_scalar(view, &scalar))
        return rcc_host_number(b, scalar);
    return load(b, &(struct rcc_host_access){.view = *view},
                (struct rcc_instruction){.opcode = RCC_HOST_LOAD}, NULL);
}

int rcc_host_load_where(struct rcc_host_builder *b, const struct rcc_view *view, int is_needed)
{
    return view->held.guarded ? load(b, &(struct rcc_host_access){.view = *view},
                                     (struct rcc_instruction){.opcode = RCC_HOST_LOAD}, &is_needed)
                              : rcc_host_load(b, view);
}

int rcc_host_load_at(struct rcc_host_builder *b, const struct rcc_host_access *access, int index)
{
    return load(b, access, (struct rcc_instruction){.opcode = RCC_HOST_LOAD_AT, .sources = {(uint16_t)index}},
                NULL);
}

void rcc_host_store(struct rcc_host_builder *b, int value, const struct rcc_view *view)
{
    uint16_t operand = add_operand(b, (struct rcc_host_access){.view = *view, .is_written = true});
    append(
        b, b->host->instructions.items[value].dtype,
        (struct rcc_instruction){.opcode = RCC_HOST_STORE, .operand = operand, .sources = {(uint16_t)value}});
}

void rcc_host_store_at(struct rcc_host_builder *b, int value, const struct rcc_host_access *access, int index)
{
    uint16_t operand = add_operand(b, *access);
    append(b, b->host->instructions.items[value].dtype,
           (struct rcc_instruction){.opcode = RCC_HOST_STORE_AT,
                                    .operand = operand,
                                    .sources = {(uint16_t)value, (uint16_t)index}});
}

int rcc_host_unary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a)
{
    return rcc_host_binary(b, opcode, a, 0);
}

int rcc_host_binary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a, int other)
{
    return rcc_host_emit(
        b, (struct rcc_instruction){.opcode = (uint8_t)opcode, .sources = {(uint16_t)a, (uint16_t)other}});
}

int rcc_host_select(struct rcc_host_builder *b, int condition, int if_true, int if_false)
{
    return rcc_host_emit(
        b, (struct rcc_instruction){.opcode = RCC_HOST_SELECT,
                                    .sources = {(uint16_t)condition, (uint16_t)if_true, (uint16_t)if_false}});
}

int rcc_host_is_nan(struct rcc_host_builder *b, int value)
{
    int is_number = rcc_host_binary(b, RCC_HOST_EQUAL, value, value);
    return rcc_host_binary(b, RCC_HOST_EQUAL, is_number, rcc_host_number(b, 0));
}

struct rcc_view rcc_host_result(struct rcc_host_builder *b, int value, const struct rcc_shape *shape)
{
    struct rcc_view result =
        rcc_new_dense(b->l, working_type(b->host->instructions.items[value].dtype), shape);
    rcc_host_store(b, value, &result);
    return result;
}

void rcc_host_copy(struct rcc_lowering *l, const struct rcc_view *from, const struct rcc_view *to)
{
    struct rcc_host_builder b = rcc_host_begin(l, &to->shape, from->storage->dtype, NULL);
    rcc_host_store(&b, rcc_host_load(&b, from), to);
}

struct rcc_view rcc_host_scaled(struct rcc_lowering *l, const struct rcc_view *view, double factor)
{
    struct rcc_view stored = *view;
    stored.held.exponent = 0;
    factor = ldexp(factor, view->held.exponent);
    struct rcc_host_builder b = rcc_host_begin(l, &view->shape, RCC_F32, NULL);
    int value = rcc_host_load(&b, &stored);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_MUL, value, rcc_host_number(&b, factor)),
                           &view->shape);
}

struct rcc_view rcc_reshaped(struct rcc_lowering *l, const struct rcc_view *view,
                             const struct rcc_shape *shape)
{
    struct rcc_view result;
    if (rcc_view_reshape(view, shape, &result))
        return result;
    struct rcc_view copy = rcc_new_dense(l, view->storage->dtype, &view->shape);
    struct rcc_view stored = rcc_view_as_stored(view);
    rcc_host_copy(l, &stored, &copy);
    result = rcc_dense_view(copy.storage, shape);
    result.held = view->held;
    return result;
}
