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
    const struct rcc_sim_routines *routines;
    enum method method;
    bool is_float;
    int lanes; /* of an atom */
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
    pooling->lanes = pooling->is_float ? 8 : 16;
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
    int64_t surfaces = rcc_ceil_div(channels, pooling->lanes);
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

struct lanes {
    float values[RCC_SIM_ATOM]; /* which hold an fp16 or an int8 exactly */
};

static struct lanes read_atom(const struct pooling *pooling, int surface, int y, int x)
{
    struct lanes lanes;
    bool is_inside = y >= 0 && y < pooling->y.in && x >= 0 && x < pooling->x.in;
    const uint8_t *atom = is_inside ? rcc_sim_port_atom(&pooling->input, surface, y, x) : NULL;
    if (atom && pooling->is_float)
        pooling->routines->expand(RCC_SIM_FROM_F16, lanes.values, atom, pooling->lanes);
    else
        for (int i = 0; i < RCC_SIM_ATOM; i++)
            lanes.values[i] = atom ? (float)(int8_t)atom[i] : (float)pooling->pad_value;
    return lanes;
}

/* How the chip rounds within an fp16 average is not known. Here it is rounded once, at the end. */
static void reduce(const struct pooling *pooling, int surface, int top, int left, double *out_results)
{
    double sums[RCC_SIM_ATOM] = {0};
    struct lanes extremes = read_atom(pooling, surface, top, left);
    for (int y = top; y < top + pooling->y.window; y++) {
        for (int x = left; x < left + pooling->x.window; x++) {
            struct lanes lanes = read_atom(pooling, surface, y, x);
            if (pooling->method == AVERAGE) {
                for (int i = 0; i < pooling->lanes; i++)
                    sums[i] += lanes.values[i];
            } else {
                /* Of two zeros the earlier stays. */
                pooling->routines->apply(pooling->method == MAXIMUM ? RCC_SIM_MAX : RCC_SIM_MIN, lanes.values,
                                         extremes.values, 0, pooling->lanes);
                extremes = lanes;
            }
        }
    }
    for (int i = 0; i < pooling->lanes; i++)
        out_results[i] = pooling->method == AVERAGE
                             ? sums[i] * pooling->x.reciprocal * pooling->y.reciprocal * 0x1p-32
                             : extremes.values[i];
}

static void pool_atom(const struct pooling *pooling, int surface, int y, int x)
{
    uint8_t *atom = rcc_sim_port_atom(&pooling->output, surface, y, x);
    double results[RCC_SIM_ATOM] = {0};
    reduce(pooling, surface, y * pooling->y.stride - pooling->y.pad, x * pooling->x.stride - pooling->x.pad,
           results);
    if (pooling->is_float) {
        float narrowed[8];
        for (size_t lane = 0; lane < RCC_COUNT(narrowed); lane++)
            narrowed[lane] = rcc_f64_to_f32_odd(results[lane]);
        pooling->routines->store_f16(atom, narrowed, RCC_COUNT(narrowed));
    } else {
        for (size_t lane = 0; lane < RCC_SIM_ATOM; lane++)
            atom[lane] = (uint8_t)rcc_sim_saturate(llrint(results[lane]), 8);
    }
}

bool rcc_sim_run_pooling(struct rcc_sim_core *core)
{
    struct pooling pooling = {.routines = core->routines};
    if (!decode_window(core, &pooling) || !check_hangs(core, &pooling.x, &pooling.y) ||
        !open_ports(core, &pooling))
        return false;
    for (int surface = 0; surface < pooling.output.surfaces.count; surface++)
        for (int y = 0; y < pooling.y.out; y++)
            for (int x = 0; x < pooling.x.out; x++)
                pool_atom(&pooling, surface, y, x);
    core->counters.operand_bytes += rcc_sim_port_bytes(&pooling.input);
    core->counters.written_bytes += rcc_sim_port_bytes(&pooling.output);
    return true;
}
