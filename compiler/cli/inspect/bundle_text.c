#include "compiler/cli/inspect/bundle_text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/cli/common/regs_file.h"
#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "ir/base/numbers.h"
#include "ir/hw/regs.h"

enum { NODE_WIDTH = 26, OPERATION_WIDTH = 24, NAME_WIDTH = 40, TEXT_WIDTH = 90 };

static const char detail_indent[] = "        ";

struct page {
    struct rcc_arena *arena;
    const struct rcc_bundle *bundle;
    struct rcc_text_style style;
    FILE *out;
    struct rcc_table table;
};

#define TEXT(page, ...) rcc_format((page)->arena, __VA_ARGS__)
#define ADD_ROW(page, ...) RCC_PUSH((page)->arena, &(page)->table.rows, (struct rcc_table_row){__VA_ARGS__})

/* Prints the rows so far, with their columns aligned as given. */
static void flush(struct page *p, const char *alignment)
{
    p->table.alignment = alignment;
    p->table.context = p->bundle;
    rcc_table_print(&p->table, p->style.colour, p->out);
    p->table.rows.count = 0;
}

static const char *name_text(struct page *p, uint32_t name, int width)
{
    return rcc_table_name(p->arena, rcc_bundle_name(p->bundle, name), width);
}

static const char *count_text(struct page *p, int64_t count, const char *noun)
{
    return TEXT(p, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

/* `units` has four entries, each `step` times the one before. */
static const char *scaled_text(struct page *p, double value, double step, const char *const *units)
{
    int unit = 0;
    for (; unit < 3 && value >= step; unit++)
        value /= step;
    return TEXT(p, "%.*f %s", unit ? 1 : 0, value, units[unit]);
}

static const char *bytes_text(struct page *p, double bytes)
{
    return scaled_text(p, bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB"});
}

static const char *time_text(struct page *p, double us)
{
    return us < 10000 ? TEXT(p, "%.1f us", us) : TEXT(p, "%.1f ms", us / 1000);
}

static void add_bundle_summary(struct page *p)
{
    static const char *const drivers[] = {
        [RCC_TARGET_RKNPU] = "rknpu", [RCC_TARGET_ROCKET] = "rocket", [RCC_TARGET_ANY] = "rknpu and rocket"};
    ADD_ROW(p, .ink = RCC_BOLD,
            .line = TEXT(p, "bundle for %s: %s of weights, %s of commands", drivers[p->bundle->target],
                         bytes_text(p, (double)rcc_bundle_weight_bytes(p->bundle)),
                         bytes_text(p, (double)rcc_bundle_command_bytes(p->bundle))));
}

static void add_step_summary(struct page *p, size_t index)
{
    const char *first = NULL;
    int64_t others = 0;
    RCC_EACH (i, p->bundle->entries.items[index].inputs) {
        if (!rcc_is_steady_input(p->bundle, i))
            continue;
        others += first != NULL;
        first = first ? first : name_text(p, p->bundle->tensors.items[i].name, NAME_WIDTH);
    }
    if (rcc_steady_stages(p->bundle, index))
        ADD_ROW(p, .indent = 2,
                .line =
                    TEXT(p, "%s for each further run while %s %s",
                         time_text(p, rcc_entry_step_us(p->bundle, index)), first,
                         others ? TEXT(p, "and %s keep their values", count_text(p, others, "other input"))
                                : "keeps its value"));
}

static void add_entry_summary(struct page *p, size_t index)
{
    const struct rcc_entry_record *entry = &p->bundle->entries.items[index];
    const struct rcc_entry_note *note = RCC_NOTE_OF(p->bundle, entry_notes, index);
    struct rcc_entry_counts counts = rcc_entry_counts(p->bundle, entry);
    const char *derived = counts.derived_tasks ? TEXT(p, " (%" PRId64 " derived)", counts.derived_tasks) : "";
    ADD_ROW(p, .ink = RCC_BOLD,
            .line = TEXT(p, "entry %s: %s, %s, %s%s, %s", name_text(p, entry->name, NAME_WIDTH),
                         count_text(p, counts.stages, "stage"), count_text(p, counts.submits, "job"),
                         count_text(p, counts.tasks, "task"), derived,
                         count_text(p, counts.host_steps, "host step")));
    if (!note)
        return;
    const char *macs =
        scaled_text(p, (double)note->macs, 1000, (const char *const[]){"MACs", "k MACs", "M MACs", "G MACs"});
    if (note->macs) /* rounded down, so that 100% means all */
        macs =
            TEXT(p, "%s, %.0f%% on the NPU", macs, floor((double)note->npu_macs / (double)note->macs * 100));
    int64_t int8_macs = rcc_entry_int8_macs(p->bundle, index);
    if (note->macs && int8_macs)
        macs = TEXT(p, "%s, %.0f%% in int8", macs, floor((double)int8_macs / (double)note->macs * 100));
    ADD_ROW(p, .indent = 2,
            .line = TEXT(p, "%s; %s of DRAM traffic; %s of scratch; %s modelled", macs,
                         bytes_text(p, (double)note->dram_bytes), bytes_text(p, (double)note->scratch_bytes),
                         time_text(p, note->modelled_us)));
    add_step_summary(p, index);
}

static void print_buffers(struct page *p)
{
    for (size_t i = 0; i < p->bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &p->bundle->buffers.items[i];
        if (buffer->size)
            ADD_ROW(p, .indent = 2,
                    .cells = {TEXT(p, "buffer%zu", i), rcc_buffer_kind_names[buffer->kind],
                              bytes_text(p, (double)buffer->size)});
    }
    flush(p, "llr");
}

static void add_tensors(struct page *p, const char *role, struct rcc_span span)
{
    RCC_EACH (i, span) {
        const struct rcc_tensor_record *tensor = &p->bundle->tensors.items[i];
        struct rcc_shape shape = {.rank = (int)tensor->rank};
        memcpy(shape.dims, tensor->dims, sizeof shape.dims);
        ADD_ROW(p, .indent = 2,
                .cells = {rcc_is_steady_input(p->bundle, i) ? "steady input" : role,
                          name_text(p, tensor->name, NAME_WIDTH),
                          TEXT(p, "%s", rcc_type_text(tensor->dtype, &shape).text),
                          TEXT(p, "buffer%" PRIu32 "+%" PRId64, tensor->buffer, tensor->offset)});
    }
}

static const char *places_text(struct page *p, uint32_t mask)
{
    static const char *const cores[] = {"",       "core 0",    "core 1",    "cores 0,1",
                                        "core 2", "cores 0,2", "cores 1,2", "cores 0,1,2"};
    uint32_t host = 1U << RCC_HOST;
    return TEXT(p, "%s%s%s", mask & host ? "host" : "", mask > host ? " and " : "", cores[mask % host]);
}

/* A line for each pair of a source and its destinations. */
static void add_transfers(struct page *p, struct rcc_span span)
{
    struct {
        double bytes;
        int64_t regions;
    } routes[RCC_HOST + 1][2 << RCC_HOST] = {0};
    RCC_EACH (i, span) {
        const struct rcc_transfer *transfer = &p->bundle->transfers.items[i];
        routes[transfer->from][transfer->to].bytes +=
            (double)transfer->region.length * (double)transfer->region.count;
        routes[transfer->from][transfer->to].regions++;
    }
    for (uint32_t from = 0; from < RCC_COUNT(routes); from++) {
        for (uint32_t to = 0; to < RCC_COUNT(routes[0]); to++) {
            if (!routes[from][to].regions)
                continue;
            ADD_ROW(p, .indent = 2, .ink = RCC_FAINT,
                    .line = TEXT(p, "sync %s -> %s: %s in %s", places_text(p, 1U << from),
                                 to ? places_text(p, to) : "memory", bytes_text(p, routes[from][to].bytes),
                                 count_text(p, routes[from][to].regions, "region")));
        }
    }
}

static void print_relocation(const struct rcc_relocation *relocation, uint64_t word, const char *indent,
                             FILE *out)
{
    fprintf(out, "%s%016" PRIx64 "  # %-26s buffer%" PRIu32 "+%" PRIu32 ", %s within %" PRIu32 " bytes\n",
            indent, word, rcc_reg_name(rcc_word_reg(word)), relocation->buffer, relocation->offset,
            relocation->access & RCC_WRITES ? "writes" : "reads", relocation->extent);
}

static void print_task_words(const struct rcc_bundle *bundle, const struct rcc_task_record *task,
                             const char *indent, FILE *out)
{
    RCC_EACH (w, task->body) {
        const struct rcc_relocation *relocation = NULL;
        RCC_EACH (r, task->relocations)
            if (bundle->relocations.items[r].word == w - task->body.first)
                relocation = &bundle->relocations.items[r];
        if (relocation)
            print_relocation(relocation, bundle->words.items[w], indent, out);
        else
            rcc_print_words(out, indent, &bundle->words.items[w], 1);
    }
    uint64_t trailer[RCC_TRAILER_WORDS];
    rcc_trailer(trailer, task->enable, 0, 0);
    rcc_print_words(out, indent, trailer, RCC_TRAILER_WORDS);
}

static void print_task_detail(const void *bundle, const void *task, FILE *out)
{
    print_task_words(bundle, task, detail_indent, out);
}

static void print_step_detail(const void *bundle, const void *record, FILE *out)
{
    struct rcc_host_step step = rcc_bundle_step(bundle, record);
    rcc_host_step_print(&step, detail_indent, out);
}

enum { TASK, NODE, OPERATION, TILE, AT, LAYOUTS, BANKS, REUSE, GRADE, MODELLED };

static void add_task_heading(struct page *p)
{
    struct rcc_table_row row = {.indent = 4,
                                .ink = RCC_FAINT,
                                .cells = {"task", "node", "operation", "tile", "at", "layouts", "banks",
                                          "reuse", "grade", "modelled"}};
    if (!p->bundle->task_notes.count)
        row.cells[NODE] = row.cells[OPERATION] = row.cells[TILE] = row.cells[AT] = row.cells[LAYOUTS] =
            row.cells[GRADE] = NULL;
    RCC_PUSH(p->arena, &p->table.rows, row);
}

static void fill_from_note(struct page *p, const struct rcc_task_note *note, struct rcc_table_row *row)
{
    row->ink = note->grade == RCC_MEASURED ? RCC_PLAIN : RCC_YELLOW;
    row->cells[NODE] = name_text(p, note->node, NODE_WIDTH);
    row->cells[OPERATION] = name_text(p, note->operation, OPERATION_WIDTH);
    row->cells[TILE] = note->k ? TEXT(p, "%" PRIu32 "x%" PRIu32 "x%" PRIu32, note->m, note->k, note->n)
                               : TEXT(p, "%" PRIu32 "x%" PRIu32, note->m, note->n);
    row->cells[AT] =
        note->k ? TEXT(p, "%" PRId64 ",%" PRId64 ",%" PRId64, note->first_row, note->first_k, note->first_col)
                : TEXT(p, "%" PRId64 ",%" PRId64, note->first_row, note->first_col);
    row->cells[LAYOUTS] = name_text(p, note->layouts, NODE_WIDTH);
    row->cells[GRADE] = rcc_grade_names[note->grade];
}

static const char *map_text(struct page *p, const int64_t *dims)
{
    return TEXT(p, "%" PRId64 "x%" PRId64 "x%" PRId64, dims[0], dims[1], dims[2]);
}

static void add_task(struct page *p, uint32_t index)
{
    static const char *const reuses[] = {"-", "data", "weights", "both"};
    const struct rcc_task_record *task = &p->bundle->tasks.items[index];
    const struct rcc_task_note *note = RCC_NOTE_OF(p->bundle, task_notes, index);
    struct rcc_cbuf_use cbuf = rcc_cbuf_use(p->bundle, task);
    struct rcc_table_row row = {
        .indent = 4, .print_detail = p->style.registers ? print_task_detail : NULL, .item = task};
    row.cells[TASK] = TEXT(p, "%" PRIu32, index);
    row.cells[BANKS] = cbuf.is_used ? TEXT(p, "%dd+%dw", cbuf.data_banks, cbuf.weight_banks) : "-";
    row.cells[REUSE] = reuses[cbuf.data_reuse + 2 * cbuf.weight_reuse];
    row.cells[MODELLED] = time_text(p, task->modelled_us);
    if (note)
        fill_from_note(p, note, &row);
    struct rcc_conv_tile tile;
    if (rcc_conv_tile(p->bundle, index, &tile))
        row.cells[TILE] = TEXT(p, "%s>%s", map_text(p, tile.input), map_text(p, tile.output));
    RCC_PUSH(p->arena, &p->table.rows, row);
}

static void add_job(struct page *p, uint32_t index)
{
    const struct rcc_job_record *job = &p->bundle->jobs.items[index];
    ADD_ROW(p, .indent = 2, .ink = RCC_CYAN,
            .line = TEXT(p, "core %" PRIu32 ": job %" PRIu32 ", %s%s, ping-pong %s", job->core, index,
                         count_text(p, job->tasks.count, "task"), job->tasks.count > 1 ? " chained" : "",
                         job->ping_pong ? "on" : "off"));
    RCC_EACH (t, job->tasks)
        add_task(p, t);
}

static void add_step(struct page *p, const struct rcc_step_record *record, const struct rcc_step_note *note)
{
    struct rcc_host_step step = rcc_bundle_step(p->bundle, record);
    char summary[NAME_WIDTH + 8];
    rcc_host_step_summarise(&step, summary, sizeof summary);
    const char *shape = "";
    for (int d = 0; d < step.rank; d++)
        shape = TEXT(p, "%s%s%" PRId64, shape, d ? "x" : "", step.dims[d]);
    bool lists_nodes = note && *rcc_bundle_name(p->bundle, note->nodes);
    ADD_ROW(p, .indent = 2, .ink = RCC_CYAN,
            .line = TEXT(p, "host: %s over %s, for %s%s", summary, shape,
                         name_text(p, lists_nodes ? note->nodes : record->name, NAME_WIDTH),
                         note ? TEXT(p, "; %s", time_text(p, note->modelled_us)) : ""));
    if (note && *rcc_bundle_name(p->bundle, note->reason))
        ADD_ROW(p, .indent = 8,
                .line =
                    TEXT(p, "why: %s", rcc_printable(p->arena, rcc_bundle_name(p->bundle, note->reason))));
    struct rcc_table_row *last = &p->table.rows.items[p->table.rows.count - 1];
    last->print_detail = p->style.registers ? print_step_detail : NULL;
    last->item = record;
}

static void add_stage(struct page *p, uint32_t index, uint32_t number)
{
    const struct rcc_stage_record *stage = &p->bundle->stages.items[index];
    const struct rcc_stage_note *note = RCC_NOTE_OF(p->bundle, stage_notes, index);
    const char *title =
        stage->jobs.count || stage->steps.count ? TEXT(p, "stage %" PRIu32, number) : "finish";
    ADD_ROW(p, .line = "");
    ADD_ROW(p, .ink = RCC_BOLD,
            .line = note ? TEXT(p, "%s: %s modelled", title, time_text(p, note->modelled_us)) : title);
    add_transfers(p, stage->transfers);
    RCC_EACH (s, stage->steps)
        add_step(p, &p->bundle->steps.items[s], RCC_NOTE_OF(p->bundle, step_notes, s));
    if (stage->jobs.count)
        add_task_heading(p);
    RCC_EACH (j, stage->jobs)
        add_job(p, j);
}

static void print_entry(struct page *p, size_t index)
{
    const struct rcc_entry_record *entry = &p->bundle->entries.items[index];
    ADD_ROW(p, .line = "");
    add_entry_summary(p, index);
    add_tensors(p, "input", entry->inputs);
    add_tensors(p, "output", entry->outputs);
    flush(p, "llll");
    RCC_EACH (s, entry->stages)
        add_stage(p, s, s - entry->stages.first);
    flush(p, "rllrllrllr");
}

void rcc_bundle_print(struct rcc_arena *arena, const struct rcc_bundle *bundle, struct rcc_text_style style,
                      FILE *out)
{
    struct page p = {.arena = arena, .bundle = bundle, .style = style, .out = out};
    add_bundle_summary(&p);
    print_buffers(&p);
    if (bundle->setup_steps.count) {
        ADD_ROW(&p, .line = "");
        ADD_ROW(&p, .ink = RCC_BOLD, .line = "at load");
    }
    for (size_t i = 0; i < bundle->setup_steps.count; i++)
        add_step(&p, &bundle->setup_steps.items[i], NULL);
    flush(&p, "");
    for (size_t i = 0; i < bundle->entries.count; i++)
        print_entry(&p, i);
}

void rcc_bundle_print_summary(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct page p = {.arena = arena, .bundle = bundle, .out = out};
    add_bundle_summary(&p);
    for (size_t i = 0; i < bundle->entries.count; i++)
        add_entry_summary(&p, i);
    flush(&p, "");
}

void rcc_bundle_print_words(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out)
{
    struct page p = {.arena = arena, .bundle = bundle};
    for (size_t t = 0; t < bundle->tasks.count; t++) {
        const struct rcc_task_note *note = RCC_NOTE_OF(bundle, task_notes, t);
        fprintf(out, "%s# task %zu%s%s\n", t ? "\n" : "", t, note ? ": " : "",
                note ? name_text(&p, note->node, TEXT_WIDTH) : "");
        print_task_words(bundle, &bundle->tasks.items[t], "", out);
    }
}
