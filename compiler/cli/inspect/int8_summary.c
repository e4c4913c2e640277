#include "compiler/cli/inspect/int8_summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/common/damage_report.h"
#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_facts.h"

enum {
    NAME_WIDTH = 112,
    SHORT_NAME_WIDTH = 40,
    MOST_LINES = 8,
    NAMES_IN_LINE = 3,
    NAMED_OUTPUTS = 4,
    FEW_SAMPLES = 8
};

/* What follows ", and" in a reason is one layer's own figure, which a long list leaves out. */
static const char *reason_of(struct rcc_arena *arena, const struct rcc_kept_layer *layer, bool is_brief)
{
    const char *figure = is_brief ? strstr(layer->reason, ", and ") : NULL;
    return figure ? rcc_format(arena, "%.*s", (int)(figure - layer->reason), layer->reason) : layer->reason;
}

/* Prints the layers from `first` on that have its reason, marks them, and returns how many they are. */
static size_t print_reason(struct rcc_arena *arena, const struct rcc_kept_layer *layers, size_t first,
                           size_t count, bool *is_told, FILE *out)
{
    size_t found = 0;
    bool is_brief = count > MOST_LINES;
    const char *reason = reason_of(arena, &layers[first], is_brief);
    fputs("  in fp16: ", out);
    for (size_t i = first; i < count; i++) {
        if (strcmp(reason_of(arena, &layers[i], is_brief), reason) != 0)
            continue;
        is_told[i] = true;
        if (found++ < NAMES_IN_LINE)
            fprintf(out, "%s%s", found > 1 ? ", " : "",
                    rcc_table_name(arena, layers[i].name, is_brief ? SHORT_NAME_WIDTH : NAME_WIDTH));
    }
    if (found > NAMES_IN_LINE)
        fprintf(out, " and %zu more", found - NAMES_IN_LINE);
    fprintf(out, ", because %s\n", rcc_printable(arena, reason));
    return found;
}

/* A line for each of a few layers, or else for each of the first reasons. */
static void print_float_layers(struct rcc_arena *arena, const struct rcc_kept_layer *layers, size_t count,
                               FILE *out)
{
    bool *is_told = RCC_NEW_ARRAY(arena, bool, count);
    size_t left = count;
    for (size_t i = 0, lines = 0; i < count && lines < MOST_LINES; i++) {
        if (is_told[i])
            continue;
        left -= print_reason(arena, layers, i, count > MOST_LINES ? count : i + 1, is_told, out);
        lines++;
    }
    if (left)
        fprintf(out, "  in fp16: %zu more; 'regcc inspect' shows the type of each task\n", left);
}

static void print_w8a8(struct rcc_arena *arena, const struct rcc_quantization *report, FILE *out)
{
    if (!report->weights) {
        fputs("int8: nothing, as no float matmul or convolution has constant weights\n", out);
        return;
    }
    fprintf(out, "int8: %.1f%% of the layers' weights, in %zu of %zu layers",
            100 * (double)report->int8_weights / (double)report->weights, report->int8_layers,
            report->int8_layers + report->kept.count);
    fprintf(out, "; %zu smoothed", report->smoothed_layers);
    if (report->split_layers)
        fprintf(out, ", %zu with outliers in fp16", report->split_layers);
    fputc('\n', out);
    if (report->observed.layers)
        fprintf(out, "  estimated error of %zu: at most %.2g, on %s\n", report->observed.layers,
                report->observed.largest,
                report->samples ? "the samples and on made-up inputs"
                                : "made-up inputs (--calibrate takes real ones)");
    if (report->worst_case.layers)
        fprintf(out, "  estimated error of %zu: at most %.2g, with an outlier in any channel\n",
                report->worst_case.layers, report->worst_case.largest);
    for (size_t i = 0; i < report->float_tables.count; i++)
        fprintf(out, "  stored twice: %s, because int8 is too coarse for the gather that reads it\n",
                rcc_table_name(arena, report->float_tables.items[i], NAME_WIDTH));
}

static int largest_first(const void *left, const void *right)
{
    const struct rcc_output_error *a = left, *b = right;
    if (a->error != b->error)
        return a->error > b->error ? -1 : 1;
    return strcmp(a->part ? a->part : a->output, b->part ? b->part : b->output);
}

static void print_output_errors(struct rcc_arena *arena, const struct rcc_calibration *calibration, FILE *out)
{
    size_t count = calibration->outputs.count;
    if (!count)
        return;
    struct rcc_output_error *errors = rcc_copy(arena, calibration->outputs.items, count, sizeof *errors);
    qsort(errors, count, sizeof *errors, largest_first);
    fprintf(out, "  error on %" PRId64 " sample%s, with a budget of %g:\n", calibration->judged_samples,
            calibration->judged_samples == 1 ? "" : "s", calibration->error_budget);
    for (size_t i = 0; i < count && i < NAMED_OUTPUTS; i++)
        fprintf(out, "    %.4f  %s\n", errors[i].error, rcc_output_part_text(arena, &errors[i]));
    if (count > NAMED_OUTPUTS)
        fprintf(out, "    and %zu more, with less\n", count - NAMED_OUTPUTS);
}

/* Of what the NPU really does, over all entry points. */
static double int8_share(const struct rcc_bundle *bundle)
{
    double macs = 0, int8_macs = 0;
    for (size_t i = 0; i < bundle->entry_notes.count; i++) {
        macs += (double)bundle->entry_notes.items[i].macs;
        int8_macs += (double)rcc_entry_int8_macs(bundle, i);
    }
    return macs > 0 ? int8_macs / macs : 0;
}

static void print_slower_entries(struct rcc_arena *arena, const struct rcc_compilation *compilation,
                                 FILE *out)
{
    for (size_t i = 0; i < compilation->quantization->slower.count; i++) {
        const struct rcc_slower_entry *entry = &compilation->quantization->slower.items[i];
        fputs("  fp16 would be faster", out);
        if (compilation->bundle->entries.count > 1)
            fprintf(out, " at %s", rcc_printable(arena, entry->name));
        fprintf(out, ": %.3g ms modelled without --quantize, against %.3g\n", entry->fp16_us / 1000,
                entry->int8_us / 1000);
    }
}

bool rcc_print_int8_summary(struct rcc_arena *arena, const struct rcc_compilation *compilation, FILE *out)
{
    const struct rcc_quantization *report = compilation->quantization;
    const rcc_kept_layers *unconverted = &compilation->unconverted;
    double share = int8_share(compilation->bundle);
    double percent = floor(share * 1000) / 10; /* so that 100% means all */
    if (!report && !unconverted->count && !compilation->implied_roundings && share == 0)
        return false;
    if (!report || (!report->weights && share > 0)) { /* the graph came quantised */
        fprintf(out, "int8: %.1f%% of the MACs\n", percent);
    } else if (report->calibration) {
        fprintf(out, "int8: %.1f%% of the MACs, in %zu of %zu layers\n", percent, report->int8_layers,
                report->int8_layers + report->kept.count);
        if (report->int8_layers)
            print_output_errors(arena, report->calibration, out);
        if (report->int8_layers && report->samples < FEW_SAMPLES)
            fputs("  with so few samples, other inputs can lose far more; try one with 'regcc check -i'\n",
                  out);
    } else {
        print_w8a8(arena, report, out);
    }
    if (compilation->implied_roundings)
        fprintf(out, "  %lld rounding%s added between the model's quantised layers; -O0 adds none\n",
                (long long)compilation->implied_roundings, compilation->implied_roundings == 1 ? "" : "s");
    if (report)
        print_float_layers(arena, report->kept.items, report->kept.count, out);
    print_float_layers(arena, unconverted->items, unconverted->count, out);
    if (report)
        print_slower_entries(arena, compilation, out);
    return true;
}
