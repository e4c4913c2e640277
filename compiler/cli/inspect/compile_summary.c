#include "compiler/cli/inspect/compile_summary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cli/inspect/bundle_sizes.h"
#include "compiler/cli/inspect/bundle_text.h"
#include "ir/base/map.h"
#include "runtime/backend/pages.h"

enum { NAMED_STEPS = 3, NAME_WIDTH = 112 };

/* The host steps that share a reason. Layout changes have none. */
struct fallback {
    const char *reason, *named[NAMED_STEPS];
    size_t steps, first_step, named_count, unnamed_steps;
    double modelled_us;
};

typedef RCC_VEC(struct fallback *) fallback_list;

/* A node has several steps when it is cut into blocks, or is in several entry points. */
static void name_step(struct fallback *fallback, const char *nodes)
{
    for (size_t i = 0; i < fallback->named_count; i++)
        if (!strcmp(fallback->named[i], nodes))
            return;
    if (fallback->named_count < NAMED_STEPS)
        fallback->named[fallback->named_count++] = nodes;
    else
        fallback->unnamed_steps++;
}

static fallback_list gather_fallbacks(struct rcc_arena *arena, const struct rcc_bundle *bundle)
{
    struct rcc_map by_reason = {0};
    fallback_list fallbacks = {0};
    for (size_t i = 0; i < bundle->step_notes.count; i++) {
        const struct rcc_step_note *note = &bundle->step_notes.items[i];
        const char *reason = rcc_bundle_name(bundle, note->reason);
        struct fallback *fallback = rcc_map_get(&by_reason, reason, strlen(reason));
        if (!fallback) {
            fallback = RCC_NEW(arena, struct fallback);
            *fallback = (struct fallback){.reason = reason, .first_step = i};
            rcc_map_put(arena, &by_reason, reason, strlen(reason), fallback);
            RCC_PUSH(arena, &fallbacks, fallback);
        }
        name_step(fallback, rcc_bundle_name(bundle, note->nodes));
        fallback->steps++;
        fallback->modelled_us += note->modelled_us;
    }
    return fallbacks;
}

static int slowest_first(const void *left, const void *right)
{
    const struct fallback *a = *(struct fallback *const *)left, *b = *(struct fallback *const *)right;
    if (a->modelled_us != b->modelled_us)
        return a->modelled_us > b->modelled_us ? -1 : 1;
    return a->first_step < b->first_step ? -1 : a->first_step > b->first_step;
}

static void print_fallback(struct rcc_arena *arena, const struct fallback *fallback, double host_us,
                           FILE *out)
{
    fprintf(out, "on the host: %zu %s%s, %.1f%% of the host's modelled time\n", fallback->steps,
            *fallback->reason ? "step" : "layout change", fallback->steps == 1 ? "" : "s",
            100 * fallback->modelled_us / host_us);
    if (!*fallback->reason)
        return;
    fprintf(out, "  because %s\n", rcc_printable(arena, fallback->reason));
    for (size_t i = 0; i < fallback->named_count; i++)
        fprintf(out, "    %s\n", rcc_table_name(arena, fallback->named[i], NAME_WIDTH));
    if (fallback->unnamed_steps)
        fprintf(out, "    and %zu more\n", fallback->unnamed_steps);
}

static void print_fallbacks(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    fallback_list fallbacks = gather_fallbacks(arena, bundle);
    if (!fallbacks.count)
        return;
    qsort(fallbacks.items, fallbacks.count, sizeof(struct fallback *), slowest_first);
    double host_us = 0;
    for (size_t i = 0; i < fallbacks.count; i++)
        host_us += fallbacks.items[i]->modelled_us;
    for (size_t i = 0; i < fallbacks.count; i++)
        print_fallback(arena, fallbacks.items[i], host_us, out);
}

/* On rocket, each core has its own copy of the pages that it reads. */
static void print_rocket_copies(const struct rcc_bundle *bundle, FILE *out)
{
    int64_t once = 0, held = 0;
    for (uint32_t i = 0; bundle->target & RCC_TARGET_ROCKET && i < bundle->buffers.count; i++) {
        if (bundle->buffers.items[i].kind == RCC_BUFFER_WEIGHTS) {
            once += rcc_whole_pages(bundle->buffers.items[i].size);
            held += rcc_rocket_buffer_bytes(bundle, i);
        }
    }
    if (once && 2 * held >= 3 * once)
        fprintf(
            out,
            "rocket will hold the weights %s (%.1f MiB), as each core needs its own copy of those it reads; "
            "--cores 1 holds them once\n",
            2 * held >= 5 * once ? "three times" : "twice", (double)held / (1 << 20));
}

/* Weights are cut into smaller buffers, but one tensor, or all of scratch or of state, cannot be. */
static void print_large_buffers(const struct rcc_bundle *bundle, FILE *out)
{
    for (uint32_t i = 0; i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        if (buffer->kind != RCC_BUFFER_TABLES && buffer->kind != RCC_BUFFER_HOST_SCRATCH &&
            rcc_whole_pages(buffer->size) > INT32_MAX)
            fprintf(out,
                    "a buffer of %s has 2 GiB or more: rknpu needs to be 0.9.7 or later, and rocket refuses "
                    "it if one core uses that much\n",
                    rcc_buffer_kind_names[buffer->kind]);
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
    rcc_bundle_print_sizes(arena, bundle, out);
    for (const struct rcc_dim *dim = graph->dims.items; dim && dim < graph->dims.items + graph->dims.count;
         dim++)
        if (dim->is_count)
            fprintf(out, "%s depends on the data, and is at most %" PRId64 "\n",
                    rcc_printable(arena, dim->name), dim->value);
    print_fallbacks(arena, bundle, out);
    print_rocket_copies(bundle, out);
    print_large_buffers(bundle, out);
    if (computes_f32(graph))
        fputs("f32 products are computed to fp16 accuracy, at scales that fit their values\n", out);
}
