/* The cost of host steps on the board's Cortex-A76, from the cycles in host_cycles.def. */
#include <math.h>

#include "compiler/cost/cost.h"
#include "ir/host/bounds.h"
#include "ir/host/half_curve.h"
#include "ir/host/map_pass.h"
#include "ir/host/row_pass.h"

enum access { ALONG_ROWS, ACROSS_ROWS, SCATTERED, ACCESS_COUNT };

struct opcode_cycles {
    double each[RCC_DOMAIN_I64 + 1], row, in_store;
};

struct row_pass_cycles {
    double from_half;       /* for each element, from f16 to f16 */
    double row, ragged_row; /* for each row, and more if it ends inside an atom */
    double lone;            /* more for each element of a row that is in no strip */
    double float_addend;    /* more, as are the last four */
    double from_float;      /* in place of from_half */
    double light_addend;    /* a softmax's is the same in every row, and a norm's is f16 */
    double float_store, half_store, input_store;
};

static const struct {
    double load[RCC_DTYPE_COUNT][ACCESS_COUNT], store[RCC_DTYPE_COUNT][ACCESS_COUNT];
    double copy[RCC_DTYPE_COUNT][ACCESS_COUNT];
    struct opcode_cycles opcodes[RCC_OPCODE_COUNT];
    double accumulate, quantise,
        quantise_with_zero;             /* what these add to the load or the store that they fuse with */
    double quantise_by_row, dequantise; /* likewise, with one scale for each row */
    double abs_max;                     /* a row maximum with its absolute value */
    double silu, gelu;                  /* with a product that follows */
    double widen;                       /* a cast from a float to f32 */
    double sum_term, sum_rest;          /* of a step that only sums, in one pass */
    double softmax_down, reduce_down;   /* where rows are short */
    /* Of map passes. A channel costs for each element by its source, the rest for each atom or run. */
    double channel_u8, channel_float, channel_strided, channel_op, channel_div, weave, channel_run;
    double look_up, channel_to_i8; /* an i8 element from a byte, and from a float */
    double half_curve;             /* an f16 through a table, with its load and store */
    double copy_atom, pick_atom, pick_view, pick_run;
    double heap_level;                   /* for each level of a heap that a place is taken from */
    double box_scan, box_kept, box_pair; /* for each score, each box that is read, and each pair compared */
    double scatter_place, merge_element;
    struct row_pass_cycles softmax_pass, norm_pass;
} cycles = {
#define LOAD(dtype, ...) .load[RCC_##dtype] = {__VA_ARGS__},
#define STORE(dtype, ...) .store[RCC_##dtype] = {__VA_ARGS__},
#define COPY(dtype, ...) .copy[RCC_##dtype] = {__VA_ARGS__},
#define OPCODE(id, f32, i32, i64, row, in_store) .opcodes[RCC_HOST_##id] = {{f32, i32, i64}, row, in_store},
#define ROW_PASS(name, ...) .name = {__VA_ARGS__},
#define CASE(name, value) .name = (value),
#include "compiler/cost/host_cycles.def"
};

/* The elements times instructions that the runtime gives a thread at a time. */
enum { THREAD_WORK = 1 << 16 };

/* An f16 store takes over at most this many instructions: a product with its bias, and one more. */
enum { MOST_IN_STORE = 3 };

enum { MOST_ADDENDS = 32 }; /* that the runtime sums in one pass */

struct effort {
    double cycles;
    double read_bytes, written_bytes;
    double work; /* as in THREAD_WORK */
};

/* The cycles count no cache misses, so a thread is also held to the speed of a memcpy of as many bytes. */
static struct rcc_step_cost effort_cost(const struct rcc_machine *machine, struct effort effort)
{
    double threads = fmax(1, fmin(machine->host_threads, floor(effort.work / THREAD_WORK)));
    double copied = fmax(effort.cycles * RCC_MEMCPY_BYTES_PER_US / RCC_HOST_MHZ,
                         (effort.read_bytes + effort.written_bytes) / 2);
    double memory_us = rcc_memory_us(machine, effort.read_bytes, effort.written_bytes);
    return (struct rcc_step_cost){effort.cycles, memory_us,
                                  machine->host_step_us + (threads > 1 ? machine->thread_wake_us : 0) +
                                      fmax(copied / machine->memcpy_bytes_per_us / threads, memory_us)};
}

static bool sums_in_one_pass(enum rcc_dtype dtype, int64_t terms)
{
    return (dtype == RCC_F32 || dtype == RCC_I32) && terms >= 2 && terms <= MOST_ADDENDS;
}

static const struct row_pass_cycles *row_pass_prices(int opcode)
{
    return opcode == RCC_HOST_SOFTMAX ? &cycles.softmax_pass : &cycles.norm_pass;
}

/* What a row pass costs for each element because of its shape. It takes rows in strips of four. */
static double row_shape_cycles(const struct row_pass_cycles *prices, double rows, double cols)
{
    return (prices->row + (fmod(cols, 8) ? prices->ragged_row : 0)) / cols +
           prices->lone * fmod(rows, 4) / rows;
}

double rcc_host_pass_us(const struct rcc_machine *machine, struct rcc_host_pass pass)
{
    const struct opcode_cycles *op = &cycles.opcodes[pass.opcode];
    double elements = pass.rows * pass.cols, terms = (double)pass.terms, repeats = (double)pass.repeats;
    double each = terms * cycles.load[pass.from][ALONG_ROWS] + (terms - 1) * cycles.accumulate +
                  repeats * (pass.to == RCC_F16 ? op->in_store : op->each[RCC_DOMAIN_F32]) +
                  cycles.store[pass.to][ALONG_ROWS];
    if (pass.rows > 1 && !pass.repeats && sums_in_one_pass(pass.from, pass.terms))
        each = cycles.sum_rest + terms * cycles.sum_term;
    if (pass.terms == 1 && !pass.repeats && pass.from == pass.to)
        each = cycles.copy[pass.to][ALONG_ROWS];
    double each_row = repeats * op->row;
    if (rcc_opcodes[pass.opcode].class == RCC_CLASS_ROW && pass.terms == 1 && pass.repeats == 1 &&
        pass.to == RCC_F16 && pass.cols >= RCC_LEAST_PASS_COLS && pass.cols <= RCC_MOST_PASS_COLS) {
        const struct row_pass_cycles *prices = row_pass_prices(pass.opcode);
        each = (pass.from == RCC_F16 ? prices->from_half
                                     : cycles.load[pass.from][ALONG_ROWS] + prices->from_float) +
               row_shape_cycles(prices, pass.rows, pass.cols);
        each_row = 0;
    }
    return effort_cost(machine,
                       (struct effort){elements * each + pass.rows * each_row,
                                       elements * terms * rcc_dtypes[pass.from].size,
                                       elements * rcc_dtypes[pass.to].size, elements * (2 * terms + repeats)})
        .total_us;
}

/* Sets of dimensions have a bit for each. */
static unsigned moving_dims(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    unsigned dims = 0;
    for (int d = 0; d < step->rank; d++)
        if (step->dims[d] > 1 && (operand->row_step[d] || operand->col_step[d]))
            dims |= 1U << d;
    return dims;
}

static unsigned row_dim(const struct rcc_host_step *step)
{
    return 1U << (step->rank - 1);
}

static double elements_in(const struct rcc_host_step *step, unsigned dims)
{
    double elements = 1;
    for (int d = 0; d < step->rank; d++)
        if (dims >> d & 1)
            elements *= (double)step->dims[d];
    return elements;
}

/* A value is computed once if it is the same in every row, and once a row if it is the same along one. */
static double evaluations(const struct rcc_host_step *step, unsigned dims)
{
    unsigned row = 1U << (step->rank - 1);
    return elements_in(step, dims & ~row ? dims | (row - 1) : dims);
}

static enum access access_of(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    unsigned dims = moving_dims(step, operand);
    int long_dim = rcc_step_long_dim(step);
    if (long_dim >= 0 && operand->col_step[long_dim] == 1 && !operand->row_step[long_dim])
        return ALONG_ROWS;
    if (long_dim >= 0 && dims >> long_dim & 1)
        return operand->col_step[step->rank - 1] == 1 && step->dims[step->rank - 1] % 8 == 0 ? ACROSS_ROWS
                                                                                             : SCATTERED;
    for (int d = step->rank - 1; d >= 0; d--)
        if (dims >> d & 1 && operand->col_step[d] == 1 && !operand->row_step[d])
            return dims >> d == 1 ? ALONG_ROWS : ACROSS_ROWS;
    return SCATTERED;
}

/* The caller's thread clears alone, and a clear moves half the bytes that a copy does. */
static double clears_us(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    double bytes = 0;
    for (size_t i = 0; i < step->clear_count; i++)
        bytes += (double)(step->clears[i].length * step->clears[i].count);
    return bytes / 2 / machine->memcpy_bytes_per_us;
}

/* Each value of a step, and the fusions of runtime/host/fuse.c that change its cost most. */
struct value {
    unsigned worked_dims, dims;
    int uses;
    double cycles; /* for each evaluation */
    bool is_in_row_pass;
    bool is_fused; /* of a product or a sum: it has taken over another, or been taken */
};

/* Source `number` of instruction `user`, if it has this opcode and no other user; otherwise -1. */
static int own_source(const struct rcc_host_step *step, const struct value *values, int user, int number,
                      int opcode)
{
    int source = user < 0 ? -1 : step->instructions[user].sources[number];
    bool is_own = source >= 0 && values[source].uses == 1 && !values[source].is_in_row_pass;
    return is_own && step->instructions[source].opcode == opcode ? source : -1;
}

/* The same for a product that is still a pass of its own. */
static int own_product(const struct rcc_host_step *step, const struct value *values, int user, int number)
{
    int product = own_source(step, values, user, number, RCC_HOST_MUL);
    return product >= 0 && !values[product].is_fused && values[product].dims == values[user].dims ? product
                                                                                                  : -1;
}

static void set_fused(struct value *values, int at, double price)
{
    values[at].cycles = price;
    values[at].is_fused = true;
}

/* The only user of a value, if it has this opcode and as many elements; otherwise -1. */
static int own_user(const struct rcc_host_step *step, const struct value *values, int at, int opcode,
                    int sources)
{
    for (int user = at + 1; user < (int)step->instruction_count; user++)
        for (int s = 0; s < sources && step->instructions[user].opcode == opcode; s++)
            if (step->instructions[user].sources[s] == at && values[at].uses == 1 && !values[user].is_fused &&
                !values[user].is_in_row_pass && values[user].dims == values[at].dims)
                return user;
    return -1;
}

static bool fuse_dequantise(const struct rcc_host_step *step, struct value *values, int at)
{
    const struct rcc_instruction *all = step->instructions;
    int inner = own_product(step, values, at, 0);
    int load = own_source(step, values, own_source(step, values, inner, 0, RCC_HOST_CAST), 0, RCC_HOST_LOAD);
    if (load < 0 || step->operands[all[load].operand].dtype != RCC_I32 ||
        values[load].dims != values[at].dims || values[all[at].sources[1]].dims & row_dim(step) ||
        (step->rank > 1 && values[all[inner].sources[1]].dims & row_dim(step) >> 1))
        return false;
    set_fused(values, inner, 0);
    set_fused(values, at, cycles.dequantise);
    int bias = own_user(step, values, at, RCC_HOST_ADD, 2);
    if (bias >= 0)
        set_fused(values, bias, 0);
    return true;
}

static bool is_product_with(const struct rcc_host_step *step, int at, float number)
{
    const struct rcc_instruction *factor =
        at < 0 ? NULL : &step->instructions[step->instructions[at].sources[1]];
    return factor && factor->opcode == RCC_HOST_CONSTANT && factor->real == number;
}

static void fuse_gate(const struct rcc_host_step *step, struct value *values, int at)
{
    const struct rcc_instruction *all = step->instructions;
    int sigmoid = own_source(step, values, at, 1, RCC_HOST_SIGMOID), half = own_product(step, values, at, 1);
    int erfc = own_source(step, values, half, 0, RCC_HOST_ERFC), scaled = own_product(step, values, erfc, 0);
    if (own_user(step, values, at, RCC_HOST_ADD, 2) >= 0)
        return;
    if (sigmoid >= 0 && all[sigmoid].sources[0] == all[at].sources[0]) {
        set_fused(values, sigmoid, cycles.silu);
    } else if (is_product_with(step, scaled, (float)-M_SQRT1_2) && is_product_with(step, half, 0.5F) &&
               all[scaled].sources[0] == all[at].sources[0]) {
        set_fused(values, scaled, 0);
        set_fused(values, erfc, cycles.gelu);
        set_fused(values, half, 0);
    } else {
        return;
    }
    set_fused(values, at, 0);
    int next = own_user(step, values, at, RCC_HOST_MUL, 1);
    if (next >= 0 && own_user(step, values, next, RCC_HOST_ADD, 2) < 0)
        set_fused(values, next, 0);
}

static void fuse_into_f16_store(const struct rcc_host_step *step, struct value *values, int at)
{
    for (int taken = 0; taken < MOST_IN_STORE && values[at].uses == 1 && !values[at].is_in_row_pass;
         taken++) {
        const struct rcc_instruction *instruction = &step->instructions[at];
        bool is_row_op = rcc_opcodes[instruction->opcode].class == RCC_CLASS_ROW;
        int side = instruction->opcode == RCC_HOST_ADD && own_source(step, values, at, 0, RCC_HOST_MUL) < 0;
        int inner = own_source(step, values, at, side, RCC_HOST_MUL);
        int product = instruction->opcode == RCC_HOST_MUL   ? at
                      : instruction->opcode == RCC_HOST_ADD ? inner
                                                            : -1;
        if (!taken && product >= 0 && fuse_dequantise(step, values, product))
            return;
        if (instruction->opcode == RCC_HOST_MUL || is_row_op)
            values[at].cycles = cycles.opcodes[instruction->opcode].in_store;
        else if (instruction->opcode == RCC_HOST_ADD && !taken && inner >= 0)
            values[at].cycles = cycles.opcodes[RCC_HOST_MUL].in_store;
        else
            return;
        values[at].is_fused = true;
        if (is_row_op)
            return;
        at = instruction->sources[side];
    }
}

static void fuse_store(const struct rcc_host_step *step, struct value *values, int at)
{
    const struct rcc_operand *to = &step->operands[step->instructions[at].operand];
    int cast = own_source(step, values, at, 0, RCC_HOST_CAST), user = at;
    if (cast >= 0 && step->instructions[cast].dtype == to->dtype) {
        values[cast].cycles = 0;
        user = cast;
    }
    int load = own_source(step, values, user, 0, RCC_HOST_LOAD);
    int zero = to->dtype == RCC_I8 ? own_source(step, values, user, 0, RCC_HOST_ADD) : -1;
    int round = own_source(step, values, zero < 0 ? user : zero, 0, RCC_HOST_ROUND);
    int quotient = own_source(step, values, round, 0, RCC_HOST_DIV);
    const struct rcc_operand *from = load < 0 ? NULL : &step->operands[step->instructions[load].operand];
    if (from && values[load].dims == values[at].dims) {
        /* A conversion on the way is as slow as the slower of its halves. */
        const double *copy = cycles.copy[to->dtype];
        values[at].cycles = from->dtype == to->dtype
                                ? fmax(copy[access_of(step, from)], copy[access_of(step, to)])
                                : fmax(values[at].cycles, values[load].cycles);
        values[load].cycles = 0;
    } else if (to->dtype == RCC_F16) {
        fuse_into_f16_store(step, values, step->instructions[user].sources[0]);
    } else if (quotient >= 0 && (to->dtype == RCC_I8 || to->dtype == RCC_I4)) {
        values[round].cycles = values[zero < 0 ? round : zero].cycles = 0;
        bool is_by_row = to->dtype == RCC_I8 && elements_in(step, values[at].dims & ~row_dim(step)) >= 4 &&
                         !(values[step->instructions[quotient].sources[1]].dims & row_dim(step));
        values[quotient].cycles = zero >= 0   ? cycles.quantise_with_zero
                                  : is_by_row ? cycles.quantise_by_row
                                              : cycles.quantise;
    }
}

static void fuse(const struct rcc_host_step *step, struct value *values, int at)
{
    const struct rcc_instruction *instruction = &step->instructions[at];
    int source;
    if (instruction->opcode == RCC_HOST_STORE)
        fuse_store(step, values, at);
    else if (instruction->opcode == RCC_HOST_CAST && instruction->dtype == RCC_F32 &&
             own_source(step, values, at, 0, RCC_HOST_LOAD) >= 0)
        values[at].cycles = 0;
    else if (instruction->opcode == RCC_HOST_ADD && instruction->dtype != RCC_I64 &&
             (source = own_source(step, values, at, 1, RCC_HOST_LOAD)) >= 0 &&
             values[source].dims == values[at].dims)
        values[at].cycles = cycles.accumulate;
    else if (instruction->opcode == RCC_HOST_ROW_MAX &&
             (source = own_source(step, values, at, 0, RCC_HOST_ABS)) >= 0) {
        values[source].cycles = 0;
        values[at].cycles = instruction->dtype == RCC_F32 ? cycles.abs_max : values[at].cycles;
    } else if (instruction->opcode == RCC_HOST_POW && step->instructions[instruction->sources[1]].real == 2)
        values[at].cycles = cycles.opcodes[RCC_HOST_MUL].each[RCC_DOMAIN_F32];
}

static double cycles_alone(const struct rcc_host_step *step, const struct rcc_instruction *instruction)
{
    if (rcc_opcodes[instruction->opcode].class != RCC_CLASS_MEMORY) {
        /* A cast from a float is vector code. */
        bool casts_float = instruction->opcode == RCC_HOST_CAST && instruction->dtype != RCC_I64 &&
                           rcc_dtypes[step->instructions[instruction->sources[0]].dtype].is_float;
        if (casts_float && instruction->dtype == RCC_F32)
            return cycles.widen;
        return cycles.opcodes[instruction->opcode]
            .each[casts_float ? RCC_DOMAIN_F32 : rcc_domain_of(instruction->dtype)];
    }
    const struct rcc_operand *operand = &step->operands[instruction->operand];
    return (rcc_opcode_stores(instruction->opcode) ? cycles.store
                                                   : cycles.load)[operand->dtype][access_of(step, operand)];
}

static void fuse_sum(const struct rcc_host_step *step, struct value *values)
{
    int64_t terms = (int64_t)step->operand_count - 1;
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *instruction = &step->instructions[i];
        bool fits = instruction->opcode == RCC_HOST_ADD || instruction->opcode == RCC_HOST_CAST ||
                    instruction->opcode == RCC_HOST_STORE;
        if (instruction->opcode == RCC_HOST_LOAD) {
            const struct rcc_operand *from = &step->operands[instruction->operand];
            fits = sums_in_one_pass(from->dtype, terms) && access_of(step, from) == ALONG_ROWS &&
                   from->layout.row_block > 1 && values[i].dims == values[step->instruction_count - 1].dims;
        }
        if (!fits)
            return;
    }
    for (size_t i = 0; terms > 1 && i < step->instruction_count; i++) {
        int opcode = step->instructions[i].opcode;
        values[i].cycles = opcode == RCC_HOST_LOAD    ? cycles.sum_term
                           : opcode == RCC_HOST_STORE ? cycles.sum_rest
                                                      : 0;
    }
}

static double row_pass_cycles(const struct rcc_host_step *step, const struct rcc_row_pass *pass,
                              const struct value *values)
{
    int opcode = step->instructions[pass->function].opcode, addend = pass->roles[RCC_ROW_ADDEND];
    const struct row_pass_cycles *prices = row_pass_prices(opcode);
    double cols = (double)step->dims[step->rank - 1];
    double each = row_shape_cycles(prices, elements_in(step, ~0U) / cols, cols);
    bool is_light =
        opcode == RCC_HOST_SOFTMAX
            ? addend < 0 || values[addend].dims == 1U << (step->rank - 1)
            : pass->takes_addend && step->operands[step->instructions[addend].operand].dtype == RCC_F16;
    if (pass->roles[RCC_ROW_HALF] < 0)
        each += prices->from_float;
    else if (addend < 0 && pass->scale == 1)
        each += prices->from_half;
    else
        each += prices->from_half + (is_light ? prices->light_addend : prices->float_addend);
    return each + (pass->roles[RCC_ROW_INPUT_STORE] >= 0 ? prices->input_store : 0) +
           (pass->roles[RCC_ROW_FLOAT_STORE] >= 0 || pass->keeps_result ? prices->float_store : 0) -
           (pass->roles[RCC_ROW_HALF_STORE] < 0 ? prices->half_store : 0);
}

/* The routine reaches rows whose atoms are evenly spaced. Any other operand is copied. */
static double stream_cycles(const struct rcc_host_step *step, const struct rcc_operand *operand)
{
    enum access access = access_of(step, operand);
    bool is_even = operand->layout.row_block == 1 || operand->layout.col_block == 8;
    return access == ALONG_ROWS && is_even ? 0 : cycles.copy[operand->dtype][access];
}

static void fuse_row_pass(const struct rcc_host_step *step, struct value *values)
{
    struct rcc_row_pass pass;
    if (!rcc_find_row_pass(step, &pass))
        return;
    for (int i = 0; i < pass.taken_count; i++) {
        const struct rcc_instruction *in = &step->instructions[pass.taken[i]];
        bool moves = rcc_opcodes[in->opcode].class == RCC_CLASS_MEMORY;
        values[pass.taken[i]].cycles = moves ? stream_cycles(step, &step->operands[in->operand]) : 0;
        values[pass.taken[i]].is_in_row_pass = true;
    }
    values[pass.result].cycles += row_pass_cycles(step, &pass, values);
}

static void find_values(const struct rcc_host_step *step, struct value *values)
{
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *instruction = &step->instructions[i];
        const struct rcc_opcode_info *info = &rcc_opcodes[instruction->opcode];
        unsigned dims = instruction->opcode == RCC_HOST_POSITION ? 1U << instruction->integer : 0;
        if (info->class == RCC_CLASS_MEMORY)
            dims = moving_dims(step, &step->operands[instruction->operand]);
        for (int s = 0; s < info->sources; s++) {
            dims |= values[instruction->sources[s]].dims;
            values[instruction->sources[s]].uses++;
        }
        values[i] =
            (struct value){dims,  info->class == RCC_CLASS_REDUCE ? dims & ~(1U << (step->rank - 1)) : dims,
                           0,     cycles_alone(step, instruction),
                           false, false};
    }
    fuse_row_pass(step, values);
    for (size_t i = 0; i < step->instruction_count; i++)
        if (!values[i].is_in_row_pass)
            fuse(step, values, (int)i);
    for (int i = 0; i < (int)step->instruction_count; i++) {
        if (step->instructions[i].opcode == RCC_HOST_MUL && step->instructions[i].dtype == RCC_F32 &&
            !values[i].is_fused && !values[i].is_in_row_pass) {
            fuse_dequantise(step, values, i);
            fuse_gate(step, values, i);
        }
    }
    fuse_sum(step, values);
}

static double op_cycles(const struct rcc_map_pass *pass)
{
    double each = 0;
    for (int i = 0; i < pass->op_count; i++)
        each += pass->ops[i].opcode == RCC_HOST_DIV     ? cycles.channel_div
                : pass->ops[i].opcode == RCC_HOST_ROUND ? cycles.opcodes[RCC_HOST_ROUND].each[RCC_DOMAIN_F32]
                                                        : cycles.channel_op;
    return each;
}

static double channel_cycles(const struct rcc_map_pass *pass)
{
    enum rcc_dtype dtype = pass->from->dtype;
    double each = dtype == RCC_U8                                              ? cycles.channel_u8
                  : pass->from_steps[pass->rank - 1] == rcc_dtypes[dtype].size ? cycles.channel_float
                                                                               : cycles.channel_strided;
    return each + op_cycles(pass);
}

/* Bytes go through a table for each channel, which is computed as floats are. */
static double i8_pixel_cycles(const struct rcc_map_pass *pass, double elements)
{
    double each = cycles.channel_to_i8 + op_cycles(pass);
    if (!rcc_dtypes[pass->from->dtype].is_float)
        return elements * cycles.look_up + each * RCC_BYTE_VALUES * pass->source_count;
    bool is_strided = pass->from_steps[pass->rank - 1] != rcc_dtypes[pass->from->dtype].size;
    return elements * (each + (is_strided ? cycles.channel_strided - cycles.channel_float : 0));
}

/* The maxima of i8 are priced as those of fp16, which take more instructions. Views overlap, so what they
 * read is at most the bytes between their ends, and at most all their atoms. */
static void add_map_pass(const struct rcc_host_step *step, const struct rcc_map_pass *pass,
                         struct effort *effort)
{
    double elements = elements_in(step, ~0U), count = pass->source_count;
    double lanes = (double)RCC_ATOM_BYTES / rcc_dtypes[pass->to->dtype].size;
    double pixels = elements / (pass->kind == RCC_FILL_PIXELS ? count : lanes);
    double runs = pixels / (double)pass->dims[pass->rank - 1];
    if (pass->kind == RCC_FILL_PIXELS) {
        double atoms = pixels * ceil(count / lanes);
        bool clears = pass->source_count % pass->to->layout.col_block;
        effort->cycles = runs * count * cycles.channel_run +
                         (pass->to->dtype == RCC_I8
                              ? i8_pixel_cycles(pass, elements) + (clears ? pixels * cycles.copy_atom : 0)
                              : elements * channel_cycles(pass) + atoms * cycles.weave);
        effort->read_bytes = elements * rcc_dtypes[pass->from->dtype].size;
        effort->written_bytes = atoms * (double)pass->to_steps[pass->rank - 1];
        return;
    }
    effort->cycles = pixels * (count == 1 ? cycles.copy_atom : cycles.pick_atom + count * cycles.pick_view) +
                     runs * cycles.pick_run;
    effort->written_bytes = pixels * RCC_ATOM_BYTES;
    effort->read_bytes =
        fmin(count * effort->written_bytes, (double)rcc_operand_extent(step, pass->from).length);
}

/* How much these do depends on the data. A row is taken to be in no order, and all the boxes that are wanted
 * to be found with none left out. */
static double choosing_cycles(const struct rcc_host_step *step, const struct value *values, size_t at)
{
    const struct rcc_instruction *in = &step->instructions[at];
    double length = (double)step->dims[step->rank - 1], wanted = (double)in->integer;
    double elements = elements_in(step, ~0U), rows = elements / length;
    if (in->opcode == RCC_HOST_SCATTER) {
        bool is_each_placed = values[in->sources[1]].dims >> (step->rank - 1) & 1;
        return (is_each_placed ? elements : rows) * cycles.scatter_place +
               (in->integer == RCC_MERGE_REPLACE ? 0 : elements * cycles.merge_element);
    }
    if (!rcc_opcode_finds_places(in->opcode) || step->instructions[in->sources[0]].dtype == RCC_BOOL)
        return 0;
    double each = log2(length) * cycles.heap_level;
    if (in->opcode == RCC_HOST_TOP_PLACES)
        return rows * wanted * each;
    return elements * cycles.box_scan +
           rows * wanted * (each + cycles.box_kept + wanted / 2 * cycles.box_pair);
}

/* The table is taken to have left the caches since its last use. */
static struct rcc_step_cost half_curve_cost(const struct rcc_machine *machine,
                                            const struct rcc_host_step *step, double work)
{
    double elements = elements_in(step, ~0U), size = rcc_dtypes[RCC_F16].size;
    struct rcc_step_cost cost =
        effort_cost(machine, (struct effort){elements * cycles.half_curve,
                                             (elements + RCC_HALF_VALUES) * size, elements * size, work});
    cost.total_us += clears_us(machine, step);
    return cost;
}

struct rcc_step_cost rcc_step_cost(const struct rcc_machine *machine, const struct rcc_host_step *step)
{
    struct effort effort = {.work = elements_in(step, ~0U) * (double)step->instruction_count};
    struct rcc_map_pass pass;
    if (rcc_find_map_pass(step, &pass)) {
        add_map_pass(step, &pass, &effort);
        return effort_cost(machine, effort);
    }
    if (rcc_is_half_curve(step))
        return half_curve_cost(machine, step, effort.work);
    bool is_turned = rcc_step_long_dim(step) >= 0;
    struct value values[RCC_MAX_STEP_INSTRUCTIONS];
    find_values(step, values);
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *instruction = &step->instructions[i];
        unsigned dims = values[i].worked_dims;
        int class = rcc_opcodes[instruction->opcode].class;
        if (is_turned && (class == RCC_CLASS_ROW || class == RCC_CLASS_REDUCE)) {
            effort.cycles +=
                evaluations(step, dims) * (class == RCC_CLASS_ROW ? cycles.softmax_down : cycles.reduce_down);
            continue;
        }
        effort.cycles += choosing_cycles(step, values, i);
        if (instruction->opcode == RCC_HOST_SUPPRESS)
            continue;
        double each_row = values[i].is_in_row_pass ? 0 : cycles.opcodes[instruction->opcode].row;
        effort.cycles += evaluations(step, dims) * values[i].cycles +
                         evaluations(step, dims & ~(1U << (step->rank - 1))) * each_row;
        if (class != RCC_CLASS_MEMORY)
            continue;
        const struct rcc_operand *operand = &step->operands[instruction->operand];
        double bytes =
            elements_in(step, dims) * (operand->is_nibbles ? 0.5 : rcc_dtypes[operand->dtype].size);
        *(operand->is_written ? &effort.written_bytes : &effort.read_bytes) += bytes;
    }
    struct rcc_step_cost cost = effort_cost(machine, effort);
    cost.total_us += clears_us(machine, step);
    return cost;
}
