/* Decodes the CNA and CORE registers. Many sizes are written twice over, and must agree. */
#include "runtime/sim/conv.h"

static const enum rcc_field always_zero[] = {
    CNA_CONV_CON2_KERNEL_GROUP,    CNA_CONV_CON2_CSC_WO_EN,      CNA_CONV_CON2_CSC_DO_EN,
    CNA_CONV_CON2_CMD_FIFO_SRST,   CNA_CONV_CON3_NN_MODE,        CNA_DATA_SIZE3_SURF_MODE,
    CNA_CBUF_CON0_FC_DATA_BANK,    CNA_FC_CON0_FC_SKIP_EN,       CNA_FC_CON1_DATA_OFFSET,
    CNA_FC_CON2_WEIGHT_OFFSET,     CNA_DCOMP_CTRL_WT_DEC_BYPASS, CNA_DCOMP_CTRL_DECOMP_CONTROL,
    CNA_DCOMP_REGNUM_DCOMP_REGNUM, CORE_MISC_CFG_SOFT_GATING,    CORE_CLIP_TRUNCATE_CLIP_TRUNCATE,
    CORE_UNDOC_3030_UNDOC_3030,
};

enum { MODE_DEPTHWISE = 3, ONE_PACKED_CHANNEL = 8, MOST_PACKED_CHANNELS = 4, WIDEST_SPREAD_PAD = 11 };

/* A block of weights is 1024 bytes. */
static const struct {
    enum rcc_sim_format format;
    int group_filters, block_channels;
} mac_types[] = {
    [RCC_SIM_I8] = {RCC_SIM_FROM_I8, 32, 32},   [RCC_SIM_I16] = {RCC_SIM_FROM_I16, 16, 32},
    [RCC_SIM_F16] = {RCC_SIM_FROM_F16, 16, 32}, [RCC_SIM_BF16] = {RCC_SIM_FROM_BF16, 16, 32},
    [RCC_SIM_I4] = {RCC_SIM_FROM_I4, 64, 32},   [RCC_SIM_TF32] = {RCC_SIM_FROM_TF32, 16, 16},
};

/* The other types are known only as matmuls. */
static bool convolves(const struct rcc_sim_conv *conv)
{
    return conv->type == RCC_SIM_F16 || conv->type == RCC_SIM_I8;
}

static void decode_packing(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    bool packed = convolves(conv) && !conv->depthwise && rcc_sim_get(core, CNA_CONV_CON1_NONALIGN_DMA);
    int code = rcc_sim_get(core, CNA_CONV_CON1_ARGB_IN), channels = code - ONE_PACKED_CHANNEL + 1;
    rcc_sim_only(core, CNA_CONV_CON1_NONALIGN_DMA, packed);
    if (packed ? channels < 1 || channels > MOST_PACKED_CHANNELS : code)
        rcc_sim_unmodelled(core, CNA_CONV_CON1_ARGB_IN);
    conv->windows.packed_channels = packed ? channels : 0;
    /* allbilly/rk3588 sets these four bits for packed input, with the converter bypassed. */
    if (!packed || rcc_sim_reg(core, CNA_CVT_CON5) != 0xf)
        rcc_sim_only(core, CNA_CVT_CON5_PER_CHANNEL_CVT_EN, 0);
}

static bool decode_mode(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    conv->type = rcc_sim_get(core, CNA_CONV_CON1_PROC_PRECISION);
    conv->format = mac_types[conv->type].format;
    conv->group_filters = mac_types[conv->type].group_filters;
    conv->block_channels = mac_types[conv->type].block_channels;
    if (!conv->group_filters)
        return rcc_sim_unmodelled(core, CNA_CONV_CON1_PROC_PRECISION);
    rcc_sim_only(core, CNA_CONV_CON1_IN_PRECISION, conv->type);
    rcc_sim_agree(core, CORE_MISC_CFG_PROC_PRECISION, conv->type);

    conv->depthwise = convolves(conv) && rcc_sim_get(core, CNA_CONV_CON1_CONV_MODE) == MODE_DEPTHWISE;
    rcc_sim_only(core, CNA_CONV_CON1_CONV_MODE, conv->depthwise ? MODE_DEPTHWISE : 0);
    rcc_sim_agree(core, CORE_MISC_CFG_DW_EN, conv->depthwise);
    rcc_sim_agree(core, DPU_FEATURE_MODE_CFG_CONV_MODE, conv->depthwise ? MODE_DEPTHWISE : 0);
    if (conv->depthwise)
        conv->group_filters = conv->block_channels = 2 * conv->group_filters;

    decode_packing(core, conv);
    conv->reuse_features = rcc_sim_get(core, CNA_CBUF_CON0_DATA_REUSE);
    conv->reuse_weights = rcc_sim_get(core, CNA_CBUF_CON0_WEIGHT_REUSE);
    rcc_sim_only(core, CNA_CVT_CON0_CVT_BYPASS, 1);
    rcc_sim_only(core, CNA_CVT_CON0_DATA_SIGN, 1);
    return rcc_sim_only_zero(core, always_zero, RCC_COUNT(always_zero));
}

static int get_count(struct rcc_sim_core *core, enum rcc_field field)
{
    int count = rcc_sim_get(core, field);
    if (count == 0)
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, rcc_fields[field].reg, "%s is 0", rcc_field_name(field));
    return count;
}

static int atom_channels(const struct rcc_sim_conv *conv)
{
    return 8 * RCC_SIM_ATOM / rcc_sim_type_bits(conv->type);
}

static bool decode_channels(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    int atom = atom_channels(conv);
    conv->channels = conv->weight_channels = get_count(core, CNA_DATA_SIZE1_DATAIN_CHANNEL);
    if (conv->channels % (convolves(conv) ? atom : conv->block_channels) ||
        (conv->windows.packed_channels && conv->channels != atom))
        rcc_sim_unmodelled(core, CNA_DATA_SIZE1_DATAIN_CHANNEL);
    if (conv->type == RCC_SIM_F16 || conv->depthwise)
        conv->weight_channels = atom * rcc_sim_room_in_cbuf(conv->channels / atom);
    /* Programs name a channel of the last atom, some of them modulo 64. The whole atom is read. */
    int last = rcc_sim_get(core, CNA_DATA_SIZE1_DATAIN_CHANNEL_REAL), spare = conv->channels - 1 - last;
    if (spare < 0 || (last < 64 ? spare % 64 : spare) >= atom)
        rcc_sim_unmodelled(core, CNA_DATA_SIZE1_DATAIN_CHANNEL_REAL);
    rcc_sim_agree(core, CNA_FC_DATA_SIZE1_DMA_CHANNEL, conv->channels);
    return rcc_sim_running(core);
}

struct side_fields {
    enum rcc_field in, out, size, stride, dilation, pad, spread;
};

static struct rcc_sim_side decode_side(struct rcc_sim_core *core, bool spreads, struct side_fields fields)
{
    int spread = rcc_sim_get(core, fields.spread) + 1;
    struct rcc_sim_side side = {.in = get_count(core, fields.in),
                                .out = rcc_sim_get(core, fields.out) + 1,
                                .size = get_count(core, fields.size),
                                .stride = get_count(core, fields.stride),
                                .dilation = rcc_sim_get(core, fields.dilation) + 1,
                                .pad = rcc_sim_get(core, fields.pad),
                                .spread = spread & (spread - 1) ? 1 : spread};
    if (!spreads) {
        rcc_sim_only(core, fields.spread, 0);
        return side;
    }
    /* Measured by gregordinary/rockchip-npu-notes, as is that only powers of two spread. */
    rcc_sim_only(core, fields.stride, 1);
    rcc_sim_only(core, fields.dilation, 0);
    if (side.spread > 1 && side.pad > WIDEST_SPREAD_PAD)
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, CNA_PAD_CON0,
                     "padding above %d gives wrong results on a spread input", WIDEST_SPREAD_PAD);
    return side;
}

/* No register holds the far padding: the output's size implies it. */
static bool reads_padding(const struct rcc_sim_side *side)
{
    return side->pad || (side->out - 1) * side->stride + rcc_sim_window_reach(side) > rcc_sim_input_end(side);
}

static bool decode_windows(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    struct rcc_sim_windows *windows = &conv->windows;
    bool spreads = conv->type == RCC_SIM_F16 && !conv->depthwise && !windows->packed_channels &&
                   rcc_sim_get(core, CNA_CONV_CON1_DECONV);
    rcc_sim_only(core, CNA_CONV_CON1_DECONV, spreads);
    windows->x =
        decode_side(core, spreads,
                    (struct side_fields){CNA_DATA_SIZE0_DATAIN_WIDTH, CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH,
                                         CNA_WEIGHT_SIZE2_WEIGHT_WIDTH, CNA_CONV_CON3_CONV_X_STRIDE,
                                         CNA_CONV_CON3_ATROUS_X_DILATION, CNA_PAD_CON0_PAD_LEFT,
                                         CNA_CONV_CON3_DECONV_X_STRIDE});
    windows->y =
        decode_side(core, spreads,
                    (struct side_fields){CNA_DATA_SIZE0_DATAIN_HEIGHT, CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT,
                                         CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT, CNA_CONV_CON3_CONV_Y_STRIDE,
                                         CNA_CONV_CON3_ATROUS_Y_DILATION, CNA_PAD_CON0_PAD_TOP,
                                         CNA_CONV_CON3_DECONV_Y_STRIDE});
    const struct rcc_sim_side *x = &windows->x, *y = &windows->y;
    /* allbilly/rk3588 stores a spare pixel after an odd row of packed ones, and leaves it out here. */
    if (!windows->packed_channels || x->in % 2 || rcc_sim_get(core, CNA_FC_DATA_SIZE0_DMA_WIDTH) != x->in - 1)
        rcc_sim_agree(core, CNA_FC_DATA_SIZE0_DMA_WIDTH, x->in);
    rcc_sim_agree(core, CNA_FC_DATA_SIZE0_DMA_HEIGHT, y->in);
    bool padded = reads_padding(x) || reads_padding(y);
    if (padded || spreads)
        windows->pad_value = rcc_sim_reg(core, CNA_PAD_CON1);
    if (windows->pad_value && conv->type != RCC_SIM_I8)
        rcc_sim_unmodelled(core, CNA_PAD_CON1_PAD_VALUE);
    bool dense = x->stride * y->stride * x->dilation * y->dilation == 1;
    if (convolves(conv) || (dense && !padded && y->size == 1))
        return rcc_sim_running(core);
    return rcc_sim_halt(core, RCC_SIM_UNMODELLED,
                        !dense   ? CNA_CONV_CON3
                        : padded ? CNA_PAD_CON0
                                 : CNA_WEIGHT_SIZE2,
                        "strides, dilation, padding and tall windows are known only for fp16 and int8");
}

static bool decode_filters(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    int64_t taps = rcc_sim_tap_count(conv);
    conv->filter_count = get_count(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
    conv->filter_bytes = taps * rcc_sim_bytes_of(conv, conv->weight_channels);
    bool writes_int8 =
        conv->type == RCC_SIM_I8 && rcc_sim_get(core, DPU_DATA_FORMAT_OUT_PRECISION) == RCC_SIM_I8;
    if (conv->depthwise)
        rcc_sim_only(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS, 1);
    else if (conv->filter_count % conv->group_filters && conv->type != RCC_SIM_F16 && !writes_int8)
        rcc_sim_unmodelled(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
    else if (writes_int8 && conv->filter_count % 2) /* measured: boydjohnson/iree-rocket */
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, CNA_WEIGHT_SIZE2,
                     "with an odd number of int8 filters, channel 0 would be a little off");
    /* For int8 depthwise filters, iree-rocket does not count three atoms as four here. */
    if (!conv->depthwise || conv->type != RCC_SIM_I8 ||
        rcc_sim_get(core, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL) != taps * conv->channels)
        rcc_sim_agree(core, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL, conv->filter_bytes);
    rcc_sim_agree(core, CNA_WEIGHT_SIZE0_WEIGHT_BYTES, conv->filter_bytes * conv->filter_count);
    conv->weights = rcc_sim_plain_port(CNA_DCOMP_ADDR0, conv->filter_bytes * conv->filter_count);
    return rcc_sim_running(core);
}

/* Whole groups are written, and nobody has looked at what lands past the real channels. */
static int defined_channels(struct rcc_sim_core *core, const struct rcc_sim_conv *conv, int computed)
{
    int real = rcc_sim_get(core, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL) + 1;
    int step = conv->depthwise ? atom_channels(conv) : conv->type == RCC_SIM_I8 ? 2 : 1;
    if (conv->type == RCC_SIM_I8 && rcc_sim_get(core, DPU_DATA_FORMAT_OUT_PRECISION) == RCC_SIM_I32)
        step = conv->group_filters;
    if (rcc_round_up(real, step) != computed)
        rcc_sim_agree(core, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, computed - 1);
    /* The vendor's softmax relies on zeros after the one channel of a plain row sum. */
    bool sums_rows = computed == 1 && rcc_sim_tap_count(conv) == 1 && !conv->dpu.step_count;
    return sums_rows ? conv->group_filters : real;
}

static bool decode_output(struct rcc_sim_core *core, struct rcc_sim_conv *conv, bool with_rdma)
{
    int width = conv->windows.x.out, height = conv->windows.y.out;
    int computed = conv->depthwise ? conv->channels : conv->filter_count;
    int channels = (int)rcc_round_up(computed, conv->group_filters);
    rcc_sim_agree(core, CNA_DATA_SIZE2_DATAOUT_WIDTH, width);
    rcc_sim_agree(core, CNA_DATA_SIZE3_DATAOUT_ATOMICS, (int64_t)width * height);
    rcc_sim_agree(core, CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, channels - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_WIDTH_WIDTH, width - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_HEIGHT_HEIGHT, height - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_CHANNEL_CHANNEL, channels - 1);
    if (conv->depthwise && rcc_sim_get(core, DPU_DATA_FORMAT_OUT_PRECISION) == RCC_SIM_I32)
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, DPU_DATA_FORMAT,
                     "a depthwise task would put int32 values in the wrong places");
    if (conv->depthwise)
        rcc_sim_only(core, DPU_DATA_FORMAT_OUT_PRECISION, conv->type);
    if (!rcc_sim_running(core) ||
        !rcc_sim_dpu_decode_fused(core, &conv->dpu, conv->type, conv->group_filters, with_rdma))
        return false;
    conv->dpu.defined_channels = defined_channels(core, conv, computed);
    return rcc_sim_running(core);
}

/* With GROUP_LINE_OFF clear, lines are fetched four at a time, and both strides count from there. */
static struct rcc_sim_port feature_port(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    int64_t width = conv->windows.x.in, height = conv->windows.y.in;
    if (conv->windows.packed_channels) {
        rcc_sim_only(core, CNA_CONV_CON1_GROUP_LINE_OFF, 1);
        rcc_sim_only(core, CNA_DMA_CON1_LINE_STRIDE, (int)width);
        return rcc_sim_plain_port(CNA_FEATURE_DATA_ADDR,
                                  width * height * rcc_sim_bytes_of(conv, conv->windows.packed_channels));
    }
    int64_t together = rcc_sim_get(core, CNA_CONV_CON1_GROUP_LINE_OFF) ? 1 : 4;
    int64_t line_stride = rcc_sim_get(core, CNA_DMA_CON1_LINE_STRIDE);
    int64_t surface_stride = rcc_sim_get(core, CNA_DMA_CON2_SURF_STRIDE) + together * width;
    return (struct rcc_sim_port){
        .reg = CNA_FEATURE_DATA_ADDR,
        .surfaces = rcc_sim_even_axis(conv->channels / atom_channels(conv), RCC_SIM_ATOM * surface_stride),
        .lines = {height, together, RCC_SIM_ATOM * line_stride, RCC_SIM_ATOM * width},
        .width = width,
        .pixel_stride = RCC_SIM_ATOM};
}

bool rcc_sim_run_convolution(struct rcc_sim_core *core, bool with_rdma)
{
    struct rcc_sim_conv conv = {0};
    if (!decode_mode(core, &conv) || !decode_channels(core, &conv) || !decode_windows(core, &conv) ||
        !decode_filters(core, &conv) || !decode_output(core, &conv, with_rdma))
        return false;
    conv.features = feature_port(core, &conv);
    if (!rcc_sim_port_open(core, &conv.features, false) || !rcc_sim_port_open(core, &conv.weights, false) ||
        !rcc_sim_ports_apart(core, &conv.dpu.output, &conv.features) ||
        !rcc_sim_ports_apart(core, &conv.dpu.output, &conv.weights) || !rcc_sim_cbuf_admit(core, &conv) ||
        !(conv.depthwise ? rcc_sim_run_depthwise : rcc_sim_run_mac_array)(core, &conv))
        return false;
    core->counters.macs += (uint64_t)conv.channels * rcc_sim_tap_count(&conv) * conv.filter_count *
                           conv.dpu.width * conv.dpu.height;
    rcc_sim_dpu_count(core, &conv.dpu);
    return true;
}
