/* Settings that no published program has, from the vendor's captures to the tests of oRKLLM/ork-driver,
 * gregordinary/rocket-userspace, mtx512/rk3588-npu, allbilly/rk3588, boydjohnson/iree-rocket and Mesa. Most
 * should do nothing, so a simulator cannot tell that one is wrong; but nobody knows. A field is left out if a
 * source reports another value. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

/* Fields from `first` to `last`, in the order of regs.def, that always have this value. */
static const struct fixed_fields {
    enum rcc_field first, last;
    uint32_t value;
} fixed[] = {
#define ONE(field, value)   \
    {                       \
        field, field, value \
    }
    {CNA_CVT_CON0_CVT_TRUNCATE_3, CNA_CVT_CON0_CVT_TRUNCATE_0, 0},
    ONE(CNA_CVT_CON0_ROUND_TYPE, 0),
    ONE(CNA_CVT_CON0_CVT_TYPE, 1),
    ONE(CNA_CVT_CON1_CVT_SCALE0, 1),
    ONE(CNA_CVT_CON1_CVT_OFFSET0, 0),
    ONE(CNA_CVT_CON2_CVT_SCALE1, 1),
    ONE(CNA_CVT_CON2_CVT_OFFSET1, 0),
    ONE(CNA_CVT_CON3_CVT_SCALE2, 1),
    ONE(CNA_CVT_CON3_CVT_OFFSET2, 0),
    ONE(CNA_CVT_CON4_CVT_SCALE3, 1),
    ONE(CNA_CVT_CON4_CVT_OFFSET3, 0),
    {CNA_FC_CON0_FC_SKIP_DATA, CNA_FC_CON1_DATA_OFFSET, 0},
    ONE(CNA_FC_CON2_WEIGHT_OFFSET, 0),
    ONE(CNA_DMA_CON0_OV4K_BYPASS, 0),
    {CNA_DMA_CON0_WEIGHT_BURST_LEN, CNA_DMA_CON0_DATA_BURST_LEN, 15},
    {CNA_DCOMP_CTRL_WT_DEC_BYPASS, CNA_DCOMP_REGNUM_DCOMP_REGNUM, 0},
    {CNA_DCOMP_AMOUNT0_DCOMP_AMOUNT0, CNA_DCOMP_AMOUNT15_DCOMP_AMOUNT15, 0},
    ONE(CORE_CLIP_TRUNCATE_ROUND_TYPE, 0),
    ONE(CORE_UNDOC_3030_UNDOC_3030, 0),
    ONE(DPU_FEATURE_MODE_CFG_BURST_LEN, 15),
    ONE(DPU_EW_CFG_EW_CVT_ROUND, 0),
    ONE(DPU_EW_CFG_EW_RELUX_EN, 0),
    ONE(DPU_EW_RELUX_CMP_VALUE_EW_RELUX_CMP_DAT, 0),
    ONE(DPU_UNDOC_40C4_UNDOC_40C4, 0),
    ONE(DPU_LUT_LE_SLOPE_SCALE_LUT_LE_SLOPE_OFLOW_SCALE, 0),
    ONE(DPU_LUT_LE_SLOPE_SHIFT_LUT_LE_SLOPE_OFLOW_SHIFT, 0),
    ONE(DPU_LUT_LO_SLOPE_SCALE_LUT_LO_SLOPE_UFLOW_SCALE, 0),
    ONE(DPU_LUT_LO_SLOPE_SHIFT_LUT_LO_SLOPE_UFLOW_SHIFT, 0),
    ONE(DPU_RDMA_FEATURE_MODE_CFG_BURST_LEN, 15),
    {DPU_RDMA_SRC_DMA_CFG_POOLING_METHOD, DPU_RDMA_SRC_DMA_CFG_KERNEL_WIDTH, 0},
    {DPU_RDMA_PAD_CFG_PAD_VALUE, DPU_RDMA_PAD_CFG_PAD_LEFT, 0},
    {DPU_RDMA_WEIGHT_E_WEIGHT, DPU_RDMA_WEIGHT_M_WEIGHT, 1},
    ONE(PPU_MISC_CTRL_SURF_LEN, 0),
    ONE(PPU_MISC_CTRL_BURST_LEN, 3),
#undef ONE
};

void rcc_learn_fixed_fields(struct rcc_reg_facts *regs)
{
    for (const struct fixed_fields *row = fixed; row < fixed + RCC_COUNT(fixed); row++)
        for (enum rcc_field field = row->first; field <= row->last; field++) {
            regs[rcc_fields[field].reg].fixed_bits |= rcc_field_mask(field);
            regs[rcc_fields[field].reg].fixed_value |= row->value << rcc_fields[field].low;
        }
}

void rcc_check_fixed_fields(struct rcc_verifier *v, enum rcc_reg reg, uint32_t value)
{
    for (const struct fixed_fields *row = fixed; row < fixed + RCC_COUNT(fixed); row++)
        for (enum rcc_field field = row->first; field <= row->last; field++)
            if (rcc_fields[field].reg == reg)
                rcc_require(v, rcc_field_get(field, value) == row->value, RCC_RULE_UNTRIED_VALUE,
                            "it sets %s.%s to %" PRId64 ", not %" PRIu32, rcc_reg_name(reg),
                            rcc_field_name(field), rcc_field_get(field, value), row->value);
}

static void check_ew_scalar(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    bool takes_scalar = rcc_is_standalone_f16(task) && !FIELD(DPU_EW_CFG_EW_BYPASS) &&
                        !FIELD(DPU_EW_CFG_EW_OP_BYPASS) && !FIELD(DPU_EW_CFG_EW_OP_SRC);
    for (enum rcc_reg reg = DPU_EW_OP_VALUE_0; reg <= DPU_EW_OP_VALUE_7; reg++)
        if (task->values[reg] != (takes_scalar ? task->values[DPU_EW_OP_VALUE_0] : 0))
            rcc_require(v, false, RCC_RULE_UNTRIED_VALUE,
                        takes_scalar ? "%s differs from DPU_EW_OP_VALUE_0"
                                     : "it sets %s without a standalone fp16 operation on a scalar",
                        rcc_reg_name(reg));
}

/* Programs leave the settings of a unit at 0 while they do not use it. */
void rcc_check_idle_fields(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    bool may_pad = !rcc_is_convolution(task) || FIELD(CNA_CONV_CON1_IN_PRECISION) == RCC_INT8;
    bool finds_extremes = FIELD(DPU_DATA_CUBE_HEIGHT_MINMAX_CTL), reads = task->enable & RCC_ENABLE_DPU_RDMA;
    bool takes_floats = rcc_is_float(FIELD(DPU_DATA_FORMAT_PROC_PRECISION));
    bool casts = !takes_floats && rcc_is_float(FIELD(DPU_DATA_FORMAT_OUT_PRECISION));
    const struct {
        enum rcc_field field;
        bool may_be_set;
        const char *use;
    } settings[] = {
        {CNA_PAD_CON1_PAD_VALUE, may_pad, "int8 input"},
        {DPU_FEATURE_MODE_CFG_SURF_LEN, finds_extremes, "the min/max unit"},
        {DPU_OFFSET_PEND_OFFSET_PEND, finds_extremes, "the min/max unit"},
        {DPU_RDMA_ERDMA_CFG_OV4K_BYPASS, finds_extremes || !reads, "the min/max unit"},
        {DPU_RDMA_BN_BASE_ADDR_BN_BASE_ADDR, FIELD(DPU_RDMA_NRDMA_CFG_NRDMA_DATA_USE) || !reads, "NRDMA"},
        {DPU_BN_CFG_BN_RELUX_EN, !FIELD(DPU_BN_CFG_BN_RELU_BYPASS), "BN's ReLU"},
        {DPU_BN_RELUX_CMP_VALUE_BN_RELUX_CMP_DAT, FIELD(DPU_BN_CFG_BN_RELUX_EN), "BN_RELUX_EN"},
        {DPU_EW_CFG_EW_CVT_TYPE, rcc_takes_ew_operand(task) && !takes_floats, "an integer operand"},
        {DPU_OUT_CVT_SHIFT_CVT_TYPE, rcc_uses_lut(task) || casts, "the LUT or a cast to floats"},
        {DPU_LUT_LE_SLOPE_SHIFT_LUT_LE_SLOPE_UFLOW_SHIFT, task->values[DPU_LUT_LE_SLOPE_SCALE], "a slope"},
        {DPU_LUT_LO_SLOPE_SHIFT_LUT_LO_SLOPE_OFLOW_SHIFT, task->values[DPU_LUT_LO_SLOPE_SCALE], "a slope"},
    };
    for (size_t i = 0; i < RCC_COUNT(settings); i++) {
        enum rcc_field field = settings[i].field;
        if (!settings[i].may_be_set && FIELD(field))
            rcc_require(v, false, RCC_RULE_UNTRIED_VALUE, "it sets %s.%s without %s",
                        rcc_reg_name(rcc_fields[field].reg), rcc_field_name(field), settings[i].use);
    }
    check_ew_scalar(v, task);
}
