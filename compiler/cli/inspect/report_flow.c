#include "compiler/cli/inspect/report_flow.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cli/inspect/report_ranges.h"
#include "ir/base/map.h"
#include "ir/base/numbers.h"

struct tracer {
    struct rcc_arena *arena;
    const struct rcc_bundle *bundle;
    struct rcc_report_flow flow;
    struct rcc_map names, edges;
    struct rcc_range_set *live; /* by buffer: the parts of blocks that nothing has overwritten */
    rcc_range_list found;
    size_t node; /* that is running */
    double start_us, end_us;
};

static struct rcc_flow_node *add_node(struct tracer *t, const char *name, enum rcc_flow_role role)
{
    t->node = t->flow.nodes.count;
    RCC_PUSH(t->arena, &t->flow.nodes, (struct rcc_flow_node){.name = name, .role = role});
    return &t->flow.nodes.items[t->node];
}

static struct rcc_flow_node *enter_node(struct tracer *t, uint32_t name_offset)
{
    const char *name = rcc_bundle_name(t->bundle, name_offset);
    const size_t *known = rcc_map_get(&t->names, name, strlen(name) + 1);
    if (known) {
        t->node = *known;
    } else {
        add_node(t, name, RCC_FLOW_COMPUTE);
        rcc_map_put(t->arena, &t->names, name, strlen(name) + 1,
                    rcc_copy(t->arena, &t->node, 1, sizeof t->node));
    }
    return &t->flow.nodes.items[t->node];
}

static void read_bytes(struct tracer *t, uint32_t buffer, int64_t low, int64_t high)
{
    rcc_range_set_find(t->arena, &t->live[buffer], low, high, &t->found);
    for (size_t i = 0; i < t->found.count; i++) {
        struct rcc_flow_block *block = &t->flow.blocks.items[t->found.items[i]->owner];
        struct rcc_flow_edge edge = {block->node, t->node};
        block->is_read = true;
        block->end_us = fmax(block->end_us, t->end_us);
        if (edge.from != edge.to && !rcc_map_get(&t->edges, &edge, sizeof edge)) {
            rcc_map_put(t->arena, &t->edges, &edge, sizeof edge, t);
            RCC_PUSH(t->arena, &t->flow.edges, edge);
        }
    }
}

/* A strided write is known only by its two ends, and may pass between the bytes of another, as the parts of a
 * concat do. So what nobody has read yet is taken to survive. */
static void overwrite(struct tracer *t, struct rcc_range_set *live, int64_t low, int64_t high)
{
    rcc_range_set_find(t->arena, live, low, high, &t->found);
    for (size_t i = 0; i < t->found.count; i++) {
        const struct rcc_owned_range *old = t->found.items[i];
        if (!t->flow.blocks.items[old->owner].is_read)
            continue;
        rcc_range_set_remove(live, old);
        if (old->low < low)
            rcc_range_set_add(t->arena, live, old->low, low, old->owner);
        if (high < old->high)
            rcc_range_set_add(t->arena, live, high, old->high, old->owner);
    }
}

static void write_bytes(struct tracer *t, uint32_t buffer, int64_t low, int64_t high)
{
    struct rcc_range_set *live = &t->live[buffer];
    overwrite(t, live, low, high);
    /* A write joins a block of the same node that it overlaps or touches. */
    rcc_range_set_find(t->arena, live, low - 1, high + 1, &t->found);
    for (size_t i = 0; i < t->found.count; i++) {
        const struct rcc_owned_range *piece = t->found.items[i];
        struct rcc_flow_block *block = &t->flow.blocks.items[piece->owner];
        if (block->node != t->node || block->is_read)
            continue;
        block->low = rcc_min(piece->low, low);
        block->high = rcc_max(piece->high, high);
        block->end_us = fmax(block->end_us, t->end_us);
        rcc_range_set_remove(live, piece);
        rcc_range_set_add(t->arena, live, block->low, block->high, piece->owner);
        return;
    }
    rcc_range_set_add(t->arena, live, low, high, t->flow.blocks.count);
    RCC_PUSH(t->arena, &t->flow.blocks,
             (struct rcc_flow_block){t->node, buffer, low, high, t->start_us, t->end_us, false});
}

static void touch(struct tracer *t, bool writes, uint32_t buffer, int64_t offset, int64_t bytes)
{
    (writes ? write_bytes : read_bytes)(t, buffer, offset, offset + bytes);
}

static void trace_task(struct tracer *t, uint32_t index)
{
    const struct rcc_task_note *note = &t->bundle->task_notes.items[index];
    struct rcc_flow_node *node = enter_node(t, note->node);
    if (!node->tasks++)
        node->operation = rcc_bundle_name(t->bundle, note->operation);
    for (int writes = 0; writes < 2; writes++) {
        RCC_EACH (r, t->bundle->tasks.items[index].relocations) {
            const struct rcc_relocation *relocation = &t->bundle->relocations.items[r];
            if (relocation->access & (writes ? RCC_WRITES : RCC_READS))
                touch(t, writes, relocation->buffer, relocation->offset, relocation->extent);
        }
    }
}

static void trace_step(struct tracer *t, uint32_t index)
{
    const struct rcc_step_record *record = &t->bundle->steps.items[index];
    struct rcc_host_step step = rcc_bundle_step(t->bundle, record);
    struct rcc_flow_node *node = enter_node(t, record->name);
    if (!node->host_steps++ && !node->tasks) {
        char summary[64];
        rcc_host_step_summarise(&step, summary, sizeof summary);
        node->operation = rcc_format(t->arena, "%s", summary);
    }
    for (int writes = 0; writes < 2; writes++) {
        for (size_t i = 0; i < step.operand_count; i++) {
            struct rcc_region extent = rcc_operand_extent(&step, &step.operands[i]);
            if ((step.operands[i].is_written != 0) == writes)
                touch(t, writes, extent.buffer, extent.offset, extent.length);
        }
    }
}

static void trace_tensors(struct tracer *t, struct rcc_span span, enum rcc_flow_role role)
{
    RCC_EACH (i, span) {
        const struct rcc_tensor_record *tensor = &t->bundle->tensors.items[i];
        struct rcc_shape shape = {.rank = (int)tensor->rank};
        memcpy(shape.dims, tensor->dims, sizeof shape.dims);
        add_node(t, rcc_bundle_name(t->bundle, tensor->name), role)->operation =
            rcc_format(t->arena, "%s", rcc_type_text(tensor->dtype, &shape).text);
        touch(t, role == RCC_FLOW_INPUT, tensor->buffer, tensor->offset,
              rcc_shape_elements(&shape) * rcc_dtypes[tensor->dtype].size);
    }
}

static int by_start(const void *left, const void *right)
{
    const struct rcc_event *a = left, *b = right;
    if (a->start_us != b->start_us)
        return a->start_us < b->start_us ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

struct rcc_report_flow rcc_entry_flow(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry)
{
    struct tracer t = {.arena = arena,
                       .bundle = bundle,
                       .flow.events = rcc_entry_timeline(arena, bundle, entry),
                       .live = RCC_NEW_ARRAY(arena, struct rcc_range_set, bundle->buffers.count)};
    if (t.flow.events.count)
        qsort(t.flow.events.items, t.flow.events.count, sizeof(struct rcc_event), by_start);
    t.flow.event_nodes = RCC_NEW_ARRAY(arena, size_t, t.flow.events.count);
    trace_tensors(&t, bundle->entries.items[entry].inputs, RCC_FLOW_INPUT);
    for (size_t i = 0; i < t.flow.events.count; i++) {
        const struct rcc_event *event = &t.flow.events.items[i];
        t.start_us = event->start_us;
        t.end_us = event->end_us;
        if (event->kind == RCC_EVENT_TASK)
            trace_task(&t, event->index);
        else if (event->kind == RCC_EVENT_STEP)
            trace_step(&t, event->index);
        t.flow.event_nodes[i] = t.node;
    }
    trace_tensors(&t, bundle->entries.items[entry].outputs, RCC_FLOW_OUTPUT);
    return t.flow;
}
