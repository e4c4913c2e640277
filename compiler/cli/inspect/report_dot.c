#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/report.h"
#include "compiler/cli/inspect/report_flow.h"

enum { LABEL_WIDTH = 200 };

/* Within a quoted label, Graphviz still expands backslash escapes and HTML entities. */
static void print_label_text(struct rcc_arena *arena, const char *text, FILE *out)
{
    for (const char *c = rcc_table_name(arena, text, LABEL_WIDTH); *c; c++) {
        if (*c == '&')
            fputs("&amp;", out);
        else
            fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
}

static void print_entry(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry, FILE *out)
{
    struct rcc_report_flow flow = rcc_entry_flow(arena, bundle, entry);
    fprintf(out, "  subgraph cluster_%zu {\n    label=\"", entry);
    print_label_text(arena, rcc_bundle_name(bundle, bundle->entries.items[entry].name), out);
    fputs("\";\n", out);
    for (size_t i = 0; i < flow.nodes.count; i++) {
        const struct rcc_flow_node *node = &flow.nodes.items[i];
        fprintf(out, "    e%zun%zu [label=\"", entry, i);
        print_label_text(arena, node->name, out);
        fputs("\\n", out);
        print_label_text(arena, node->operation, out);
        fprintf(out, "\", %s];\n",
                node->role != RCC_FLOW_COMPUTE ? "shape=ellipse, fillcolor=white"
                : node->tasks                  ? "fillcolor=lightblue"
                                               : "fillcolor=moccasin");
    }
    for (size_t i = 0; i < flow.edges.count; i++)
        fprintf(out, "    e%zun%zu -> e%zun%zu;\n", entry, flow.edges.items[i].from, entry,
                flow.edges.items[i].to);
    fputs("  }\n", out);
}

void rcc_bundle_print_dot(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    fputs("digraph bundle {\n  node [shape=box, style=filled];\n", out);
    for (size_t entry = 0; entry < bundle->entries.count; entry++)
        print_entry(arena, bundle, entry, out);
    fputs("}\n", out);
}
