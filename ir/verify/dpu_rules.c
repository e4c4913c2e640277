/* Rules for the epilogue, its read engines and the pooling unit. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { ALU_ADD = 2, ALU_DIVIDE = 3, ALU_SUBTRACT = 4, LONGEST_LINE = 8176 };

static void check_write(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_field pairs[][2] = {
        {DPU_DATA_CUBE_WIDTH_WIDTH, DPU_WDMA_SIZE_1_WIDTH_WDMA},
        {DPU_DATA_CUBE_CHANNEL_CHANNEL, DPU_WDMA_SIZE_0_CHANNEL_WDMA},
        {DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_1},
    };
    rcc_require_equal_fields(v, task, pairs, RCC_COUNT(pairs));
    int64_t lines = FIELD(DPU_DATA_CUBE_HEIGHT_HEIGHT) + 1,
            written_lines = FIELD(DPU_WDMA_SIZE_1_HEIGHT_WDMA) + 1;
    rcc_require(v, written_lines == lines, written_lines == 1 ? RCC_RULE_LATE_WRITE : RCC_RULE_SIZES_AGREE,
                "HEIGHT_WDMA counts %" PRId64 " of %" PRId64 " lines", written_lines, lines);
    rcc_require(v, FIELD(DPU_DATA_CUBE_WIDTH_WIDTH) < LONGEST_LINE, RCC_RULE_FIELD_RANGE,
                "a line has more than %d atoms", LONGEST_LINE);
    rcc_require(v, FIELD(DPU_OUT_CVT_SCALE_OUT_CVT_SCALE) != 0, RCC_RULE_FIELD_RANGE, "OUT_CVT_SCALE is 0");

    /* A pass is a filter group behind a matmul, and one input atom in a standalone task. */
    int64_t channels = rcc_is_convolution(task)
                           ? rcc_filters_in_group(task)
                           : 128 / rcc_precision_bits(FIELD(DPU_DATA_FORMAT_IN_PRECISION));
    int64_t size_e =
        rcc_ceil_div(channels * rcc_precision_bits(FIELD(DPU_DATA_FORMAT_OUT_PRECISION)), 128) - 1;
    rcc_require(v,
                FIELD(DPU_BS_OW_CFG_SIZE_E_0) == size_e && FIELD(DPU_BS_OW_CFG_SIZE_E_1) == size_e &&
                    FIELD(DPU_BS_OW_CFG_SIZE_E_2) == size_e,
                RCC_RULE_SIZE_E, "a pass yields %" PRId64 " atoms, so each SIZE_E must be %" PRId64,
                size_e + 1, size_e);
}

static const char *untried_conversion(const struct rcc_task_state *task)
{
    int64_t in =
        rcc_is_convolution(task) ? FIELD(CNA_CONV_CON1_IN_PRECISION) : FIELD(DPU_DATA_FORMAT_IN_PRECISION);
    int64_t out = FIELD(DPU_DATA_FORMAT_OUT_PRECISION);
    if (out == RCC_TF32 || FIELD(DPU_DATA_FORMAT_PROC_PRECISION) == RCC_TF32)
        return "the DPU is given tf32";
    if (rcc_is_float(in) && !rcc_is_float(out))
        return "it turns floats into integers";
    if (!rcc_is_float(in) && out == RCC_FP16)
        return "it turns integers into fp16";
    if (!rcc_is_convolution(task) &&
        (in == RCC_BFLOAT16 || in == RCC_FP32 || rcc_precision_bits(out) < rcc_precision_bits(in)))
        return "a standalone task narrows, or reads bf16 or fp32";
    bool is_wide = rcc_is_convolution(task) || FIELD(DPU_RDMA_FEATURE_MODE_CFG_MRDMA_FP16TOFP32_EN);
    if (out == RCC_FP16 && is_wide != FIELD(DPU_OUT_CVT_SCALE_FP32TOFP16_EN))
        return "FP32TOFP16_EN does not match the width of the pipeline";
    if (rcc_is_convolution(task) && out == RCC_INT32 && !FIELD(CORE_MISC_CFG_QD_EN) &&
        !FIELD(DPU_BS_OW_CFG_OD_BYPASS))
        return "QD_EN and OD_BYPASS are both clear with int32 output";
    return NULL;
}

static const char *untried_operation(const struct rcc_task_state *task)
{
    bool uses_alu =
        !FIELD(DPU_EW_CFG_EW_BYPASS) && !FIELD(DPU_EW_CFG_EW_OP_BYPASS) && !FIELD(DPU_EW_CFG_EW_OP_TYPE);
    int64_t algorithm = FIELD(DPU_EW_CFG_EW_ALU_ALGO), precision = FIELD(DPU_DATA_FORMAT_PROC_PRECISION);
    bool is_row_major = rcc_is_convolution(task) && FIELD(DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0) &&
                        FIELD(DPU_DST_SURF_STRIDE_DST_SURF_STRIDE) == 1;
    if (uses_alu && (algorithm > ALU_SUBTRACT || (algorithm == ALU_DIVIDE && !rcc_is_float(precision))))
        return "the EW unit divides integers, or has a code above 4";
    bool bn_may_read = rcc_is_standalone_f16(task) && FIELD(DPU_BN_CFG_BN_ALU_ALGO) == ALU_ADD;
    if (!FIELD(DPU_BN_CFG_BN_BYPASS) &&
        ((FIELD(DPU_BN_CFG_BN_ALU_SRC) && !bn_may_read) || FIELD(DPU_BN_MUL_CFG_BN_MUL_SRC)))
        return "the BN unit takes an operand from memory, outside a standalone fp16 add";
    if (rcc_uses_lut(task) && is_row_major && FIELD(DPU_DATA_FORMAT_OUT_PRECISION) == RCC_FP16)
        return "a LUT is fused into a row-major fp16 result";
    if (!rcc_takes_ew_operand(task))
        return NULL;
    int64_t mode = FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE);
    if (rcc_uses_lut(task))
        return "it joins the LUT with an operand from memory";
    bool adds_by_channel =
        rcc_is_standalone_f16(task) && algorithm == ALU_ADD && FIELD(DPU_EW_CFG_EW_DATA_MODE) == 0;
    if (mode > 1 || (mode == 0 && (uses_alu ? !adds_by_channel : rcc_is_convolution(task))))
        return "a per-channel operand is used outside a standalone multiply, or fp16 add with EW_DATA_MODE 0";
    return rcc_is_convolution(task) && FIELD(DPU_DATA_FORMAT_OUT_PRECISION) == RCC_INT32
               ? "an operand is fused into int32 sums"
               : NULL;
}

static void check_read_engines(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_field pairs[][2] = {
        {DPU_DATA_CUBE_WIDTH_WIDTH, DPU_RDMA_DATA_CUBE_WIDTH_WIDTH},
        {DPU_DATA_CUBE_HEIGHT_HEIGHT, DPU_RDMA_DATA_CUBE_HEIGHT_HEIGHT},
        {DPU_DATA_CUBE_CHANNEL_CHANNEL, DPU_RDMA_DATA_CUBE_CHANNEL_CHANNEL},
    };
    bool is_on = task->enable & RCC_ENABLE_DPU_RDMA, stands_alone = !rcc_is_convolution(task),
         takes_x = rcc_takes_ew_operand(task);
    int64_t sharing = is_on ? FIELD(DPU_RDMA_FEATURE_MODE_CFG_COMB_USE) : 0;
    const struct {
        const char *name;
        bool is_armed, is_needed;
    } engines[] = {
        {"MRDMA", !FIELD(DPU_RDMA_FEATURE_MODE_CFG_MRDMA_DISABLE), stands_alone || takes_x},
        {"ERDMA", !FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DISABLE), takes_x},
        {"BRDMA", FIELD(DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE),
         !FIELD(DPU_BS_CFG_BS_BYPASS) && (FIELD(DPU_BS_CFG_BS_ALU_SRC) || FIELD(DPU_BS_MUL_CFG_BS_MUL_SRC))},
        {"NRDMA", FIELD(DPU_RDMA_NRDMA_CFG_NRDMA_DATA_USE),
         !FIELD(DPU_BN_CFG_BN_BYPASS) && FIELD(DPU_BN_CFG_BN_ALU_SRC)},
    };
    for (size_t i = 0; i < RCC_COUNT(engines); i++)
        rcc_require(v, (is_on && engines[i].is_armed) == engines[i].is_needed, RCC_RULE_READ_ENGINE,
                    engines[i].is_needed ? "a unit waits for %s, which is off"
                                         : "%s is armed with no operand to read",
                    engines[i].name);
    rcc_require(v, stands_alone ? !(sharing & 1) : !takes_x || sharing == RCC_ENGINES_SHARE_OPERAND,
                RCC_RULE_READ_ENGINE, "COMB_USE is %" PRId64, sharing);
    rcc_require(v,
                FIELD(DPU_FEATURE_MODE_CFG_FLYING_MODE) == stands_alone &&
                    (!is_on || FIELD(DPU_RDMA_FEATURE_MODE_CFG_FLYING_MODE) == stands_alone),
                RCC_RULE_ENABLE, "FLYING_MODE does not match the blocks that start");
    if (!is_on)
        return;
    rcc_require_equal_fields(v, task, pairs, RCC_COUNT(pairs));
    rcc_require(
        v,
        !stands_alone ||
            (FIELD(DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION) == FIELD(DPU_DATA_FORMAT_IN_PRECISION) &&
             FIELD(DPU_RDMA_FEATURE_MODE_CFG_PROC_PRECISION) == FIELD(DPU_DATA_FORMAT_PROC_PRECISION)),
        RCC_RULE_TYPES, "DPU_RDMA and the DPU name different precisions");
    rcc_require(v,
                !takes_x || (4 << FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DATA_SIZE) ==
                                 rcc_precision_bits(FIELD(DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION)) &&
                             FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DATA_SIZE) == FIELD(DPU_EW_CFG_EDATA_SIZE)),
                RCC_RULE_TYPES, "the operand's size is not that of its precision");
}

void rcc_check_dpu(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    check_write(v, task);
    check_read_engines(v, task);
    const char *faults[] = {untried_conversion(task), untried_operation(task)};
    for (size_t i = 0; i < RCC_COUNT(faults); i++)
        if (faults[i])
            rcc_require(v, false, RCC_RULE_DATAPATH, "%s", faults[i]);
}

static void check_windows(struct rcc_verifier *v, const char *side, int64_t padded, int64_t size,
                          int64_t stride, int64_t out)
{
    rcc_require(v, padded >= size && out == (padded - size) / stride + 1, RCC_RULE_SIZES_AGREE,
                "the pooling windows do not give a %s of %" PRId64, side, out);
}

void rcc_check_ppu(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_field pairs[][2] = {
        {PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH, PPU_RDMA_CUBE_IN_WIDTH_CUBE_IN_WIDTH},
        {PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT, PPU_RDMA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT},
        {PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL, PPU_RDMA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL},
        {PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL, PPU_DATA_CUBE_OUT_CHANNEL_CUBE_OUT_CHANNEL},
    };
    rcc_require_equal_fields(v, task, pairs, RCC_COUNT(pairs));
    rcc_require(v, FIELD(PPU_OPERATION_MODE_CFG_FLYING_MODE), RCC_RULE_ENABLE,
                "FLYING_MODE does not match the blocks that start");
    check_windows(v, "width",
                  FIELD(PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH) + 1 + FIELD(PPU_POOLING_PADDING_CFG_PAD_LEFT) +
                      FIELD(PPU_POOLING_PADDING_CFG_PAD_RIGHT),
                  FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_WIDTH) + 1,
                  FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_WIDTH) + 1,
                  FIELD(PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH) + 1);
    check_windows(v, "height",
                  FIELD(PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT) + 1 + FIELD(PPU_POOLING_PADDING_CFG_PAD_TOP) +
                      FIELD(PPU_POOLING_PADDING_CFG_PAD_BOTTOM),
                  FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_HEIGHT) + 1,
                  FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_HEIGHT) + 1,
                  FIELD(PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT) + 1);
}
