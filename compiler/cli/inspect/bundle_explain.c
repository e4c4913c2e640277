#include "compiler/cli/inspect/bundle_explain.h"

#include <math.h>
#include <stdlib.h>

#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cli/inspect/timeline.h"

enum { NODE_WIDTH = 28, TEXT_WIDTH = 200 };

const char *const rcc_bound_names[RCC_BOUND_COUNT] = {
    [RCC_BOUND_MACS] = "macs",     [RCC_BOUND_WEIGHTS] = "weights",   [RCC_BOUND_INPUT] = "input",
    [RCC_BOUND_OUTPUT] = "output", [RCC_BOUND_OVERHEAD] = "overhead", [RCC_BOUND_HOST] = "host"};

struct rcc_node_verdict rcc_node_verdict(const struct rcc_bundle *bundle, const struct rcc_node_note *note)
{
    struct rcc_node_verdict v = {.note = note,
                                 .has_runner_up = *rcc_bundle_name(bundle, note->runner_up) != 0};
    for (enum rcc_bound bound = RCC_BOUND_MACS; bound < RCC_BOUND_COUNT; bound++) {
        v.modelled_us += note->bound_us[bound];
        if (note->bound_us[bound] > note->bound_us[v.bound])
            v.bound = bound;
    }
    v.distance = note->limit_us > 0 ? (v.modelled_us + note->shared_submit_us) / note->limit_us : 0;
    v.is_too_close = v.has_runner_up && fmax(v.modelled_us, note->runner_up_us) <=
                                            1.25 * fmin(v.modelled_us, note->runner_up_us);
    return v;
}

static uint32_t nodes_before(const struct rcc_bundle *bundle, size_t entry)
{
    size_t low = 0, high = bundle->node_notes.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (bundle->node_notes.items[middle].entry < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

struct rcc_span rcc_entry_nodes(const struct rcc_bundle *bundle, size_t entry)
{
    uint32_t first = nodes_before(bundle, entry);
    return (struct rcc_span){first, nodes_before(bundle, entry + 1) - first};
}

struct sheet {
    struct rcc_arena *arena;
    const struct rcc_bundle *bundle;
    struct rcc_table table;
};

#define TEXT(sheet, ...) rcc_format((sheet)->arena, __VA_ARGS__)
#define ADD_ROW(sheet, ...) \
    RCC_PUSH((sheet)->arena, &(sheet)->table.rows, (struct rcc_table_row){__VA_ARGS__})

static const char *text_of(struct sheet *s, uint32_t name, int width)
{
    return rcc_table_name(s->arena, rcc_bundle_name(s->bundle, name), width);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct rcc_node_verdict *a = left, *b = right;
    if (a->modelled_us != b->modelled_us)
        return a->modelled_us < b->modelled_us ? 1 : -1;
    return (a->note > b->note) - (a->note < b->note);
}

static void add_node(struct sheet *s, const struct rcc_node_verdict *v)
{
    const struct rcc_node_note *note = v->note;
    const char *plan = text_of(s, note->plan, TEXT_WIDTH), *reason = text_of(s, note->reason, TEXT_WIDTH);
    const char *host = TEXT(s, "host, %.1f us: %s", note->bound_us[RCC_BOUND_HOST], reason);
    ADD_ROW(s, .indent = 2,
            .cells = {text_of(s, note->name, NODE_WIDTH), TEXT(s, "%.1f", v->modelled_us),
                      rcc_bound_names[v->bound], TEXT(s, "%.1f", note->limit_us),
                      v->distance > 0 ? TEXT(s, "%.2fx", v->distance) : "-",
                      *plan ? plan : TEXT(s, "host: %s", reason)});
    if (*plan && *reason)
        ADD_ROW(s, .indent = 2, .ink = RCC_FAINT, .cells = {[5] = host});
    const char *remark = v->is_too_close                       ? " (within 25%: too close to rank)"
                         : note->runner_up_us < v->modelled_us ? " (faster for this node alone)"
                                                               : "";
    if (v->has_runner_up)
        ADD_ROW(s, .indent = 2, .ink = RCC_FAINT,
                .cells = {[5] = TEXT(s, "runner-up, %.1f us: %s%s", note->runner_up_us,
                                     text_of(s, note->runner_up, TEXT_WIDTH), remark)});
}

static void add_totals(struct sheet *s, size_t entry, const struct rcc_node_verdict *verdicts, size_t count)
{
    ADD_ROW(s, .line = "");
    ADD_ROW(s, .indent = 2, .ink = RCC_FAINT, .cells = {"bound by", "us", "nodes"});
    for (enum rcc_bound bound = RCC_BOUND_MACS; bound < RCC_BOUND_COUNT; bound++) {
        double us = 0;
        size_t nodes = 0;
        for (size_t i = 0; i < count; i++) {
            us += verdicts[i].bound == bound ? verdicts[i].modelled_us : 0;
            nodes += verdicts[i].bound == bound;
        }
        if (nodes)
            ADD_ROW(s, .indent = 2,
                    .cells = {rcc_bound_names[bound], TEXT(s, "%.1f", us), TEXT(s, "%zu", nodes)});
    }
    struct rcc_overheads us = rcc_entry_overheads(s->bundle, entry);
    ADD_ROW(s, .indent = 2, .cells = {"syncs", TEXT(s, "%.1f", us.syncs)});
    ADD_ROW(s, .indent = 2, .cells = {"waits", TEXT(s, "%.1f", us.waits)});
}

static void add_entry(struct sheet *s, size_t index)
{
    const struct rcc_entry_record *entry = &s->bundle->entries.items[index];
    struct rcc_span nodes = rcc_entry_nodes(s->bundle, index);
    struct rcc_node_verdict *verdicts = RCC_NEW_ARRAY(s->arena, struct rcc_node_verdict, nodes.count + 1);
    RCC_EACH (i, nodes)
        verdicts[i - nodes.first] = rcc_node_verdict(s->bundle, &s->bundle->node_notes.items[i]);
    qsort(verdicts, nodes.count, sizeof *verdicts, by_falling_time);
    if (index)
        ADD_ROW(s, .line = "");
    ADD_ROW(s, .ink = RCC_BOLD,
            .line = TEXT(s, "entry %s: %.1f us; every time is modelled", text_of(s, entry->name, NODE_WIDTH),
                         s->bundle->entry_notes.items[index].modelled_us));
    ADD_ROW(s, .indent = 2, .ink = RCC_FAINT, .cells = {"node", "us", "bound", "limit", "distance", "plan"});
    for (size_t i = 0; i < nodes.count; i++)
        add_node(s, &verdicts[i]);
    add_totals(s, index, verdicts, nodes.count);
}

void rcc_bundle_print_explanation(struct rcc_arena *arena, const struct rcc_bundle *bundle, bool colour,
                                  FILE *out)
{
    struct sheet s = {arena, bundle, {.alignment = "lrlrrl"}};
    for (size_t i = 0; i < bundle->entries.count; i++)
        add_entry(&s, i);
    rcc_table_print(&s.table, colour, out);
}
