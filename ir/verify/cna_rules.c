/* Rules for the convolution engine: its modes, and sizes that must agree. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { MOST_FILTERS = 8192, FIRST_PACKED_CODE = 8, LAST_PACKED_CODE = 11, WIDEST_SPREAD_PAD = 11 };

/* The other precisions are known only in matmuls. */
static bool convolves(const struct rcc_task_state *task)
{
    return FIELD(CNA_CONV_CON1_IN_PRECISION) == RCC_FP16 || FIELD(CNA_CONV_CON1_IN_PRECISION) == RCC_INT8;
}

static void check_shape(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t precision = FIELD(CNA_CONV_CON1_IN_PRECISION), bits = rcc_precision_bits(precision);
    int64_t k = FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), filters = FIELD(CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
    rcc_require(v, precision != RCC_INT32 && precision != RCC_FP32, RCC_RULE_FIELD_RANGE,
                "the CNA has no precision %" PRId64, precision);
    rcc_require(v,
                k && filters && rcc_tap_count(task) && FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH) &&
                    FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT) && FIELD(CNA_CONV_CON2_FEATURE_GRAINS) &&
                    FIELD(CNA_CONV_CON3_CONV_X_STRIDE) && FIELD(CNA_CONV_CON3_CONV_Y_STRIDE),
                RCC_RULE_FIELD_RANGE, "a size, a stride or FEATURE_GRAINS is 0");
    rcc_require(v, filters <= MOST_FILTERS, RCC_RULE_FIELD_RANGE,
                "%" PRId64 " filters do not fit the DPU's 13-bit channel fields", filters);
    int64_t k_step = convolves(task) ? 128 / bits : bits == 32 ? 16 : 32;
    rcc_require(v, k % k_step == 0, RCC_RULE_FIELD_RANGE, "K is %" PRId64 ", not a multiple of %" PRId64, k,
                k_step);
    /* With an odd count of int8 filters, channel 0 is a little off (measured: boydjohnson/iree-rocket). */
    bool is_int8 = precision == RCC_INT8 && FIELD(DPU_DATA_FORMAT_OUT_PRECISION) == RCC_INT8;
    int64_t step = precision == RCC_FP16 ? 1 : is_int8 ? 2 : rcc_filters_in_group(task);
    if (rcc_is_depthwise(task))
        rcc_require(v, filters == 1, RCC_RULE_FIELD_RANGE,
                    "a depthwise task counts %" PRId64 " filters, not 1", filters);
    else
        rcc_require(v, filters % step == 0, RCC_RULE_FIELD_RANGE,
                    "N is %" PRId64 ", not a multiple of %" PRId64, filters, step);
}

static void check_filters(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t precision = FIELD(CNA_CONV_CON1_IN_PRECISION), k = FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL);
    int64_t filters = FIELD(CNA_WEIGHT_SIZE2_WEIGHT_KERNELS),
            stated = FIELD(CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL);
    bool is_depthwise = rcc_is_depthwise(task);
    int64_t tight = rcc_tap_count(task) * k * rcc_precision_bits(precision) / 8;
    int64_t bytes = precision == RCC_FP16 || is_depthwise
                        ? rcc_tap_count(task) * rcc_atoms_in_cbuf(task) * RCC_ATOM_BYTES
                        : tight;
    rcc_require(v,
                (stated == bytes || (stated == tight && is_depthwise && precision == RCC_INT8)) &&
                    FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES) == filters * bytes,
                RCC_RULE_SIZES_AGREE,
                "the weight sizes are not those of %" PRId64 " filters of %" PRId64 " channels", filters, k);
    int64_t computed = is_depthwise ? k : filters,
            written = rcc_round_up(computed, rcc_filters_in_group(task));
    rcc_require(v, FIELD(CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL) + 1 == written, RCC_RULE_SIZES_AGREE,
                "the CORE's channels are not the %" PRId64 " of whole filter groups", written);
    rcc_require(v, FIELD(DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL) < computed, RCC_RULE_SIZES_AGREE,
                "the DPU counts more real channels than the CNA's %" PRId64, computed);
}

static void check_depthwise(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t mode = FIELD(CNA_CONV_CON1_CONV_MODE), precision = FIELD(CNA_CONV_CON1_IN_PRECISION);
    bool is_depthwise = rcc_is_depthwise(task);
    rcc_require(
        v,
        FIELD(CORE_MISC_CFG_DW_EN) == is_depthwise && FIELD(DPU_FEATURE_MODE_CFG_CONV_MODE) == mode &&
            (!(task->enable & RCC_ENABLE_DPU_RDMA) || FIELD(DPU_RDMA_FEATURE_MODE_CFG_CONV_MODE) == mode),
        RCC_RULE_SIZES_AGREE, "the blocks disagree on whether it is depthwise");
    rcc_require(v, !is_depthwise || (convolves(task) && FIELD(DPU_DATA_FORMAT_OUT_PRECISION) == precision),
                RCC_RULE_DATAPATH, "a depthwise task is not fp16 to fp16, or int8 to int8");
}

static void check_packing(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t code = FIELD(CNA_CONV_CON1_ARGB_IN), width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH);
    int64_t bits =
        FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL) * rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION));
    bool is_packed = rcc_packed_channels(task);
    rcc_require(v,
                is_packed
                    ? code >= FIRST_PACKED_CODE && code <= LAST_PACKED_CODE && bits == 128 &&
                          convolves(task) && !rcc_is_depthwise(task) && FIELD(CNA_CONV_CON1_GROUP_LINE_OFF) &&
                          FIELD(CNA_DMA_CON1_LINE_STRIDE) == width
                    : !code,
                RCC_RULE_DATAPATH,
                "packed input is not whole rows of 1 to 4 channels, read into one atom by a direct task");
    /* allbilly/rk3588 stores a spare pixel after an odd row of packed ones, and leaves it out here. */
    int64_t fetched = FIELD(CNA_FC_DATA_SIZE0_DMA_WIDTH);
    rcc_require(v, fetched == width || (is_packed && rcc_round_up(fetched, 2) == width), RCC_RULE_SIZES_AGREE,
                "DATAIN_WIDTH is %" PRId64 " but DMA_WIDTH is %" PRId64, width, fetched);
}

/* Measured by gregordinary/rockchip-npu-notes. */
static void check_spread_side(struct rcc_verifier *v, int64_t spread, int64_t pad)
{
    rcc_require(v, !(spread & (spread - 1)), RCC_RULE_FIELD_RANGE, "a spread of %" PRId64 " acts as 1",
                spread);
    rcc_require(v, spread == 1 || pad <= WIDEST_SPREAD_PAD, RCC_RULE_FIELD_RANGE,
                "a spread input has padding of %" PRId64 ", above %d", pad, WIDEST_SPREAD_PAD);
}

static void check_spreading(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t across = FIELD(CNA_CONV_CON3_DECONV_X_STRIDE) + 1,
            down = FIELD(CNA_CONV_CON3_DECONV_Y_STRIDE) + 1;
    if (!FIELD(CNA_CONV_CON1_DECONV) && across * down == 1)
        return;
    bool is_dense = FIELD(CNA_CONV_CON3_CONV_X_STRIDE) * FIELD(CNA_CONV_CON3_CONV_Y_STRIDE) == 1 &&
                    !FIELD(CNA_CONV_CON3_ATROUS_X_DILATION) && !FIELD(CNA_CONV_CON3_ATROUS_Y_DILATION);
    rcc_require(v,
                FIELD(CNA_CONV_CON1_DECONV) && FIELD(CNA_CONV_CON1_IN_PRECISION) == RCC_FP16 && is_dense &&
                    !rcc_is_depthwise(task) && !rcc_packed_channels(task),
                RCC_RULE_DATAPATH,
                "it spreads its input outside a direct fp16 task with DECONV, no stride and no dilation");
    check_spread_side(v, across, FIELD(CNA_PAD_CON0_PAD_LEFT));
    check_spread_side(v, down, FIELD(CNA_PAD_CON0_PAD_TOP));
}

/* The output's size is free, since it is what sets the padding at the bottom and the right. */
static void check_agreement(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_field pairs[][2] = {
        {CNA_DATA_SIZE0_DATAIN_HEIGHT, CNA_FC_DATA_SIZE0_DMA_HEIGHT},
        {CNA_DATA_SIZE1_DATAIN_CHANNEL, CNA_FC_DATA_SIZE1_DMA_CHANNEL},
        {CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH, DPU_DATA_CUBE_WIDTH_WIDTH},
        {CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT, DPU_DATA_CUBE_HEIGHT_HEIGHT},
        {CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, DPU_DATA_CUBE_CHANNEL_CHANNEL},
        {CNA_CONV_CON1_IN_PRECISION, CNA_CONV_CON1_PROC_PRECISION},
        {CNA_CONV_CON1_PROC_PRECISION, CORE_MISC_CFG_PROC_PRECISION},
    };
    rcc_require_equal_fields(v, task, pairs, RCC_COUNT(pairs));
    int64_t width = FIELD(CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH) + 1,
            height = FIELD(CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT) + 1;
    rcc_require(v,
                FIELD(CNA_DATA_SIZE2_DATAOUT_WIDTH) == width &&
                    FIELD(CNA_DATA_SIZE3_DATAOUT_ATOMICS) == width * height,
                RCC_RULE_SIZES_AGREE, "the CNA does not yield the CORE's %" PRId64 " by %" PRId64 " pixels",
                width, height);
}

void rcc_check_cna(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    rcc_check_cbuf(v, task);
    check_shape(v, task);
    check_filters(v, task);
    check_depthwise(v, task);
    check_packing(v, task);
    check_spreading(v, task);
    check_agreement(v, task);
}
