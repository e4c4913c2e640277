#include "ir/bundle/hangs.h"

#include "ir/base/numbers.h"

#define FIELD(name) read(task, name)

/* Filter groups stream through the weight banks end to end, and each must be there whole. The mechanism is
 * inferred; it fits all that gregordinary/rockchip-npu-notes and boydjohnson/iree-rocket measured. */
static bool lacks_weight_banks(rcc_field_reader *read, const void *task)
{
    enum { BANK_BYTES = 32768, DEPTHWISE = 3, INT8 = 0, INT4 = 6 };
    int64_t banks = FIELD(CNA_CBUF_CON0_WEIGHT_BANK), precision = FIELD(CNA_CONV_CON1_IN_PRECISION);
    int64_t filter = FIELD(CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL);
    int64_t all = filter * FIELD(CNA_WEIGHT_SIZE2_WEIGHT_KERNELS);
    int64_t group = filter * (precision == INT4 ? 64 : precision == INT8 ? 32 : 16);
    if (FIELD(CNA_CONV_CON1_CONV_MODE) == DEPTHWISE)
        return false;
    for (int64_t start = 0; start < all; start += group)
        if (start % BANK_BYTES + rcc_min(group, all - start) > banks * BANK_BYTES)
            return true;
    return false;
}

/* Both are measured by boydjohnson/iree-rocket, and neither is understood. */
static enum rcc_hang pooling_hang(rcc_field_reader *read, const void *task)
{
    int64_t across = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_WIDTH) + 1,
            down = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_HEIGHT) + 1;
    int64_t stride_x = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_WIDTH) + 1,
            stride_y = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_HEIGHT) + 1;
    if (stride_x == 1 && stride_y == 1 && rcc_min(across, down) >= 3 &&
        FIELD(PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH) + 1 > (rcc_max(across, down) < 5 ? 34 : 20))
        return RCC_HANG_WIDE_POOL;
    int64_t rows_read = FIELD(PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT) * stride_y + down -
                        FIELD(PPU_POOLING_PADDING_CFG_PAD_TOP);
    bool leaves_a_row = rows_read <= FIELD(PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT);
    return leaves_a_row && across == 3 && down == 3 && stride_x == 2 && stride_y == 2 ? RCC_HANG_UNREAD_ROW
                                                                                      : RCC_NO_HANG;
}

enum rcc_hang rcc_known_hang(uint32_t enable, rcc_field_reader *read, const void *task)
{
    if (enable & RCC_ENABLE_PPU)
        return pooling_hang(read, task);
    return enable & RCC_ENABLE_CNA && lacks_weight_banks(read, task) ? RCC_HANG_WEIGHT_BANKS : RCC_NO_HANG;
}

const char *rcc_hang_cause(enum rcc_hang hang)
{
    static const char *const causes[] = {
        [RCC_HANG_WEIGHT_BANKS] = "one of its filter groups touches more banks than the weights have",
        [RCC_HANG_WIDE_POOL] = "it pools a wide map at stride 1",
        [RCC_HANG_UNREAD_ROW] = "it pools 3 by 3 at stride 2, and is given a last row that no window reads",
    };
    return causes[hang];
}
