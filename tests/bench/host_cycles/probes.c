/* The steps that tests/bench/host_cycles.sh traces, and the arithmetic that turns their cycles into tables.
 * `probes run` runs each step between two calls of trace_mark. `probes read` then reads the cycles of each
 * from standard input, in that order. A part's cost is the difference between a step with it and one without.
 * A second argument is a pattern, and keeps only the opcodes, row passes and whole steps whose names match.
 */
#include <math.h>
#include <regex.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/host/row_pass.h"
#include "runtime/host/curve_table.h"
#include "tests/support/map_steps.h"
#include "tests/support/typical_steps.h"

static bool is_running;
static bool is_filled; /* the probes bring their own data */

static regex_t wanted_names;

static bool is_wanted(const char *name)
{
    return !regexec(&wanted_names, name, 0, NULL, 0);
}

__attribute__((noinline)) static void trace_mark(void)
{
    __asm__ volatile("");
}

/* By doubling, as every instruction here is logged. Activations lie on both sides of 0. */
static void fill(const struct builder *b, size_t index)
{
    enum rcc_dtype dtype = b->operands[index].dtype;
    bool is_signed = rcc_find_row_pass(&b->step, &(struct rcc_row_pass){0});
    int64_t size = b->sizes[index], filled = rcc_min(size, 8 * rcc_dtypes[dtype].size);
    for (int64_t at = 0; at < filled / rcc_dtypes[dtype].size; at++)
        rcc_store_real(dtype, b->buffers[index], at,
                       (1.25 + 0.5 * (double)at) * (is_signed && at % 2 ? -1 : 1));
    for (; filled < size; filled *= 2)
        memcpy(b->buffers[index] + filled, b->buffers[index], (size_t)rcc_min(filled, size - filled));
}

static void run(const struct builder *b)
{
    for (size_t i = 0; i < b->step.operand_count; i++)
        if (!b->operands[i].is_written && !is_filled)
            fill(b, i);
    struct rcc_host_plan *plan = rcc_host_prepare(&b->step, RCC_HOST_ISA_BEST);
    rcc_host_tabulate(&plan, 1);
    void *workspace = malloc(rcc_host_workspace_size(plan, NULL));
    trace_mark();
    struct rcc_host_result result = rcc_host_run(plan, b->buffers, NULL, workspace);
    trace_mark();
    if (result.status)
        abort();
    free(workspace);
    rcc_host_plan_destroy(plan);
}

/* For each element. Ends the builder. */
static double cycles_of(struct builder *b)
{
    char line[32] = "";
    if (is_running)
        run(b);
    else if (!fgets(line, sizeof line, stdin))
        abort();
    double cycles = strtod(line, NULL);
    for (int d = 0; d < b->step.rank; d++)
        cycles /= (double)b->step.dims[d];
    build_end(b);
    return cycles;
}

struct side {
    int dtype;
    enum form form;
};

/* Loads `from`, negates it so that nothing fuses with the load, applies `opcodes` and stores. The second
 * source of each is the negated value, or `other` once that is loaded. */
struct probe {
    int64_t rows, cols;
    struct side from, other, to;
    int opcodes[4], count;
};

static double probe_cycles(struct probe p)
{
    struct builder *b = build_begin(2, (int64_t[]){p.rows, p.cols});
    int dtype = rcc_dtypes[p.from.dtype].is_float ? RCC_F32 : p.from.dtype == RCC_I64 ? RCC_I64 : RCC_I32;
    int value = build_op(b, RCC_HOST_NEG, dtype, build_load(b, operand(b, p.from.dtype, p.from.form)), 0);
    int second = value;
    for (int i = 0; i < p.count; i++) {
        int opcode = p.opcodes[i];
        if (opcode == RCC_HOST_LOAD) {
            second = build_load(b, operand(b, p.other.dtype, p.other.form));
        } else if (opcode == RCC_HOST_POSITION) {
            second = build(b, (struct rcc_instruction){.opcode = opcode, .dtype = dtype, .integer = 1});
        } else {
            int result = opcode == RCC_HOST_CAST ? p.other.dtype : dtype;
            value = build(b, (struct rcc_instruction){
                                 .opcode = opcode, .dtype = result, .sources = {value, second, second}});
        }
    }
    build_store(b, operand(b, p.to.dtype, p.to.form), value);
    return cycles_of(b);
}

/* Scalar code has long traces, and no need of many elements to hide the start of its loops. */
static struct probe plain(int dtype, bool is_scalar)
{
    int held = rcc_dtypes[dtype].is_float ? RCC_F32 : dtype == RCC_I64 ? RCC_I64 : RCC_I32;
    struct side side = {held, DENSE};
    return (struct probe){is_scalar ? 1 : 16, is_scalar ? 128 : 256, side, side, side, {0}, 0};
}

static struct probe with(struct probe p, int opcode)
{
    p.opcodes[p.count++] = opcode;
    return p;
}

static double added(struct probe p, int opcode)
{
    double without = probe_cycles(p);
    return probe_cycles(with(p, opcode)) - without;
}

/* What a value costs to make, as the second source of a maximum. */
static double source_cycles(struct probe p, int opcode)
{
    double without = probe_cycles(with(p, RCC_HOST_MAX));
    return probe_cycles(with(with(p, opcode), RCC_HOST_MAX)) - without;
}

static void print_row(const char *kind, const char *name, const double *cycles, size_t count)
{
    printf("%s(%s", kind, name);
    for (size_t i = 0; i < count; i++)
        printf(", %.2f", fmax(0, cycles[i]));
    printf(")\n");
}

static const char *upper(const char *name, char out[32])
{
    size_t i = 0;
    for (; name[i]; i++)
        out[i] = (char)(name[i] >= 'a' ? name[i] - 'a' + 'A' : name[i]);
    out[i] = 0;
    return out;
}

/* Integers are negated an element at a time, so their accesses are measured through a cast from f32. */
static double cast_cycles(struct probe p, struct side from, struct side to)
{
    struct builder *b = build_begin(2, (int64_t[]){p.rows, p.cols});
    int value = build_op(b, RCC_HOST_CAST, RCC_F32, build_load(b, operand(b, from.dtype, from.form)), 0);
    value = build_op(b, RCC_HOST_NEG, RCC_F32, value, 0);
    if (!rcc_dtypes[to.dtype].is_float)
        value = build_op(b, RCC_HOST_CAST, to.dtype, value, 0);
    build_store(b, operand(b, to.dtype, to.form), value);
    return cycles_of(b);
}

static void print_accesses(void)
{
    static const enum form forms[] = {CUBE, PACKED_ACROSS, STRIDED};
    enum { FORMS = RCC_COUNT(forms) };
    struct probe shapes[FORMS];
    double whole[FORMS], load[FORMS], negation[FORMS];
    for (size_t f = 0; f < FORMS; f++) {
        shapes[f] = plain(RCC_F32, forms[f] == STRIDED);
        whole[f] = probe_cycles(shapes[f]);
        load[f] = source_cycles(shapes[f], RCC_HOST_LOAD);
        negation[f] = added(shapes[f], RCC_HOST_NEG);
    }
    for (int dtype = 0; dtype < RCC_DTYPE_COUNT; dtype++) {
        double loads[FORMS], stores[FORMS], copies[FORMS];
        for (size_t f = 0; f < FORMS; f++) {
            struct probe p = shapes[f];
            struct side side = {dtype, forms[f]};
            loads[f] = cast_cycles(p, side, p.to) - whole[f] + load[f];
            stores[f] = cast_cycles(p, p.from, side) - load[f] - negation[f];
            copies[f] = cycles_of(
                build_typical(&(struct typical){"", sum, dtype, dtype, DENSE, forms[f], 1}, p.rows, p.cols));
        }
        char name[32];
        print_row("LOAD", upper(rcc_dtypes[dtype].name, name), loads, FORMS);
        print_row("STORE", name, stores, FORMS);
        print_row("COPY", name, copies, FORMS);
    }
}

static double each_cycles(int opcode, int dtype)
{
    bool is_float = rcc_dtypes[dtype].is_float;
    if (rcc_opcodes[opcode].domains == (is_float ? RCC_DOMAINS_INTEGER : RCC_DOMAINS_FLOAT) ||
        (opcode == RCC_HOST_BITS && dtype == RCC_I64))
        return 0;
    struct probe p = plain(dtype, !is_float);
    p.other.dtype = is_float ? RCC_F16 : RCC_I8;
    if (opcode == RCC_HOST_POSITION)
        return source_cycles(p, opcode);
    return added(is_float ? with(p, RCC_HOST_ABS) : p, opcode); /* a root needs a positive number */
}

/* Two shapes of as many elements tell the cost of a row from that of an element. */
static void row_cycles(int opcode, double *out_element, double *out_row)
{
    struct probe narrow = plain(RCC_F32, false), wide = narrow;
    wide.rows /= 4;
    wide.cols *= 4;
    double cycles[2];
    for (int i = 0; i < 2; i++) {
        struct probe p = i ? wide : narrow;
        bool reduces = rcc_opcodes[opcode].class == RCC_CLASS_REDUCE;
        double without = probe_cycles(reduces ? with(p, RCC_HOST_MAX) : p);
        cycles[i] = probe_cycles(reduces ? with(with(p, opcode), RCC_HOST_MAX) : with(p, opcode)) - without;
    }
    *out_row = fmax(0, (cycles[0] - cycles[1]) / (1 / (double)narrow.cols - 1 / (double)wide.cols));
    *out_element = cycles[1] - *out_row / (double)wide.cols;
}

static void print_opcodes(void)
{
    struct probe to_f16 = plain(RCC_F32, false);
    to_f16.to = (struct side){RCC_F16, CUBE};
    for (int opcode = 0; opcode < RCC_OPCODE_COUNT; opcode++) {
        int class = rcc_opcodes[opcode].class;
        if (class == RCC_CLASS_MEMORY || opcode == RCC_HOST_CONSTANT || opcode == RCC_HOST_TOP_PLACES)
            continue;
        char name[32];
        if (!is_wanted(upper(rcc_opcodes[opcode].name, name)))
            continue;
        double cycles[5] = {0};
        if (class == RCC_CLASS_ROW || class == RCC_CLASS_REDUCE)
            row_cycles(opcode, &cycles[0], &cycles[3]);
        else
            cycles[0] = each_cycles(opcode, RCC_F32);
        cycles[1] = each_cycles(opcode, RCC_I32);
        cycles[2] = each_cycles(opcode, RCC_I64);
        cycles[4] = cycles[0];
        if (class == RCC_CLASS_ROW || opcode == RCC_HOST_MUL)
            cycles[4] = added(to_f16, opcode) - cycles[3] / (double)to_f16.cols;
        print_row("OPCODE", name, cycles, RCC_COUNT(cycles));
    }
}

static void print_cases(void)
{
    struct probe p = plain(RCC_F32, false);
    p.other.form = CUBE;
    double without = probe_cycles(p), load = source_cycles(p, RCC_HOST_LOAD);
    double accumulate = probe_cycles(with(with(p, RCC_HOST_LOAD), RCC_HOST_ADD)) - without - load;
    print_row("CASE", "accumulate", &accumulate, 1);
    double widen = added(p, RCC_HOST_CAST);
    print_row("CASE", "widen", &widen, 1);
    double sums[2];
    for (int i = 0; i < 2; i++)
        sums[i] = cycles_of(build_typical(&(struct typical){"", sum, RCC_F32, RCC_F32, CUBE, CUBE, 2 + 4 * i},
                                          p.rows, p.cols));
    double term = (sums[1] - sums[0]) / 4, rest = sums[0] - 2 * term;
    print_row("CASE", "sum_term", &term, 1);
    print_row("CASE", "sum_rest", &rest, 1);
    p.other.dtype = RCC_I8;
    p.to = (struct side){RCC_I8, CUBE};
    without = cast_cycles(p, p.from, p.to);
    double quantise =
        probe_cycles(with(with(with(p, RCC_HOST_DIV), RCC_HOST_ROUND), RCC_HOST_CAST)) - without;
    print_row("CASE", "quantise", &quantise, 1);
    quantise =
        probe_cycles(with(with(with(with(p, RCC_HOST_DIV), RCC_HOST_ROUND), RCC_HOST_ADD), RCC_HOST_CAST)) -
        without;
    print_row("CASE", "quantise_with_zero", &quantise, 1);
}

static void print_case(const char *name, double cycles)
{
    print_row("CASE", name, &cycles, 1);
}

static int only_negate(struct builder *b, const struct typical *typical, int value)
{
    (void)typical;
    return build_op(b, RCC_HOST_NEG, RCC_F32, build_op(b, RCC_HOST_CAST, RCC_F32, value, 0), 0);
}

static int scale_and_negate(struct builder *b, const struct typical *typical, int value)
{
    return build_op(b, RCC_HOST_NEG, RCC_F32, scale_sums(b, typical, value), 0);
}

static int quantise_by_row(struct builder *b, const struct typical *typical, int value)
{
    value = with_load(b, RCC_HOST_DIV, only_negate(b, typical, value), RCC_F32, BY_ROW);
    return build_op(b, RCC_HOST_CAST, RCC_I8, build_op(b, RCC_HOST_ROUND, RCC_F32, value, 0), 0);
}

static int largest_of_row(struct builder *b, const struct typical *typical, int value)
{
    value = only_negate(b, typical, value);
    int size = typical->argument ? build_op(b, RCC_HOST_ABS, RCC_F32, value, 0) : value;
    return build_op(b, RCC_HOST_MAX, RCC_F32, value, build_op(b, RCC_HOST_ROW_MAX, RCC_F32, size, 0));
}

static double traced_cycles(struct typical typical)
{
    return cycles_of(build_typical(&typical, TRACED_ROWS, TRACED_COLS));
}

/* The fusions around a product in w8a8. */
static void print_w8a8_cases(void)
{
    if (!is_wanted("w8a8"))
        return;
    struct typical step = {"", only_negate, RCC_I32, RCC_F32, CUBE, DENSE, 0};
    double loaded = traced_cycles(step);
    step.program = scale_and_negate;
    double scaled = traced_cycles(step);
    print_case("dequantise", scaled - loaded);
    step.argument = RCC_HOST_SIGMOID;
    print_case("silu", traced_cycles(step) - scaled);
    step.argument = RCC_HOST_ERFC;
    print_case("gelu", traced_cycles(step) - scaled);
    double row_max, each_row;
    row_cycles(RCC_HOST_ROW_MAX, &row_max, &each_row);
    step = (struct typical){"", largest_of_row, RCC_F32, RCC_F32, DENSE, DENSE, false};
    double of_values = traced_cycles(step);
    step.argument = true;
    print_case("abs_max", row_max + traced_cycles(step) - of_values);
    struct probe p = plain(RCC_F32, false);
    p.cols = TRACED_COLS;
    double without = cast_cycles(p, p.from, (struct side){RCC_I8, CUBE});
    print_case("quantise_by_row",
               traced_cycles((struct typical){"", quantise_by_row, RCC_F32, RCC_I8, DENSE, CUBE, 0}) -
                   without);
}

/* Short runs tell the cost of a run, and three channels beside eight that of an atom. */
static void print_pixel_cases(void)
{
    const struct frame_step bytes = {RCC_U8, 1, 1, 1024, 8, 1, .is_packed = true};
    struct frame_step three = bytes, floats = bytes, ops = bytes, phases = bytes;
    three.channels = 3;
    double whole = cycles_of(build_frame_step(&bytes));
    double weave = (cycles_of(build_frame_step(&three)) - whole) / (1.0 / 3 - 1.0 / 8);
    print_case("weave", weave);
    print_case("channel_u8", whole - weave / 8);
    floats.dtype = RCC_F32;
    floats.has_planes = true;
    print_case("channel_float", cycles_of(build_frame_step(&floats)) - weave / 8);
    floats.channels = phases.channels = floats.phases = phases.phases = 2;
    print_case("channel_strided", cycles_of(build_frame_step(&floats)) - weave / 8);
    phases.height = 16;
    phases.width = 64;
    print_case("channel_run", (cycles_of(build_frame_step(&phases)) - whole) * 64);
    ops.op_count = 2;
    for (int i = 0; i < 2; i++) {
        ops.opcodes[0] = i ? RCC_HOST_DIV : RCC_HOST_MUL;
        ops.opcodes[1] = i ? RCC_HOST_DIV : RCC_HOST_ADD;
        print_case(i ? "channel_div" : "channel_op", (cycles_of(build_frame_step(&ops)) - whole) / 2);
    }
}

static void print_atom_cases(void)
{
    double copy = 8 * cycles_of(build_pool_step(RCC_F16, 1, 1, 512, 1, 2));
    double four = 8 * cycles_of(build_pool_step(RCC_F16, 1, 1, 512, 2, 2));
    double nine = 8 * cycles_of(build_pool_step(RCC_F16, 1, 1, 512, 3, 2)), view = (nine - four) / 5;
    print_case("copy_atom", copy);
    print_case("pick_view", view);
    print_case("pick_atom", four - 4 * view);
    print_case("pick_run", (8 * cycles_of(build_pool_step(RCC_F16, 2, 14, 18, 3, 2)) - nine) * 18);
}

/* Two lengths tell the cost of a table from that of its look-ups. */
static void print_i8_pixel_cases(void)
{
    struct frame_step bytes = {RCC_U8, 1, 1, 512, 3, 1, .is_packed = true, .gives_i8 = true}, floats = bytes;
    double few = cycles_of(build_frame_step(&bytes));
    bytes.width = 1024;
    print_case("look_up", 2 * cycles_of(build_frame_step(&bytes)) - few);
    floats.dtype = RCC_F32;
    floats.has_planes = true;
    print_case("channel_to_i8", cycles_of(build_frame_step(&floats)));
}

static void print_short_row_cases(void)
{
    double without = cycles_of(build_bins_step(16, 256, (int[]){RCC_HOST_ROW_SUM}, 1));
    print_case("softmax_down",
               cycles_of(build_bins_step(16, 256, (int[]){RCC_HOST_SOFTMAX, RCC_HOST_ROW_SUM}, 2)) - without);
    print_case("reduce_down",
               cycles_of(build_bins_step(16, 256, (int[]){RCC_HOST_ROW_MAX, RCC_HOST_ROW_SUM}, 2)) - without);
}

static void print_curve_case(void)
{
    struct side half = {RCC_F16, CUBE};
    if (is_wanted("half_curve"))
        print_case("half_curve",
                   probe_cycles((struct probe){128, 256, half, half, half, {RCC_HOST_ERFC}, 1}));
}

/* A form of row pass, as a whole step. The input is an f16 cube, an addend, or their sum. */
struct pass_probe {
    int opcode;
    bool has_half;
    struct side addend;
    bool has_addend, stores_input, stores_half, stores_float;
};

static double pass_cycles(struct pass_probe p, int64_t rows, int64_t cols)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, cols});
    int value = p.has_half ? build_load(b, operand(b, RCC_F16, CUBE)) : -1;
    if (p.has_addend)
        value = p.has_half ? with_load(b, RCC_HOST_ADD, value, p.addend.dtype, p.addend.form)
                           : build_load(b, operand(b, p.addend.dtype, p.addend.form));
    if (p.stores_input)
        build_store(b, operand(b, RCC_F32, DENSE), value);
    value = (p.opcode == RCC_HOST_SOFTMAX ? apply : affine_norm)(b, &(struct typical){.argument = p.opcode},
                                                                 value);
    if (p.stores_float)
        build_store(b, operand(b, RCC_F32, DENSE), value);
    if (p.stores_half)
        build_store(b, operand(b, RCC_F16, CUBE), value);
    return cycles_of(b);
}

/* Two shapes of as many elements tell the cost of a row, and a ragged one what its last elements add. */
static void print_pass_cases(const char *name, int opcode)
{
    enum { ROWS = 16, COLS = 512, FEW = 128 };
    if (!is_wanted(name))
        return;
    const struct pass_probe half = {opcode, true, {RCC_F32, DENSE}, .stores_half = true};
    struct pass_probe p = half;
    double wide = pass_cycles(p, ROWS, COLS), narrow = pass_cycles(p, ROWS * COLS / FEW, FEW);
    double row = (narrow - wide) / (1.0 / FEW - 1.0 / COLS), costs[10] = {wide - row / COLS, row};
    costs[2] = (pass_cycles(p, ROWS * COLS / FEW, FEW - 3) - narrow) * (FEW - 3);
    costs[3] = pass_cycles(p, 1, 4 * COLS) - wide;
    p.has_addend = true;
    costs[4] = pass_cycles(p, ROWS, COLS) - wide;
    p.has_half = false;
    costs[5] = pass_cycles(p, ROWS, COLS) - row / COLS;
    p.has_half = true;
    p.addend = opcode == RCC_HOST_SOFTMAX ? (struct side){RCC_F32, VECTOR} : (struct side){RCC_F16, CUBE};
    costs[6] = pass_cycles(p, ROWS, COLS) - wide;
    if (opcode != RCC_HOST_SOFTMAX) {
        p = half;
        p.stores_float = true;
        costs[7] = pass_cycles(p, ROWS, COLS) - wide;
        p.stores_half = false;
        costs[8] = wide + costs[7] - pass_cycles(p, ROWS, COLS);
        p = half;
        p.stores_input = true;
        costs[9] = pass_cycles(p, ROWS, COLS) - wide;
    }
    print_row("ROW_PASS", name, costs, RCC_COUNT(costs));
}

static void print_typical(void)
{
    for (size_t i = 0; i < RCC_COUNT(typical_steps); i++)
        if (is_wanted(typical_steps[i].name))
            printf("TYPICAL(\"%s\", %.2f)\n", typical_steps[i].name,
                   cycles_of(build_typical(&typical_steps[i], TRACED_ROWS, TRACED_COLS)));
}

static int scrambled(struct builder *b)
{
    int value = build_load(b, build_dense(b, RCC_F32)), from = b->instructions[value].operand;
    uint32_t state = 1;
    for (int64_t i = 0; i < b->sizes[from] / 4; i++)
        ((float *)b->buffers[from])[i] = (float)((state = state * 1664525 + 1013904223) >> 8);
    return value;
}

/* These three give the cycles of a whole step. With `wanted` 0, it only copies. */
static double top_cycles(int64_t rows, int64_t length, int64_t wanted)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, length});
    int value = build_op(b, RCC_HOST_NEG, RCC_F32, scrambled(b), 0);
    if (wanted)
        value = build(
            b, (struct rcc_instruction){
                   .opcode = RCC_HOST_TOP_PLACES, .dtype = RCC_I32, .sources = {value}, .integer = wanted});
    build_store(b, build_dense(b, wanted ? RCC_I32 : RCC_F32), value);
    return cycles_of(b) * (double)(rows * length);
}

/* The boxes lie side by side, so that each pair is compared along both axes and none is left out. */
static double suppress_cycles(int64_t length, int64_t wanted)
{
    struct builder *b = build_begin(2, (int64_t[]){1, length});
    int scores = scrambled(b),
        boxes = build_operand(b, (struct rcc_operand){.dtype = RCC_F32,
                                                      .layout = rcc_blocked_layout(1, 4, 4),
                                                      .row_step = {0, 1},
                                                      .index_col_step = 1,
                                                      .index_count = 4});
    for (int64_t i = 0; i < length; i++)
        memcpy(b->buffers[boxes] + 16 * i, (float[]){0, (float)i, 1, (float)i + 1}, 16);
    int places = build(b, (struct rcc_instruction){.opcode = RCC_HOST_SUPPRESS,
                                                   .dtype = RCC_I32,
                                                   .operand = boxes,
                                                   .sources = {scores, scores, scores},
                                                   .integer = wanted});
    build_store(b, build_dense(b, RCC_I32), places);
    return cycles_of(b) * (double)length;
}

static double scatter_cycles(int64_t length, bool is_each_placed)
{
    struct builder *b = build_begin(2, (int64_t[]){1, length});
    int value = scrambled(b), to = build_operand(b, build_dense(b, RCC_F32));
    int index = build(b, (struct rcc_instruction){
                             .opcode = RCC_HOST_POSITION, .dtype = RCC_I32, .integer = is_each_placed});
    b->operands[to].is_written = true;
    b->operands[to].index_count = length;
    build(b, (struct rcc_instruction){.opcode = RCC_HOST_SCATTER,
                                      .dtype = RCC_F32,
                                      .operand = to,
                                      .sources = {value, index},
                                      .integer = RCC_MERGE_ADD});
    return cycles_of(b) * (double)length;
}

static void print_place_cases(void)
{
    enum { LEVELS = 10, LENGTH = 1 << LEVELS, FEW = 32, ROWS = 16 };
    is_filled = true;
    double copy = top_cycles(1, LENGTH, 0), one = top_cycles(1, LENGTH, 1), few = top_cycles(1, LENGTH, FEW);
    double each = (one - copy) / LENGTH, level = (few - one) / (FEW - 1) / LEVELS;
    double short_rows = top_cycles(ROWS, FEW, 1),
           row = (short_rows - top_cycles(ROWS, FEW, 0)) / ROWS - FEW * each;
    print_row("OPCODE", "TOP_PLACES", (double[]){0, each, 0, row, 0}, 5);
    print_case("heap_level", level);
    double first = suppress_cycles(LENGTH, 1), some = suppress_cycles(LENGTH, FEW) - first,
           twice = suppress_cycles(LENGTH, 2 * FEW) - first, pair = (twice - 2 * some) / (FEW * FEW);
    print_case("box_scan", (first - copy) / LENGTH);
    print_case("box_kept", some / FEW - FEW * pair / 2 - LEVELS * level);
    print_case("box_pair", pair);
    double along = scatter_cycles(LENGTH, false);
    print_case("scatter_place", (scatter_cycles(LENGTH, true) - along) / LENGTH);
    print_case("merge_element", (along - copy) / LENGTH);
    is_filled = false;
}

int main(int argc, char **argv)
{
    is_running = argc > 1 && !strcmp(argv[1], "run");
    bool is_whole = argc <= 2 || !*argv[2];
    if (regcomp(&wanted_names, is_whole ? "." : argv[2], REG_EXTENDED | REG_NOSUB))
        return 1;
    if (is_whole)
        print_accesses();
    print_opcodes();
    if (is_whole) {
        print_cases();
        print_pixel_cases();
        print_atom_cases();
        print_i8_pixel_cases();
        print_short_row_cases();
        print_place_cases();
    }
    print_w8a8_cases();
    print_curve_case();
    print_pass_cases("softmax_pass", RCC_HOST_SOFTMAX);
    print_pass_cases("norm_pass", RCC_HOST_LAYERNORM);
    print_typical();
    return 0;
}
