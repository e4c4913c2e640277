/* Random host steps, against a plain evaluation of each row. Only exactly defined operations appear, but
 * for softmaxes and norms, which are compared with their unfused selves. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"
#include "tests/support/host_builder.h"

static uint64_t seed, draws;

static int64_t below(int64_t bound)
{
    return (int64_t)(rcc_random_at(seed, draws++) % (uint64_t)bound);
}

#define ONE_OF(...) ((const int[]){__VA_ARGS__}[below(sizeof((const int[]){__VA_ARGS__}) / sizeof(int))])

static int random_dtype(void)
{
    return below(3) ? ONE_OF(RCC_F16, RCC_F16, RCC_F32, RCC_I32) : (int)below(RCC_DTYPE_COUNT);
}

/* Gives each dimension its own stretch of the rows or of the columns, so that no two indices meet. */
static struct rcc_operand random_operand(const struct builder *b, int dtype, bool is_written,
                                         int64_t index_count)
{
    struct rcc_operand operand = {.dtype = dtype,
                                  .is_nibbles = dtype == RCC_I4 && below(4),
                                  .offset = 8 * below(3),
                                  .index_count = index_count};
    int rank = b->step.rank, style = ONE_OF(0, 0, 0, 1, 1, 2, 3), atom = 128 / rcc_dtypes[dtype].bits;
    int64_t reach[2] = {1, 1}, first[2] = {ONE_OF(0, 0, 3, 16), ONE_OF(0, 0, 0, 5, 8, 32)};
    for (int d = rank - 1; d >= 0; d--) {
        bool on_cols = style == 0 ? d == rank - 1 : style == 1 ? d == rank - 2 : style == 2 || below(2);
        if (!is_written && !below(7))
            continue;
        int64_t step = reach[on_cols] * (below(12) ? 1 : 2);
        reach[on_cols] = step * b->step.dims[d];
        if (!below(12)) {
            first[on_cols] += step * (b->step.dims[d] - 1);
            step = -step;
        }
        (on_cols ? operand.col_step : operand.row_step)[d] = step;
    }
    if (index_count) {
        bool on_cols = !below(3);
        *(on_cols ? &operand.index_col_step : &operand.index_row_step) = reach[on_cols];
    }
    operand.first_row = first[0];
    operand.first_col = first[1];
    int64_t width = rcc_operand_reach(&b->step, &operand, false).high + 1;
    int64_t rows = ONE_OF(1, 1, 3, 16, 32, 100),
            cols = rows == 1 ? width + below(3) : ONE_OF(atom, atom, 32, 32, 5);
    operand.layout =
        rcc_blocked_layout(width > 1000 ? rcc_min(rows, 3) : rows, cols, rcc_round_up(width, cols));
    return operand;
}

static int random_load(struct builder *b)
{
    int load = build_load(b, random_operand(b, random_dtype(), false, 0));
    if (!below(8))
        b->instructions[load].dtype = random_dtype();
    return load;
}

static int in_domain(struct builder *b, int value, int dtype)
{
    if (rcc_domain_of(b->instructions[value].dtype) == rcc_domain_of(dtype))
        return value;
    return build_op(b, RCC_HOST_CAST, dtype, value, 0);
}

static int random_source(struct builder *b)
{
    int count = (int)b->step.instruction_count, old = count ? (int)below(count) : 0;
    if (count && !below(3) && !rcc_opcode_stores(b->instructions[old].opcode))
        return old;
    if (below(4))
        return random_load(b);
    return build(b, (struct rcc_instruction){.opcode = ONE_OF(RCC_HOST_CONSTANT, RCC_HOST_POSITION),
                                             .dtype = random_dtype(),
                                             .real = (float)below(9) - 4,
                                             .integer = below(b->step.rank)});
}

/* The index is in [0, 2], or [-3, 2] for a load. */
static int random_indexed(struct builder *b, int opcode, int value)
{
    bool stores = opcode == RCC_HOST_STORE_AT;
    int dtype = ONE_OF(RCC_I32, RCC_I64), index = in_domain(b, random_source(b), dtype);
    int low = build(
        b, (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT, .dtype = dtype, .integer = stores ? 0 : -3});
    int high = build(b, (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT, .dtype = dtype, .integer = 2});
    index = build_op(b, RCC_HOST_MIN, dtype, build_op(b, RCC_HOST_MAX, dtype, index, low), high);
    struct rcc_operand operand = random_operand(b, random_dtype(), stores, 3);
    operand.is_written = stores;
    return build(b, (struct rcc_instruction){.opcode = opcode,
                                             .dtype = stores ? b->instructions[value].dtype : operand.dtype,
                                             .operand = build_operand(b, operand),
                                             .sources = {stores ? value : index, index}});
}

static int random_operation(struct builder *b, int value)
{
    struct rcc_instruction in = {.dtype = b->instructions[value].dtype, .sources = {value}};
    in.opcode = below(2) ? RCC_HOST_CAST + below(RCC_HOST_EXP - RCC_HOST_CAST)
                         : ONE_OF(RCC_HOST_ADD, RCC_HOST_ADD, RCC_HOST_ADD, RCC_HOST_MUL, RCC_HOST_CAST,
                                  RCC_HOST_ROW_MAX, RCC_HOST_ROW_SUM, RCC_HOST_LOAD_AT);
    if (in.opcode == RCC_HOST_LOAD_AT)
        return random_indexed(b, in.opcode, value);
    if (rcc_dtypes[in.dtype].is_float
            ? in.opcode == RCC_HOST_POW || in.opcode == RCC_HOST_ROW_SUM
            : in.opcode == RCC_HOST_DIV || rcc_opcodes[in.opcode].domains == RCC_DOMAINS_FLOAT)
        in.opcode = RCC_HOST_ADD;
    if (in.opcode == RCC_HOST_CAST)
        in.dtype = random_dtype();
    for (int i = 1; i < rcc_opcodes[in.opcode].sources; i++)
        in.sources[i] = in_domain(b, random_source(b), in.dtype);
    return build(b, in);
}

static void fill(struct builder *b, size_t number)
{
    static const double rare[] = {NAN, INFINITY, -INFINITY, 3e9, -3e9, 1e19, -1e19, 1e-7, 65519};
    const struct rcc_operand *operand = &b->operands[number];
    if (operand->is_written) {
        memset(b->buffers[number], 0x35, b->sizes[number]);
        return;
    }
    for (int64_t i = 0; i < b->sizes[number] / rcc_dtypes[operand->dtype].size; i++) {
        if (operand->is_nibbles)
            b->buffers[number][i] = (uint8_t)below(256);
        else
            rcc_store_real(operand->dtype, b->buffers[number], i,
                           below(60) ? (double)(below(4000) - 2000) / 200.25 : rare[below(RCC_COUNT(rare))]);
    }
}

static int with_source(struct builder *b, int opcode, int value)
{
    int dtype = b->instructions[value].dtype, other = in_domain(b, random_source(b), dtype);
    return below(3) ? build_op(b, opcode, dtype, value, other) : build_op(b, opcode, dtype, other, value);
}

static int random_quantisation(struct builder *b, int value, int dtype)
{
    int top = build_op(b, RCC_HOST_ROW_MAX, RCC_F32, build_op(b, RCC_HOST_ABS, RCC_F32, value, 0), 0);
    value = below(2) ? build_op(b, RCC_HOST_DIV, RCC_F32, value, with_source(b, RCC_HOST_DIV, top))
                     : with_source(b, RCC_HOST_DIV, value);
    value = build_op(b, RCC_HOST_ROUND, RCC_F32, value, 0);
    return build_op(b, RCC_HOST_CAST, dtype, below(2) ? with_source(b, RCC_HOST_ADD, value) : value, 0);
}

/* Ends with a store that can take over the arithmetic before it. */
static void random_fusable_store(struct builder *b, int value, bool has_row_op)
{
    int dtype = has_row_op ? RCC_F16 : ONE_OF(RCC_F16, RCC_F16, RCC_I8, RCC_I4);
    value = in_domain(b, value, RCC_F32);
    if (has_row_op)
        value = build(b, (struct rcc_instruction){
                             .opcode = ONE_OF(RCC_HOST_SOFTMAX, RCC_HOST_RMSNORM, RCC_HOST_LAYERNORM),
                             .dtype = RCC_F32,
                             .sources = {value},
                             .real = (float)below(2) / 4});
    if (dtype == RCC_F16) {
        for (int64_t i = below(2) + !has_row_op; i > 0; i--)
            value = with_source(b, RCC_HOST_MUL, value);
        if (below(2))
            value = with_source(b, RCC_HOST_ADD, value);
    } else {
        value = random_quantisation(b, value, dtype);
    }
    build_store(b, random_operand(b, dtype, true, 0), value);
}

static struct builder *random_sum(void)
{
    struct builder *b = build_begin(2, (int64_t[]){2 + below(150), ONE_OF(8, 12, 40, 136)});
    int dtype = ONE_OF(RCC_F32, RCC_F32, RCC_I32), rows = ONE_OF(3, 16, 30, 200);
    int value = build_load(b, build_blocked(b, dtype, rows, 4));
    for (int64_t i = below(5); i >= 0; i--) {
        struct rcc_operand term =
            below(20) ? build_blocked(b, dtype, rows, 4) : random_operand(b, dtype, false, 0);
        value = build_op(b, RCC_HOST_ADD, dtype, value, build_load(b, term));
    }
    int stored = below(2) ? dtype : RCC_F16;
    if (!below(3))
        value = build_op(b, RCC_HOST_CAST, stored, value, 0);
    build_store(b,
                below(2) ? build_blocked(b, stored, ONE_OF(7, 16, 200), 128 / rcc_dtypes[stored].bits)
                         : random_operand(b, stored, true, 0),
                value);
    return b;
}

enum ending { ANY_ENDING, FUSABLE, FUSABLE_ROW_OP, ONLY_A_SUM };

static struct builder *random_step(bool is_large, enum ending ending)
{
    int rank = is_large ? 2 : ONE_OF(1, 2, 2, 2, 3, 3, 4);
    int64_t dims[4] = {0};
    for (int d = 0; d < rank; d++)
        dims[d] = d < rank - 2 ? 1 + below(3)
                  : is_large   ? 520 + below(9)
                               : ONE_OF(1, 2, 3, 8, 9, 16, 31, 32, 40, 70);
    if (rank < 3 && !is_large && !below(6))
        dims[rank - 1] = 300 + below(rank == 1 ? 20000 : 300);
    struct builder *b = build_begin(rank, dims);
    int value = random_load(b);
    for (int i = is_large ? ONE_OF(0, 1, 2) : ONE_OF(0, 0, 1, 2, 3, 6); i > 0; i--) {
        value = random_operation(b, value);
        if (!below(8))
            build_store(b, random_operand(b, random_dtype(), true, 0), value);
    }
    if (ending != ANY_ENDING)
        random_fusable_store(b, value, ending == FUSABLE_ROW_OP);
    bool goes_on = ending == ANY_ENDING || !below(4);
    if (goes_on && below(12))
        build_store(b, random_operand(b, below(2) ? b->instructions[value].dtype : random_dtype(), true, 0),
                    value);
    else if (goes_on)
        random_indexed(b, RCC_HOST_STORE_AT, value);
    return b;
}

/* Holds any i64 exactly, on x86-64 and aarch64. */
typedef long double number;

static number get(int dtype, const void *array, int64_t at)
{
    return rcc_dtypes[dtype].is_float ? (number)rcc_load_real(dtype, array, at)
                                      : (number)rcc_load_integer(dtype, array, at);
}

static void put(int dtype, void *array, int64_t at, number value, int from_dtype)
{
    if (rcc_dtypes[from_dtype].is_float)
        rcc_store_real(dtype, array, at, (double)value);
    else
        rcc_store_integer(dtype, array, at, (int64_t)value);
}

static number as_stored(int dtype, number value, int from_dtype)
{
    int64_t room = 0;
    put(dtype, &room, 0, value, from_dtype);
    return get(dtype, &room, 0);
}

static number access_element(const struct builder *b, uint8_t **buffers, const struct rcc_instruction *in,
                             const int64_t *at, int64_t index, number value)
{
    const struct rcc_operand *operand = &b->operands[in->operand];
    index += index < 0 ? operand->index_count : 0;
    int64_t row = operand->first_row + index * operand->index_row_step,
            col = operand->first_col + index * operand->index_col_step;
    for (int d = 0; d < b->step.rank; d++) {
        row += at[d] * operand->row_step[d];
        col += at[d] * operand->col_step[d];
    }
    int64_t place = rcc_layout_index(&operand->layout, row, col);
    uint8_t *base = buffers[operand->buffer] + operand->offset;
    int shift = (int)(place % 2 * 4);
    if (!operand->is_written) {
        value = operand->is_nibbles ? (number)(((base[place / 2] >> shift & 15) ^ 8) - 8)
                                    : get(operand->dtype, base, place);
        return as_stored((const int[]){RCC_F32, RCC_I32, RCC_I64}[rcc_domain_of(in->dtype)], value,
                         operand->dtype);
    }
    if (operand->is_nibbles)
        base[place / 2] = (uint8_t)((base[place / 2] & ~(15 << shift)) |
                                    ((int)as_stored(RCC_I4, value, in->dtype) & 15) << shift);
    else
        put(operand->dtype, base, place, value, in->dtype);
    return 0;
}

static number arithmetic(int opcode, number a, number b, number c)
{
    switch (opcode) {
    case RCC_HOST_ADD:
        return a + b;
    case RCC_HOST_SUB:
        return a - b;
    case RCC_HOST_MUL:
        return a * b;
    case RCC_HOST_DIV:
        return a / b;
    case RCC_HOST_MAX:
        return a > b || isnan(a) ? a : b;
    case RCC_HOST_MIN:
        return a < b || isnan(a) ? a : b;
    case RCC_HOST_POW:
        return a == 0 && b < 0 ? 0 : truncl(powl(a, b));
    case RCC_HOST_NEG:
        return -a;
    case RCC_HOST_ABS:
        return fabsl(a);
    case RCC_HOST_EQUAL:
        return a == b;
    case RCC_HOST_LESS:
        return a < b;
    case RCC_HOST_LESS_EQUAL:
        return a <= b;
    case RCC_HOST_SELECT:
        return a != 0 ? b : c;
    case RCC_HOST_ROUND:
        return rintl(a);
    case RCC_HOST_FLOOR:
        return floorl(a);
    default:
        return sqrtl(a);
    }
}

static number in_range(int dtype, number value)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    if (info->is_float)
        return (float)value;
    return value > info->max ? info->max : value < info->min ? info->min : (int64_t)value;
}

static number reduce(const struct rcc_instruction *in, const number *row, int64_t cols)
{
    number largest = row[0];
    __int128 sum = 0;
    for (int64_t col = 0; col < cols; col++) {
        largest = arithmetic(RCC_HOST_MAX, largest, row[col], 0);
        sum += in->opcode == RCC_HOST_ROW_SUM ? (int64_t)row[col] : 0;
    }
    return in_range(in->dtype, in->opcode == RCC_HOST_ROW_SUM ? (number)sum : largest);
}

static void evaluate_row(const struct builder *b, uint8_t **buffers, int64_t *at, number *values)
{
    int last = b->step.rank - 1;
    int64_t cols = b->step.dims[last];
    for (size_t i = 0; i < b->step.instruction_count; i++) {
        const struct rcc_instruction *in = &b->instructions[i];
        number *out = values + i * cols, *x = values + in->sources[0] * cols,
               *y = values + in->sources[1] * cols, *z = values + in->sources[2] * cols;
        for (int64_t c = 0; (at[last] = c) < cols; c++) {
            if (rcc_opcodes[in->opcode].class == RCC_CLASS_MEMORY)
                out[c] = access_element(b, buffers, in, at,
                                        rcc_opcode_is_indexed(in->opcode) ? (int64_t)y[c] : 0, x[c]);
            else if (in->opcode == RCC_HOST_CONSTANT)
                out[c] = rcc_dtypes[in->dtype].is_float ? (number)in->real : (number)in->integer;
            else if (in->opcode == RCC_HOST_POSITION)
                out[c] = at[in->integer];
            else if (in->opcode == RCC_HOST_CAST)
                out[c] = as_stored(in->dtype, x[c], b->instructions[in->sources[0]].dtype);
            else if (rcc_opcodes[in->opcode].class == RCC_CLASS_REDUCE)
                out[c] = c ? out[0] : reduce(in, x, cols);
            else
                out[c] = in_range(in->dtype, arithmetic(in->opcode, x[c], y[c], z[c]));
        }
    }
}

static void evaluate(const struct builder *b, uint8_t **buffers)
{
    int64_t at[RCC_MAX_STEP_RANK] = {0};
    number *values = calloc(b->step.instruction_count * b->step.dims[b->step.rank - 1], sizeof *values);
    for (int d = 0; d >= 0;) {
        evaluate_row(b, buffers, at, values);
        for (d = b->step.rank - 2; d >= 0 && ++at[d] == b->step.dims[d]; d--)
            at[d] = 0;
    }
    free(values);
}

static void copy_buffers(const struct builder *b, uint8_t **to, uint8_t *const *from)
{
    for (size_t i = 0; i < b->step.operand_count; i++)
        to[i] = memcpy(to[i] ? to[i] : malloc(b->sizes[i]), from[i], b->sizes[i]);
}

/* Without `exactly`, all NaNs are alike, and so are the zeros, of which a maximum may be either. */
static void expect_same(const struct builder *b, uint8_t **expected, bool exactly)
{
    for (size_t i = 0; i < b->step.operand_count; i++) {
        enum rcc_dtype dtype = b->operands[i].dtype;
        int size = rcc_dtypes[dtype].size;
        if (!memcmp(expected[i], b->buffers[i], b->sizes[i]))
            continue;
        for (int64_t at = 0; at < b->sizes[i] / size; at++) {
            double want = rcc_load_real(dtype, expected[i], at),
                   got = rcc_load_real(dtype, b->buffers[i], at);
            bool is_alike = rcc_dtypes[dtype].is_float && (want == got || (isnan(want) && isnan(got)));
            if (!memcmp(expected[i] + at * size, b->buffers[i] + at * size, size) || (is_alike && !exactly))
                continue;
            rcc_host_step_print(&b->step, "", stderr);
            fail_msg("seed %d: buffer %zu has %g at %d, not %g", (int)seed, i, got, (int)at, want);
        }
    }
}

/* A second user of every value keeps instructions from fusing. */
static void run_unfused(const struct builder *b, uint8_t **buffers)
{
    struct builder apart = *b;
    apart.step.instructions = apart.instructions;
    memcpy(apart.buffers, buffers, sizeof apart.buffers);
    for (int i = 0; i < (int)b->step.instruction_count; i++) {
        if (!rcc_opcode_stores(b->instructions[i].opcode))
            build_op(&apart, RCC_HOST_NEG, b->instructions[i].dtype, i, 0);
    }
    assert_int_equal(build_run(&apart, RCC_HOST_ISA_BEST, NULL).status, RCC_HOST_OK);
}

static void check_steps(uint64_t first_seed, uint64_t count, bool is_large, enum ending ending)
{
    struct rcc_pool *pool = rcc_pool_create(RCC_MAX_HOST_THREADS);
    for (seed = first_seed; seed < first_seed + count; seed++) {
        draws = 0;
        struct builder *b = ending == ONLY_A_SUM ? random_sum() : random_step(is_large, ending);
        for (size_t i = 0; i < b->step.operand_count; i++)
            fill(b, i);
        uint8_t *before[BUILDER_ROOM] = {0}, *expected[BUILDER_ROOM] = {0};
        assert_null(rcc_host_step_fault(&b->step, b->sizes, b->step.operand_count));
        copy_buffers(b, before, b->buffers);
        copy_buffers(b, expected, before);
        (ending == FUSABLE_ROW_OP ? run_unfused : evaluate)(b, expected);
        assert_int_equal(build_run(b, RCC_HOST_ISA_BEST, NULL).status, RCC_HOST_OK);
        expect_same(b, expected, ending == FUSABLE_ROW_OP);
        copy_buffers(b, expected, b->buffers);
        copy_buffers(b, b->buffers, before);
        assert_int_equal(build_run(b, RCC_HOST_ISA_PORTABLE, pool).status, RCC_HOST_OK);
        expect_same(b, expected, true);
        for (size_t i = 0; i < b->step.operand_count; i++) {
            free(before[i]);
            free(expected[i]);
        }
        build_end(b);
    }
    rcc_pool_destroy(pool);
}

static void small_steps_match_a_plain_evaluation(void **state)
{
    (void)state;
    check_steps(0, 2000, false, ANY_ENDING);
}

static void steps_shared_by_threads_match_a_plain_evaluation(void **state)
{
    (void)state;
    check_steps(1000000, 12, true, ANY_ENDING);
}

static void fused_stores_match_a_plain_evaluation(void **state)
{
    (void)state;
    check_steps(2000000, 500, false, FUSABLE);
}

static void fused_norms_and_softmaxes_give_the_unfused_bytes(void **state)
{
    (void)state;
    check_steps(3000000, 500, false, FUSABLE_ROW_OP);
}

static void sums_of_cubes_match_a_plain_evaluation(void **state)
{
    (void)state;
    check_steps(4000000, 150, false, ONLY_A_SUM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_steps_match_a_plain_evaluation),
        cmocka_unit_test(steps_shared_by_threads_match_a_plain_evaluation),
        cmocka_unit_test(fused_stores_match_a_plain_evaluation),
        cmocka_unit_test(fused_norms_and_softmaxes_give_the_unfused_bytes),
        cmocka_unit_test(sums_of_cubes_match_a_plain_evaluation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
