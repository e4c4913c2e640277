#include "tests/support/sim_task.h"

#include "ir/base/numbers.h"

void test_set_reg(struct test_task *task, enum rcc_reg reg, uint32_t value)
{
    task->values[reg] = value;
    task->written[reg] = true;
}

void test_set(struct test_task *task, enum rcc_field field, int64_t value)
{
    uint32_t mask = rcc_field_mask(field), bits = (uint32_t)value << rcc_fields[field].low;
    test_set_reg(task, rcc_fields[field].reg, (task->values[rcc_fields[field].reg] & ~mask) | (bits & mask));
}

int test_type_bits(int type)
{
    return type == TEST_I4 ? 4 : type == TEST_I8 ? 8 : type <= TEST_BF16 ? 16 : 32;
}

static int group_filters(int type)
{
    return type == TEST_I4 ? 64 : type == TEST_I8 ? 32 : 16;
}

int64_t test_weight_index(int type, int depth, int k, int n)
{
    int64_t group = group_filters(type), block = type == TEST_TF32 ? 16 : 32;
    return n / group * group * depth + k / block * group * block + n % group * block + k % block;
}

static void clear(struct test_task *task, enum rcc_reg first, enum rcc_reg last)
{
    for (enum rcc_reg reg = first; reg <= last; reg++)
        test_set_reg(task, reg, 0);
}

static void set_dpu(struct test_task *task, int type, int output_type, int width, int height, int channels)
{
    clear(task, DPU_FEATURE_MODE_CFG, DPU_LUT_LO_SLOPE_SHIFT);
    test_set_reg(task, DPU_S_POINTER, 0xe);
    test_set_reg(task, DPU_FEATURE_MODE_CFG, 0x1e4);
    test_set_reg(task, DPU_DATA_FORMAT, (uint32_t)output_type << 29 | type << 26 | type);
    test_set_reg(task, DPU_DATA_CUBE_WIDTH, width - 1);
    test_set_reg(task, DPU_DATA_CUBE_HEIGHT, height - 1);
    test_set_reg(task, DPU_DATA_CUBE_CHANNEL, (channels - 1) * 0x10001);
    test_set_reg(task, DPU_WDMA_SIZE_0, channels - 1);
    test_set_reg(task, DPU_WDMA_SIZE_1, (height - 1) << 16 | (width - 1));
    test_set_reg(task, DPU_BS_CFG, 0x53);
    test_set_reg(task, DPU_BN_CFG, 0x53);
    test_set_reg(task, DPU_EW_CFG, 0x383);
    test_set_reg(task, DPU_EW_CVT_SCALE_VALUE, 1);
    test_set_reg(task, DPU_OUT_CVT_SCALE, output_type == TEST_F16 ? 0x10001 : 1);
}

static void set_cna(struct test_task *task, int type, int m, int k, int n)
{
    int row_bytes = k * test_type_bits(type) / 8, entries = (row_bytes + 63) / 64;
    int data_banks = (int)rcc_min(rcc_ceil_div(m * entries, 512), 11);
    clear(task, CNA_CONV_CON1, CNA_PAD_CON1);
    test_set_reg(task, CNA_CONV_CON1, 1 << 29 | type << 7 | type << 4);
    test_set(task, CNA_CONV_CON2_FEATURE_GRAINS, m + 1);
    test_set_reg(task, CNA_CONV_CON3, 9);
    test_set_reg(task, CNA_DATA_SIZE0, 1 << 16 | m);
    test_set_reg(task, CNA_DATA_SIZE1, (k - 1) << 16 | k);
    test_set_reg(task, CNA_DATA_SIZE2, 1);
    test_set_reg(task, CNA_DATA_SIZE3, m);
    test_set_reg(task, CNA_WEIGHT_SIZE0, row_bytes * n);
    test_set_reg(task, CNA_WEIGHT_SIZE1, row_bytes);
    test_set_reg(task, CNA_WEIGHT_SIZE2, 0x01010000 | n);
    test_set_reg(task, CNA_CBUF_CON0, (12 - data_banks) << 4 | data_banks);
    test_set_reg(task, CNA_CBUF_CON1, entries);
    test_set_reg(task, CNA_CVT_CON0, 0xb);
    test_set_reg(task, CNA_DMA_CON1, row_bytes / 16);
    test_set_reg(task, CNA_FC_DATA_SIZE0, 1 << 16 | m);
    test_set_reg(task, CNA_FC_DATA_SIZE1, k);
    clear(task, CORE_MISC_CFG, CORE_UNDOC_3030);
    test_set_reg(task, CORE_MISC_CFG, type << 8 | 1);
    test_set_reg(task, CORE_DATAOUT_SIZE_0, (m - 1) << 16);
    test_set_reg(task, CORE_DATAOUT_SIZE_1, n - 1);
}

struct test_task test_matmul(int type, int output_type, int m, int k, int n, uint32_t features,
                             uint32_t weights, uint32_t output)
{
    struct test_task task = {.enable = 0x0d};
    int group_atoms = group_filters(type) * test_type_bits(output_type) / 128;
    set_cna(&task, type, m, k, n);
    set_dpu(&task, type == TEST_TF32 ? TEST_F32 : type, output_type, 1, m, n);
    test_set_reg(&task, CNA_FEATURE_DATA_ADDR, features);
    test_set_reg(&task, CNA_DCOMP_ADDR0, weights);
    test_set_reg(&task, DPU_DST_BASE_ADDR, output);
    test_set_reg(&task, DPU_DST_SURF_STRIDE, 16);
    test_set_reg(&task, DPU_SURFACE_ADD, 16 * group_atoms);
    test_set_reg(&task, DPU_DATA_CUBE_NOTCH_ADDR, (n * test_type_bits(output_type) / 128 - 1) * 0x10001);
    test_set_reg(&task, DPU_BS_OW_CFG, (group_atoms - 1) * 0x124 + 2);
    return task;
}

struct test_task test_copy(int type, int width, int channels, uint32_t input, uint32_t output)
{
    struct test_task task = {.enable = 0x18};
    set_dpu(&task, type, type, width, 1, channels);
    test_set(&task, DPU_FEATURE_MODE_CFG_FLYING_MODE, 1);
    test_set_reg(&task, DPU_DST_BASE_ADDR, output);
    test_set_reg(&task, DPU_DST_SURF_STRIDE, 16 * width);
    test_set_reg(&task, DPU_SURFACE_ADD, 16 * width);
    test_set_reg(&task, DPU_BS_OW_CFG, 2);
    clear(&task, DPU_RDMA_DATA_CUBE_WIDTH, DPU_RDMA_EW_SURF_NOTCH);
    test_set_reg(&task, DPU_RDMA_S_POINTER, 0xe);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_WIDTH, width - 1);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_CHANNEL, channels - 1);
    test_set_reg(&task, DPU_RDMA_SRC_BASE_ADDR, input);
    test_set_reg(&task, DPU_RDMA_ERDMA_CFG, 1);
    test_set_reg(&task, DPU_RDMA_FEATURE_MODE_CFG, 0x7801 | type << 15 | type << 5 | (type == TEST_F16) << 3);
    return task;
}

void test_add_operand(struct test_task *task, uint32_t ew_cfg, uint32_t operand)
{
    test_set_reg(task, DPU_EW_CFG, ew_cfg);
    test_set_reg(task, DPU_RDMA_ERDMA_CFG,
                 0x40000000 | (uint32_t)rcc_field_get(DPU_EW_CFG_EDATA_SIZE, ew_cfg) << 2);
    test_set_reg(task, DPU_RDMA_EW_BASE_ADDR, operand);
    test_set_reg(task, DPU_RDMA_EW_SURF_STRIDE, task->values[DPU_DST_SURF_STRIDE]);
}

uint32_t test_task_body(const struct test_task *task, uint64_t *out_words)
{
    uint32_t count = 0;
    for (int reg = 0; reg < RCC_REG_COUNT; reg++)
        if (task->written[reg])
            out_words[count++] = rcc_word(reg, task->values[reg]);
    return count;
}

void test_use_lut(struct test_task *task)
{
    test_set_reg(task, DPU_EW_CFG, 0x302);
    test_set_reg(task, DPU_LUT_CFG, 0x68);
    test_set_reg(task, DPU_LUT_INFO, 0x50500);
    test_set(task, DPU_LUT_LE_START_LUT_LE_START, -16384);
    test_set(task, DPU_LUT_LO_END_LUT_LO_END, 16384);
}

uint32_t test_lut_load(uint64_t *out_words, int (*entry)(int), uint32_t input, uint32_t output)
{
    struct test_task task = test_copy(TEST_I16, 1, 8, input, output);
    uint32_t count = test_task_body(&task, out_words);
    for (int table = 0; table < 2; table++) {
        out_words[count++] = rcc_word(DPU_LUT_ACCESS_CFG, 0x20000 | table << 16);
        for (int j = 0; j <= 512; j++)
            out_words[count++] = rcc_word(DPU_LUT_ACCESS_DATA, entry(table ? j : j - 512));
    }
    rcc_trailer(out_words + count, task.enable, 0, 0);
    return rcc_fetch_amount(count + RCC_TRAILER_WORDS);
}
