#include "compiler/lower/taps.h"

#include "compiler/lower/host_builder.h"

/* The host keeps fp16 values in fp32, and a copy must not round or overflow them. */
static enum rcc_dtype tap_type(enum rcc_dtype dtype)
{
    return dtype == RCC_F16 || dtype == RCC_BF16 ? RCC_F32 : dtype;
}

static struct rcc_tap prepare(struct rcc_lowering *l, const struct rcc_view *value, size_t index)
{
    struct rcc_arena *arena = &l->ctx->arena;
    rcc_kernel_list *kernels = &l->program->kernels;
    size_t first = kernels->count;
    struct rcc_view place = rcc_new_dense(l, tap_type(l->node->dtype), &l->node->shape);
    rcc_host_copy(l, value, &place);
    struct rcc_tap tap = {.output = {rcc_format(arena, "(tap %zu)", index), l->node->shape, place.storage},
                          .source = value->storage};
    for (size_t i = first; i < kernels->count; i++)
        RCC_PUSH(arena, &tap.copy, kernels->items[i]);
    kernels->count = first;
    return tap;
}

void rcc_prepare_taps(struct rcc_lowering *l)
{
    struct rcc_program *program = l->program;
    program->tap_count = l->graph->tapped.count;
    program->taps = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_tap, program->tap_count);
    for (size_t i = 0; i < program->tap_count; i++) {
        l->node = l->graph->tapped.items[i];
        if (l->node && l->values[l->node->id].storage)
            program->taps[i] = prepare(l, &l->values[l->node->id], i);
    }
}

void rcc_attach_taps(struct rcc_ctx *ctx, struct rcc_program *program)
{
    for (struct rcc_tap *tap = program->taps; tap < program->taps + program->tap_count; tap++) {
        /* Fusion leaves a storage without writers. A constant has none either, and is no work of the run. */
        if (!tap->source || (!tap->source->writers.count && tap->source->home != RCC_HOME_INPUT)) {
            tap->output.name = NULL;
            continue;
        }
        tap->output.storage->home = RCC_HOME_OUTPUT;
        RCC_PUSH(&ctx->arena, &program->outputs, tap->output);
        for (size_t i = 0; i < tap->copy.count; i++)
            RCC_PUSH(&ctx->arena, &program->kernels, tap->copy.items[i]);
    }
    rcc_link_kernels(ctx, program);
}
