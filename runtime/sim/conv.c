/* Decodes the CNA and CORE registers. Many sizes are written twice over, and must agree. */
#include "runtime/sim/conv.h"

static const enum rcc_field always_zero[] = {
    CNA_CONV_CON1_DECONV,
    CNA_CONV_CON2_KERNEL_GROUP,
    CNA_CONV_CON2_CSC_WO_EN,
    CNA_CONV_CON2_CSC_DO_EN,
    CNA_CONV_CON2_CMD_FIFO_SRST,
    CNA_CONV_CON3_NN_MODE,
    CNA_CONV_CON3_DECONV_Y_STRIDE,
    CNA_CONV_CON3_DECONV_X_STRIDE,
    CNA_DATA_SIZE3_SURF_MODE,
    CNA_CBUF_CON0_FC_DATA_BANK,
    CNA_FC_CON0_FC_SKIP_EN,
    CNA_FC_CON1_DATA_OFFSET,
    CNA_FC_CON2_WEIGHT_OFFSET,
    CNA_DCOMP_CTRL_WT_DEC_BYPASS,
    CNA_DCOMP_CTRL_DECOMP_CONTROL,
    CNA_DCOMP_REGNUM_DCOMP_REGNUM,
    CNA_CVT_CON5_PER_CHANNEL_CVT_EN,
    CORE_MISC_CFG_SOFT_GATING,
    CORE_CLIP_TRUNCATE_CLIP_TRUNCATE,
    CORE_UNDOC_3030_UNDOC_3030,
};

enum { MODE_DEPTHWISE = 3, ONE_PACKED_CHANNEL = 8, DEPTHWISE_GROUP = 64 };

/* A block of weights is 1024 bytes. */
static const struct {
    enum rcc_sim_format format;
    int group_filters, block_channels;
} mac_types[] = {
    [RCC_SIM_I8] = {RCC_SIM_FROM_I8, 32, 32},   [RCC_SIM_I16] = {RCC_SIM_FROM_I16, 16, 32},
    [RCC_SIM_F16] = {RCC_SIM_FROM_F16, 16, 32}, [RCC_SIM_BF16] = {RCC_SIM_FROM_BF16, 16, 32},
    [RCC_SIM_I4] = {RCC_SIM_FROM_I4, 64, 32},   [RCC_SIM_TF32] = {RCC_SIM_FROM_TF32, 16, 16},
};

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

    conv->depthwise =
        conv->type == RCC_SIM_I8 && rcc_sim_get(core, CNA_CONV_CON1_CONV_MODE) == MODE_DEPTHWISE;
    rcc_sim_only(core, CNA_CONV_CON1_CONV_MODE, conv->depthwise ? MODE_DEPTHWISE : 0);
    rcc_sim_agree(core, CORE_MISC_CFG_DW_EN, conv->depthwise);
    rcc_sim_agree(core, DPU_FEATURE_MODE_CFG_CONV_MODE, conv->depthwise ? MODE_DEPTHWISE : 0);

    conv->packed_input = conv->type == RCC_SIM_F16 && rcc_sim_get(core, CNA_CONV_CON1_NONALIGN_DMA);
    rcc_sim_only(core, CNA_CONV_CON1_NONALIGN_DMA, conv->packed_input);
    rcc_sim_only(core, CNA_CONV_CON1_ARGB_IN, conv->packed_input ? ONE_PACKED_CHANNEL : 0);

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

static bool decode_input_size(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    conv->width = get_count(core, CNA_DATA_SIZE0_DATAIN_WIDTH);
    conv->height = get_count(core, CNA_DATA_SIZE0_DATAIN_HEIGHT);
    conv->channels = get_count(core, CNA_DATA_SIZE1_DATAIN_CHANNEL);
    if (conv->depthwise)
        conv->group_filters = conv->block_channels = DEPTHWISE_GROUP;
    else if (conv->type == RCC_SIM_F16 && conv->channels == 8)
        conv->block_channels = 8;
    if (conv->channels % conv->block_channels || (conv->packed_input && conv->channels != 8))
        rcc_sim_unmodelled(core, CNA_DATA_SIZE1_DATAIN_CHANNEL);
    /* The vendor's softmax calls one channel of 8 real, with zeros in the rest. All 8 are read here. */
    bool one_real = conv->channels == 8 && rcc_sim_get(core, CNA_DATA_SIZE1_DATAIN_CHANNEL_REAL) == 0;
    rcc_sim_only(core, CNA_DATA_SIZE1_DATAIN_CHANNEL_REAL,
                 one_real || conv->packed_input ? 0 : (int)conv->channels - 1);
    rcc_sim_agree(core, CNA_FC_DATA_SIZE0_DMA_WIDTH, conv->width);
    rcc_sim_agree(core, CNA_FC_DATA_SIZE0_DMA_HEIGHT, conv->height);
    rcc_sim_agree(core, CNA_FC_DATA_SIZE1_DMA_CHANNEL, conv->channels);
    return rcc_sim_running(core);
}

/* Whole fp16 windows are measured by gregordinary/rocket-userspace: windows to 5x5, strides and dilation to
 * 2, and a border of zeros. */
static bool decode_window(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    conv->window_width = get_count(core, CNA_WEIGHT_SIZE2_WEIGHT_WIDTH);
    conv->window_height = get_count(core, CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT);
    conv->stride_x = get_count(core, CNA_CONV_CON3_CONV_X_STRIDE);
    conv->stride_y = get_count(core, CNA_CONV_CON3_CONV_Y_STRIDE);
    conv->dilation_x = rcc_sim_get(core, CNA_CONV_CON3_ATROUS_X_DILATION) + 1;
    conv->dilation_y = rcc_sim_get(core, CNA_CONV_CON3_ATROUS_Y_DILATION) + 1;
    conv->pad_left = rcc_sim_get(core, CNA_PAD_CON0_PAD_LEFT);
    conv->pad_top = rcc_sim_get(core, CNA_PAD_CON0_PAD_TOP);
    bool dense = conv->stride_x * conv->stride_y * conv->dilation_x * conv->dilation_y == 1;
    bool padded = conv->pad_left || conv->pad_top;
    conv->in_line = dense && !padded && conv->window_height == 1;
    if (padded || conv->depthwise)
        conv->pad_value = rcc_sim_reg(core, CNA_PAD_CON1);
    bool measured = conv->type == RCC_SIM_F16 && conv->channels != 8 && !conv->pad_value &&
                    !rcc_sim_get(core, CNA_CONV_CON1_GROUP_LINE_OFF);
    if (conv->in_line || measured || (conv->depthwise && dense))
        return rcc_sim_running(core);
    return rcc_sim_halt(
        core, RCC_SIM_UNMODELLED,
        !dense   ? CNA_CONV_CON3
        : padded ? CNA_PAD_CON0
                 : CNA_WEIGHT_SIZE2,
        "strides, dilation, borders and tall windows are known only for an fp16 cube with a border of 0");
}

static bool decode_filters(struct rcc_sim_core *core, struct rcc_sim_conv *conv)
{
    conv->filter_count = get_count(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
    int64_t taps = (int64_t)conv->window_width * conv->window_height;
    int64_t filter_bytes = taps * conv->channels * rcc_sim_type_bits(conv->type) / 8;
    if (conv->depthwise) {
        conv->group_bytes = taps * DEPTHWISE_GROUP;
        rcc_sim_only(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS, 1);
    } else {
        if (conv->packed_input)
            rcc_sim_only(core, CNA_WEIGHT_SIZE2_WEIGHT_WIDTH, 1);
        bool lone_filter = conv->filter_count == 1 && conv->type == RCC_SIM_F16 && taps == 1;
        if (!lone_filter && conv->filter_count % conv->group_filters)
            rcc_sim_unmodelled(core, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
        conv->group_bytes = filter_bytes * (lone_filter ? 1 : conv->group_filters);
    }
    rcc_sim_agree(core, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL, filter_bytes);
    rcc_sim_agree(core, CNA_WEIGHT_SIZE0_WEIGHT_BYTES, filter_bytes * conv->filter_count);
    conv->weights = rcc_sim_plain_port(CNA_DCOMP_ADDR0, filter_bytes * conv->filter_count);
    return rcc_sim_running(core);
}

/* No register holds the far border. The output's size implies it, and it is no wider than the near one. */
static int64_t nearest_output_size(int64_t given, int64_t input, int size, int stride, int dilation, int pad)
{
    int64_t slack = input + pad - (size - 1) * dilation - 1;
    int64_t least = (slack + stride) / stride, most = (slack + pad + stride) / stride;
    return rcc_min(rcc_max(given, least), most);
}

static bool decode_output(struct rcc_sim_core *core, struct rcc_sim_conv *conv, bool with_rdma)
{
    int width = get_count(core, CNA_DATA_SIZE2_DATAOUT_WIDTH);
    int height = rcc_sim_get(core, CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT) + 1;
    int real_channels = conv->depthwise ? (int)conv->channels : conv->filter_count;
    int channels = (int)rcc_round_up(real_channels, conv->group_filters);
    if (!conv->depthwise) {
        rcc_sim_agree(core, CNA_DATA_SIZE2_DATAOUT_WIDTH,
                      nearest_output_size(width, conv->width, conv->window_width, conv->stride_x,
                                          conv->dilation_x, conv->pad_left));
        rcc_sim_agree(core, CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT,
                      nearest_output_size(height, conv->height, conv->window_height, conv->stride_y,
                                          conv->dilation_y, conv->pad_top) -
                          1);
    }
    rcc_sim_agree(core, CNA_DATA_SIZE3_DATAOUT_ATOMICS, (int64_t)width * height);
    rcc_sim_agree(core, CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH, width - 1);
    rcc_sim_agree(core, CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, channels - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_WIDTH_WIDTH, width - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_HEIGHT_HEIGHT, height - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_CHANNEL_CHANNEL, channels - 1);
    rcc_sim_agree(core, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, real_channels - 1);
    return rcc_sim_running(core) &&
           rcc_sim_dpu_decode_fused(core, &conv->dpu, conv->type, conv->group_filters, with_rdma);
}

/* With GROUP_LINE_OFF clear, lines are fetched four at a time, and both strides count from there. */
static struct rcc_sim_port feature_port(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    if (conv->packed_input) {
        rcc_sim_only(core, CNA_CONV_CON1_GROUP_LINE_OFF, 1);
        rcc_sim_only(core, CNA_DMA_CON1_LINE_STRIDE, (int)conv->width);
        return rcc_sim_plain_port(CNA_FEATURE_DATA_ADDR, 2 * conv->width * conv->height);
    }
    int64_t together = rcc_sim_get(core, CNA_CONV_CON1_GROUP_LINE_OFF) ? 1 : 4;
    int64_t line_stride = rcc_sim_get(core, CNA_DMA_CON1_LINE_STRIDE);
    int64_t surface_stride = rcc_sim_get(core, CNA_DMA_CON2_SURF_STRIDE) + together * conv->width;
    int64_t surfaces = conv->channels * rcc_sim_type_bits(conv->type) / 8 / RCC_SIM_ATOM;
    return (struct rcc_sim_port){
        .reg = CNA_FEATURE_DATA_ADDR,
        .surfaces = rcc_sim_even_axis(surfaces, RCC_SIM_ATOM * surface_stride),
        .lines = {conv->height, together, RCC_SIM_ATOM * line_stride, RCC_SIM_ATOM * conv->width},
        .width = conv->width,
        .pixel_stride = RCC_SIM_ATOM};
}

bool rcc_sim_run_convolution(struct rcc_sim_core *core, bool with_rdma)
{
    struct rcc_sim_conv conv = {0};
    if (!decode_mode(core, &conv) || !decode_input_size(core, &conv) || !decode_window(core, &conv) ||
        !decode_filters(core, &conv) || !decode_output(core, &conv, with_rdma))
        return false;
    conv.features = feature_port(core, &conv);
    if (!rcc_sim_port_open(core, &conv.features, false) || !rcc_sim_port_open(core, &conv.weights, false) ||
        !rcc_sim_ports_apart(core, &conv.dpu.output, &conv.features) ||
        !rcc_sim_ports_apart(core, &conv.dpu.output, &conv.weights) || !rcc_sim_cbuf_admit(core, &conv))
        return false;
    if (conv.depthwise)
        rcc_sim_run_depthwise(&conv);
    else if (!rcc_sim_run_mac_array(core, &conv))
        return false;
    core->counters.macs += conv.channels * conv.window_width * conv.window_height * conv.filter_count *
                           conv.dpu.width * conv.dpu.height;
    rcc_sim_dpu_count(core, &conv.dpu);
    return true;
}
