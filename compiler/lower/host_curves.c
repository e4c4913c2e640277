/* A curve between two matmuls takes the cores several passes, in which they multiply nothing. The host can
 * compute it beside them, a block of columns at a time, and does where that is modelled faster. */
#include <math.h>

#include "compiler/cost/column_blocks.h"
#include "compiler/cost/slicing.h"
#include "compiler/cost/work.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"

enum { MOST_SLICES = 4 };

static bool multiplies_by_weights(const struct rcc_node *node)
{
    if (node->op != RCC_OP_MATMUL || rcc_stream_dtype(node->inputs[0]->dtype) != RCC_F16)
        return false;
    const struct rcc_node *weights = node->inputs[1];
    while (rcc_is_view(weights))
        weights = weights->inputs[0];
    return weights->constant && node->inputs[1]->shape.rank == 2;
}

/* Looks past a bias. NULL unless the value is a matmul's that the NPU holds. */
static const struct rcc_node *matmul_before(const struct rcc_lowering *l, const struct rcc_node *node)
{
    if (l->placements[node->id].host_reason || l->placements[node->id].is_output)
        return NULL;
    for (int j = 0; node->op == RCC_OP_ADD && j < 2; j++)
        if (node->inputs[j]->constant)
            node = node->inputs[!j];
    return multiplies_by_weights(node) ? node : NULL;
}

static struct rcc_matmul sizes_of(const struct rcc_lowering *l, const struct rcc_node *node)
{
    const int64_t *dims = node->inputs[1]->shape.dims;
    return (struct rcc_matmul){
        rcc_matmul_geometry(rcc_shape_elements(&node->shape) / dims[1], dims[0], dims[1]), 1, .in = RCC_F16,
        .out = RCC_F16, .needs_wide_sums = !isfinite(l->extents[node->id].most)};
}

static double tasks_us(struct rcc_search *search, const struct rcc_curve *curve, int64_t rows, int64_t cols)
{
    struct rcc_work works[RCC_MAX_CURVE_TASKS];
    for (int i = 0; i < curve->task_count; i++)
        works[i] = (struct rcc_work){rcc_elementwise_geometry(rows, cols),
                                     1,
                                     cols,
                                     cols,
                                     RCC_KIND_STREAM,
                                     RCC_F16,
                                     RCC_F16,
                                     RCC_CUBE,
                                     RCC_CUBE,
                                     .epilogue = curve->tasks[i].epilogue};
    /* A task that is a job of its own has its submit counted, but not that of the job after it. */
    bool parts_a_job = false;
    for (int i = 0; i < curve->task_count; i++) {
        struct rcc_task task = rcc_work_task(&works[i], 1, RCC_AS_STORED, (struct rcc_range){0, 1}, cols);
        rcc_spare_table_load(search, &task);
        parts_a_job |= !rcc_may_chain(search, &task);
    }
    return rcc_alone_us(search, works, NULL, (size_t)curve->task_count) +
           (parts_a_job ? search->machine.submit_us : 0);
}

/* Returns how many operands of the run name its source. */
static int lower_run(struct rcc_lowering *trial, const struct rcc_node *node, const struct rcc_node *source)
{
    int reads = 0;
    for (int j = 0; j < node->input_count; j++) {
        const struct rcc_node *input = node->inputs[j];
        reads += input == source;
        if (trial->values[input->id].storage)
            continue;
        if (trial->placements[input->id].is_absorbed)
            reads += lower_run(trial, input, source);
        else
            trial->values[input->id] = input->constant ? rcc_constant_view(trial, input->constant)
                                                       : rcc_new_dense(trial, input->dtype, &input->shape);
    }
    trial->node = node;
    trial->values[node->id] = rcc_lower_host_elementwise(trial, NULL);
    return reads;
}

/* The host's program from fp16 to fp16, or NULL if something else reads the source too. */
static const struct rcc_host_program *host_program(struct rcc_lowering *trial, const struct rcc_node *end)
{
    const struct rcc_node *source = trial->placements[end->id].source;
    struct rcc_program *program = trial->program;
    size_t before = program->kernels.count;
    trial->node = end;
    trial->values[source->id] = rcc_new_dense(trial, RCC_F16, &source->shape);
    int reads = lower_run(trial, end, source);
    struct rcc_view result = rcc_new_dense(trial, RCC_F16, &end->shape);
    result.storage->home = RCC_HOME_OUTPUT;
    rcc_host_copy(trial, &trial->values[end->id], &result);
    rcc_link_kernels(trial->ctx, program);
    rcc_fuse_host_kernels(trial->ctx, program);
    bool is_one = program->kernels.count == before + 1;
    program->kernels.count = before;
    return is_one && reads == trial->placements[source->id].user_count ? &program->kernels.items[before]->host
                                                                       : NULL;
}

/* Shorter K slices than the reader would take alone let it start sooner. */
static double time_with_best_slices(struct rcc_search *search, struct rcc_handover handover,
                                    struct rcc_matmul reader, int most_slices, int64_t *out_block_k)
{
    double best_us = rcc_choose_column_block(&search->machine, &handover).us;
    int64_t own_k = handover.slice;
    for (int count = 2; count <= most_slices; count++) {
        reader.block_k = rcc_round_up(rcc_ceil_div(rcc_k(&reader.geometry), count), RCC_K_BLOCK);
        const struct rcc_slicing *sliced =
            reader.block_k < own_k ? rcc_choose_slicing(search, &reader, NULL, 0) : NULL;
        if (!sliced || sliced->sum != RCC_SUM_FUSED)
            continue;
        handover.slice = sliced->k;
        handover.after_us = sliced->us;
        double us = rcc_choose_column_block(&search->machine, &handover).us;
        if (us < best_us) {
            best_us = us;
            *out_block_k = reader.block_k;
        }
    }
    return best_us;
}

/* Each slice rounds its sum to fp16, which must fit. A weight has the same slices in every entry point. */
static bool may_choose_slices(const struct rcc_lowering *l, const struct rcc_node *reader)
{
    const struct rcc_placement *placement = &l->placements[reader->id];
    return !l->row_counts.count && rcc_fits_unscaled(l->extents[reader->id]) && !placement->stays_fp32 &&
           !(placement->is_output && reader->dtype == RCC_F32);
}

static bool is_faster_on_host(struct rcc_lowering *trial, const struct rcc_node *end,
                              const struct rcc_node *reader, int most_slices, int64_t *out_block_k)
{
    struct rcc_search *search = trial->search;
    const struct rcc_placement *placement = &trial->placements[end->id];
    const struct rcc_node *writer = matmul_before(trial, placement->source);
    int64_t cols = rcc_last_dim(&end->shape, 1);
    if (!writer || cols % RCC_K_BLOCK || !rcc_shape_equal(&writer->shape, &end->shape))
        return false;
    struct rcc_matmul first = sizes_of(trial, writer), second = sizes_of(trial, reader);
    const struct rcc_slicing *before = rcc_choose_slicing(search, &first, NULL, 0),
                             *after = rcc_choose_slicing(search, &second, NULL, 0);
    const struct rcc_host_program *host = before && after ? host_program(trial, end) : NULL;
    if (!host)
        return false;
    int64_t rows = rcc_m(&first.geometry), size = rcc_dtypes[RCC_F16].size;
    struct rcc_handover handover = {
        host,
        before->us,
        after->us,
        .feature_bytes = (double)(rows * rcc_k(&first.geometry) * size),
        .weight_bytes = (double)((rcc_k(&first.geometry) + rcc_n(&second.geometry)) * cols * size),
        .taken_bytes = (double)(rows * cols * size),
        .given_bytes = (double)(rows * cols * size),
        .slice = after->k,
        .col_unit = RCC_K_BLOCK};
    /* Rows can stay on their cores through all three, so the only barrier is after a norm before them. */
    enum rcc_op feeder = writer->inputs[0]->op;
    double npu_us =
        (feeder == RCC_OP_LAYERNORM || feeder == RCC_OP_RMSNORM ? rcc_barrier_us(&search->machine) : 0) +
        before->us + tasks_us(search, placement->curve, rows, cols) + after->us;
    return isfinite(npu_us) &&
           time_with_best_slices(search, handover, second, most_slices, out_block_k) < npu_us;
}

void rcc_place_curves_beside_matmuls(struct rcc_lowering *l)
{
    const struct rcc_graph *graph = l->graph;
    struct rcc_lowering trial = {.ctx = l->ctx,
                                 .search = l->search,
                                 .graph = graph,
                                 .placements = l->placements,
                                 .extents = l->extents};
    trial.program = RCC_NEW(&l->ctx->arena, struct rcc_program);
    trial.values = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_view, graph->nodes.count);
    for (size_t i = 0; l->search->optimise && i < graph->nodes.count; i++) {
        const struct rcc_node *reader = graph->nodes.items[i];
        if (!l->placements[i].is_live || !multiplies_by_weights(reader))
            continue;
        const struct rcc_node *end = reader->inputs[0];
        const struct rcc_placement *placement = &l->placements[end->id];
        int64_t block_k = 0;
        /* A curve of one task may join the matmul before it. */
        if (!placement->curve || placement->curve->task_count == 1 || placement->user_count != 1 ||
            placement->is_map ||
            !is_faster_on_host(&trial, end, reader, may_choose_slices(l, reader) ? MOST_SLICES : 1, &block_k))
            continue;
        rcc_move_run_to_host(l->placements, end, placement->source,
                             "the host computes it while the cores multiply");
        l->placements[i].block_k = block_k;
    }
}
