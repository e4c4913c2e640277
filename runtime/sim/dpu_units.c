/* Turns the registers of the BS, BN and EW units and the output converter into a list of steps. */
#include "ir/base/fp16.h"
#include "runtime/sim/dpu.h"

enum { ALU_MAX, ALU_MIN, ALU_ADD, ALU_DIVIDE, ALU_SUBTRACT };
enum { MAX_SHIFT = 62 };

/* BS and BN have the same fields. */
struct unit {
    enum rcc_field bypass, alu_bypass, alu_algo, alu_source, alu_operand;
    enum rcc_field mul_bypass, prelu, mul_source, mul_operand, shift_source, shift, negative_shift;
    enum rcc_field relu_bypass, clamps, limit;
};

#define UNIT(S)                                                                                             \
    {                                                                                                       \
        DPU_##S##_CFG_##S##_BYPASS, DPU_##S##_CFG_##S##_ALU_BYPASS, DPU_##S##_CFG_##S##_ALU_ALGO,           \
            DPU_##S##_CFG_##S##_ALU_SRC, DPU_##S##_ALU_CFG_##S##_ALU_OPERAND,                               \
            DPU_##S##_CFG_##S##_MUL_BYPASS, DPU_##S##_CFG_##S##_MUL_PRELU, DPU_##S##_MUL_CFG_##S##_MUL_SRC, \
            DPU_##S##_MUL_CFG_##S##_MUL_OPERAND, DPU_##S##_MUL_CFG_##S##_TRUNCATE_SRC,                      \
            DPU_##S##_MUL_CFG_##S##_MUL_SHIFT_VALUE, DPU_DATA_FORMAT_##S##_MUL_SHIFT_VALUE_NEG,             \
            DPU_##S##_CFG_##S##_RELU_BYPASS, DPU_##S##_CFG_##S##_RELUX_EN,                                  \
            DPU_##S##_RELUX_CMP_VALUE_##S##_RELUX_CMP_DAT                                                   \
    }

static const struct unit bs = UNIT(BS), bn = UNIT(BN);

static void add_step(struct rcc_sim_dpu *dpu, enum rcc_sim_op op, enum rcc_sim_source source, double constant)
{
    dpu->steps[dpu->step_count++] = (struct rcc_sim_step){op, source, constant, 0};
}

static void add_by_sign(struct rcc_sim_dpu *dpu, double positive, double negative)
{
    dpu->steps[dpu->step_count++] =
        (struct rcc_sim_step){RCC_SIM_BY_SIGN, RCC_SIM_CONSTANT, positive, negative};
}

/* A whole register, as fp32 or int32. */
static double wide_operand(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu, enum rcc_field field)
{
    uint32_t bits = rcc_sim_reg(core, rcc_fields[field].reg);
    return dpu->is_float ? (double)rcc_f32_from_bits(bits) : (double)(int32_t)bits;
}

static int get_shift(struct rcc_sim_core *core, enum rcc_field field)
{
    int shift = rcc_sim_get(core, field);
    if (shift > MAX_SHIFT)
        rcc_sim_unmodelled(core, field);
    return shift;
}

static bool from_memory(struct rcc_sim_core *core, enum rcc_field source, bool is_known)
{
    return rcc_sim_get(core, source) && (is_known || rcc_sim_unmodelled(core, source));
}

static void decode_alu(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, const struct unit *unit)
{
    if (rcc_sim_get(core, unit->alu_bypass))
        return;
    int algo = rcc_sim_get(core, unit->alu_algo);
    if (algo != ALU_ADD && algo != ALU_SUBTRACT)
        rcc_sim_unmodelled(core, unit->alu_algo);
    /* fp16 tasks add an fp32 for each channel. Behind a convolution, every try through BN has hung. */
    bool adds_to_f16 = dpu->type == RCC_SIM_F16 && algo == ALU_ADD;
    bool is_known = unit == &bs ? adds_to_f16 || !dpu->is_float : adds_to_f16 && dpu->stands_alone;
    enum rcc_sim_source source = RCC_SIM_CONSTANT;
    if (from_memory(core, unit->alu_source, is_known))
        source = unit == &bs ? RCC_SIM_BS_BIAS : RCC_SIM_BN_BIAS;
    dpu->uses_bias |= source == RCC_SIM_BS_BIAS;
    dpu->uses_bn_bias |= source == RCC_SIM_BN_BIAS;
    add_step(dpu, algo == ALU_ADD ? RCC_SIM_ADD : RCC_SIM_SUBTRACT, source,
             wide_operand(core, dpu, unit->alu_operand));
}

static void decode_multiplier(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, const struct unit *unit)
{
    bool bypassed = rcc_sim_get(core, unit->mul_bypass), prelu = rcc_sim_get(core, unit->prelu);
    if (bypassed || prelu) {
        rcc_sim_only(core, unit->shift, 0);
        rcc_sim_only(core, unit->negative_shift, 0);
    }
    if (bypassed)
        return;
    rcc_sim_only(core, unit->shift_source, 0);
    uint16_t bits = (uint16_t)rcc_sim_get(core, unit->mul_operand);
    double factor = dpu->is_float ? (double)rcc_f16_to_f32(bits) : (double)(int16_t)bits;
    bool in_memory = from_memory(core, unit->mul_source, unit == &bs && !dpu->is_float);
    dpu->uses_scale |= in_memory;
    if (!prelu)
        add_step(dpu, RCC_SIM_MULTIPLY, in_memory ? RCC_SIM_BS_SCALE : RCC_SIM_CONSTANT, factor);
    else if (dpu->is_float)
        add_by_sign(dpu, 1, factor);
    else
        rcc_sim_unmodelled(core, unit->prelu);
}

static void decode_shift(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, const struct unit *unit)
{
    int positive = get_shift(core, unit->shift), negative = get_shift(core, unit->negative_shift);
    if (!dpu->is_float)
        add_by_sign(dpu, positive, negative);
    else if (positive || negative)
        add_by_sign(dpu, ldexp(1, -positive), ldexp(1, -negative));
}

static void decode_relu(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, enum rcc_field bypass,
                        enum rcc_field clamps, enum rcc_field limit)
{
    if (rcc_sim_get(core, bypass))
        return;
    add_step(dpu, RCC_SIM_MAX, RCC_SIM_CONSTANT, 0);
    if (rcc_sim_get(core, clamps))
        add_step(dpu, RCC_SIM_MIN, RCC_SIM_CONSTANT, wide_operand(core, dpu, limit));
}

/* BS adds and then multiplies; BN multiplies and then adds. Both orders are measured. */
static void decode_unit(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, const struct unit *unit)
{
    if (rcc_sim_get(core, unit->bypass))
        return;
    if (unit == &bs)
        decode_alu(core, dpu, unit);
    decode_multiplier(core, dpu, unit);
    if (unit == &bn)
        decode_alu(core, dpu, unit);
    decode_shift(core, dpu, unit);
    decode_relu(core, dpu, unit->relu_bypass, unit->clamps, unit->limit);
}

static struct rcc_sim_converter converter(bool adds_first, int offset, int scale, int shift, bool ties_away)
{
    return (struct rcc_sim_converter){adds_first ? offset : 0, scale, adds_first ? 0 : offset, shift,
                                      ties_away};
}

static void decode_operand_converter(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, enum rcc_sim_op op)
{
    bool bypassed = rcc_sim_get(core, DPU_EW_CFG_EW_OP_CVT_BYPASS);
    dpu->operand_converter = converter(false, 0, 1, 0, false);
    dpu->operand_as_int16 = dpu->type == RCC_SIM_I32 && op == RCC_SIM_MULTIPLY;
    /* In fp16 the ALU needs the converter on, and the multiplier and the divider need it off. */
    if (dpu->is_float)
        rcc_sim_only(core, DPU_EW_CFG_EW_OP_CVT_BYPASS, op == RCC_SIM_MULTIPLY || op == RCC_SIM_DIVIDE);
    if (bypassed)
        return;
    int scale = (int16_t)rcc_sim_get(core, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SCALE);
    if (dpu->is_float) {
        if (scale != 0) /* allbilly/rk3588 never writes it */
            rcc_sim_only(core, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SCALE, 1);
        rcc_sim_only(core, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SHIFT, 0);
        rcc_sim_only(core, DPU_EW_CVT_OFFSET_VALUE_EW_OP_CVT_OFFSET, 0);
        return;
    }
    dpu->operand_converter = converter(rcc_sim_get(core, DPU_EW_CFG_EW_CVT_TYPE),
                                       rcc_sim_get(core, DPU_EW_CVT_OFFSET_VALUE_EW_OP_CVT_OFFSET), scale,
                                       get_shift(core, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SHIFT),
                                       rcc_sim_get(core, DPU_EW_CFG_EW_CVT_ROUND));
}

static enum rcc_sim_op ew_op(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu)
{
    static const enum rcc_sim_op ops[] = {[ALU_MAX] = RCC_SIM_MAX,
                                          [ALU_MIN] = RCC_SIM_MIN,
                                          [ALU_ADD] = RCC_SIM_ADD,
                                          [ALU_DIVIDE] = RCC_SIM_DIVIDE,
                                          [ALU_SUBTRACT] = RCC_SIM_SUBTRACT};
    if (rcc_sim_get(core, DPU_EW_CFG_EW_OP_TYPE))
        return RCC_SIM_MULTIPLY;
    int algo = rcc_sim_get(core, DPU_EW_CFG_EW_ALU_ALGO);
    if (algo <= ALU_SUBTRACT && (algo != ALU_DIVIDE || dpu->is_float))
        return ops[algo];
    rcc_sim_unmodelled(core, DPU_EW_CFG_EW_ALU_ALGO);
    return RCC_SIM_ADD;
}

/* A standalone fp16 task takes an fp32 for the ALU, and an fp16 to multiply (measured: allbilly/rk3588).
 * Other programs only ever leave 0 here. Which of the eight registers serves which channel is not known. */
static double ew_scalar(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu, enum rcc_sim_op op)
{
    uint32_t bits = rcc_sim_reg(core, DPU_EW_OP_VALUE_0);
    bool is_known = dpu->is_float && dpu->stands_alone && !dpu->uses_lut && op != RCC_SIM_DIVIDE &&
                    (op != RCC_SIM_MULTIPLY || bits <= UINT16_MAX);
    rcc_sim_only(core, DPU_EW_CFG_EW_OP_CVT_BYPASS, 1);
    for (int field = DPU_EW_OP_VALUE_0_EW_OPERAND_0; field <= DPU_EW_OP_VALUE_7_EW_OPERAND_7; field++)
        if (rcc_sim_reg(core, rcc_fields[field].reg) != (is_known ? bits : 0))
            rcc_sim_unmodelled(core, field);
    return op == RCC_SIM_MULTIPLY ? rcc_f16_to_f32((uint16_t)bits) : rcc_f32_from_bits(bits);
}

static void decode_ew_operation(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    static const enum rcc_field zero[] = {DPU_EW_CFG_EW_BINARY_EN, DPU_EW_CFG_EW_MUL_PRELU,
                                          DPU_EW_CVT_SCALE_VALUE_EW_TRUNCATE,
                                          DPU_DATA_FORMAT_EW_TRUNCATE_NEG};
    rcc_sim_only_zero(core, zero, RCC_COUNT(zero));
    enum rcc_sim_op op = ew_op(core, dpu);
    if (dpu->is_float || (op != RCC_SIM_MAX && op != RCC_SIM_MIN))
        rcc_sim_only(core, DPU_EW_CFG_EW_EQUAL_EN, 0);
    dpu->uses_operand = rcc_sim_get(core, DPU_EW_CFG_EW_OP_SRC);
    if (dpu->uses_operand) {
        if (dpu->uses_lut)
            rcc_sim_unmodelled(core, DPU_EW_CFG_EW_OP_SRC);
        decode_operand_converter(core, dpu, op);
        add_step(dpu, op, RCC_SIM_EW_OPERAND, 0);
    } else {
        add_step(dpu, op, RCC_SIM_CONSTANT, ew_scalar(core, dpu, op));
    }
    if (!dpu->is_float)
        add_by_sign(dpu, 0, 0);
}

static void decode_ew(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    if (rcc_sim_get(core, DPU_EW_CFG_EW_BYPASS))
        return;
    dpu->uses_lut = !rcc_sim_get(core, DPU_EW_CFG_EW_LUT_BYPASS);
    if (dpu->uses_lut && rcc_sim_lut_decode(core, &dpu->lookup))
        add_step(dpu, RCC_SIM_LOOK_UP, RCC_SIM_CONSTANT, 0);
    if (!rcc_sim_get(core, DPU_EW_CFG_EW_OP_BYPASS))
        decode_ew_operation(core, dpu);
    decode_relu(core, dpu, DPU_EW_CFG_EW_RELU_BYPASS, DPU_EW_CFG_EW_RELUX_EN,
                DPU_EW_RELUX_CMP_VALUE_EW_RELUX_CMP_DAT);
}

static void decode_output_converter(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    int offset = rcc_sim_get(core, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET);
    int scale = rcc_sim_get(core, DPU_OUT_CVT_SCALE_OUT_CVT_SCALE);
    if (scale == 0 && dpu->output_type == RCC_SIM_F32 && dpu->is_float) /* allbilly/rk3588 never writes it */
        scale = 1;
    if (!dpu->is_float) {
        dpu->output_converter = converter(rcc_sim_get(core, DPU_OUT_CVT_SHIFT_CVT_TYPE), offset, scale,
                                          get_shift(core, DPU_OUT_CVT_SHIFT_OUT_CVT_SHIFT),
                                          rcc_sim_get(core, DPU_OUT_CVT_SHIFT_CVT_ROUND));
        return;
    }
    if (scale != 1)
        rcc_sim_unmodelled(core, DPU_OUT_CVT_SCALE_OUT_CVT_SCALE);
    rcc_sim_only(core, DPU_OUT_CVT_SHIFT_OUT_CVT_SHIFT, 0);
    if (!dpu->uses_lut)
        rcc_sim_only(core, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET, 0);
    else if (offset)
        add_step(dpu, RCC_SIM_ADD, RCC_SIM_CONSTANT, offset);
    if (dpu->uses_lut && dpu->output_type == RCC_SIM_F16)
        dpu->minus_exponent = rcc_sim_get(core, DPU_OUT_CVT_SHIFT_MINUS_EXP);
    else
        rcc_sim_only(core, DPU_OUT_CVT_SHIFT_MINUS_EXP, 0);
}

bool rcc_sim_dpu_decode_units(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    decode_unit(core, dpu, &bs);
    decode_unit(core, dpu, &bn);
    decode_ew(core, dpu);
    decode_output_converter(core, dpu);
    return rcc_sim_running(core);
}
