#include "compiler/conv_forms.h"

#include "compiler/cost/tiling.h"
#include "compiler/curves/wide_layers.h"
#include "compiler/rewrite/forms.h"

/* The whole task is priced with every core busy, so each of them takes a share of that time. */
static double shared_us(const struct rcc_machine *machine, struct rcc_task task)
{
    const struct rcc_geometry *g = &task.geometry;
    task.out = task.in;
    task.a = (struct rcc_port){.form = RCC_CUBE, .span = rcc_input_pixels(g), .width = g->width};
    task.c = (struct rcc_port){.form = RCC_CUBE, .span = rcc_m(g), .width = rcc_output_width(g)};
    double work_us = rcc_task_cost(machine, &task, RCC_CORES).total_us - machine->next_task_us;
    return machine->next_task_us + work_us / RCC_CORES;
}

static double conv_us(const void *machine, enum rcc_dtype dtype, const struct rcc_geometry *layer)
{
    return shared_us(machine, (struct rcc_task){.kind = RCC_KIND_CONV, .in = dtype, .geometry = *layer});
}

static double add_us(const void *machine, int64_t elements)
{
    return shared_us(machine, (struct rcc_task){.kind = RCC_KIND_STREAM,
                                                .in = RCC_F16,
                                                .geometry = rcc_elementwise_geometry(1, elements),
                                                .epilogue.combine = RCC_PLUS_X});
}

static double host_pass_us(const void *machine, enum rcc_dtype dtype, int64_t elements)
{
    return rcc_host_copy_us(machine, dtype, (double)elements);
}

static double sync_us(const void *machine, enum rcc_dtype dtype, int64_t elements)
{
    return rcc_sync_us(machine, (double)rcc_npu_bytes(dtype, elements));
}

static bool has_forms(const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (rcc_has_forms(graph->nodes.items[i]))
            return true;
    return false;
}

/* A form can change a result, so it is chosen as if for three cores. */
bool rcc_form_convolutions(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t count,
                           const struct rcc_options *options)
{
    struct rcc_search search = rcc_search_new(&ctx->arena, options, RCC_CORES);
    struct rcc_form_rules rules = {
        .allowed_recipes = search.allowed_recipes,
        .prices = {&search.machine, conv_us, add_us, host_pass_us, sync_us, rcc_barrier_us(&search.machine)}};
    for (size_t i = 0; i < count; i++) {
        if (!has_forms(graphs[i].graph))
            continue;
        rules.needs_range = rcc_find_wide_layers(ctx, graphs[i].graph, options->avoids_overflow);
        graphs[i].graph = rcc_choose_forms(ctx, graphs[i].graph, &rules);
        if (!graphs[i].graph)
            return false;
    }
    return true;
}
