/* The addresses that a task's registers imply. CNA strides and line notches count atoms; sizes in the DPU and
 * the PPU are stored less one. */
#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { ATOM = RCC_ATOM_BYTES, ATOM_BITS = 8 * ATOM, DEPTHWISE = 3 };

int64_t rcc_precision_bits(int64_t precision)
{
    static const int bits[] = {8, 16, 16, 16, 32, 32, 4, 32};
    return bits[precision];
}

bool rcc_is_float(int64_t precision)
{
    return precision == RCC_FP16 || precision == RCC_BFLOAT16 || precision == RCC_FP32 ||
           precision == RCC_TF32;
}

bool rcc_is_written_through(enum rcc_reg reg)
{
    return reg == DPU_DST_BASE_ADDR || reg == PPU_DST_BASE_ADDR;
}

bool rcc_is_convolution(const struct rcc_task_state *task)
{
    return task->enable & RCC_ENABLE_CNA;
}

bool rcc_is_depthwise(const struct rcc_task_state *task)
{
    return FIELD(CNA_CONV_CON1_CONV_MODE) == DEPTHWISE;
}

int64_t rcc_packed_channels(const struct rcc_task_state *task)
{
    return FIELD(CNA_CONV_CON1_NONALIGN_DMA) ? FIELD(CNA_CONV_CON1_ARGB_IN) % 4 + 1 : 0;
}

int64_t rcc_tap_count(const struct rcc_task_state *task)
{
    return FIELD(CNA_WEIGHT_SIZE2_WEIGHT_WIDTH) * FIELD(CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT);
}

int64_t rcc_atoms_in_cbuf(const struct rcc_task_state *task)
{
    int64_t bits =
        FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL) * rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION));
    int64_t atoms = rcc_ceil_div(bits, ATOM_BITS);
    return atoms % 4 == 3 ? atoms + 1 : atoms;
}

bool rcc_is_standalone_f16(const struct rcc_task_state *task)
{
    return !rcc_is_convolution(task) && FIELD(DPU_DATA_FORMAT_PROC_PRECISION) == RCC_FP16;
}

bool rcc_uses_lut(const struct rcc_task_state *task)
{
    return task->enable & RCC_ENABLE_DPU && !FIELD(DPU_EW_CFG_EW_BYPASS) && !FIELD(DPU_EW_CFG_EW_LUT_BYPASS);
}

bool rcc_takes_ew_operand(const struct rcc_task_state *task)
{
    return !FIELD(DPU_EW_CFG_EW_BYPASS) && !FIELD(DPU_EW_CFG_EW_OP_BYPASS) && FIELD(DPU_EW_CFG_EW_OP_SRC);
}

int64_t rcc_filters_in_group(const struct rcc_task_state *task)
{
    int64_t filters = rcc_max(16, 256 / rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION)));
    return rcc_is_depthwise(task) ? 2 * filters : filters;
}

/* One address register, and the type of what moves through it. */
struct port {
    struct rcc_dma_list *list;
    enum rcc_reg reg;
    int64_t precision;
};

struct repeat {
    int64_t count, stride;
};

static const struct repeat once = {1, 0};

/* Runs of `length` bytes from `offset`, with the fastest repeat first. Runs that touch are joined. */
static void add(struct port port, int64_t offset, int64_t length, struct repeat inner, struct repeat middle,
                struct repeat outer)
{
    struct rcc_dma dma = {.reg = port.reg,
                          .writes = rcc_is_written_through(port.reg),
                          .precision = (enum rcc_precision)port.precision,
                          .offset = offset,
                          .length = length,
                          .counts = {inner.count, middle.count, outer.count},
                          .strides = {inner.stride, middle.stride, outer.stride}};
    if (!length || !inner.count || !middle.count || !outer.count)
        return;
    for (int round = 0; round < 3; round++) {
        for (int d = 0; d < 3; d++) {
            if (dma.strides[d] == dma.length) {
                dma.length *= dma.counts[d];
                dma.counts[d] = 1;
            }
        }
    }
    port.list->items[port.list->count++] = dma;
}

static void add_runs(struct port port, int64_t length, struct repeat repeat)
{
    add(port, 0, length, repeat, once, once);
}

static int64_t surfaces_of(int64_t channels, int64_t precision)
{
    return rcc_ceil_div(channels * rcc_precision_bits(precision), ATOM_BITS);
}

static void add_features(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    struct port port = {list, CNA_FEATURE_DATA_ADDR, FIELD(CNA_CONV_CON1_IN_PRECISION)};
    int64_t width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH), height = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t surfaces = surfaces_of(FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), port.precision);
    int64_t line = ATOM * FIELD(CNA_DMA_CON1_LINE_STRIDE), gap = ATOM * FIELD(CNA_DMA_CON2_SURF_STRIDE),
            run = ATOM * width;
    struct repeat by_fours = {surfaces, gap + 4 * run};
    if (FIELD(CNA_CONV_CON1_NONALIGN_DMA)) {
        add_runs(port, width * height * rcc_packed_channels(task) * rcc_precision_bits(port.precision) / 8,
                 once);
    } else if (FIELD(CNA_CONV_CON1_GROUP_LINE_OFF)) {
        add(port, 0, run, (struct repeat){surfaces, gap + run}, (struct repeat){height, line}, once);
    } else if (line == 4 * run || height <= 4) {
        add_runs(port, height * run, by_fours);
    } else { /* lines come four at a time */
        add(port, 0, 4 * run, by_fours, (struct repeat){height / 4, line}, once);
        add(port, height / 4 * line, height % 4 * run, by_fours, once, once);
    }
}

static void add_operands(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    int64_t precision = FIELD(DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION);
    struct port source = {list, DPU_RDMA_SRC_BASE_ADDR, precision},
                operand = {list, DPU_RDMA_EW_BASE_ADDR, precision};
    int64_t run = ATOM * (FIELD(DPU_RDMA_DATA_CUBE_WIDTH_WIDTH) + 1),
            height = FIELD(DPU_RDMA_DATA_CUBE_HEIGHT_HEIGHT) + 1;
    int64_t channels = FIELD(DPU_RDMA_DATA_CUBE_CHANNEL_CHANNEL) + 1,
            surfaces = surfaces_of(channels, precision);
    int64_t notch = ATOM * FIELD(DPU_RDMA_SURF_NOTCH_SURF_NOTCH_ADDR), plane = run * height;
    bool is_shared = FIELD(DPU_RDMA_FEATURE_MODE_CFG_COMB_USE) == RCC_ENGINES_SHARE_OPERAND;
    if (!rcc_is_convolution(task)) {
        int64_t line = run + ATOM * FIELD(DPU_RDMA_SRC_DMA_CFG_LINE_NOTCH_ADDR);
        add(source, 0, run, (struct repeat){height, line},
            (struct repeat){surfaces, (height - 1) * line + run + notch}, once);
    }
    if (rcc_takes_ew_operand(task) && is_shared) {
        int64_t odd_notch = ATOM * FIELD(DPU_RDMA_EW_SURF_NOTCH_EW_SURF_NOTCH);
        add_runs(source, plane, (struct repeat){rcc_ceil_div(surfaces, 2), plane + notch});
        add_runs(operand, plane, (struct repeat){surfaces / 2, plane + odd_notch});
    } else if (rcc_takes_ew_operand(task) && FIELD(DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE) == 0) {
        add_runs(operand, ATOM * surfaces, once);
    } else if (rcc_takes_ew_operand(task)) {
        add_runs(operand, plane,
                 (struct repeat){surfaces, ATOM * FIELD(DPU_RDMA_EW_SURF_STRIDE_EW_SURF_STRIDE)});
    }
    /* A 32-bit bias for each channel, or with a scale 64 bytes for each 8 channels. */
    int64_t use = FIELD(DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE);
    if (use)
        add_runs((struct port){list, DPU_RDMA_BS_BASE_ADDR, RCC_ANY_PRECISION}, (use == 1 ? 4 : 8) * channels,
                 once);
    if (FIELD(DPU_RDMA_NRDMA_CFG_NRDMA_DATA_USE))
        add_runs((struct port){list, DPU_RDMA_BN_BASE_ADDR, RCC_ANY_PRECISION}, 4 * channels, once);
}

static void add_output(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    struct port port = {list, DPU_DST_BASE_ADDR, FIELD(DPU_DATA_FORMAT_OUT_PRECISION)};
    int64_t width = FIELD(DPU_DATA_CUBE_WIDTH_WIDTH) + 1, height = FIELD(DPU_DATA_CUBE_HEIGHT_HEIGHT) + 1;
    int64_t surfaces = surfaces_of(FIELD(DPU_DATA_CUBE_CHANNEL_CHANNEL) + 1, port.precision),
            pass = FIELD(DPU_BS_OW_CFG_SIZE_E_0) + 1;
    int64_t run = ATOM * width, surface = ATOM * FIELD(DPU_DST_SURF_STRIDE_DST_SURF_STRIDE),
            next_pass = ATOM * FIELD(DPU_SURFACE_ADD_SURF_ADD);
    struct repeat lines = {height, run + ATOM * FIELD(DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0)};
    if (FIELD(DPU_DATA_CUBE_HEIGHT_MINMAX_CTL)) {
        add_runs(port, width * height * rcc_precision_bits(port.precision) / 8, once);
    } else if (height > 1 && FIELD(DPU_WDMA_SIZE_1_HEIGHT_WDMA) == 0) { /* it moves on after every line */
        add(port, 0, run, (struct repeat){pass, surface},
            (struct repeat){height * rcc_ceil_div(surfaces, pass), next_pass}, once);
    } else {
        add(port, 0, run, lines, (struct repeat){pass, surface}, (struct repeat){surfaces / pass, next_pass});
        add(port, surfaces / pass * next_pass, run, lines, (struct repeat){surfaces % pass, surface}, once);
    }
}

static void add_pooling(const struct rcc_task_state *task, struct rcc_dma_list *list)
{
    int64_t precision = FIELD(PPU_DATA_FORMAT_PROC_PRECISION);
    int64_t surfaces = surfaces_of(FIELD(PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL) + 1, precision);
    int64_t run = ATOM * (FIELD(PPU_RDMA_CUBE_IN_WIDTH_CUBE_IN_WIDTH) + 1);
    int64_t plane = ATOM * (FIELD(PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH) + 1) *
                    (FIELD(PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT) + 1);
    struct repeat lines = {FIELD(PPU_RDMA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT) + 1,
                           ATOM * FIELD(PPU_RDMA_SRC_LINE_STRIDE_SRC_LINE_STRIDE)};
    add((struct port){list, PPU_RDMA_SRC_BASE_ADDR, precision}, 0, run, lines,
        (struct repeat){surfaces, ATOM * FIELD(PPU_RDMA_SRC_SURF_STRIDE_SRC_SURF_STRIDE)}, once);
    add_runs((struct port){list, PPU_DST_BASE_ADDR, precision}, plane,
             (struct repeat){surfaces, ATOM * FIELD(PPU_DST_SURF_STRIDE_DST_SURF_STRIDE)});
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
        add_runs((struct port){&list, CNA_DCOMP_ADDR0, FIELD(CNA_CONV_CON1_IN_PRECISION)},
                 FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES), once);
    }
    if (task->enable & RCC_ENABLE_DPU_RDMA)
        add_operands(task, &list);
    add_output(task, &list);
    return list;
}
