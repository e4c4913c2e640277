/* Runs the DPU's steps over a batch of values at a time: in fp32, or in integers wide enough not to wrap. */
#include <string.h>

#include "runtime/sim/dpu.h"

enum { BATCH = 512, STANDALONE_PIECE = 64 * BATCH, THREADED_VALUES = 4 * STANDALONE_PIECE, WIDE_LINE = 16 };

/* The record of 8 channels at BS_BASE_ADDR. */
enum { RECORD_BYTES = 64, RECORD_WEIGHT_OFFSETS = 32, RECORD_SCALES = 48 };

static int count_of(struct rcc_sim_span span)
{
    return span.pixels * span.channels;
}

static struct rcc_sim_patch patch_of(struct rcc_sim_span span, enum rcc_sim_type type)
{
    int per_atom = 8 * RCC_SIM_ATOM / rcc_sim_type_bits(type);
    return (struct rcc_sim_patch){span.first_pixel, span.pixels, span.first_channel / per_atom,
                                  span.channels / per_atom};
}

/* Poison is a NaN, or an integer far from 0. */
static void write_output(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, uint8_t *values)
{
    size_t size = rcc_sim_type_bits(dpu->output_type) / 8, channels = span.channels;
    size_t defined = rcc_max(dpu->defined_channels - span.first_channel, 0);
    for (size_t pixel = 0; defined < channels && pixel < (size_t)span.pixels; pixel++)
        memset(values + (pixel * channels + defined) * size,
               rcc_sim_type_is_float(dpu->output_type) ? 0xff : 0x5b, (channels - defined) * size);
    rcc_sim_scatter(&dpu->output, patch_of(span, dpu->output_type), values);
}

static void read_floats(const struct rcc_sim_dpu *dpu, const struct rcc_sim_port *port,
                        struct rcc_sim_span span, float *values)
{
    uint8_t bytes[2 * BATCH];
    rcc_sim_gather(port, patch_of(span, RCC_SIM_F16), bytes);
    dpu->routines->expand(RCC_SIM_FROM_F16, values, bytes, count_of(span));
}

/* What the step takes from memory for each value, or NULL for its constant. */
static const float *float_operands(const struct rcc_sim_dpu *dpu, const struct rcc_sim_step *step,
                                   struct rcc_sim_span span, float *operands)
{
    if (step->source == RCC_SIM_CONSTANT)
        return NULL;
    if (step->source == RCC_SIM_EW_OPERAND) {
        read_floats(dpu, &dpu->operand, span, operands);
        return operands;
    }
    const struct rcc_sim_port *biases = step->source == RCC_SIM_BS_BIAS ? &dpu->bs_operands : &dpu->bn_biases;
    for (size_t pixel = 0; pixel < (size_t)span.pixels; pixel++)
        memcpy(operands + pixel * span.channels, biases->memory + span.first_channel * sizeof *operands,
               span.channels * sizeof *operands);
    return operands;
}

static void finish_floats(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, float *values)
{
    int count = count_of(span);
    float operands[BATCH];
    for (const struct rcc_sim_step *step = dpu->steps; step < dpu->steps + dpu->step_count; step++) {
        if (step->op == RCC_SIM_LOOK_UP)
            dpu->routines->look_up_floats(&dpu->lookup, values, count);
        else if (step->op == RCC_SIM_BY_SIGN)
            dpu->routines->scale_by_sign(values, (float)step->constant, (float)step->negative, count);
        else
            dpu->routines->apply(step->op, values, float_operands(dpu, step, span, operands),
                                 (float)step->constant, count);
    }
    uint16_t output[2 * BATCH];
    if (dpu->output_type == RCC_SIM_F16)
        dpu->routines->store_f16((uint8_t *)output, values, count);
    else
        dpu->routines->store_f32((uint8_t *)output, values, count);
    if (dpu->minus_exponent)
        dpu->routines->lower_exponents(output, dpu->minus_exponent, count);
    write_output(dpu, span, (uint8_t *)output);
}

static void read_integers(const struct rcc_sim_dpu *dpu, const struct rcc_sim_port *port,
                          struct rcc_sim_span span, double *values)
{
    uint8_t bytes[4 * BATCH];
    rcc_sim_gather(port, patch_of(span, dpu->type), bytes);
    dpu->routines->widen(rcc_sim_type_bits(dpu->type), values, bytes, count_of(span));
}

static bool changes_nothing(const struct rcc_sim_converter *converter)
{
    return converter->scale == 1 && !converter->shift && !converter->before && !converter->after;
}

static int record_int16(const struct rcc_sim_dpu *dpu, size_t part, size_t channel)
{
    int16_t value;
    memcpy(&value, dpu->bs_operands.memory + channel / 8 * RECORD_BYTES + part + channel % 8 * sizeof value,
           sizeof value);
    return value;
}

static int32_t bias(const struct rcc_sim_dpu *dpu, size_t channel)
{
    int32_t value;
    size_t record = channel / 8 * (dpu->bs_in_records ? RECORD_BYTES : 8 * sizeof value);
    memcpy(&value, dpu->bs_operands.memory + record + channel % 8 * sizeof value, sizeof value);
    return value;
}

int rcc_sim_dpu_weight_offset(const struct rcc_sim_dpu *dpu, int channel)
{
    return dpu->weight_offsets_in_memory ? record_int16(dpu, RECORD_WEIGHT_OFFSETS, channel)
                                         : dpu->weight_offset;
}

static void read_ew_operands(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, double *operands)
{
    int count = count_of(span);
    read_integers(dpu, &dpu->operand, span, operands);
    for (int i = 0; dpu->operand_as_int16 && i < count; i++)
        operands[i] = (int16_t)(int32_t)operands[i];
    if (changes_nothing(&dpu->operand_converter))
        return;
    dpu->routines->convert(&dpu->operand_converter, operands, count);
    dpu->routines->shift_by_sign(operands, 0, 0, count);
}

static double channel_operand(const struct rcc_sim_dpu *dpu, const struct rcc_sim_step *step, int channel)
{
    if (step->source == RCC_SIM_BS_BIAS)
        return bias(dpu, channel);
    return step->source == RCC_SIM_BS_SCALE ? record_int16(dpu, RECORD_SCALES, channel) : step->constant;
}

static void run_integer_step(const struct rcc_sim_dpu *dpu, const struct rcc_sim_step *step,
                             struct rcc_sim_span span, double *values)
{
    int count = count_of(span);
    double operands[BATCH];
    if (step->op == RCC_SIM_LOOK_UP) {
        dpu->routines->look_up_integers(&dpu->lookup, values, count);
    } else if (step->op == RCC_SIM_BY_SIGN) {
        dpu->routines->shift_by_sign(values, (int)step->constant, (int)step->negative, count);
    } else if (step->source == RCC_SIM_EW_OPERAND) {
        read_ew_operands(dpu, span, operands);
        dpu->routines->apply_integers(step->op, values, operands, count, count);
    } else {
        for (int i = 0; i < span.channels; i++)
            operands[i] = channel_operand(dpu, step, span.first_channel + i);
        dpu->routines->apply_integers(step->op, values, operands, span.channels, count);
    }
}

static void finish_integers(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, double *values)
{
    int count = count_of(span);
    for (int i = 0; i < dpu->step_count; i++)
        run_integer_step(dpu, &dpu->steps[i], span, values);
    if (!changes_nothing(&dpu->output_converter))
        dpu->routines->convert(&dpu->output_converter, values, count);
    float output[BATCH];
    if (dpu->output_type == RCC_SIM_F32) {
        for (int i = 0; i < count; i++)
            output[i] = (float)(values[i] + 0); /* the sum turns -0 into 0 */
    } else {
        dpu->routines->narrow(rcc_sim_type_bits(dpu->output_type), (uint8_t *)output, values, count);
    }
    write_output(dpu, span, (uint8_t *)output);
}

static bool passes_int32_unchanged(const struct rcc_sim_dpu *dpu)
{
    return dpu->output_type == RCC_SIM_I32 && dpu->step_count == 0 &&
           dpu->defined_channels == dpu->channels && changes_nothing(&dpu->output_converter);
}

/* `sums` is NULL for input from memory. */
static void run_batch(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, const uint32_t *sums)
{
    if (dpu->is_float) {
        float values[BATCH];
        if (sums)
            memcpy(values, sums, sizeof *sums * count_of(span));
        else
            read_floats(dpu, &dpu->input, span, values);
        finish_floats(dpu, span, values);
    } else {
        double values[BATCH];
        if (sums)
            dpu->routines->widen(32, values, (const uint8_t *)sums, count_of(span));
        else
            read_integers(dpu, &dpu->input, span, values);
        finish_integers(dpu, span, values);
    }
}

static void run_span(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, const uint32_t *sums)
{
    struct rcc_sim_span batch = span;
    for (int done = 0; done < span.pixels; done += batch.pixels) {
        batch.first_pixel = span.first_pixel + done;
        batch.pixels = (int)rcc_min(BATCH / span.channels, span.pixels - done);
        run_batch(dpu, batch, sums ? sums + (size_t)done * span.channels : NULL);
    }
}

void rcc_sim_dpu_finish_sums(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, const uint32_t *sums)
{
    if (passes_int32_unchanged(dpu))
        rcc_sim_scatter(&dpu->output, patch_of(span, RCC_SIM_I32), (const uint8_t *)sums);
    else
        run_span(dpu, span, sums);
}

struct standalone {
    struct rcc_sim_dpu dpu;
    int piece_channels, piece_pixels, pieces_across;
};

static void run_piece(const void *context, int index)
{
    const struct standalone *task = context;
    struct rcc_sim_span span = {.first_pixel = index / task->pieces_across * task->piece_pixels,
                                .first_channel = index % task->pieces_across * task->piece_channels};
    span.pixels = (int)rcc_min(task->piece_pixels, task->dpu.width * task->dpu.height - span.first_pixel);
    span.channels = (int)rcc_min(task->piece_channels, task->dpu.channels - span.first_channel);
    run_span(&task->dpu, span, NULL);
}

bool rcc_sim_run_standalone(struct rcc_sim_core *core)
{
    if (rcc_sim_get(core, DPU_DATA_CUBE_HEIGHT_MINMAX_CTL))
        return rcc_sim_run_min_max(core);
    struct standalone task = {0};
    if (!rcc_sim_dpu_decode_standalone(core, &task.dpu, false))
        return false;
    int64_t pixels = (int64_t)task.dpu.width * task.dpu.height;
    /* A single surface of a wide line is contiguous, but operands for each channel cost less over many. */
    bool by_surface =
        task.dpu.width >= WIDE_LINE && task.dpu.is_float && !task.dpu.uses_bias && !task.dpu.uses_bn_bias;
    task.piece_channels = (int)rcc_min(task.dpu.channels, by_surface ? RCC_SIM_ATOM / sizeof(uint16_t) : 32);
    task.piece_pixels = STANDALONE_PIECE / task.piece_channels;
    task.pieces_across = (int)rcc_ceil_div(task.dpu.channels, task.piece_channels);
    rcc_sim_pool_run(core->pool, pixels * task.dpu.channels >= THREADED_VALUES,
                     (int)rcc_ceil_div(pixels, task.piece_pixels) * task.pieces_across, run_piece, &task);
    rcc_sim_dpu_count(core, &task.dpu);
    return true;
}
