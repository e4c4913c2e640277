/* The convolution engine's side of a task, and the order of a task's words. The row-major and fold programs
 * are the vendor's, as captured by oRKLLM/ork-driver; the cube program is that of
 * gregordinary/rocket-userspace, with the bias, tiles and packed input of boydjohnson/iree-rocket. */
#include "compiler/emit/task_words.h"

#include "compiler/emit/registers.h"
#include "ir/schedule/cbuf.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

enum { ARGB_OF_NO_CHANNELS = 7 };

/* The two programs set these bits differently for integers. Each ran with its own pair, and a board has given
 * wrong sums with a mixed one, so the pair goes with the program. */
struct mode_bits {
    bool qd_en, od_bypass;
};

static const struct datapath {
    enum rcc_dtype in, out;
    struct mode_bits vendor, cube;
} datapaths[] = {
    {RCC_F16, RCC_F16, {1, 1}, {1, 1}},  {RCC_F16, RCC_F32, {1, 1}, {1, 1}},
    {RCC_BF16, RCC_F32, {1, 1}, {1, 1}}, {RCC_I16, RCC_I32, {1, 1}, {1, 1}},
    {RCC_I8, RCC_I32, {1, 0}, {0, 1}},   {RCC_I8, RCC_I16, {1, 1}, {1, 1}},
    {RCC_I8, RCC_I8, {1, 0}, {1, 0}},    {RCC_I4, RCC_I16, {1, 1}, {0, 1}},
};

static const struct datapath *find_datapath(const struct rcc_task *task)
{
    for (size_t i = 0; i < RCC_COUNT(datapaths); i++)
        if (datapaths[i].in == task->in && datapaths[i].out == task->out)
            return &datapaths[i];
    return NULL;
}

/* Strides count atoms. SURF_STRIDE is the gap from the end of the run just fetched to the next surface. */
static void set_feature_strides(struct rcc_registers *r)
{
    const struct rcc_task *task = r->task;
    const struct rcc_port *a = &task->a;
    /* One row is the same bytes in every form, and the vendor reads a row of int4 as a cube. */
    bool is_row_major = a->form == RCC_FLAT && task->in != RCC_I4;
    int64_t pixels = a->form == RCC_FLAT ? 1 : a->span, width = task->geometry.width;
    int64_t pitch = task->folds ? pixels : a->width;
    if (a->form == RCC_PIXELS) { /* these strides count pixels */
        rcc_set_field(r, CNA_CONV_CON1_NONALIGN_DMA, 1);
        rcc_set_field(r, CNA_CONV_CON1_GROUP_LINE_OFF, 1);
        rcc_set_field(r, CNA_CONV_CON1_ARGB_IN, ARGB_OF_NO_CHANNELS + task->geometry.channels);
        rcc_set_field(r, CNA_DMA_CON1_LINE_STRIDE, pitch);
        rcc_set_field(r, CNA_DMA_CON2_SURF_STRIDE, pixels - width);
    } else if (is_row_major) {
        rcc_set_field(r, CNA_CONV_CON1_GROUP_LINE_OFF, 1);
        rcc_set_field(r, CNA_DMA_CON1_LINE_STRIDE, a->span / rcc_lanes(task->in));
    } else if (pitch > width) { /* part of a line */
        rcc_set_field(r, CNA_CONV_CON1_GROUP_LINE_OFF, 1);
        rcc_set_field(r, CNA_DMA_CON1_LINE_STRIDE, pitch);
        rcc_set_field(r, CNA_DMA_CON2_SURF_STRIDE, pixels - width);
    } else {
        /* Lines are fetched four at a time, so the gap is negative in a cube of fewer. */
        rcc_set_field(r, CNA_DMA_CON1_LINE_STRIDE, 4 * width);
        rcc_set_field(r, CNA_DMA_CON2_SURF_STRIDE, pixels - 4 * width);
    }
}

/* No register holds the padding below or to the right: the result's size decides it. */
static void set_window(struct rcc_registers *r, const struct rcc_window *window)
{
    rcc_set_field(r, CNA_WEIGHT_SIZE2_WEIGHT_WIDTH, window->size[RCC_X]);
    rcc_set_field(r, CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT, window->size[RCC_Y]);
    rcc_set_field(r, CNA_CONV_CON3_CONV_X_STRIDE, window->stride[RCC_X]);
    rcc_set_field(r, CNA_CONV_CON3_CONV_Y_STRIDE, window->stride[RCC_Y]);
    rcc_set_field(r, CNA_CONV_CON3_ATROUS_X_DILATION, window->dilation[RCC_X] - 1);
    rcc_set_field(r, CNA_CONV_CON3_ATROUS_Y_DILATION, window->dilation[RCC_Y] - 1);
    rcc_set_field(r, CNA_PAD_CON0_PAD_LEFT, window->pad[RCC_LEFT]);
    rcc_set_field(r, CNA_PAD_CON0_PAD_TOP, window->pad[RCC_TOP]);
}

/* A depthwise task takes another byte for some of its channels (gregordinary/rockchip-npu-notes). */
static void set_pad_value(struct rcc_registers *r, int32_t zero)
{
    if (zero < INT8_MIN || zero > INT8_MAX || (zero && r->task->in != RCC_I8))
        rcc_refuse_task(r, "only int8 features have a zero point, which is an int8");
    r->values[CNA_PAD_CON1] = (uint8_t)zero * UINT32_C(0x01010101);
}

static void set_spread(struct rcc_registers *r, const struct rcc_geometry *g)
{
    rcc_set_field(r, CNA_CONV_CON1_DECONV, rcc_is_spread(g));
    rcc_set_field(r, CNA_CONV_CON3_DECONV_X_STRIDE, g->gaps[RCC_X]);
    rcc_set_field(r, CNA_CONV_CON3_DECONV_Y_STRIDE, g->gaps[RCC_Y]);
}

static void set_depthwise(struct rcc_registers *r)
{
    enum { DEPTHWISE = 3 };
    rcc_set_field(r, CNA_CONV_CON1_CONV_MODE, DEPTHWISE);
    rcc_set_field(r, CORE_MISC_CFG_DW_EN, 1);
    rcc_set_field(r, DPU_FEATURE_MODE_CFG_CONV_MODE, DEPTHWISE);
    rcc_set_field(r, DPU_RDMA_FEATURE_MODE_CFG_CONV_MODE, DEPTHWISE);
}

static void set_features(struct rcc_registers *r, const struct rcc_geometry *g)
{
    const struct rcc_task *task = r->task;
    int64_t channels = rcc_round_up(g->channels, rcc_lanes(task->in));
    rcc_set_field(r, CNA_CONV_CON1_IN_PRECISION, rcc_precision(task->in));
    rcc_set_field(r, CNA_CONV_CON1_PROC_PRECISION, rcc_precision(task->in));
    /* As boydjohnson/iree-rocket writes it. */
    rcc_set_field(r, CNA_CONV_CON2_FEATURE_GRAINS,
                  g->height + g->window.size[RCC_Y] + g->window.pad[RCC_TOP]);
    rcc_set_field(r, CNA_DATA_SIZE0_DATAIN_WIDTH, g->width);
    rcc_set_field(r, CNA_DATA_SIZE0_DATAIN_HEIGHT, g->height);
    rcc_set_field(r, CNA_DATA_SIZE1_DATAIN_CHANNEL_REAL, g->channels - 1);
    rcc_set_field(r, CNA_DATA_SIZE1_DATAIN_CHANNEL, channels);
    rcc_set_field(r, CNA_DATA_SIZE2_DATAOUT_WIDTH, rcc_output_width(g));
    rcc_set_field(r, CNA_DATA_SIZE3_DATAOUT_ATOMICS, rcc_m(&task->geometry));
    rcc_set_field(r, CNA_FC_DATA_SIZE0_DMA_WIDTH, g->width);
    rcc_set_field(r, CNA_FC_DATA_SIZE0_DMA_HEIGHT, g->height);
    rcc_set_field(r, CNA_FC_DATA_SIZE1_DMA_CHANNEL, channels);
    rcc_set_field(r, CNA_DMA_CON0_DATA_BURST_LEN, 15);
    set_feature_strides(r);
}

static void bypass_input_converter(struct rcc_registers *r)
{
    rcc_set_field(r, CNA_CVT_CON0_CVT_BYPASS, 1);
    rcc_set_field(r, CNA_CVT_CON0_CVT_TYPE, 1);
    rcc_set_field(r, CNA_CVT_CON0_DATA_SIGN, 1);
    rcc_set_field(r, CNA_CVT_CON1_CVT_SCALE0, 1);
    rcc_set_field(r, CNA_CVT_CON2_CVT_SCALE1, 1);
    rcc_set_field(r, CNA_CVT_CON3_CVT_SCALE2, 1);
    rcc_set_field(r, CNA_CVT_CON4_CVT_SCALE3, 1);
}

static void set_weights(struct rcc_registers *r)
{
    const struct rcc_task *task = r->task;
    const struct rcc_geometry *g = &task->geometry;
    rcc_set_field(r, CNA_WEIGHT_SIZE0_WEIGHT_BYTES, rcc_weight_bytes(g, task->in));
    rcc_set_field(r, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL,
                  rcc_npu_bytes(task->in, rcc_filter_elements(g, task->in)));
    rcc_set_field(r, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS, rcc_fetched_filters(g, task->in));
    rcc_set_field(r, CNA_DMA_CON0_WEIGHT_BURST_LEN, 15);
}

static void set_cbuf(struct rcc_registers *r, const struct rcc_geometry *g)
{
    const struct rcc_task *task = r->task;
    rcc_set_field(r, CNA_CBUF_CON0_DATA_BANK, task->data_banks);
    rcc_set_field(r, CNA_CBUF_CON0_WEIGHT_BANK, task->weight_banks);
    rcc_set_field(r, CNA_CBUF_CON0_DATA_REUSE, task->data_reuse);
    rcc_set_field(r, CNA_CBUF_CON0_WEIGHT_REUSE, task->weight_reuse);
    /* For packed input it counts the pixels of the whole tile, and not the entries of a line. */
    rcc_set_field(r, CNA_CBUF_CON1_DATA_ENTRIES,
                  task->a.form == RCC_PIXELS ? rcc_round_up(g->width, rcc_lanes(task->in)) * g->height
                                             : rcc_line_entries(task->in, g->width, g->channels));
}

static void set_core(struct rcc_registers *r, struct rcc_cube_size size, bool qd_en)
{
    rcc_set_field(r, CORE_MISC_CFG_PROC_PRECISION, rcc_precision(r->task->in));
    rcc_set_field(r, CORE_MISC_CFG_QD_EN, qd_en);
    rcc_set_field(r, CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH, size.width - 1);
    rcc_set_field(r, CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT, size.height - 1);
    rcc_set_field(r, CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, size.channels - 1);
}

static bool port_holds(const struct rcc_port *port, enum rcc_dtype dtype, int64_t rows, int64_t cols)
{
    return port->form == RCC_FLAT ? port->span >= cols && port->span % rcc_lanes(dtype) == 0
                                  : port->span >= rows;
}

static const char *map_conv_fault(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_epilogue *epilogue = &task->epilogue;
    if (!rcc_maps_convolve(task->in, task->out) || task->folds || task->a.form == RCC_FLAT ||
        task->c.form != RCC_CUBE)
        return "a convolution on maps takes fp16 or int8, in cubes or pixels, to a cube";
    if (g->window.stride[RCC_Y] < 1 || g->window.stride[RCC_X] < 1)
        return "a stride is at least 1";
    if (!rcc_map_holds(&task->a, g->height, g->width) ||
        !rcc_map_holds(&task->c, rcc_output_height(g), rcc_output_width(g)))
        return "a tile is larger than its map";
    if (g->depthwise && g->channels != g->filters)
        return "a depthwise convolution has one filter for each channel";
    if (task->a.form == RCC_PIXELS && (g->channels > RCC_MAX_PACKED_CHANNELS || g->width != task->a.width ||
                                       task->a.at.offset % RCC_ATOM_BYTES))
        return "packed input is whole lines of 1 to 4 channels, and starts at an atom";
    /* The hardware takes any other pitch as 1. */
    if (8 % (g->gaps[RCC_Y] + 1) || 8 % (g->gaps[RCC_X] + 1))
        return "an input is spread by 2, 4 or 8";
    if (task->in == RCC_I8 &&
        (rcc_is_spread(g) || (task->out == RCC_I32 && (g->depthwise || epilogue->has_bias))))
        return "int8 is never spread, and its int32 sums are direct and have no bias";
    if (task->out == RCC_I8 && epilogue->combine == RCC_PLUS_X)
        return task->x.form == RCC_CUBE && task->x.width == rcc_output_width(g) && task->x.span >= rcc_m(g) &&
                       !task->x_per_channel && !g->depthwise
                   ? NULL
                   : "a residual is whole lines of a map, behind a direct convolution";
    if (epilogue->combine != RCC_ALONE || epilogue->affine.adds || epilogue->affine.multiplies ||
        (epilogue->affine.relu && epilogue->lut))
        return "a convolution on maps takes only a bias, and then a clamp or a look-up table";
    return NULL;
}

static const char *matmul_fault(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    if (!find_datapath(task))
        return "no matmul has its types";
    if (g->depthwise || rcc_is_spread(g) || (task->epilogue.has_bias && task->out != RCC_I8) ||
        task->a.form == RCC_PIXELS)
        return "only a convolution on maps is depthwise, spread or packed, or has a float bias";
    if (g->window.stride[RCC_Y] < 1 || g->window.stride[RCC_X] < 1)
        return "a stride is at least 1";
    if (!rcc_is_unit_window(&g->window) && (!rcc_runs_cube_program(task) || task->c.form != RCC_CUBE))
        return "a window slides only from one cube to another";
    if (task->folds && (g->height != 1 || task->a.form != RCC_CUBE))
        return "a fold is a cube one pixel high";
    if (g->channels % RCC_K_BLOCK || rcc_n(&task->geometry) % rcc_filter_group(task->in))
        return "its weights are not whole blocks";
    if (!port_holds(&task->a, task->in, rcc_input_pixels(g), g->channels) ||
        !port_holds(&task->c, task->out, rcc_m(&task->geometry), rcc_n(&task->geometry)))
        return "a span is shorter than its tile, or is not whole atoms";
    if (g->width > 1 && (task->a.form == RCC_FLAT || task->c.form == RCC_FLAT))
        return "rows that lie along the width cannot be written row-major";
    if (rcc_m(&task->geometry) > 1 && task->in == RCC_I4 &&
        (task->a.form == RCC_FLAT || task->c.form == RCC_FLAT))
        return "row-major int4 takes one row a task";
    if (task->epilogue.combine != RCC_ALONE &&
        (task->out != RCC_F16 || task->x_per_channel || task->x.form == RCC_FLAT ||
         task->x.span < rcc_m(&task->geometry)))
        return "only an fp16 cube can be combined with a matmul's result";
    return NULL;
}

static void set_conv(struct rcc_registers *r)
{
    const struct rcc_task *task = r->task;
    const char *fault = rcc_is_on_maps(task) ? map_conv_fault(task) : matmul_fault(task);
    if (fault) {
        rcc_refuse_task(r, "%s", fault);
        return;
    }
    const struct datapath *datapath = find_datapath(task);
    struct mode_bits mode = rcc_runs_cube_program(task) ? datapath->cube : datapath->vendor;
    const struct rcc_geometry *g = &task->geometry;
    struct rcc_cube_size size = {rcc_output_width(g), rcc_output_height(g),
                                 rcc_written_channels(g, task->in)};
    /* Every fp16 task that has run with a bias had it clear. */
    mode.qd_en &= !task->epilogue.has_bias || task->in != RCC_F16;
    if (g->depthwise)
        set_depthwise(r);
    set_features(r, g);
    set_window(r, &g->window);
    set_pad_value(r, task->epilogue.requant.input_zero);
    set_spread(r, g);
    bypass_input_converter(r);
    set_weights(r);
    set_cbuf(r, g);
    set_core(r, size, mode.qd_en);
    rcc_set_conv_output(r, size, mode.od_bypass);
    struct rcc_footprint footprint = rcc_task_footprint(task);
    rcc_set_address(r, CNA_FEATURE_DATA_ADDR, footprint.reads[0], RCC_READS);
    rcc_set_address(r, CNA_DCOMP_ADDR0, footprint.reads[1], RCC_READS);
}

static void append(const struct rcc_registers *r, enum rcc_reg reg, struct rcc_task_words *out)
{
    out->words[out->word_count++] = rcc_word(reg, r->values[reg]);
}

static void append_range(const struct rcc_registers *r, enum rcc_reg first, enum rcc_reg last,
                         struct rcc_task_words *out)
{
    for (int i = 0; i < r->address_count; i++) {
        enum rcc_reg reg = r->addresses[i].reg;
        if (reg < first || reg > last)
            continue;
        struct rcc_relocation *relocation = &out->relocations[out->relocation_count++];
        *relocation = r->addresses[i].relocation;
        relocation->word = (uint16_t)(out->word_count + reg - first);
    }
    for (enum rcc_reg reg = first; reg <= last; reg++)
        append(r, reg, out);
}

/* A register that a task leaves out keeps its value from two tasks before, so each enabled block is written
 * whole. A LUT's load stands where each measured program has it. */
static void append_dpu_body(const struct rcc_registers *r, struct rcc_task_words *out)
{
    bool convolves = out->enable & RCC_ENABLE_CNA, uses_rdma = out->enable & RCC_ENABLE_DPU_RDMA;
    bool loads = r->task->loads_lut && r->task->epilogue.lut && !r->failed;
    if (convolves && !rcc_runs_cube_program(r->task)) {
        /* The vendor's program opens with these and writes them again in their place. Why is unknown. */
        append(r, CNA_CBUF_CON0, out);
        append(r, CNA_DCOMP_REGNUM, out);
        append(r, CNA_DCOMP_CTRL, out);
        append(r, CNA_CONV_CON1, out);
    }
    append(r, DPU_S_POINTER, out);
    if (uses_rdma)
        append(r, DPU_RDMA_S_POINTER, out);
    if (loads && !convolves)
        rcc_append_lut_load(r->task, out);
    if (convolves) {
        append_range(r, CNA_CONV_CON1, CNA_FC_DATA_SIZE1, out);
        append_range(r, CNA_DCOMP_CTRL, CNA_PAD_CON1, out);
        append_range(r, CORE_MISC_CFG, CORE_UNDOC_3030, out);
    }
    append_range(r, DPU_FEATURE_MODE_CFG, DPU_LUT_ACCESS_CFG - 1, out);
    if (loads && convolves)
        rcc_append_lut_load(r->task, out);
    append_range(r, loads ? DPU_LUT_CFG : DPU_LUT_ACCESS_CFG, DPU_LUT_LO_SLOPE_SHIFT, out);
    if (uses_rdma)
        append_range(r, DPU_RDMA_DATA_CUBE_WIDTH, DPU_RDMA_EW_SURF_NOTCH, out);
    if (r->task->later_lut)
        rcc_append_lut_load(r->task, out);
}

static void append_ppu_body(const struct rcc_registers *r, struct rcc_task_words *out)
{
    append(r, PPU_S_POINTER, out);
    append(r, PPU_RDMA_S_POINTER, out);
    append_range(r, PPU_DATA_CUBE_IN_WIDTH, PPU_MISC_CTRL, out);
    append_range(r, PPU_RDMA_CUBE_IN_WIDTH, PPU_RDMA_DATA_FORMAT, out);
}

static uint16_t enabled_blocks(const struct rcc_task *task)
{
    if (task->kind == RCC_KIND_POOL)
        return RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA;
    if (task->kind == RCC_KIND_STREAM)
        return RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA;
    /* A DPU_RDMA that is enabled with nothing to read hangs the core, so the cube program turns its engines
     * off by name. The vendor's program neither writes nor enables the block, whatever an earlier task left
     * in it. That follows a standalone task in the vendor's softmax and in ork-driver's matmul, multiply,
     * matmul chain; the same program with an idle DPU_RDMA added is in no capture or test. */
    bool uses_rdma = rcc_runs_cube_program(task) || task->epilogue.combine != RCC_ALONE ||
                     rcc_column_bytes(&task->epilogue);
    return RCC_ENABLE_CNA | RCC_ENABLE_CORE | RCC_ENABLE_DPU | (uses_rdma ? RCC_ENABLE_DPU_RDMA : 0);
}

static uint16_t task_flags(const struct rcc_task *task)
{
    return (task->loads_lut ? 0 : RCC_TASK_PING_PONG_SAFE) |
           (rcc_task_runs_alone(task) ? 0 : RCC_TASK_MAY_CHAIN) |
           (task->data_reuse || task->weight_reuse ? RCC_TASK_NEEDS_PREVIOUS : 0);
}

bool rcc_emit_task(struct rcc_ctx *ctx, const struct rcc_task *task, struct rcc_task_words *out)
{
    struct rcc_registers registers = {.ctx = ctx, .task = task};
    if (task->loads_lut && !task->epilogue.lut && !task->later_lut)
        rcc_refuse_task(&registers, "it has no look-up table to load");
    else if (task->later_lut && (!task->loads_lut || task->epilogue.lut || task->kind != RCC_KIND_STREAM))
        rcc_refuse_task(&registers, "only a plain copy loads a table for later tasks");
    else if (task->epilogue.ends_in_relu &&
             (task->kind != RCC_KIND_STREAM || task->in != RCC_F16 || task->epilogue.combine == RCC_ALONE))
        rcc_refuse_task(&registers, "only standalone fp16 arithmetic ends in a ReLU");
    else if (task->kind == RCC_KIND_CONV)
        set_conv(&registers);
    else if (task->kind == RCC_KIND_POOL)
        rcc_set_pool(&registers);
    else
        rcc_set_stream(&registers);
    out->word_count = out->relocation_count = 0;
    out->enable = enabled_blocks(task);
    out->flags = task_flags(task);
    if (task->kind == RCC_KIND_POOL)
        append_ppu_body(&registers, out);
    else
        append_dpu_body(&registers, out);
    return !registers.failed;
}
