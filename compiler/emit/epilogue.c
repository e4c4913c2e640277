/* The DPU and its reader: BS, BN, EW, the output converter and the write. The standalone program is the
 * vendor's, as captured by oRKLLM/ork-driver. */
#include "compiler/emit/registers.h"
#include "ir/base/fp16.h"
#include "ir/schedule/recipes.h"

enum { BURST_OF_16 = 15, OUTPUT_TO_MEMORY = 2, PER_PIXEL = 1, ENGINES_SHARE_OPERAND = 5 };
/* Alternate between the two register groups, so that a task can be loaded while the one before it runs. */
static void set_ping_pong(struct rcc_registers *r)
{
    rcc_set_field(r, DPU_S_POINTER_POINTER_PP_EN, 1);
    rcc_set_field(r, DPU_S_POINTER_EXECUTER_PP_EN, 1);
    rcc_set_field(r, DPU_S_POINTER_POINTER_PP_MODE, 1);
    rcc_set_field(r, DPU_RDMA_S_POINTER_POINTER_PP_EN, 1);
    rcc_set_field(r, DPU_RDMA_S_POINTER_EXECUTER_PP_EN, 1);
    rcc_set_field(r, DPU_RDMA_S_POINTER_POINTER_PP_MODE, 1);
}

/* Every measured task that uses an earlier task's LUT returns to group 0 and stays there. */
static void clear_ping_pong(struct rcc_registers *r)
{
    rcc_set_field(r, DPU_S_POINTER_POINTER_PP_CLEAR, 1);
    rcc_set_field(r, DPU_S_POINTER_EXECUTER_PP_CLEAR, 1);
    rcc_set_field(r, DPU_RDMA_S_POINTER_POINTER_PP_CLEAR, 1);
    rcc_set_field(r, DPU_RDMA_S_POINTER_EXECUTER_PP_CLEAR, 1);
}

static void set_sizes(struct rcc_registers *r, struct rcc_cube_size size)
{
    rcc_set_field(r, DPU_DATA_CUBE_WIDTH_WIDTH, size.width - 1);
    rcc_set_field(r, DPU_DATA_CUBE_HEIGHT_HEIGHT, size.height - 1);
    rcc_set_field(r, DPU_DATA_CUBE_CHANNEL_CHANNEL, size.channels - 1);
    rcc_set_field(r, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, size.channels - 1);
    rcc_set_field(r, DPU_WDMA_SIZE_1_WIDTH_WDMA, size.width - 1);
    rcc_set_field(r, DPU_WDMA_SIZE_1_HEIGHT_WDMA, size.height - 1);
    rcc_set_field(r, DPU_WDMA_SIZE_0_CHANNEL_WDMA, size.channels - 1);
    rcc_set_field(r, DPU_RDMA_DATA_CUBE_WIDTH_WIDTH, size.width - 1);
    rcc_set_field(r, DPU_RDMA_DATA_CUBE_HEIGHT_HEIGHT, size.height - 1);
    rcc_set_field(r, DPU_RDMA_DATA_CUBE_CHANNEL_CHANNEL, size.channels - 1);
}

static void set_buses(struct rcc_registers *r)
{
    rcc_set_field(r, DPU_FEATURE_MODE_CFG_BURST_LEN, BURST_OF_16);
    rcc_set_field(r, DPU_FEATURE_MODE_CFG_OUTPUT_MODE, OUTPUT_TO_MEMORY);
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_BURST_LEN, BURST_OF_16);
    rcc_set_field(r, DPU_RDMA_WEIGHT_M_WEIGHT, 1);
    rcc_set_field(r, DPU_RDMA_WEIGHT_B_WEIGHT, 1);
    rcc_set_field(r, DPU_RDMA_WEIGHT_N_WEIGHT, 1);
    rcc_set_field(r, DPU_RDMA_WEIGHT_E_WEIGHT, 1);
}

static void set_bs(struct rcc_registers *r, const struct rcc_affine *affine)
{
    rcc_set_field(r, DPU_BS_CFG_BS_BYPASS, !affine->adds && !affine->multiplies && !affine->relu);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_BYPASS, !affine->adds);
    rcc_set_field(r, DPU_BS_CFG_BS_MUL_BYPASS, !affine->multiplies);
    rcc_set_field(r, DPU_BS_CFG_BS_RELU_BYPASS, !affine->relu);
    rcc_set_field(r, DPU_BS_CFG_BS_RELUX_EN, affine->limits);
    if (affine->adds) {
        /* On floats only the subtraction has run in this unit (allbilly/rk3588). The result is the same. */
        rcc_set_field(r, DPU_BS_CFG_BS_ALU_ALGO, RCC_ALU_SUBTRACT);
        rcc_set_field(r, DPU_BS_ALU_CFG_BS_ALU_OPERAND, rcc_f32_bits(-affine->addend));
    }
    if (affine->multiplies)
        rcc_set_half(r, DPU_BS_MUL_CFG_BS_MUL_OPERAND, affine->multiplier);
    if (affine->limits)
        rcc_set_field(r, DPU_BS_RELUX_CMP_VALUE_BS_RELUX_CMP_DAT, rcc_f32_bits(affine->limit));
}

static void set_bn(struct rcc_registers *r, const struct rcc_affine *clamp)
{
    rcc_set_field(r, DPU_BN_CFG_BN_BYPASS, !clamp->relu);
    rcc_set_field(r, DPU_BN_CFG_BN_ALU_BYPASS, 1);
    rcc_set_field(r, DPU_BN_CFG_BN_MUL_BYPASS, 1);
    rcc_set_field(r, DPU_BN_CFG_BN_RELU_BYPASS, !clamp->relu);
    rcc_set_field(r, DPU_BN_CFG_BN_RELUX_EN, clamp->limits);
    if (clamp->limits)
        rcc_set_field(r, DPU_BN_RELUX_CMP_VALUE_BN_RELUX_CMP_DAT, rcc_f32_bits(clamp->limit));
}

/* Behind a convolution on maps, boards have run the bias in BS and the clamp in BN. */
static void set_affine(struct rcc_registers *r)
{
    static const struct rcc_affine none;
    const struct rcc_task *task = r->task;
    const struct rcc_affine *affine = &task->epilogue.affine;
    if ((rcc_has_affine(&task->epilogue) && task->in != RCC_F16) || (affine->limits && !affine->relu))
        rcc_refuse_task(r, "an affine epilogue needs fp16, and its limit needs its ReLU");
    bool uses_bn = task->kind == RCC_KIND_CONV && rcc_is_on_maps(task);
    set_bs(r, uses_bn ? &none : affine);
    set_bn(r, uses_bn ? affine : &none);
}

static void set_ew(struct rcc_registers *r, enum rcc_combine combine)
{
    static const int algorithms[] = {[RCC_PLUS_X] = RCC_ALU_ADD,
                                     [RCC_MINUS_X] = RCC_ALU_SUBTRACT,
                                     [RCC_OVER_X] = RCC_ALU_DIVIDE,
                                     [RCC_MAX_X] = RCC_ALU_MAX,
                                     [RCC_MIN_X] = RCC_ALU_MIN};
    enum rcc_dtype dtype = r->task->out;
    rcc_set_field(r, DPU_EW_CFG_EW_LUT_BYPASS, 1);
    rcc_set_field(r, DPU_EW_CFG_EW_RELU_BYPASS, !r->task->epilogue.ends_in_relu);
    rcc_set_field(r, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SCALE, 1);
    if (combine == RCC_ALONE) {
        rcc_set_field(r, DPU_EW_CFG_EW_BYPASS, 1);
        rcc_set_field(r, DPU_EW_CFG_EW_OP_BYPASS, 1);
        rcc_set_field(r, DPU_EW_CFG_EW_OP_CVT_BYPASS, 1);
        rcc_set_field(r, DPU_RDMA_ERDMA_CFG_ERDMA_DISABLE, 1);
        return;
    }
    int size_code = dtype == RCC_I8 ? 1 : dtype == RCC_I32 ? 3 : 2;
    rcc_set_field(r, DPU_EW_CFG_EW_OP_SRC, 1);
    rcc_set_field(r, DPU_EW_CFG_EW_DATA_MODE, PER_PIXEL); /* also with a per-channel operand, as measured */
    rcc_set_field(r, DPU_EW_CFG_EDATA_SIZE, size_code);
    rcc_set_field(r, DPU_EW_CFG_EW_OP_TYPE, combine == RCC_TIMES_X);
    rcc_set_field(r, DPU_EW_CFG_EW_ALU_ALGO, algorithms[combine]);
    /* In fp16 an add is wrong without the operand's converter, and a multiply hangs with it (measured:
     * gregordinary/rockchip-npu-notes). */
    bool scales = combine == RCC_TIMES_X || combine == RCC_OVER_X;
    rcc_set_field(r, DPU_EW_CFG_EW_OP_CVT_BYPASS, dtype == RCC_I32 || (dtype == RCC_F16 && scales));
    rcc_set_field(r, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, r->task->x_per_channel ? 0 : PER_PIXEL);
    rcc_set_field(r, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_SIZE, size_code);
}

/* What every task sets, at a gain of one. */
static void set_pipeline(struct rcc_registers *r, struct rcc_cube_size size)
{
    const struct rcc_task *task = r->task;
    if (task->epilogue.lut && !task->loads_lut)
        clear_ping_pong(r);
    else
        set_ping_pong(r);
    set_sizes(r, size);
    set_buses(r);
    rcc_set_field(r, DPU_DATA_FORMAT_IN_PRECISION, rcc_precision(task->in));
    rcc_set_field(r, DPU_DATA_FORMAT_PROC_PRECISION, rcc_precision(task->in));
    rcc_set_field(r, DPU_DATA_FORMAT_OUT_PRECISION, rcc_precision(task->out));
    set_affine(r);
    set_ew(r, task->epilogue.combine);
    rcc_set_field(r, DPU_OUT_CVT_SCALE_OUT_CVT_SCALE, 1);
    if (task->epilogue.lut)
        rcc_set_lut(r, size);
}

/* A pass of the pipeline yields `pass_atoms` atoms of a pixel, which are written `surface_atoms` apart. */
static void set_write(struct rcc_registers *r, int64_t pass_atoms, int64_t surface_atoms, int64_t line_gap)
{
    rcc_set_field(r, DPU_BS_OW_CFG_SIZE_E_0, pass_atoms - 1);
    rcc_set_field(r, DPU_BS_OW_CFG_SIZE_E_1, pass_atoms - 1);
    rcc_set_field(r, DPU_BS_OW_CFG_SIZE_E_2, pass_atoms - 1);
    rcc_set_field(r, DPU_DST_SURF_STRIDE_DST_SURF_STRIDE, surface_atoms);
    rcc_set_field(r, DPU_SURFACE_ADD_SURF_ADD, pass_atoms * surface_atoms);
    rcc_set_field(r, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_0, line_gap);
    rcc_set_field(r, DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_1, line_gap);
    rcc_set_address(r, DPU_DST_BASE_ADDR, rcc_task_footprint(r->task).write, RCC_WRITES);
}

static void set_read_precision(struct rcc_registers *r, enum rcc_dtype dtype)
{
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_IN_PRECISION, rcc_precision(dtype));
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_PROC_PRECISION, rcc_precision(dtype));
}

/* The main engine reads the even surfaces of x and the EW engine the odd ones. */
static void set_fused_operand(struct rcc_registers *r)
{
    const struct rcc_task *task = r->task;
    int64_t cube_rows = task->x.span,
            surface_count = rcc_written_channels(&task->geometry, task->in) / rcc_lanes(task->out);
    set_read_precision(r, task->out);
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_COMB_USE, ENGINES_SHARE_OPERAND);
    rcc_set_field(r, DPU_RDMA_EW_SURF_STRIDE_EW_SURF_STRIDE, cube_rows);
    rcc_set_field(r, DPU_RDMA_SURF_NOTCH_SURF_NOTCH_ADDR, 2 * cube_rows - rcc_m(&task->geometry));
    rcc_set_field(r, DPU_RDMA_EW_SURF_NOTCH_EW_SURF_NOTCH, 2 * cube_rows - rcc_m(&task->geometry));
    struct rcc_region surfaces = {.buffer = task->x.at.buffer,
                                  .offset = task->x.at.offset,
                                  .length = rcc_m(&task->geometry) * RCC_ATOM_BYTES,
                                  .count = surface_count / 2,
                                  .stride = 2 * cube_rows * RCC_ATOM_BYTES};
    rcc_set_address(r, DPU_RDMA_SRC_BASE_ADDR, surfaces, RCC_READS);
    surfaces.offset += cube_rows * RCC_ATOM_BYTES;
    rcc_set_address(r, DPU_RDMA_EW_BASE_ADDR, surfaces, RCC_READS);
}

void rcc_set_conv_output(struct rcc_registers *r, struct rcc_cube_size size, bool skips_cpend)
{
    const struct rcc_task *task = r->task;
    int64_t lanes = rcc_lanes(task->out), group_atoms = rcc_output_group(&task->geometry, task->in) / lanes;
    set_pipeline(r, size);
    rcc_set_field(r, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, task->geometry.filters - 1);
    rcc_set_field(r, DPU_BS_OW_CFG_OD_BYPASS, skips_cpend);
    rcc_set_field(r, DPU_OUT_CVT_SCALE_FP32TOFP16_EN, task->out == RCC_F16);
    rcc_set_product_gains(r);
    if (task->c.form != RCC_FLAT)
        set_write(r, group_atoms, task->c.span, rcc_is_on_maps(task) ? task->c.width - size.width : 0);
    else /* the vendor's single row of int4 leaves the unused gap at 0 */
        set_write(r, group_atoms, 1, task->in == RCC_I4 ? 0 : task->c.span / lanes - 1);

    if (task->epilogue.combine != RCC_ALONE) {
        set_fused_operand(r);
    } else if (task->epilogue.has_bias) {
        set_read_precision(r, task->in);
        rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_DISABLE, 1);
    } else {
        rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_DISABLE, 1);
        rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_FP16TOFP32_EN, task->out == RCC_F16);
    }
}

static bool is_contiguous(const struct rcc_task *task, const struct rcc_footprint *footprint)
{
    int64_t bytes = rcc_npu_bytes(task->in, rcc_m(&task->geometry) * rcc_n(&task->geometry));
    return footprint->write.length == bytes && footprint->reads[0].length == bytes &&
           (task->epilogue.combine == RCC_ALONE || task->x_per_channel ||
            footprint->reads[1].length == bytes) &&
           bytes % RCC_ATOM_BYTES == 0;
}

static bool holds_runs(const struct rcc_port *port, const struct rcc_geometry *g)
{
    return port->form == RCC_CUBE && port->span >= rcc_m(g);
}

static const char *stream_fault(const struct rcc_task *task, const struct rcc_footprint *footprint)
{
    enum rcc_dtype dtype = task->in;
    enum rcc_combine combine = task->epilogue.combine;
    const struct rcc_requant *requant = &task->epilogue.requant;
    bool takes_gains = dtype == RCC_I8 && (combine == RCC_PLUS_X || combine == RCC_TIMES_X);
    if (dtype != task->out || (dtype != RCC_F16 && dtype != RCC_I8 && dtype != RCC_I16 && dtype != RCC_I32) ||
        ((requant->multiplier || requant->shift) && !takes_gains) || rcc_column_bytes(&task->epilogue))
        return "no standalone task has its types or its scale";
    if ((combine == RCC_OVER_X && dtype != RCC_F16) || (combine == RCC_TIMES_X && dtype == RCC_I32))
        return "no standalone task has its operation in its type";
    if (task->x_per_channel && (combine != RCC_TIMES_X || task->a.form == RCC_FLAT))
        return "a per-channel operand can only multiply a cube";
    if (!rcc_is_on_maps(task))
        return is_contiguous(task, footprint) ? NULL : "its tiles are not unbroken runs of whole atoms";
    const struct rcc_geometry *g = &task->geometry;
    bool holds = holds_runs(&task->a, g) && holds_runs(&task->c, g) &&
                 (combine == RCC_ALONE || task->x_per_channel || holds_runs(&task->x, g));
    return holds && g->filters % rcc_lanes(dtype) == 0 ? NULL
                                                       : "its tiles are not runs of pixels in whole surfaces";
}

/* Only a per-channel operand cares which channel an element is in. Otherwise a tile is one line, if it is
 * unbroken and fits. */
static struct rcc_cube_size stream_size(const struct rcc_task *task, const struct rcc_footprint *footprint)
{
    int64_t pixels = rcc_m(&task->geometry), channels = rcc_n(&task->geometry), lanes = rcc_lanes(task->in);
    int64_t atoms = pixels * channels / lanes,
            longest = task->epilogue.lut ? RCC_MAX_LUT_ATOMS : RCC_MAX_STREAM_ATOMS;
    bool is_long =
        atoms > longest && task->c.form == RCC_CUBE && (rcc_is_on_maps(task) || !task->epilogue.lut);
    if (rcc_is_notched_copy(task))
        return (struct rcc_cube_size){task->geometry.width, task->geometry.height, channels};
    if (!task->x_per_channel && !is_long && is_contiguous(task, footprint))
        return (struct rcc_cube_size){atoms, 1, lanes};
    int64_t width =
        pixels > longest && rcc_is_on_maps(task) && pixels % task->a.width == 0 ? task->a.width : pixels;
    return (struct rcc_cube_size){width, pixels / width, channels};
}

/* In atoms. */
static int64_t surface_stride(const struct rcc_task *task, const struct rcc_port *port,
                              struct rcc_cube_size size)
{
    return rcc_is_on_maps(task) && size.channels > rcc_lanes(task->in) ? port->span
                                                                       : size.width * size.height;
}

void rcc_set_stream(struct rcc_registers *r)
{
    const struct rcc_task *task = r->task;
    enum rcc_combine combine = task->epilogue.combine;
    struct rcc_footprint footprint = rcc_task_footprint(task);
    const char *fault = stream_fault(task, &footprint);
    if (fault) {
        rcc_refuse_task(r, "%s", fault);
        return;
    }
    struct rcc_cube_size size = stream_size(task, &footprint);
    set_pipeline(r, size);
    rcc_set_field(r, DPU_BS_OW_CFG_OD_BYPASS, 1);
    set_write(r, 1, surface_stride(task, &task->c, size),
              rcc_is_notched_copy(task) ? task->c.width - size.width : 0);

    /* "Flying" means that the input comes from memory. */
    rcc_set_field(r, DPU_FEATURE_MODE_CFG_FLYING_MODE, 1);
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_FLYING_MODE, 1);
    set_read_precision(r, task->in);
    rcc_set_address(r, DPU_RDMA_SRC_BASE_ADDR, footprint.reads[0], RCC_READS);
    rcc_set_field(r, DPU_RDMA_SURF_NOTCH_SURF_NOTCH_ADDR,
                  surface_stride(task, &task->a, size) - size.width * size.height);

    /* The divider works on fp16 as it is. Everything else on floats works in fp32. */
    bool widens = task->in == RCC_F16 && combine != RCC_OVER_X;
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_FP16TOFP32_EN, widens);
    rcc_set_field(r, DPU_OUT_CVT_SCALE_FP32TOFP16_EN, widens);
    if (task->in != RCC_F16)
        rcc_set_stream_gains(r);
    if (combine == RCC_ALONE)
        return;
    rcc_set_field(r, DPU_RDMA_EW_SURF_STRIDE_EW_SURF_STRIDE,
                  task->x_per_channel ? size.width : surface_stride(task, &task->x, size));
    rcc_set_address(r, DPU_RDMA_EW_BASE_ADDR, footprint.reads[1], RCC_READS);
}
