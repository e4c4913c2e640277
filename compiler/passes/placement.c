/* Decides which elementwise ops run on the NPU. */
#include <math.h>

#include "compiler/passes/lowering.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "ir/base/sets.h"

static bool is_elementwise(const struct rcc_node *node)
{
    enum rcc_op_group group = rcc_ops[node->op].group;
    return group == RCC_GROUP_ELEMENTWISE || group == RCC_GROUP_PIECEWISE || group == RCC_GROUP_CURVE ||
           group == RCC_GROUP_TYPE;
}

static bool is_view(const struct rcc_node *node)
{
    return node->op == RCC_OP_RESHAPE || node->op == RCC_OP_TRANSPOSE || node->op == RCC_OP_SLICE;
}

static void mark_live(const struct rcc_graph *graph, struct rcc_placement *placements)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_node *node = graph->outputs.items[i].node;
        placements[node->id].is_live = true;
        placements[node->id].user_count++;
        for (; is_view(node); node = node->inputs[0])
            placements[node->id].is_output = true;
        placements[node->id].is_output = true;
    }
    for (size_t i = graph->nodes.count; i-- > 0;)
        for (int j = 0; placements[i].is_live && j < graph->nodes.items[i]->input_count; j++) {
            struct rcc_placement *operand = &placements[graph->nodes.items[i]->inputs[j]->id];
            operand->is_live = true;
            operand->user_count++;
        }
}

/* True if rounding to fp16 would lose the constant's largest value, to infinity or among the subnormals. */
static bool is_beyond_fp16(const struct rcc_constant *constant)
{
    if (constant->dtype != RCC_F32)
        return false;
    float chunk[1024], largest = 0;
    int64_t elements = rcc_shape_elements(&constant->shape);
    for (int64_t first = 0; first < elements; first += (int64_t)RCC_COUNT(chunk)) {
        int64_t count = rcc_min(elements - first, RCC_COUNT(chunk));
        rcc_constant_read_floats(constant, first, 1, count, chunk);
        for (int64_t i = 0; i < count; i++)
            largest = fabsf(chunk[i]) > largest && isfinite(chunk[i]) ? fabsf(chunk[i]) : largest;
    }
    return largest > RCC_F16_MAX || (largest < 0x1p-14 && rcc_round_to(RCC_F16, largest) != largest);
}

/* A wide value is one that the graph takes care to keep in more than fp16. */
static bool starts_wide(const struct rcc_node *node, const struct rcc_placement *placement)
{
    if (node->op == RCC_OP_MATMUL)
        return node->dtype == RCC_F32 && (node->inputs[0]->dtype != RCC_F32 || placement->is_output);
    return node->dtype == RCC_F32 &&
           (node->op == RCC_OP_DEQUANTIZE || (node->op == RCC_OP_CAST && node->inputs[0]->dtype != RCC_F16));
}

static void place_by_need(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                          struct rcc_placement *placements)
{
    bool *is_wide = RCC_NEW_ARRAY(&ctx->arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (!placements[i].is_live)
            continue;
        is_wide[i] = starts_wide(node, &placements[i]) || (is_view(node) && is_wide[node->inputs[0]->id]);
        if (!is_elementwise(node))
            continue;
        placements[i].host_reason = rcc_stream_obstacle(node);
        for (int j = 0; j < node->input_count; j++) {
            const struct rcc_node *input = node->inputs[j];
            while (is_view(input))
                input = input->inputs[0];
            if (is_wide[input->id] || (input->constant && is_beyond_fp16(input->constant))) {
                placements[i].host_reason = "an operand needs fp32, which no standalone task reads";
                is_wide[i] = node->dtype == RCC_F32;
            }
        }
    }
}

/* The host makes a pass over such a value anyway, so it computes the value in that pass, and in fp32. */
static void place_beside_host_readers(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                      struct rcc_placement *placements)
{
    bool *host_reads = RCC_NEW_ARRAY(&ctx->arena, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (!placements[i].is_live)
            continue;
        if (is_elementwise(node) && host_reads[i] && !placements[i].host_reason)
            placements[i].host_reason = "the host reads its result anyway";
        bool reads_on_host = placements[i].host_reason || rcc_ops[node->op].group == RCC_GROUP_ROW ||
                             (is_view(node) && host_reads[i]);
        for (int j = 0; reads_on_host && j < node->input_count; j++)
            host_reads[node->inputs[j]->id] = true;
    }
}

static void mark_near_matmuls(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                              struct rcc_placement *placements)
{
    struct rcc_sets runs = rcc_sets_new(&ctx->arena, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        int joined = node->op == RCC_OP_MATMUL ? 1 : is_elementwise(node) ? node->input_count : 0;
        for (int j = 0; j < joined; j++)
            if (!node->inputs[j]->constant)
                rcc_sets_join(&runs, i, node->inputs[j]->id);
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        placements[rcc_sets_find(&runs, i)].is_near_matmul |= graph->nodes.items[i]->op == RCC_OP_MATMUL;
    for (size_t i = 0; i < graph->nodes.count; i++)
        placements[i].is_near_matmul = placements[rcc_sets_find(&runs, i)].is_near_matmul;
}

struct rcc_placement *rcc_place_nodes(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    struct rcc_placement *placements = RCC_NEW_ARRAY(&ctx->arena, struct rcc_placement, graph->nodes.count);
    mark_live(graph, placements);
    place_by_need(ctx, graph, placements);
    place_beside_host_readers(ctx, graph, placements);
    mark_near_matmuls(ctx, graph, placements);
    return placements;
}
