/* The PPU and its reader. The fp16 program is that of gregordinary/rocket-userspace, and the int8 settings
 * were measured by gregordinary/rockchip-npu-notes. */
#include "compiler/emit/registers.h"
#include "ir/base/fp16.h"
#include "ir/schedule/maps.h"

enum { AVERAGE, MAXIMUM };
enum { LARGEST_WINDOW = 16, LARGEST_PADDING = 7, BURST_OF_4 = 3, RECIPROCAL_ONE = 1 << 16 };

/* Padding that never wins a maximum: minus infinity, and -128 in 19 bits. */
enum { LOWEST_F16 = 0xfc00, LOWEST_I8 = 0x7ff80 };

static const char *axis_fault(const struct rcc_task *task, enum rcc_map_axis axis)
{
    const struct rcc_window *w = &task->geometry.window;
    int64_t size = w->size[axis], stride = w->stride[axis], before = w->pad[axis],
            after = w->pad[RCC_MAP_AXES + axis];
    if (w->dilation[axis] != 1)
        return "the PPU has no dilation";
    if (size < 1 || size > LARGEST_WINDOW || stride < 1 || stride > LARGEST_WINDOW)
        return "a window's sides and strides are 1 to 16";
    if (before < 0 || before > LARGEST_PADDING || after < 0 || after > LARGEST_PADDING)
        return "padding is 0 to 7";
    if (size == 1 && !task->takes_max && task->in == RCC_F16)
        return "an fp16 average cannot have a side of 1, whose factor of 65536 overflows";
    return NULL;
}

static const char *pool_fault(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    if (task->in != task->out || (task->in != RCC_F16 && task->in != RCC_I8))
        return "no pooling task has its types";
    if (rcc_epilogue_signature(&task->epilogue))
        return "pooling has no epilogue";
    if (task->a.form != RCC_CUBE || task->c.form != RCC_CUBE ||
        rcc_n(&task->geometry) % rcc_lanes(task->in) || g->channels != g->filters ||
        (!rcc_is_on_maps(task) && task->a.span != rcc_input_pixels(g)))
        return "pooling takes whole cubes of whole atoms";
    for (enum rcc_map_axis axis = RCC_Y; axis < RCC_MAP_AXES; axis++)
        if (axis_fault(task, axis))
            return axis_fault(task, axis);
    if (rcc_is_on_maps(task))
        return rcc_map_holds(&task->a, g->height, g->width) &&
                       rcc_map_holds(&task->c, rcc_output_height(g), rcc_output_width(g)) &&
                       rcc_pool_writes_a_run(task)
                   ? NULL
                   : "a pool yields whole lines of a map, or part of one";
    return task->c.span == rcc_m(g) ? NULL : "its result's size does not follow from its window";
}

static void set_ping_pong(struct rcc_registers *r)
{
    rcc_set_field(r, PPU_S_POINTER_POINTER_PP_EN, 1);
    rcc_set_field(r, PPU_S_POINTER_EXECUTER_PP_EN, 1);
    rcc_set_field(r, PPU_S_POINTER_POINTER_PP_MODE, 1);
    rcc_set_field(r, PPU_RDMA_S_POINTER_POINTER_PP_EN, 1);
    rcc_set_field(r, PPU_RDMA_S_POINTER_EXECUTER_PP_EN, 1);
    rcc_set_field(r, PPU_RDMA_S_POINTER_POINTER_PP_MODE, 1);
}

static void set_input(struct rcc_registers *r, const struct rcc_geometry *g)
{
    const struct rcc_task *task = r->task;
    rcc_set_field(r, PPU_OPERATION_MODE_CFG_FLYING_MODE, 1); /* from memory */
    rcc_set_field(r, PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH, g->width - 1);
    rcc_set_field(r, PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT, g->height - 1);
    rcc_set_field(r, PPU_DATA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL, rcc_n(&task->geometry) - 1);
    rcc_set_field(r, PPU_RDMA_CUBE_IN_WIDTH_CUBE_IN_WIDTH, g->width - 1);
    rcc_set_field(r, PPU_RDMA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT, g->height - 1);
    rcc_set_field(r, PPU_RDMA_CUBE_IN_CHANNEL_CUBE_IN_CHANNEL, rcc_n(&task->geometry) - 1);
    rcc_set_field(r, PPU_RDMA_SRC_LINE_STRIDE_SRC_LINE_STRIDE,
                  rcc_is_on_maps(task) ? task->a.width : g->width);
    rcc_set_field(r, PPU_RDMA_SRC_SURF_STRIDE_SRC_SURF_STRIDE, task->a.span);
    /* Not a precision code, despite its name: the bytes of an element. */
    rcc_set_field(r, PPU_RDMA_DATA_FORMAT_IN_PRECISION, rcc_npu_bytes(task->in, 1));
    rcc_set_address(r, PPU_RDMA_SRC_BASE_ADDR, rcc_task_footprint(task).reads[0], RCC_READS);
}

static void set_output(struct rcc_registers *r, const struct rcc_geometry *g)
{
    const struct rcc_task *task = r->task;
    rcc_set_field(r, PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH, rcc_output_width(g) - 1);
    rcc_set_field(r, PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT, rcc_output_height(g) - 1);
    rcc_set_field(r, PPU_DATA_CUBE_OUT_CHANNEL_CUBE_OUT_CHANNEL, rcc_n(&task->geometry) - 1);
    rcc_set_field(r, PPU_DST_SURF_STRIDE_DST_SURF_STRIDE, task->c.span);
    rcc_set_field(r, PPU_DATA_FORMAT_INDEX_ADD, task->c.span);
    rcc_set_field(r, PPU_DATA_FORMAT_PROC_PRECISION, rcc_precision(task->in));
    rcc_set_field(r, PPU_MISC_CTRL_BURST_LEN, BURST_OF_4);
    rcc_set_address(r, PPU_DST_BASE_ADDR, rcc_task_footprint(task).write, RCC_WRITES);
}

static void set_window(struct rcc_registers *r, const struct rcc_window *w)
{
    rcc_set_field(r, PPU_POOLING_KERNEL_CFG_KERNEL_WIDTH, w->size[RCC_X] - 1);
    rcc_set_field(r, PPU_POOLING_KERNEL_CFG_KERNEL_HEIGHT, w->size[RCC_Y] - 1);
    rcc_set_field(r, PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_WIDTH, w->stride[RCC_X] - 1);
    rcc_set_field(r, PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_HEIGHT, w->stride[RCC_Y] - 1);
    rcc_set_field(r, PPU_POOLING_PADDING_CFG_PAD_TOP, w->pad[RCC_TOP]);
    rcc_set_field(r, PPU_POOLING_PADDING_CFG_PAD_LEFT, w->pad[RCC_LEFT]);
    rcc_set_field(r, PPU_POOLING_PADDING_CFG_PAD_BOTTOM, w->pad[RCC_BOTTOM]);
    rcc_set_field(r, PPU_POOLING_PADDING_CFG_PAD_RIGHT, w->pad[RCC_RIGHT]);
}

/* An average is the sum times a factor of 65536 / side for each side, over 2^32. */
static int64_t reciprocal(enum rcc_dtype dtype, int64_t side)
{
    return dtype == RCC_F16 ? rcc_f32_to_f16((float)RECIPROCAL_ONE / (float)side) : RECIPROCAL_ONE / side;
}

static void set_method(struct rcc_registers *r, const struct rcc_window *w)
{
    enum rcc_dtype dtype = r->task->in;
    rcc_set_field(r, PPU_OPERATION_MODE_CFG_POOLING_METHOD, r->task->takes_max ? MAXIMUM : AVERAGE);
    if (!r->task->takes_max) {
        rcc_set_field(r, PPU_RECIP_KERNEL_WIDTH_RECIP_KERNEL_WIDTH, reciprocal(dtype, w->size[RCC_X]));
        rcc_set_field(r, PPU_RECIP_KERNEL_HEIGHT_RECIP_KERNEL_HEIGHT, reciprocal(dtype, w->size[RCC_Y]));
    } else if (w->pad[RCC_TOP] || w->pad[RCC_LEFT] || w->pad[RCC_BOTTOM] || w->pad[RCC_RIGHT]) {
        rcc_set_field(r, PPU_PADDING_VALUE_1_CFG_PAD_VALUE_0, dtype == RCC_F16 ? LOWEST_F16 : LOWEST_I8);
    }
}

void rcc_set_pool(struct rcc_registers *r)
{
    const struct rcc_geometry *g = &r->task->geometry;
    const char *fault = pool_fault(r->task);
    if (fault) {
        rcc_refuse_task(r, "%s", fault);
        return;
    }
    set_ping_pong(r);
    set_input(r, g);
    set_window(r, &g->window);
    set_method(r, &g->window);
    set_output(r, g);
}
