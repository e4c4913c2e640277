/* Row passes, against doubles, and against themselves in other layouts and on other CPUs. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "ir/host/row_pass.h"
#include "tests/support/typical_steps.h"

enum { MOST_ROWS = 14, MOST_COLS = 1500, FORMS = 4 };
enum part { HALF, ADDEND, GAIN, BIAS, INPUT, HALF_RESULT, FLOAT_RESULT, PARTS };

struct program {
    int opcode;
    int64_t rows, cols;
    float scale;
    int addend_dtype;
    bool has[PARTS], is_addend_a_vector, negates;
};

static uint64_t seed, draws, digest;
static double data[PARTS][MOST_ROWS][MOST_COLS], first_results[PARTS][MOST_ROWS][MOST_COLS];

static int below(int bound)
{
    return (int)(rcc_random_at(seed, draws++) % (uint64_t)bound);
}

static struct program random_program(void)
{
    static const int opcodes[] = {RCC_HOST_SOFTMAX, RCC_HOST_SOFTMAX, RCC_HOST_LAYERNORM, RCC_HOST_RMSNORM};
    struct program p = {.opcode = opcodes[below(4)], .scale = 1};
    p.rows = 1 + below(MOST_ROWS);
    p.cols = !below(40) ? MOST_COLS : below(2) ? 32 + 8 * below(12) : 32 + below(100);
    for (int part = 0; part < PARTS; part++)
        p.has[part] = below(3) && (part <= ADDEND || p.opcode != RCC_HOST_SOFTMAX);
    p.has[ADDEND] |= !p.has[HALF];
    p.has[HALF_RESULT] |= !p.has[FLOAT_RESULT];
    p.scale = p.has[HALF] && !below(3) ? 0.125F : 1;
    p.addend_dtype = below(2) ? RCC_F16 : RCC_F32;
    p.is_addend_a_vector = p.has[HALF] && below(2);
    p.negates = !below(4);
    return p;
}

static bool is_vector(const struct program *p, int part)
{
    return part == GAIN || part == BIAS || (part == ADDEND && p->is_addend_a_vector);
}

/* Most rows are plain. Others are far from 0, widely spread, constant, masked in part or whole, or not
 * finite. */
static void fill(const struct program *p, int part)
{
    static const double rare[] = {-INFINITY, -INFINITY, -10000, 60000, INFINITY, NAN, -NAN};
    for (int64_t row = 0; row < p->rows; row++) {
        int kind = part >= GAIN && below(10) ? 15 : below(16);
        double odd = rare[below(RCC_COUNT(rare))];
        if (kind == 0 && p->opcode == RCC_HOST_SOFTMAX && part == ADDEND && p->addend_dtype == RCC_F32)
            odd = -3e38;
        for (int64_t col = 0; col < p->cols; col++) {
            double x = (below(4001) - 2000) / 401.0;
            x = kind == 1 ? x + 300 : kind == 2 ? x - 70 : kind == 3 ? x * 30 : kind == 4 ? 0 : x;
            x = rcc_f16_to_f32(rcc_f32_to_f16((float)x));
            x = (kind == 0 || kind == 5 || kind == 6) && (kind == 0 ? col > 9 || row % 2 : !below(30))
                    ? (float)odd
                    : x;
            data[part][row][col] = row && is_vector(p, part) ? data[part][0][col] : x;
        }
    }
}

struct step {
    struct builder *b;
    int operands[PARTS];
};

static int access_part(struct step *s, const struct program *p, int part, int form, int value)
{
    int dtype = part == HALF || part == HALF_RESULT ? RCC_F16 : part == ADDEND ? p->addend_dtype : RCC_F32;
    struct rcc_operand o = form == 0 && dtype == RCC_F16 ? build_blocked(s->b, dtype, 6, 8)
                                                         : operand(s->b, dtype,
                                                                   form <= 1   ? DENSE
                                                                   : form == 2 ? PACKED
                                                                               : TRANSPOSED);
    s->operands[part] = (int)s->b->step.operand_count;
    if (part < INPUT)
        return build_load(s->b, is_vector(p, part) ? operand(s->b, dtype, VECTOR) : o);
    build_store(s->b, o, value);
    return value;
}

static struct step build_program(const struct program *p, int form)
{
    struct step s = {build_begin(2, (int64_t[]){p->rows, p->cols}), {0}};
    int value = p->has[HALF] ? access_part(&s, p, HALF, form, 0) : -1;
    if (p->scale != 1)
        value = build_op(s.b, RCC_HOST_MUL, RCC_F32, value,
                         build(s.b, (struct rcc_instruction){
                                        .opcode = RCC_HOST_CONSTANT, .dtype = RCC_F32, .real = p->scale}));
    if (p->has[ADDEND]) {
        int addend = access_part(&s, p, ADDEND, form, 0);
        value = value < 0 ? addend : build_op(s.b, RCC_HOST_ADD, RCC_F32, value, addend);
    }
    if (p->has[INPUT])
        access_part(&s, p, INPUT, form, value);
    for (int i = 0; i < 2 * p->negates; i++)
        value = build_op(s.b, RCC_HOST_NEG, RCC_F32, value, 0);
    value = apply(s.b, &(struct typical){.argument = p->opcode}, value);
    for (int part = GAIN; part <= BIAS; part++)
        if (p->has[part])
            value = build_op(s.b, part == GAIN ? RCC_HOST_MUL : RCC_HOST_ADD, RCC_F32, value,
                             access_part(&s, p, part, form, 0));
    for (int part = FLOAT_RESULT; part >= HALF_RESULT; part--)
        if (p->has[part])
            access_part(&s, p, part, form, value);
    return s;
}

static void exchange(const struct step *s, const struct program *p, int part)
{
    const struct rcc_operand *o = &s->b->operands[s->operands[part]];
    for (int64_t i = 0; i < p->rows * p->cols; i++) {
        int64_t row = i / p->cols, col = i % p->cols;
        int64_t at = rcc_layout_index(&o->layout, row * o->row_step[0] + col * o->row_step[1],
                                      row * o->col_step[0] + col * o->col_step[1]);
        uint8_t *buffer = s->b->buffers[o->buffer];
        if (part < INPUT) {
            rcc_store_real(o->dtype, buffer, at, data[part][row][col]);
            if (o->dtype == RCC_F16 && isnan(data[part][row][col]))
                ((uint16_t *)buffer)[at] = signbit(data[part][row][col]) ? 0xffff : 0x7e00;
            continue;
        }
        data[part][row][col] = rcc_load_real(o->dtype, buffer, at);
        if (isnan(data[part][row][col]))
            assert_memory_equal(buffer + at * rcc_dtypes[o->dtype].size, "\xff\xff\xff\xff",
                                rcc_dtypes[o->dtype].size);
    }
}

static void expect_near(double got, double want, double error)
{
    if (isnan(want) ? !isnan(got) : got != want && !(fabs(got - want) <= error))
        fail_msg("seed %d: %.9g, not %.9g", (int)seed, got, want);
}

static void check_row(const struct program *p, int64_t row)
{
    double x[MOST_COLS], top = -INFINITY, mean = 0, sum = 0, cols = (double)p->cols;
    bool is_softmax = p->opcode == RCC_HOST_SOFTMAX;
    for (int64_t i = 0; i < p->cols; i++) {
        x[i] = (float)((p->has[HALF] ? data[HALF][row][i] * p->scale : 0) +
                       (p->has[ADDEND] ? data[ADDEND][row][i] : 0));
        top = x[i] > top || isnan(x[i]) ? x[i] : top;
        mean += p->opcode == RCC_HOST_LAYERNORM ? x[i] : 0;
        if (p->has[INPUT])
            expect_near(data[INPUT][row][i], x[i], 0);
    }
    mean /= cols;
    for (int64_t i = 0; i < p->cols; i++)
        sum += is_softmax ? exp(x[i] - top) : (x[i] - mean) * (x[i] - mean);
    double scale = 1 / sqrt(sum / cols + 1e-5F);
    for (int64_t i = 0; i < p->cols; i++) {
        double gain = p->has[GAIN] ? data[GAIN][row][i] : 1, bias = p->has[BIAS] ? data[BIAS][row][i] : 0;
        double plain = !is_softmax ? (x[i] - mean) * scale : top == -INFINITY ? 1e-5F : exp(x[i] - top) / sum;
        double want = plain * gain + bias;
        double error = is_softmax
                           ? 2e-4 * want
                           : 2e-6 * (fabs(gain) * (fabs(plain) + 1 + fabs(mean) * scale / 16) + fabs(bias));
        if (p->has[FLOAT_RESULT])
            expect_near(data[FLOAT_RESULT][row][i], want, error);
        if (p->has[HALF_RESULT] && !(fabs(want) > 65000))
            expect_near(data[HALF_RESULT][row][i], want,
                        want == 0 && is_softmax ? 0 : error + fmax(fabs(want) * 0x1p-11, 0x1p-25));
    }
}

static void run_program(const struct program *p, int form, enum rcc_host_isa isa)
{
    struct step s = build_program(p, form);
    assert_null(rcc_host_step_fault(&s.b->step, s.b->sizes, s.b->step.operand_count));
    assert_true(rcc_find_row_pass(&s.b->step, &(struct rcc_row_pass){0}));
    for (int part = 0; part < PARTS; part++) {
        if (part == INPUT)
            assert_int_equal(build_run(s.b, isa, NULL).status, RCC_HOST_OK);
        if (p->has[part])
            exchange(&s, p, part);
    }
    build_end(s.b);
}

static void expect_first_results(const struct program *p)
{
    for (int part = INPUT; part < PARTS; part++)
        for (int64_t row = 0; row < p->rows && p->has[part]; row++)
            if (memcmp((void *)data[part][row], (void *)first_results[part][row],
                       (size_t)p->cols * sizeof(double)) != 0)
                fail_msg("seed %d: row %d of part %d differs", (int)seed, (int)row, part);
}

static void passes_are_accurate_in_any_layout_and_strip(void **state)
{
    (void)state;
    for (seed = 0; seed < 400; seed++) {
        draws = 0;
        struct program p = random_program();
        for (int part = 0; part < INPUT; part++)
            fill(&p, part);
        run_program(&p, 0, RCC_HOST_ISA_BEST);
        for (int64_t row = 0; row < p.rows; row++) {
            check_row(&p, row);
            for (int part = INPUT; part < PARTS; part++) {
                memcpy(first_results[part][row], data[part][row], (size_t)p.cols * sizeof(double));
                for (int64_t i = 0; i < p.cols && p.has[part]; i++)
                    digest = rcc_random_at(
                        digest, isnan(data[part][row][i]) ? 1 : rcc_f32_bits((float)data[part][row][i]));
            }
        }
        run_program(&p, 0, RCC_HOST_ISA_PORTABLE);
        expect_first_results(&p);
        /* With fewer rows, some leave their strips. */
        for (int form = 1; form<FORMS; form++, p.rows -= p.rows> 2) {
            run_program(&p, form, RCC_HOST_ISA_BEST);
            expect_first_results(&p);
        }
    }
}

/* NEON and AVX2 never run in one process, so they are compared through a digest of the results above. */
static void every_cpu_gives_the_same_bytes(void **state)
{
    (void)state;
    assert_int_equal(digest, UINT64_C(0x32c23d4e0896c1fc));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_are_accurate_in_any_layout_and_strip),
        cmocka_unit_test(every_cpu_gives_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
