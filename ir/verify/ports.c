/* The addresses that a task's registers imply. CNA strides and line notches count atoms; sizes in the DPU and
 * the PPU are stored less one. */
#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { ATOM = RCC_ATOM_BYTES, ATOM_BITS = 8 * ATOM, DEPTHWISE = 3, ENGINES_SHARE_OPERAND = 5 };

int64_t rcc_precision_bits(int64_t precision)
{
    static const int bits[] = {8, 16, 16, 16, 32, 32, 4, 32};
    return bits[precision];
}

bool rcc_is_convolution(const struct rcc_task_state *task)
{
    return task->enable & RCC_ENABLE_CNA;
}

bool rcc_is_depthwise(const struct rcc_task_state *task)
{
    return FIELD(CNA_CONV_CON1_CONV_MODE) == DEPTHWISE;
}

bool rcc_uses_lut(const struct rcc_task_state *task)
{
    return task->enable & RCC_ENABLE_DPU && !FIELD(DPU_EW_CFG_EW_BYPASS) && !FIELD(DPU_EW_CFG_EW_LUT_BYPASS);
}

bool rcc_takes_ew_operand(const struct rcc_task_state *task)
{
    return !FIELD(DPU_EW_CFG_EW_BYPASS) && !FIELD(DPU_EW_CFG_EW_OP_BYPASS) && FIELD(DPU_EW_CFG_EW_OP_SRC);
}

int64_t rcc_kernels_in_group(const struct rcc_task_state *task)
{
    int64_t kernels = rcc_max(16, 256 / rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION)));
    return rcc_is_depthwise(task) ? 2 * kernels : kernels;
}

/* A count of 0 stands for a dimension that is not used, and a length of 0 for nothing at all. */
static void add(struct rcc_dma_list *list, struct rcc_dma dma)
{
    for (int round = 0; round < 3; round++) {
        for (int d = 0; d < 3; d++) {
            bool runs_touch = dma.strides[d] == dma.length && dma.counts[d];
            dma.length *= runs_touch ? dma.counts[d] : 1;
            dma.counts[d] = runs_touch || !dma.counts[d] ? 1 : dma.counts[d];
        }
    }
    if (dma.length > 0)
        list->items[list->count++] = dma;
}

static int64_t surfaces_of(int64_t channels, int64_t precision)
{
    return rcc_ceil_div(channels * rcc_precision_bits(precision), ATOM_BITS);
}

static void add_features(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    enum rcc_precision precision = (enum rcc_precision)FIELD(CNA_CONV_CON1_IN_PRECISION);
    int64_t width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH), height = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t surfaces = surfaces_of(FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), precision);
    int64_t line = ATOM * FIELD(CNA_DMA_CON1_LINE_STRIDE), gap = ATOM * FIELD(CNA_DMA_CON2_SURF_STRIDE),
            run = ATOM * width;
    enum rcc_reg reg = CNA_FEATURE_DATA_ADDR;
    if (FIELD(CNA_CONV_CON1_NONALIGN_DMA)) {
        add(list,
            (struct rcc_dma){
                reg, false, precision, 0, width * height * rcc_precision_bits(precision) / 8, {0}, {0}});
    } else if (FIELD(CNA_CONV_CON1_GROUP_LINE_OFF)) {
        add(list, (struct rcc_dma){reg, false, precision, 0, run, {surfaces, height}, {gap + run, line}});
    } else if (line == 4 * run || height <= 4) {
        add(list, (struct rcc_dma){reg, false, precision, 0, height * run, {surfaces}, {gap + 4 * run}});
    } else { /* lines come four at a time */
        add(list, (struct rcc_dma){
                      reg, false, precision, 0, 4 * run, {surfaces, height / 4}, {gap + 4 * run, line}});
        add(list,
            (struct rcc_dma){
                reg, false, precision, height / 4 * line, height % 4 * run, {surfaces}, {gap + 4 * run}});
    }
}

static void add_operands(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    enum rcc_precision precision = (enum rcc_precision)FIELD(DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION);
    int64_t run = ATOM * (FIELD(DPU_RDMA_DATA_CUBE_WIDTH_WIDTH) + 1),
            height = FIELD(DPU_RDMA_DATA_CUBE_HEIGHT_HEIGHT) + 1;
    int64_t channels = FIELD(DPU_RDMA_DATA_CUBE_CHANNEL_CHANNEL) + 1,
            surfaces = surfaces_of(channels, precision);
    int64_t notch = ATOM * FIELD(DPU_RDMA_SURF_NOTCH_SURF_NOTCH_ADDR), plane = run * height;
    bool is_shared = FIELD(DPU_RDMA_FEATURE_MODE_CFG_COMB_USE) == ENGINES_SHARE_OPERAND;
    if (!rcc_is_convolution(task)) {
        int64_t line = run + ATOM * FIELD(DPU_RDMA_SRC_DMA_CFG_LINE_NOTCH_ADDR);
        add(list, (struct rcc_dma){DPU_RDMA_SRC_BASE_ADDR,
                                   false,
                                   precision,
                                   0,
                                   run,
                                   {height, surfaces},
                                   {line, (height - 1) * line + run + notch}});
    }
    if (rcc_takes_ew_operand(task) && is_shared) {
        add(list, (struct rcc_dma){DPU_RDMA_SRC_BASE_ADDR,
                                   false,
                                   precision,
                                   0,
                                   plane,
                                   {rcc_ceil_div(surfaces, 2)},
                                   {plane + notch}});
        add(list, (struct rcc_dma){DPU_RDMA_EW_BASE_ADDR,
                                   false,
                                   precision,
                                   0,
                                   surfaces > 1 ? plane : 0,
                                   {surfaces / 2},
                                   {plane + ATOM * FIELD(DPU_RDMA_EW_SURF_NOTCH_EW_SURF_NOTCH)}});
    } else if (rcc_takes_ew_operand(task) && FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE) == 0) {
        add(list, (struct rcc_dma){DPU_RDMA_EW_BASE_ADDR, false, precision, 0, ATOM * surfaces, {0}, {0}});
    } else if (rcc_takes_ew_operand(task)) {
        add(list, (struct rcc_dma){DPU_RDMA_EW_BASE_ADDR,
                                   false,
                                   precision,
                                   0,
                                   plane,
                                   {surfaces},
                                   {ATOM * FIELD(DPU_RDMA_EW_SURF_STRIDE_EW_SURF_STRIDE)}});
    }
    /* An int32 bias for each channel, or with a scale 64 bytes for each 8 channels. */
    int64_t use = FIELD(DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE);
    add(list, (struct rcc_dma){DPU_RDMA_BS_BASE_ADDR,
                               false,
                               RCC_ANY_PRECISION,
                               0,
                               use == 0   ? 0
                               : use == 1 ? 4 * channels
                                          : 8 * channels,
                               {0},
                               {0}});
}

static void add_output(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    enum rcc_precision precision = (enum rcc_precision)FIELD(DPU_DATA_FORMAT_OUT_PRECISION);
    int64_t width = FIELD(DPU_DATA_CUBE_WIDTH_WIDTH) + 1, height = FIELD(DPU_DATA_CUBE_HEIGHT_HEIGHT) + 1;
    int64_t surfaces = surfaces_of(FIELD(DPU_DATA_CUBE_CHANNEL_CHANNEL) + 1, precision),
            pass = FIELD(DPU_BS_OW_CFG_SIZE_E_0) + 1;
    int64_t line = ATOM * (width + FIELD(DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0)), run = ATOM * width;
    int64_t surface = ATOM * FIELD(DPU_DST_SURF_STRIDE_DST_SURF_STRIDE),
            next_pass = ATOM * FIELD(DPU_SURFACE_ADD_SURF_ADD);
    enum rcc_reg reg = DPU_DST_BASE_ADDR;
    if (FIELD(DPU_DATA_CUBE_HEIGHT_MINMAX_CTL)) {
        add(list, (struct rcc_dma){
                      reg, true, precision, 0, width * height * rcc_precision_bits(precision) / 8, {0}, {0}});
    } else if (height > 1 && FIELD(DPU_WDMA_SIZE_1_HEIGHT_WDMA) == 0) { /* it moves on after every line */
        add(list, (struct rcc_dma){reg,
                                   true,
                                   precision,
                                   0,
                                   run,
                                   {pass, height * rcc_ceil_div(surfaces, pass)},
                                   {surface, next_pass}});
    } else {
        add(list, (struct rcc_dma){reg,
                                   true,
                                   precision,
                                   0,
                                   surfaces >= pass ? run : 0,
                                   {height, pass, surfaces / pass},
                                   {line, surface, next_pass}});
        add(list, (struct rcc_dma){reg,
                                   true,
                                   precision,
                                   surfaces / pass * next_pass,
                                   surfaces % pass ? run : 0,
                                   {height, surfaces % pass},
                                   {line, surface}});
    }
}

static void add_pooling(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    enum rcc_precision precision = (enum rcc_precision)FIELD(PPU_DATA_FORMAT_PROC_PRECISION);
    int64_t surfaces = surfaces_of(FIELD(PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL) + 1, precision);
    int64_t plane = ATOM * (FIELD(PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH) + 1) *
                    (FIELD(PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT) + 1);
    add(list, (struct rcc_dma){PPU_RDMA_SRC_BASE_ADDR,
                               false,
                               precision,
                               0,
                               ATOM * (FIELD(PPU_RDMA_CUBE_IN_WIDTH_CUBE_IN_WIDTH) + 1),
                               {FIELD(PPU_RDMA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT) + 1, surfaces},
                               {ATOM * FIELD(PPU_RDMA_SRC_LINE_STRIDE_SRC_LINE_STRIDE),
                                ATOM * FIELD(PPU_RDMA_SRC_SURF_STRIDE_SRC_SURF_STRIDE)}});
    add(list, (struct rcc_dma){PPU_DST_BASE_ADDR,
                               true,
                               precision,
                               0,
                               plane,
                               {surfaces},
                               {ATOM * FIELD(PPU_DST_SURF_STRIDE_DST_SURF_STRIDE)}});
}

struct rcc_dma_list rcc_task_dma(const struct rcc_task_state *task)
{
    struct rcc_dma_list list = {0};
    if (task->enable & RCC_ENABLE_PPU) {
        add_pooling(task, &list);
        return list;
    }
    if (rcc_is_convolution(task)) {
        add_features(task, &list);
        add(&list, (struct rcc_dma){CNA_DCOMP_ADDR0,
                                    false,
                                    (enum rcc_precision)FIELD(CNA_CONV_CON1_IN_PRECISION),
                                    0,
                                    FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES),
                                    {0},
                                    {0}});
    }
    if (task->enable & RCC_ENABLE_DPU_RDMA)
        add_operands(task, &list);
    add_output(task, &list);
    return list;
}
