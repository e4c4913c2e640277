/* The page's data is JSON Lines in one inert script element: first what --json prints, then small records,
 * each an array that starts with its kind. report/page.js reads them. */
#include <inttypes.h>
#include <string.h>

#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cli/inspect/bundle_json.h"
#include "compiler/cli/inspect/report.h"
#include "compiler/cli/inspect/report_flow.h"
#include "ir/base/map.h"
#include "ir/hw/regs.h"

/* report/embed.cmake makes this from the page's sources. */
extern const unsigned char rcc_report_page[];

/* With no '<', no name can end the script element or open a comment in it. */
static int write_inert(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            fputc(text[i], out);
    }
    return 0;
}

/* Takes `record`, which is NULL if it could not be packed. */
static bool print_record(json_t *record, FILE *out)
{
    bool ok = record && !json_dump_callback(record, write_inert, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
    fputc('\n', out);
    json_decref(record);
    return ok;
}

static void print_register_table(FILE *out)
{
    for (int reg = 0; reg < RCC_REG_COUNT; reg++)
        fprintf(out, "[\"register\",\"%s\",%d,%d]\n", rcc_reg_name(reg),
                rcc_block_targets[rcc_regs[reg].block], rcc_regs[reg].offset);
    for (int field = 0; field < RCC_FIELD_COUNT; field++) {
        const struct rcc_field_info *info = &rcc_fields[field];
        fprintf(out, "[\"field\",%d,\"%s\",%d,%d,%d]\n", info->reg, rcc_field_name(field), info->low,
                info->width, info->kind == RCC_SINT);
    }
}

/* Tasks share bodies in the page as they do in the bundle. */
static void print_tasks(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct rcc_map printed = {0};
    for (size_t t = 0; t < bundle->tasks.count; t++) {
        const struct rcc_task_record *task = &bundle->tasks.items[t];
        const char *body = rcc_map_get(&printed, &task->body, sizeof task->body);
        if (!body) {
            char *number = rcc_format(arena, "%zu", printed.count);
            rcc_map_put(arena, &printed, &task->body, sizeof task->body, number);
            body = number;
            fputs("[\"body\",\"", out);
            RCC_EACH (w, task->body)
                fprintf(out, "%016" PRIx64, bundle->words.items[w]);
            fputs("\"]\n", out);
        }
        fprintf(out, "[\"task\",%s", body);
        RCC_EACH (r, task->relocations) {
            const struct rcc_relocation *at = &bundle->relocations.items[r];
            fprintf(out, ",[%d,%d,%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", at->word,
                    (at->access & RCC_WRITES) != 0, at->buffer, at->offset, at->extent);
        }
        fputs("]\n", out);
    }
}

static bool print_flow(const struct rcc_report_flow *flow, FILE *out)
{
    static const char *const roles[] = {
        [RCC_FLOW_INPUT] = "input", [RCC_FLOW_COMPUTE] = "compute", [RCC_FLOW_OUTPUT] = "output"};
    static const char *const kinds[] = {
        [RCC_EVENT_STAGE] = "stage", [RCC_EVENT_SYNC] = "sync",     [RCC_EVENT_STEP] = "step",
        [RCC_EVENT_JOB] = "job",     [RCC_EVENT_SUBMIT] = "submit", [RCC_EVENT_TASK] = "task"};
    fputs("[\"entry\"]\n", out);
    for (size_t i = 0; i < flow->nodes.count; i++) {
        const struct rcc_flow_node *node = &flow->nodes.items[i];
        if (!print_record(json_pack("[ssss]", "node", node->name, roles[node->role], node->operation), out))
            return false;
    }
    for (size_t i = 0; i < flow->edges.count; i++)
        fprintf(out, "[\"edge\",%zu,%zu]\n", flow->edges.items[i].from, flow->edges.items[i].to);
    for (size_t i = 0; i < flow->events.count; i++) {
        const struct rcc_event *event = &flow->events.items[i];
        if (!print_record(json_pack("[ssiIffI]", "event", kinds[event->kind], (int)event->track,
                                    (json_int_t)event->index, event->start_us, event->end_us,
                                    (json_int_t)flow->event_nodes[i]),
                          out))
            return false;
    }
    for (size_t i = 0; i < flow->blocks.count; i++) {
        const struct rcc_flow_block *block = &flow->blocks.items[i];
        fprintf(out, "[\"block\",%zu,%" PRIu32 ",%" PRId64 ",%" PRId64 ",%.3f,%.3f]\n", block->node,
                block->buffer, block->low, block->high, block->start_us, block->end_us);
    }
    return true;
}

bool rcc_bundle_print_html(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, const char *title, FILE *out)
{
    static const char marker[] = "@DATA@";
    const char *page = (const char *)rcc_report_page, *gap = strstr(page, marker);
    fwrite(page, 1, (size_t)(gap - page), out);
    bool ok = print_record(rcc_bundle_json(bundle), out) &&
              print_record(json_pack("[ss]", "title", rcc_printable(&ctx->arena, title)), out);
    print_register_table(out);
    print_tasks(&ctx->arena, bundle, out);
    for (size_t entry = 0; ok && entry < bundle->entries.count; entry++) {
        struct rcc_report_flow flow = rcc_entry_flow(&ctx->arena, bundle, entry);
        ok = print_flow(&flow, out);
    }
    if (!ok) {
        rcc_error(ctx, RCC_NOWHERE, "a page cannot hold this bundle: a name in it is not UTF-8");
        return rcc_hint(ctx, "leave out --html to see it as text");
    }
    fputs(gap + strlen(marker), out);
    return true;
}
