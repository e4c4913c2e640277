#include "compiler/cli/compile_summary.h"

#include <string.h>

#include "compiler/cli/bundle_text.h"
#include "compiler/cli/table.h"
#include "ir/base/map.h"

enum { NAMED_STEPS = 3, NAME_WIDTH = 48 };

struct fallback {
    const char *reason, *nodes;
    size_t steps;
};

static void print_fallbacks(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct rcc_map by_reason = {0};
    RCC_VEC(struct fallback *) fallbacks = {0};
    for (size_t i = 0; i < bundle->step_notes.count; i++) {
        const struct rcc_step_note *note = &bundle->step_notes.items[i];
        const char *reason = rcc_bundle_name(bundle, note->reason);
        struct fallback *fallback = rcc_map_get(&by_reason, reason, strlen(reason));
        if (!fallback) {
            fallback = rcc_copy(arena, &(struct fallback){reason, "", 0}, 1, sizeof *fallback);
            rcc_map_put(arena, &by_reason, reason, strlen(reason), fallback);
            RCC_PUSH(arena, &fallbacks, fallback);
        }
        if (fallback->steps++ < NAMED_STEPS)
            fallback->nodes =
                rcc_format(arena, "%s%s%s", fallback->nodes, fallback->steps > 1 ? "; " : "",
                           rcc_table_name(arena, rcc_bundle_name(bundle, note->nodes), NAME_WIDTH));
    }
    for (size_t i = 0; i < fallbacks.count; i++) {
        const struct fallback *fallback = fallbacks.items[i];
        if (!*fallback->reason) {
            fprintf(out, "on the host: %zu layout change%s\n", fallback->steps,
                    fallback->steps == 1 ? "" : "s");
            continue;
        }
        fprintf(out, "on the host: %s", fallback->nodes);
        if (fallback->steps > NAMED_STEPS)
            fprintf(out, "; and %zu more steps", fallback->steps - NAMED_STEPS);
        fprintf(out, "\n  because %s\n", fallback->reason);
    }
}

static bool computes_f32(const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->input_count && graph->nodes.items[i]->inputs[0]->dtype == RCC_F32)
            return true;
    return false;
}

void rcc_print_compile_summary(struct rcc_arena *arena, const struct rcc_graph *graph,
                               const struct rcc_bundle *bundle, FILE *out)
{
    rcc_bundle_print_summary(arena, bundle, out);
    print_fallbacks(arena, bundle, out);
    if (computes_f32(graph))
        fputs("f32 values are computed in fp16 on the NPU, and keep their type at inputs and outputs\n", out);
}
