/* Decodes the DPU's types and sizes, and where it and DPU_RDMA read and write. */
#include "runtime/sim/dpu.h"

static const enum rcc_field dpu_always_zero[] = {
    DPU_FEATURE_MODE_CFG_COMB_USE, DPU_FEATURE_MODE_CFG_TP_EN,  DPU_FEATURE_MODE_CFG_RGP_TYPE,
    DPU_DATA_FORMAT_MC_SURF_OUT,   DPU_BS_OW_CFG_RGP_CNTER,     DPU_BS_OW_CFG_TP_ORG_EN,
    DPU_WDMA_SIZE_0_TP_PRECISION,  DPU_WDMA_SIZE_0_SIZE_C_WDMA, DPU_UNDOC_40C4_UNDOC_40C4,
};

static const enum rcc_field rdma_always_zero[] = {
    DPU_RDMA_DATA_CUBE_HEIGHT_EW_LINE_NOTCH_ADDR,
    DPU_RDMA_ERDMA_CFG_ERDMA_SURF_MODE,
    DPU_RDMA_ERDMA_CFG_ERDMA_NONALIGN,
    DPU_RDMA_SRC_DMA_CFG_UNPOOLING_EN,
    DPU_RDMA_PAD_CFG_PAD_TOP,
    DPU_RDMA_PAD_CFG_PAD_LEFT,
};

enum { TO_MEMORY = 2, ALU_ADD = 2, SHARED_OPERAND_READ = 5 };
enum { PER_CHANNEL, PER_ELEMENT };
enum { FETCH_BIAS = 1, FETCH_RECORDS = 7 };

static int surface_count(const struct rcc_sim_dpu *dpu, enum rcc_sim_type type)
{
    return dpu->channels * rcc_sim_type_bits(type) / 8 / RCC_SIM_ATOM;
}

static struct rcc_sim_port cube_port(const struct rcc_sim_dpu *dpu, enum rcc_reg reg,
                                     struct rcc_sim_axis surfaces, int64_t line_stride)
{
    return (struct rcc_sim_port){.reg = reg,
                                 .surfaces = surfaces,
                                 .lines = rcc_sim_even_axis(dpu->height, line_stride),
                                 .width = dpu->width,
                                 .pixel_stride = RCC_SIM_ATOM};
}

static bool decode_common(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, bool from_memory, bool packed)
{
    dpu->routines = core->routines;
    dpu->stands_alone = from_memory;
    dpu->width = rcc_sim_get(core, DPU_DATA_CUBE_WIDTH_WIDTH) + 1;
    dpu->height = rcc_sim_get(core, DPU_DATA_CUBE_HEIGHT_HEIGHT) + 1;
    dpu->channels = dpu->defined_channels = rcc_sim_get(core, DPU_DATA_CUBE_CHANNEL_CHANNEL) + 1;
    dpu->output_type = rcc_sim_get(core, DPU_DATA_FORMAT_OUT_PRECISION);
    rcc_sim_agree(core, DPU_FEATURE_MODE_CFG_FLYING_MODE, from_memory);
    rcc_sim_only(core, DPU_FEATURE_MODE_CFG_OUTPUT_MODE, TO_MEMORY);
    rcc_sim_only(core, DPU_FEATURE_MODE_CFG_NONALIGN, packed);
    if (!packed)
        rcc_sim_only(core, DPU_DATA_CUBE_HEIGHT_MINMAX_CTL, 0);
    /* Programs that leave these at 0 work. */
    if (rcc_sim_get(core, DPU_WDMA_SIZE_0_CHANNEL_WDMA))
        rcc_sim_only(core, DPU_WDMA_SIZE_0_CHANNEL_WDMA, dpu->channels - 1);
    if (rcc_sim_get(core, DPU_WDMA_SIZE_1_WIDTH_WDMA))
        rcc_sim_only(core, DPU_WDMA_SIZE_1_WIDTH_WDMA, dpu->width - 1);
    if (dpu->height > 1) {
        rcc_sim_only(core, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_1,
                     rcc_sim_get(core, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0));
        if (rcc_sim_reg(core, DPU_DATA_CUBE_CHANNEL) >> 29)
            rcc_sim_halt(core, RCC_SIM_UNMODELLED, DPU_DATA_CUBE_CHANNEL,
                         "bits 31:29 are set, with several lines");
    }
    return rcc_sim_only_zero(core, dpu_always_zero, RCC_COUNT(dpu_always_zero));
}

/* One pass of the datapath makes a group of surfaces, and SIZE_E must say how many or the task hangs. */
static bool open_output(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, int pass_channels)
{
    int together = pass_channels * rcc_sim_type_bits(dpu->output_type) / 8 / RCC_SIM_ATOM;
    rcc_sim_agree(core, DPU_BS_OW_CFG_SIZE_E_0, together - 1);
    rcc_sim_agree(core, DPU_BS_OW_CFG_SIZE_E_1, together - 1);
    rcc_sim_agree(core, DPU_BS_OW_CFG_SIZE_E_2, together - 1);
    struct rcc_sim_axis surfaces = {surface_count(dpu, dpu->output_type), together,
                                    rcc_sim_reg(core, DPU_SURFACE_ADD),
                                    rcc_sim_reg(core, DPU_DST_SURF_STRIDE)};
    int64_t line_stride =
        RCC_SIM_ATOM * ((int64_t)dpu->width + rcc_sim_get(core, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0));
    /* The write engine moves on by SURFACE_ADD whenever it has written HEIGHT_WDMA + 1 lines. */
    if (dpu->height > 1 && rcc_sim_get(core, DPU_WDMA_SIZE_1_HEIGHT_WDMA) == 0) {
        line_stride = surfaces.outer;
        surfaces.outer *= dpu->height;
    } else {
        rcc_sim_only(core, DPU_WDMA_SIZE_1_HEIGHT_WDMA, dpu->height - 1);
    }
    dpu->output = cube_port(dpu, DPU_DST_BASE_ADDR, surfaces, line_stride);
    return rcc_sim_port_open(core, &dpu->output, true);
}

static bool open_bs_operands(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    dpu->bs_in_records = dpu->uses_scale || dpu->weight_offsets_in_memory ||
                         (dpu->uses_bias && !dpu->is_float &&
                          rcc_sim_get(core, DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE) == FETCH_RECORDS);
    int fetched = dpu->bs_in_records ? FETCH_RECORDS : dpu->uses_bias ? FETCH_BIAS : 0;
    if (!rcc_sim_agree(core, DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE, fetched) || !fetched)
        return rcc_sim_running(core);
    dpu->bs_operands =
        rcc_sim_plain_port(DPU_RDMA_BS_BASE_ADDR, (int64_t)dpu->channels * (dpu->bs_in_records ? 8 : 4));
    return rcc_sim_port_open(core, &dpu->bs_operands, false);
}

static bool open_bn_biases(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    rcc_sim_agree(core, DPU_RDMA_NRDMA_CFG_NRDMA_DATA_USE, dpu->uses_bn_bias ? FETCH_BIAS : 0);
    if (!dpu->uses_bn_bias)
        return rcc_sim_running(core);
    dpu->bn_biases = rcc_sim_plain_port(DPU_RDMA_BN_BASE_ADDR, 4 * (int64_t)dpu->channels);
    return rcc_sim_port_open(core, &dpu->bn_biases, false);
}

static bool decode_rdma(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, bool from_memory)
{
    rcc_sim_agree(core, DPU_RDMA_FEATURE_MODE_CFG_FLYING_MODE, from_memory);
    rcc_sim_agree(core, DPU_RDMA_FEATURE_MODE_CFG_CONV_MODE,
                  rcc_sim_get(core, DPU_FEATURE_MODE_CFG_CONV_MODE));
    /* A read engine that is on with nothing to read hangs the task. */
    rcc_sim_agree(core, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_DISABLE, !from_memory && !dpu->uses_operand);
    if (dpu->uses_operand || !from_memory)
        rcc_sim_agree(core, DPU_RDMA_ERDMA_CFG_ERDMA_DISABLE, !dpu->uses_operand);
    rcc_sim_only(core, DPU_RDMA_FEATURE_MODE_CFG_COMB_USE,
                 !from_memory && dpu->uses_operand ? SHARED_OPERAND_READ : 0);
    if (from_memory || dpu->uses_operand) {
        rcc_sim_agree(core, DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION, dpu->type);
        rcc_sim_agree(core, DPU_RDMA_FEATURE_MODE_CFG_PROC_PRECISION, dpu->type);
    }
    if (dpu->uses_operand) {
        int bits = rcc_sim_type_bits(dpu->type), size_code = bits == 8 ? 1 : bits == 16 ? 2 : 3;
        rcc_sim_only(core, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_SIZE, size_code);
        rcc_sim_only(core, DPU_EW_CFG_EDATA_SIZE, size_code);
    }
    rcc_sim_agree(core, DPU_RDMA_DATA_CUBE_WIDTH_WIDTH, dpu->width - 1);
    rcc_sim_agree(core, DPU_RDMA_DATA_CUBE_HEIGHT_HEIGHT, dpu->height - 1);
    rcc_sim_agree(core, DPU_RDMA_DATA_CUBE_CHANNEL_CHANNEL, dpu->channels - 1);
    return rcc_sim_only_zero(core, rdma_always_zero, RCC_COUNT(rdma_always_zero)) &&
           open_bs_operands(core, dpu) && open_bn_biases(core, dpu);
}

static int64_t surface_notch(struct rcc_sim_core *core, enum rcc_reg reg)
{
    return (int32_t)rcc_sim_reg(core, reg);
}

/* The two read engines take turns: even surfaces come from SRC_BASE_ADDR and odd ones from EW_BASE_ADDR. */
static bool open_fused_operand(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    if (dpu->type != RCC_SIM_F16 && dpu->type != RCC_SIM_I8)
        return rcc_sim_unmodelled(core, DPU_EW_CFG_EW_OP_SRC);
    if (dpu->output_type == RCC_SIM_I32) /* measured: gregordinary/rockchip-npu-notes */
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, DPU_EW_CFG,
                            "an operand fused into int32 sums gives wrong results");
    rcc_sim_only(core, DPU_DATA_FORMAT_OUT_PRECISION, dpu->type);
    rcc_sim_only(core, DPU_EW_CFG_EW_DATA_MODE, PER_ELEMENT);
    rcc_sim_only(core, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, PER_ELEMENT);
    rcc_sim_only(core, DPU_RDMA_SRC_DMA_CFG_LINE_NOTCH_ADDR, 0);
    rcc_sim_only(core, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_FP16TOFP32_EN, 0);
    int64_t odd =
        (int64_t)rcc_sim_reg(core, DPU_RDMA_EW_BASE_ADDR) - rcc_sim_reg(core, DPU_RDMA_SRC_BASE_ADDR);
    int64_t notch = surface_notch(core, DPU_RDMA_SURF_NOTCH),
            line_stride = (int64_t)RCC_SIM_ATOM * dpu->width;
    /* What EW_SURF_STRIDE does here is not known, but in every working program it is this distance. */
    if (rcc_sim_reg(core, DPU_RDMA_EW_SURF_STRIDE) != odd)
        rcc_sim_unmodelled(core, DPU_RDMA_EW_SURF_STRIDE_EW_SURF_STRIDE);
    if (surface_notch(core, DPU_RDMA_EW_SURF_NOTCH) != notch)
        rcc_sim_unmodelled(core, DPU_RDMA_EW_SURF_NOTCH_EW_SURF_NOTCH);
    struct rcc_sim_axis surfaces = {surface_count(dpu, dpu->type), 2, line_stride * dpu->height + notch, odd};
    dpu->operand = cube_port(dpu, DPU_RDMA_SRC_BASE_ADDR, surfaces, line_stride);
    return rcc_sim_port_open(core, &dpu->operand, false);
}

static void check_fused_types(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu)
{
    static const unsigned outputs[] = {
        [RCC_SIM_I8] = 1 << RCC_SIM_I8 | 1 << RCC_SIM_I16 | 1 << RCC_SIM_I32 | 1 << RCC_SIM_F32,
        [RCC_SIM_I16] = 1 << RCC_SIM_I32,
        [RCC_SIM_F16] = 1 << RCC_SIM_F16 | 1 << RCC_SIM_F32,
        [RCC_SIM_BF16] = 1 << RCC_SIM_F32,
        [RCC_SIM_I4] = 1 << RCC_SIM_I16,
        [RCC_SIM_TF32] = 1 << RCC_SIM_F32,
    };
    int seen_as = dpu->type == RCC_SIM_TF32 ? RCC_SIM_F32 : (int)dpu->type;
    rcc_sim_agree(core, DPU_DATA_FORMAT_IN_PRECISION, seen_as);
    rcc_sim_agree(core, DPU_DATA_FORMAT_PROC_PRECISION, seen_as);
    if (!(outputs[dpu->type] >> dpu->output_type & 1))
        rcc_sim_unmodelled(core, DPU_DATA_FORMAT_OUT_PRECISION);
    /* Without the narrowing, the chip writes zeros. */
    rcc_sim_agree(core, DPU_OUT_CVT_SCALE_FP32TOFP16_EN, dpu->output_type == RCC_SIM_F16);
}

static void decode_weight_offset(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    if (rcc_sim_get(core, DPU_BS_OW_CFG_OD_BYPASS))
        return;
    /* The step does nothing to floats: gregordinary/rocket-userspace leaves it on in depthwise tasks. */
    if (dpu->is_float && rcc_sim_get(core, CORE_MISC_CFG_DW_EN) && !rcc_sim_get(core, DPU_BS_OW_CFG_OW_SRC))
        return;
    /* With QD_EN clear, this step makes every int32 result wrong (measured: gregordinary/rockchip-npu-notes).
     */
    if (dpu->type != RCC_SIM_I8 || !rcc_sim_get(core, CORE_MISC_CFG_QD_EN))
        rcc_sim_unmodelled(core, DPU_BS_OW_CFG_OD_BYPASS);
    dpu->weight_offsets_in_memory = rcc_sim_get(core, DPU_BS_OW_CFG_OW_SRC);
    dpu->weight_offset = rcc_sim_get(core, DPU_BS_OW_OP_OW_OP);
}

static bool divides(const struct rcc_sim_dpu *dpu)
{
    for (int i = 0; i < dpu->step_count; i++)
        if (dpu->steps[i].op == RCC_SIM_DIVIDE)
            return true;
    return false;
}

bool rcc_sim_dpu_decode_fused(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, enum rcc_sim_type type,
                              int group_filters, bool with_rdma)
{
    dpu->type = type;
    dpu->is_float = rcc_sim_type_is_float(type);
    decode_common(core, dpu, false, false);
    check_fused_types(core, dpu);
    decode_weight_offset(core, dpu);
    if (!rcc_sim_running(core) || !rcc_sim_dpu_decode_units(core, dpu))
        return false;
    if (divides(dpu))
        return rcc_sim_unmodelled(core, DPU_EW_CFG_EW_ALU_ALGO);
    if (!with_rdma &&
        (dpu->uses_operand || dpu->uses_bias || dpu->uses_scale || dpu->weight_offsets_in_memory))
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, ENABLE_OPERATION_ENABLE,
                            "the DPU would wait for an operand from DPU_RDMA, which is not enabled");
    return (!with_rdma || decode_rdma(core, dpu, false)) &&
           (!dpu->uses_operand || open_fused_operand(core, dpu)) && open_output(core, dpu, group_filters) &&
           rcc_sim_ports_apart(core, &dpu->output, &dpu->operand) &&
           rcc_sim_ports_apart(core, &dpu->output, &dpu->bs_operands);
}

static bool decode_standalone_types(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    dpu->type = rcc_sim_get(core, DPU_DATA_FORMAT_IN_PRECISION);
    dpu->is_float = dpu->type == RCC_SIM_F16;
    if (!dpu->is_float && dpu->type != RCC_SIM_I8 && dpu->type != RCC_SIM_I16 && dpu->type != RCC_SIM_I32)
        return rcc_sim_unmodelled(core, DPU_DATA_FORMAT_IN_PRECISION);
    rcc_sim_only(core, DPU_DATA_FORMAT_PROC_PRECISION, dpu->type);
    if (!dpu->is_float || dpu->output_type != RCC_SIM_F32)
        rcc_sim_only(core, DPU_DATA_FORMAT_OUT_PRECISION, dpu->type);
    if (dpu->channels * rcc_sim_type_bits(dpu->type) % (8 * RCC_SIM_ATOM))
        rcc_sim_unmodelled(core, DPU_DATA_CUBE_CHANNEL_CHANNEL);
    rcc_sim_agree(core, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, dpu->channels - 1);
    rcc_sim_only(core, DPU_FEATURE_MODE_CFG_CONV_MODE, 0);
    if (!rcc_sim_get(core, DPU_BS_OW_CFG_OD_BYPASS)) {
        rcc_sim_only(core, DPU_BS_OW_CFG_OW_SRC, 0);
        rcc_sim_only(core, DPU_BS_OW_OP_OW_OP, 0);
    }
    /* 8176 atoms are measured to work, and 8191 to go wrong. */
    if (dpu->width > 8176)
        rcc_sim_unmodelled(core, DPU_DATA_CUBE_WIDTH_WIDTH);
    return rcc_sim_running(core);
}

/* The divider and the min/max unit work in fp16. Everything else needs its input widened to fp32. */
static bool check_widening(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu, bool min_max)
{
    bool stays_narrow = min_max || divides(dpu);
    if (stays_narrow &&
        (dpu->step_count > !min_max || dpu->minus_exponent || dpu->output_type != RCC_SIM_F16))
        return rcc_sim_unmodelled(core, min_max ? DPU_DATA_CUBE_HEIGHT_MINMAX_CTL : DPU_EW_CFG_EW_ALU_ALGO);
    bool widened = dpu->is_float && !stays_narrow;
    return rcc_sim_only(core, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_FP16TOFP32_EN, widened) &&
           rcc_sim_only(core, DPU_OUT_CVT_SCALE_FP32TOFP16_EN, widened && dpu->output_type == RCC_SIM_F16);
}

static bool open_input(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    int64_t pitch = dpu->width + rcc_sim_get(core, DPU_RDMA_SRC_DMA_CFG_LINE_NOTCH_ADDR);
    int64_t stride =
        RCC_SIM_ATOM * ((dpu->height - 1) * pitch + dpu->width) + surface_notch(core, DPU_RDMA_SURF_NOTCH);
    dpu->input = cube_port(dpu, DPU_RDMA_SRC_BASE_ADDR,
                           rcc_sim_even_axis(surface_count(dpu, dpu->type), stride), RCC_SIM_ATOM * pitch);
    return rcc_sim_port_open(core, &dpu->input, false);
}

static bool open_standalone_operand(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu)
{
    int surfaces = surface_count(dpu, dpu->type);
    rcc_sim_only(core, DPU_RDMA_EW_SURF_NOTCH_EW_SURF_NOTCH, 0);
    /* A per-channel multiply ran with only the reader in that mode, which made an add wrong
     * (oRKLLM/ork-driver). An fp16 add works with the EW unit in that mode as well (allbilly/rk3588). */
    bool per_channel = rcc_sim_get(core, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE) == PER_CHANNEL;
    bool multiplies = rcc_sim_get(core, DPU_EW_CFG_EW_OP_TYPE);
    bool adds_f16 = dpu->is_float && !multiplies && rcc_sim_get(core, DPU_EW_CFG_EW_ALU_ALGO) == ALU_ADD;
    rcc_sim_only(core, DPU_EW_CFG_EW_DATA_MODE, per_channel && adds_f16 ? PER_CHANNEL : PER_ELEMENT);
    if (per_channel && (multiplies || adds_f16)) {
        dpu->operand = cube_port(dpu, DPU_RDMA_EW_BASE_ADDR, rcc_sim_even_axis(surfaces, RCC_SIM_ATOM), 0);
        dpu->operand.pixel_stride = 0;
    } else {
        rcc_sim_only(core, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, PER_ELEMENT);
        dpu->operand = cube_port(dpu, DPU_RDMA_EW_BASE_ADDR,
                                 rcc_sim_even_axis(surfaces, rcc_sim_reg(core, DPU_RDMA_EW_SURF_STRIDE)),
                                 (int64_t)RCC_SIM_ATOM * dpu->width);
    }
    return rcc_sim_port_open(core, &dpu->operand, false);
}

/* Working in place is safe, as each atom is read before it is written. */
static bool apart_or_in_place(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu,
                              const struct rcc_sim_port *input)
{
    return rcc_sim_ports_equal(&dpu->output, input) || rcc_sim_ports_apart(core, &dpu->output, input);
}

bool rcc_sim_dpu_decode_standalone(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, bool packed_output)
{
    if (!decode_common(core, dpu, true, packed_output) || !decode_standalone_types(core, dpu) ||
        !rcc_sim_dpu_decode_units(core, dpu) || !check_widening(core, dpu, packed_output) ||
        !decode_rdma(core, dpu, true) || !open_input(core, dpu))
        return false;
    if (packed_output) {
        dpu->output = rcc_sim_plain_port(DPU_DST_BASE_ADDR, 2 * (int64_t)dpu->width * dpu->height);
        return rcc_sim_port_open(core, &dpu->output, true) &&
               rcc_sim_ports_apart(core, &dpu->output, &dpu->input);
    }
    return (!dpu->uses_operand || open_standalone_operand(core, dpu)) &&
           open_output(core, dpu, 8 * RCC_SIM_ATOM / rcc_sim_type_bits(dpu->type)) &&
           apart_or_in_place(core, dpu, &dpu->input) && apart_or_in_place(core, dpu, &dpu->operand) &&
           rcc_sim_ports_apart(core, &dpu->output, &dpu->bs_operands) &&
           rcc_sim_ports_apart(core, &dpu->output, &dpu->bn_biases);
}

void rcc_sim_dpu_count(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu)
{
    /* A per-channel operand is counted once, not for each pixel. */
    int64_t repeats = dpu->operand.pixel_stride ? 1 : (int64_t)dpu->width * dpu->height;
    core->counters.operand_bytes +=
        rcc_sim_port_bytes(&dpu->input) + rcc_sim_port_bytes(&dpu->operand) / repeats +
        rcc_sim_port_bytes(&dpu->bs_operands) + rcc_sim_port_bytes(&dpu->bn_biases);
    core->counters.written_bytes += rcc_sim_port_bytes(&dpu->output);
}
