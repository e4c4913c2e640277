/* An fp16 matmul of cubes: the program that gregordinary/rocket-userspace runs on rocket, at the smallest
 * shape that mtx512/rk3588-npu runs. A test holds it equal to what the emitter writes for that task. */
#include "runtime/backend/marker.h"

#include <stddef.h>

#include "ir/base/numbers.h"
#include "ir/hw/regs.h"

enum { M = RCC_MARKER_M, K = RCC_MARKER_K, N = RCC_MARKER_N, ATOM = 16 };

/* The other registers of the blocks are written as 0. */
static const uint32_t values[RCC_REG_COUNT] = {
    [DPU_S_POINTER] = 0xe,
    [DPU_RDMA_S_POINTER] = 0xe,
    [CNA_CONV_CON1] = 0x120,
    [CNA_CONV_CON2] = (M + 1) << 4,
    [CNA_CONV_CON3] = 9,
    [CNA_DATA_SIZE0] = 1 << 16 | M,
    [CNA_DATA_SIZE1] = (K - 1) << 16 | K,
    [CNA_DATA_SIZE2] = 1,
    [CNA_DATA_SIZE3] = M,
    [CNA_WEIGHT_SIZE0] = K * N * 2,
    [CNA_WEIGHT_SIZE1] = K * 2,
    [CNA_WEIGHT_SIZE2] = 0x01010000 | N,
    [CNA_CBUF_CON0] = 0xb1,
    [CNA_CBUF_CON1] = K / 32,
    [CNA_CVT_CON0] = 0xb,
    [CNA_CVT_CON1] = 0x10000,
    [CNA_CVT_CON2] = 0x10000,
    [CNA_CVT_CON3] = 0x10000,
    [CNA_CVT_CON4] = 0x10000,
    [CNA_DMA_CON0] = 0xf000f,
    [CNA_DMA_CON1] = 4,
    [CNA_DMA_CON2] = M - 4,
    [CNA_FC_DATA_SIZE0] = 1 << 16 | M,
    [CNA_FC_DATA_SIZE1] = K,
    [CORE_MISC_CFG] = 0x201,
    [CORE_DATAOUT_SIZE_0] = (M - 1) << 16,
    [CORE_DATAOUT_SIZE_1] = N - 1,
    [DPU_FEATURE_MODE_CFG] = 0x1e4,
    [DPU_DATA_FORMAT] = 0x48000002,
    [DPU_DST_SURF_STRIDE] = M * ATOM,
    [DPU_DATA_CUBE_HEIGHT] = M - 1,
    [DPU_DATA_CUBE_CHANNEL] = (N - 1) << 16 | (N - 1),
    [DPU_BS_CFG] = 0x53,
    [DPU_BS_OW_CFG] = 0x126,
    [DPU_WDMA_SIZE_0] = N - 1,
    [DPU_WDMA_SIZE_1] = (M - 1) << 16,
    [DPU_BN_CFG] = 0x53,
    [DPU_EW_CFG] = 0x383,
    [DPU_EW_CVT_SCALE_VALUE] = 1,
    [DPU_OUT_CVT_SCALE] = 0x10001,
    [DPU_SURFACE_ADD] = 2 * M * ATOM,
    [DPU_RDMA_DATA_CUBE_HEIGHT] = M - 1,
    [DPU_RDMA_DATA_CUBE_CHANNEL] = N - 1,
    [DPU_RDMA_ERDMA_CFG] = 1,
    [DPU_RDMA_FEATURE_MODE_CFG] = 0x7818,
    [DPU_RDMA_WEIGHT] = 0x01010101,
};

static const struct {
    uint8_t first, last;
} written[] = {
    {DPU_S_POINTER, DPU_S_POINTER},
    {DPU_RDMA_S_POINTER, DPU_RDMA_S_POINTER},
    {CNA_CONV_CON1, CNA_FC_DATA_SIZE1},
    {CNA_DCOMP_CTRL, CNA_PAD_CON1},
    {CORE_MISC_CFG, CORE_UNDOC_3030},
    {DPU_FEATURE_MODE_CFG, DPU_LUT_LO_SLOPE_SHIFT},
    {DPU_RDMA_DATA_CUBE_WIDTH, DPU_RDMA_EW_SURF_NOTCH},
};

void rcc_write_marker_task(uint64_t out_words[RCC_MARKER_WORDS], uint32_t zeros, uint32_t marker)
{
    uint64_t *word = out_words;
    for (size_t i = 0; i < RCC_COUNT(written); i++) {
        for (enum rcc_reg reg = written[i].first; reg <= written[i].last; reg++) {
            bool is_source = reg == CNA_FEATURE_DATA_ADDR || reg == CNA_DCOMP_ADDR0;
            *word++ = rcc_word(reg, is_source ? zeros : reg == DPU_DST_BASE_ADDR ? marker : values[reg]);
        }
    }
    rcc_trailer(word, RCC_ENABLE_CNA | RCC_ENABLE_CORE | RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA, 0, 0);
}
