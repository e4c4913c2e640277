/* The PPU: average, maximum and minimum over a window of pixels, in fp16 or int8. */
#include "ir/base/fp16.h"
#include "runtime/sim/dpu.h"

enum method { AVERAGE, MAXIMUM, MINIMUM };

/* Along x or along y. */
struct side {
    int in, out, window, stride, pad;
    double reciprocal; /* 65536 / window */
};

struct pooling {
    enum method method;
    bool is_float;
    struct side x, y;
    double pad_value;
    struct rcc_sim_port input, output;
};

struct side_fields {
    enum rcc_field in, rdma_in, out, window, stride, pad_before, pad_after, reciprocal;
};

static struct side decode_side(struct rcc_sim_core *core, bool is_float, struct side_fields fields)
{
    int reciprocal = rcc_sim_get(core, fields.reciprocal);
    struct side side = {.in = rcc_sim_get(core, fields.in) + 1,
                        .out = rcc_sim_get(core, fields.out) + 1,
                        .window = rcc_sim_get(core, fields.window) + 1,
                        .stride = rcc_sim_get(core, fields.stride) + 1,
                        .pad = rcc_sim_get(core, fields.pad_before),
                        .reciprocal =
                            is_float ? (double)rcc_f16_to_f32((uint16_t)reciprocal) : (double)reciprocal};
    rcc_sim_agree(core, fields.rdma_in, side.in - 1);
    int slack = side.pad + side.in + rcc_sim_get(core, fields.pad_after) - side.window;
    if (slack < 0 || side.out != slack / side.stride + 1)
        rcc_sim_unmodelled(core, fields.out);
    return side;
}

static bool decode_window(struct rcc_sim_core *core, struct pooling *pooling)
{
    static const enum rcc_field zero[] = {
        PPU_OPERATION_MODE_CFG_INDEX_EN,    PPU_OPERATION_MODE_CFG_NOTCH_ADDR, PPU_OPERATION_MODE_CFG_USE_CNT,
        PPU_DATA_FORMAT_DPU_FLYIN,          PPU_MISC_CTRL_MC_SURF_OUT,         PPU_MISC_CTRL_NONALIGN,
        PPU_PADDING_VALUE_2_CFG_PAD_VALUE_1};
    pooling->is_float = rcc_sim_get(core, PPU_DATA_FORMAT_PROC_PRECISION) == RCC_SIM_F16;
    rcc_sim_only(core, PPU_DATA_FORMAT_PROC_PRECISION, pooling->is_float ? RCC_SIM_F16 : RCC_SIM_I8);
    rcc_sim_agree(core, PPU_RDMA_DATA_FORMAT_IN_PRECISION, pooling->is_float ? 2 : 1);
    rcc_sim_agree(core, PPU_OPERATION_MODE_CFG_FLYING_MODE, 1);
    pooling->method = rcc_sim_get(core, PPU_OPERATION_MODE_CFG_POOLING_METHOD);
    if (pooling->method > MINIMUM)
        rcc_sim_unmodelled(core, PPU_OPERATION_MODE_CFG_POOLING_METHOD);
    pooling->x = decode_side(
        core, pooling->is_float,
        (struct side_fields){PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH, PPU_RDMA_CUBE_IN_WIDTH_CUBE_IN_WIDTH,
                             PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH, PPU_POOLING_KERNEL_CFG_KERNEL_WIDTH,
                             PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_WIDTH, PPU_POOLING_PADDING_CFG_PAD_LEFT,
                             PPU_POOLING_PADDING_CFG_PAD_RIGHT, PPU_RECIP_KERNEL_WIDTH_RECIP_KERNEL_WIDTH});
    pooling->y =
        decode_side(core, pooling->is_float,
                    (struct side_fields){
                        PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT, PPU_RDMA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT,
                        PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT, PPU_POOLING_KERNEL_CFG_KERNEL_HEIGHT,
                        PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_HEIGHT, PPU_POOLING_PADDING_CFG_PAD_TOP,
                        PPU_POOLING_PADDING_CFG_PAD_BOTTOM, PPU_RECIP_KERNEL_HEIGHT_RECIP_KERNEL_HEIGHT});
    /* An integer pad has 19 bits: -128 is 0x7ff80. */
    uint32_t pad = rcc_sim_reg(core, PPU_PADDING_VALUE_1_CFG);
    pooling->pad_value = pooling->is_float ? (double)rcc_f16_to_f32((uint16_t)pad)
                                           : (double)((int)((pad & 0x7ffff) ^ 0x40000) - 0x40000);
    return rcc_sim_only_zero(core, zero, RCC_COUNT(zero));
}

/* Measured by boydjohnson/iree-rocket. An unread row hangs the next pooling task, which a second run brings.
 */
static bool check_hangs(struct rcc_sim_core *core, const struct side *x, const struct side *y)
{
    int widest = x->window > 4 || y->window > 4 ? 20 : 34;
    if (x->window > 2 && y->window > 2 && x->stride * y->stride == 1 && x->in > widest)
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PPU_DATA_CUBE_IN_WIDTH,
                            "these windows hang the core on a map wider than %d", widest);
    if (x->window == 3 && y->window == 3 && x->stride == 2 && y->stride == 2 &&
        y->pad + y->in > 2 * y->out + 1)
        return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, PPU_DATA_CUBE_IN_HEIGHT,
                            "no window reads the last row, so the next pooling task would hang");
    return true;
}

static bool open_ports(struct rcc_sim_core *core, struct pooling *pooling)
{
    int channels = rcc_sim_get(core, PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL) + 1;
    rcc_sim_agree(core, PPU_DATA_CUBE_OUT_CHANNEL_CUBE_OUT_CHANNEL, channels - 1);
    rcc_sim_agree(core, PPU_RDMA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL, channels - 1);
    rcc_sim_only(core, PPU_DATA_FORMAT_INDEX_ADD, rcc_sim_get(core, PPU_DST_SURF_STRIDE_DST_SURF_STRIDE));
    int64_t surfaces = rcc_ceil_div(channels, pooling->is_float ? 8 : 16);
    pooling->input = (struct rcc_sim_port){
        .reg = PPU_RDMA_SRC_BASE_ADDR,
        .surfaces = rcc_sim_even_axis(surfaces, rcc_sim_reg(core, PPU_RDMA_SRC_SURF_STRIDE)),
        .lines = rcc_sim_even_axis(pooling->y.in, rcc_sim_reg(core, PPU_RDMA_SRC_LINE_STRIDE)),
        .width = pooling->x.in,
        .pixel_stride = RCC_SIM_ATOM};
    pooling->output = (struct rcc_sim_port){
        .reg = PPU_DST_BASE_ADDR,
        .surfaces = rcc_sim_even_axis(surfaces, rcc_sim_reg(core, PPU_DST_SURF_STRIDE)),
        .lines = rcc_sim_even_axis(pooling->y.out, (int64_t)RCC_SIM_ATOM * pooling->x.out),
        .width = pooling->x.out,
        .pixel_stride = RCC_SIM_ATOM};
    return rcc_sim_port_open(core, &pooling->input, false) &&
           rcc_sim_port_open(core, &pooling->output, true) &&
           rcc_sim_ports_apart(core, &pooling->output, &pooling->input);
}

static double element(const struct pooling *pooling, int surface, size_t lane, int y, int x)
{
    if (y < 0 || y >= pooling->y.in || x < 0 || x >= pooling->x.in)
        return pooling->pad_value;
    const uint8_t *atom = rcc_sim_port_atom(&pooling->input, surface, y, x);
    if (!pooling->is_float)
        return (int8_t)atom[lane];
    return rcc_f16_to_f32((uint16_t)(atom[2 * lane] | atom[2 * lane + 1] << 8));
}

/* How the chip rounds within an fp16 average is not known. Here it is rounded once, at the end. */
static double reduce(const struct pooling *pooling, int surface, size_t lane, int out_y, int out_x)
{
    int top = out_y * pooling->y.stride - pooling->y.pad, left = out_x * pooling->x.stride - pooling->x.pad;
    double result = pooling->method == AVERAGE ? 0 : pooling->method == MAXIMUM ? -INFINITY : INFINITY;
    for (int y = top; y < top + pooling->y.window; y++) {
        for (int x = left; x < left + pooling->x.window; x++) {
            double value = element(pooling, surface, lane, y, x);
            if (pooling->method == AVERAGE)
                result += value;
            else if (isnan(value) || (pooling->method == MAXIMUM ? value > result : value < result))
                result = value;
        }
    }
    return pooling->method == AVERAGE ? result * pooling->x.reciprocal * pooling->y.reciprocal * 0x1p-32
                                      : result;
}

static void pool_atom(struct rcc_sim_core *core, const struct pooling *pooling, int surface, int y, int x)
{
    uint8_t *atom = rcc_sim_port_atom(&pooling->output, surface, y, x);
    if (pooling->is_float) {
        float results[8];
        for (size_t lane = 0; lane < RCC_COUNT(results); lane++)
            results[lane] = rcc_f64_to_f32_odd(reduce(pooling, surface, lane, y, x));
        core->routines->store_f16(atom, results, RCC_COUNT(results));
    } else {
        for (size_t lane = 0; lane < RCC_SIM_ATOM; lane++)
            atom[lane] = (uint8_t)rcc_sim_saturate(llrint(reduce(pooling, surface, lane, y, x)), 8);
    }
}

bool rcc_sim_run_pooling(struct rcc_sim_core *core)
{
    struct pooling pooling = {0};
    if (!decode_window(core, &pooling) || !check_hangs(core, &pooling.x, &pooling.y) ||
        !open_ports(core, &pooling))
        return false;
    for (int surface = 0; surface < pooling.output.surfaces.count; surface++)
        for (int y = 0; y < pooling.y.out; y++)
            for (int x = 0; x < pooling.x.out; x++)
                pool_atom(core, &pooling, surface, y, x);
    core->counters.operand_bytes += rcc_sim_port_bytes(&pooling.input);
    core->counters.written_bytes += rcc_sim_port_bytes(&pooling.output);
    return true;
}
