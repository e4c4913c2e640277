/* Times host steps on one thread, each beside a memcpy that reads and writes as many bytes in all.
 * An argument picks the cases whose names contain it. A time that misses its target is starred, and fails. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "ir/base/numbers.h"
#include "tests/support/host_builder.h"

enum { RUNS = 25, ROW_TILE = 172 };
enum form { DENSE, CUBE, PACKED, PACKED_ACROSS, TRANSPOSED, VECTOR, STRIDED };

static struct rcc_operand operand(const struct builder *b, int dtype, enum form form)
{
    struct rcc_operand o = form == CUBE     ? build_blocked(b, dtype, ROW_TILE, 128 / rcc_dtypes[dtype].bits)
                           : form == PACKED ? build_blocked(b, dtype, 16, 32)
                                            : build_dense(b, dtype);
    int64_t rows = b->step.dims[0];
    if (form == PACKED_ACROSS || form == TRANSPOSED)
        o = (struct rcc_operand){.dtype = dtype,
                                 .layout = form == TRANSPOSED ? rcc_blocked_layout(1, rows, rows)
                                                              : rcc_blocked_layout(16, 32, rows),
                                 .row_step = {0, 1},
                                 .col_step = {1, 0}};
    if (form == STRIDED) {
        o.layout.row_block_stride *= 2;
        o.layout.col_block *= 2;
        o.col_step[1] = 2;
    }
    o.row_step[0] *= form != VECTOR;
    o.is_nibbles = dtype == RCC_I4;
    return o;
}

struct bench {
    const char *name;
    int (*program)(struct builder *, const struct bench *, int);
    int from, to;
    enum form from_form, to_form;
    int argument;
};

static int with_load(struct builder *b, int opcode, int value, int dtype, enum form form)
{
    return build_op(b, opcode, b->instructions[value].dtype, value, build_load(b, operand(b, dtype, form)));
}

static int sum(struct builder *b, const struct bench *bench, int value)
{
    for (int i = 1; i < bench->argument; i++)
        value = with_load(b, RCC_HOST_ADD, value, bench->from, bench->from_form);
    return value;
}

static int apply(struct builder *b, const struct bench *bench, int value)
{
    return build(b,
                 (struct rcc_instruction){
                     .opcode = bench->argument, .dtype = RCC_F32, .sources = {value, value}, .real = 1e-5F});
}

static int affine_norm(struct builder *b, const struct bench *bench, int value)
{
    value = with_load(b, RCC_HOST_MUL, apply(b, bench, value), RCC_F32, VECTOR);
    return bench->argument == RCC_HOST_LAYERNORM ? with_load(b, RCC_HOST_ADD, value, RCC_F32, VECTOR) : value;
}

static int residual_norm(struct builder *b, const struct bench *bench, int value)
{
    value = with_load(b, RCC_HOST_ADD, value, RCC_F32, VECTOR);
    value = affine_norm(b, bench, with_load(b, RCC_HOST_ADD, value, RCC_F16, CUBE));
    build_store(b, operand(b, RCC_F16, DENSE), value);
    return value;
}

static int masked(struct builder *b, const struct bench *bench, int value)
{
    return apply(b, bench, with_load(b, RCC_HOST_ADD, value, RCC_F16, VECTOR));
}

static int quantise(struct builder *b, const struct bench *bench, int value)
{
    int top = build_op(b, RCC_HOST_ROW_MAX, RCC_F32, build_op(b, RCC_HOST_ABS, RCC_F32, value, 0), 0);
    value = build_op(b, RCC_HOST_ROUND, RCC_F32, build_op(b, RCC_HOST_DIV, RCC_F32, value, top), 0);
    return build_op(b, RCC_HOST_CAST, bench->to, value, 0);
}

static int dequantise(struct builder *b, const struct bench *bench, int value)
{
    value = build_op(b, RCC_HOST_CAST, RCC_F32, value, 0);
    for (int i = 0; i < bench->argument; i++)
        value = with_load(b, RCC_HOST_MUL, value, RCC_F32, VECTOR);
    return value;
}

static const struct bench kernels[] = {
    {"f16 dense to cube", sum, RCC_F16, RCC_F16, DENSE, CUBE, 1},
    {"f16 cube to dense", sum, RCC_F16, RCC_F16, CUBE, DENSE, 1},
    {"f32 dense to f16 cube", sum, RCC_F32, RCC_F16, DENSE, CUBE, 1},
    {"f16 cube to f32 dense", sum, RCC_F16, RCC_F32, CUBE, DENSE, 1},
    {"f32 cube to dense", sum, RCC_F32, RCC_F32, CUBE, DENSE, 1},
    {"i8 dense to cube", sum, RCC_I8, RCC_I8, DENSE, CUBE, 1},
    {"f16 cube to weights", sum, RCC_F16, RCC_F16, CUBE, PACKED, 1},
    {"f16 cube to weights, across", sum, RCC_F16, RCC_F16, CUBE, PACKED_ACROSS, 1},
    {"f16 transpose", sum, RCC_F16, RCC_F16, TRANSPOSED, DENSE, 1},
    {"f32 transpose", sum, RCC_F32, RCC_F32, TRANSPOSED, DENSE, 1},
    {"sum of 2 f32", sum, RCC_F32, RCC_F16, CUBE, CUBE, 2},
    {"sum of 6 f32", sum, RCC_F32, RCC_F16, CUBE, CUBE, 6},
    {"sum of 3 i32", sum, RCC_I32, RCC_I32, CUBE, CUBE, 3},
    {"rmsnorm, gain", affine_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_RMSNORM},
    {"layernorm, gain, bias", affine_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_LAYERNORM},
    {"residual layernorm", residual_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_LAYERNORM},
    {"softmax", apply, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_SOFTMAX},
    {"masked softmax", masked, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_SOFTMAX},
    {"quantise to i8", quantise, RCC_F16, RCC_I8, CUBE, CUBE, 0},
    {"quantise to i4", quantise, RCC_F16, RCC_I4, CUBE, CUBE, 0},
    {"dequantise", dequantise, RCC_I32, RCC_F16, CUBE, CUBE, 2},
};

static double target_of(const struct bench *bench)
{
    if (bench->program == sum)
        return 2; /* layout changes too */
    if (bench->argument == RCC_HOST_SOFTMAX)
        return 6;
    return bench->argument == RCC_HOST_RMSNORM || bench->argument == RCC_HOST_LAYERNORM ? 3 : INFINITY;
}

/* One more instruction: an opcode, with the form of its operand or the type of its values. */
static const struct extra {
    const char *name;
    int opcode, dtype;
    enum form form;
} extras[] = {
    {"load", RCC_HOST_LOAD, RCC_F16, CUBE},
    {"load f32", RCC_HOST_LOAD, RCC_F32, CUBE},
    {"store", RCC_HOST_STORE, RCC_F16, CUBE},
    {"store f32", RCC_HOST_STORE, RCC_F32, CUBE},
    {"transposed store", RCC_HOST_STORE, RCC_F16, PACKED_ACROSS},
    {"strided load", RCC_HOST_LOAD, RCC_F16, STRIDED},
    {"mul", RCC_HOST_MUL, RCC_F32, DENSE},
    {"div", RCC_HOST_DIV, RCC_F32, DENSE},
    {"sqrt", RCC_HOST_SQRT, RCC_F32, DENSE},
    {"exp", RCC_HOST_EXP, RCC_F32, DENSE},
    {"tanh", RCC_HOST_TANH, RCC_F32, DENSE},
    {"erf", RCC_HOST_ERF, RCC_F32, DENSE},
    {"erfc", RCC_HOST_ERFC, RCC_F32, DENSE},
    {"log", RCC_HOST_LOG, RCC_F32, DENSE},
    {"pow", RCC_HOST_POW, RCC_F32, DENSE},
    {"row_sum", RCC_HOST_ROW_SUM, RCC_F32, DENSE},
    {"row_max", RCC_HOST_ROW_MAX, RCC_F32, DENSE},
    {"rmsnorm", RCC_HOST_RMSNORM, RCC_F32, DENSE},
    {"layernorm", RCC_HOST_LAYERNORM, RCC_F32, DENSE},
    {"softmax", RCC_HOST_SOFTMAX, RCC_F32, DENSE},
    {"integer mul", RCC_HOST_MUL, RCC_I32, DENSE},
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns the bytes that the step reads and writes. */
static int64_t fill(struct builder *b)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < b->step.operand_count; i++) {
        const struct rcc_operand *o = &b->operands[i];
        for (int64_t at = 0; at < b->sizes[i] / rcc_dtypes[o->dtype].size; at++)
            rcc_store_real(o->dtype, b->buffers[i], at, (double)(at * 37 % 101 + 1) / 16);
        bytes += (o->row_step[0] || o->col_step[0] ? b->step.dims[0] : 1) * b->step.dims[1] *
                 rcc_dtypes[o->dtype].bits / 8;
    }
    return bytes;
}

/* The best time of the step, as a multiple of the best memcpy. Each runs twice in a row, to find the caches
 * as it left them. Ends the builder. */
static double measure(struct builder *b, int64_t copied)
{
    int64_t moved = fill(b);
    size_t bytes = (size_t)(copied ? copied : moved / 2);
    struct rcc_host_plan *plan = rcc_host_prepare(&b->step, RCC_HOST_ISA_BEST);
    char *workspace = malloc(rcc_host_workspace_size(plan, NULL));
    /* Half a page out of step: memcpy is slow on some CPUs when both ends share their low address bits. */
    size_t apart = (size_t)rcc_round_up((int64_t)bytes, 4096) + 2048;
    char *from = memset(aligned_alloc(2048, 2 * apart), 1, 2 * apart), *to = from + apart;
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    double best[2] = {1e9, 1e9};
    for (int run = 0; run < 4 * RUNS; run++) {
        int is_step = run / 2 % 2;
        double start = now();
        if (is_step)
            rcc_host_run(plan, b->buffers, NULL, workspace);
        else
            copy(to, from, bytes);
        double time = now() - start;
        best[is_step] = time < best[is_step] ? time : best[is_step];
    }
    free(workspace);
    free(from);
    rcc_host_plan_destroy(plan);
    build_end(b);
    return best[1] / best[0];
}

static double measure_extra(const struct extra *extra, int count)
{
    struct builder *b = build_begin(2, (int64_t[]){512, 768});
    int value = build_load(b, operand(b, extra->dtype == RCC_I32 ? RCC_I32 : RCC_F16, CUBE));
    for (int i = 0; i < count; i++) {
        if (extra->opcode == RCC_HOST_LOAD)
            build_load(b, operand(b, extra->dtype, extra->form));
        else if (extra->opcode == RCC_HOST_STORE)
            build_store(b, operand(b, extra->dtype, extra->form), value);
        else
            build_op(b, extra->opcode, extra->dtype, value, value);
    }
    build_store(b, operand(b, RCC_F16, CUBE), value);
    return measure(b, 512 * 768 * 2);
}

int main(int argc, char **argv)
{
    static const int64_t shapes[][2] = {{512, 768}, {512, 3072}, {12 * 512, 512}};
    const char *filter = argc > 1 ? argv[1] : "";
    bool any_missed = false;
    printf("%-30s %9s  %9s  %9s\n", "times memcpy", "512x768", "512x3072", "6144x512");
    for (const struct bench *bench = kernels; bench < kernels + RCC_COUNT(kernels); bench++) {
        if (!strstr(bench->name, filter))
            continue;
        printf("%-30s", bench->name);
        for (size_t s = 0; s < RCC_COUNT(shapes); s++) {
            struct builder *b = build_begin(2, shapes[s]);
            int value = bench->program(b, bench, build_load(b, operand(b, bench->from, bench->from_form)));
            build_store(b, operand(b, bench->to, bench->to_form), value);
            double ratio = measure(b, 0);
            printf(" %9.2f%c", ratio, ratio > target_of(bench) ? '*' : ' ');
            any_missed |= ratio > target_of(bench);
        }
        printf("\n");
    }
    if (!strstr("instructions", filter))
        return any_missed;
    printf("\nadded by one of these instructions, times memcpy of 2 bytes an element\n");
    for (const struct extra *extra = extras; extra < extras + RCC_COUNT(extras); extra++)
        printf("%-30s %9.2f\n", extra->name, (measure_extra(extra, 5) - measure_extra(extra, 1)) / 4);
    return any_missed;
}
