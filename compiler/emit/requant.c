/* The DPU's tables of biases and scales, and its arithmetic on integers. The words are those of Mesa and
 * gregordinary/rocket-userspace behind a product, and the vendor's in a standalone task. */
#include "compiler/emit/registers.h"

enum { FETCH_ALU = 1, FETCH_CPEND = 2, FETCH_MUL = 4 };

/* The vendor's integer programs write a gain of one as 2^14 / 2^14. */
enum { UNIT_SHIFT = 14, UNIT_GAIN = 1 << UNIT_SHIFT };

static void set_output_gain(struct rcc_registers *r, int64_t scale, int64_t shift)
{
    rcc_set_field(r, DPU_OUT_CVT_SCALE_OUT_CVT_SCALE, scale);
    rcc_set_field(r, DPU_OUT_CVT_SHIFT_OUT_CVT_SHIFT, shift);
}

/* BS adds a value for each channel, from the table that the task reads last. */
static void set_bias(struct rcc_registers *r, int fetches)
{
    rcc_set_field(r, DPU_BS_CFG_BS_BYPASS, 0);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_BYPASS, 0);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_ALGO, RCC_ALU_ADD);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_SRC, 1);
    rcc_set_field(r, DPU_RDMA_BRDMA_CFG_BRDMA_DATA_USE, fetches);
    struct rcc_footprint footprint = rcc_task_footprint(r->task);
    rcc_set_address(r, DPU_RDMA_BS_BASE_ADDR, footprint.reads[footprint.read_count - 1], RCC_READS);
}

/* BS takes a bias and a scale for each column from memory (measured: gregordinary/rockchip-npu-notes). */
static void set_columns(struct rcc_registers *r, int64_t shift)
{
    if (r->task->in != RCC_I8 || r->task->out != RCC_I8) {
        rcc_refuse_task(r, "only a matmul from int8 to int8 takes a bias and a scale for each column");
        return;
    }
    set_bias(r, FETCH_ALU | FETCH_CPEND | FETCH_MUL);
    rcc_set_field(r, DPU_BS_CFG_BS_MUL_BYPASS, 0);
    rcc_set_field(r, DPU_BS_MUL_CFG_BS_MUL_SRC, 1);
    /* Negative products have a shift of their own. */
    rcc_set_field(r, DPU_BS_MUL_CFG_BS_MUL_SHIFT_VALUE, shift);
    rcc_set_field(r, DPU_DATA_FORMAT_BS_MUL_SHIFT_VALUE_NEG, shift);
}

/* A 1 in CVT_TYPE adds the offset before the scale. */
static void set_operand_gain(struct rcc_registers *r, const struct rcc_requant *requant)
{
    rcc_set_field(r, DPU_EW_CFG_EW_CVT_TYPE, 1);
    rcc_set_field(r, DPU_EW_CVT_OFFSET_VALUE_EW_OP_CVT_OFFSET, -requant->x_zero);
    rcc_set_field(r, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SCALE, requant->x_multiplier);
    rcc_set_field(r, DPU_EW_CVT_SCALE_VALUE_EW_OP_CVT_SHIFT, requant->x_shift);
}

/* Boards have clamped in BN. That comes before a second operand, and nobody has tried EW's own limit. */
static void set_integer_clamp(struct rcc_registers *r, const struct rcc_requant *requant)
{
    bool uses_ew = r->task->epilogue.combine != RCC_ALONE;
    if (r->task->out != RCC_I8 || r->task->epilogue.lut || (uses_ew && requant->limits))
        rcc_refuse_task(
            r, "an integer clamp needs an int8 result and no look-up, and its limit no second operand");
    if (uses_ew) {
        rcc_set_field(r, DPU_EW_CFG_EW_RELU_BYPASS, 0);
        return;
    }
    rcc_set_field(r, DPU_BN_CFG_BN_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_RELU_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_RELUX_EN, requant->limits);
    rcc_set_field(r, DPU_BN_RELUX_CMP_VALUE_BN_RELUX_CMP_DAT, requant->limit);
}

/* From the second operand on. */
static void set_narrowing(struct rcc_registers *r, const struct rcc_requant *requant)
{
    bool is_given = requant->multiplier || requant->shift;
    if (r->task->epilogue.combine != RCC_ALONE)
        set_operand_gain(r, requant);
    if (requant->clamps)
        set_integer_clamp(r, requant);
    set_output_gain(r, is_given ? requant->multiplier : UNIT_GAIN, is_given ? requant->shift : UNIT_SHIFT);
    rcc_set_field(r, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET, requant->output_zero);
}

/* BS bounds the layer's own result. BN multiplies before it adds. */
static void set_inner_result(struct rcc_registers *r, const struct rcc_requant *requant)
{
    if (!requant->has_columns || r->task->epilogue.combine != RCC_PLUS_X)
        rcc_refuse_task(r, "only a residual behind a table of columns meets a rounded result");
    rcc_set_field(r, DPU_BS_CFG_BS_RELU_BYPASS, 0);
    rcc_set_field(r, DPU_BS_CFG_BS_RELUX_EN, 1);
    rcc_set_field(r, DPU_BS_RELUX_CMP_VALUE_BS_RELUX_CMP_DAT, requant->inner_limit);
    rcc_set_field(r, DPU_BN_CFG_BN_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_MUL_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_ALU_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_ALU_ALGO, RCC_ALU_ADD);
    rcc_set_field(r, DPU_BN_MUL_CFG_BN_MUL_OPERAND, requant->input_multiplier);
    rcc_set_field(r, DPU_BN_ALU_CFG_BN_ALU_OPERAND,
                  (uint32_t)(-requant->inner_zero * requant->input_multiplier));
}

void rcc_set_product_gains(struct rcc_registers *r)
{
    const struct rcc_requant *requant = &r->task->epilogue.requant;
    if (r->task->epilogue.has_bias)
        set_bias(r, FETCH_ALU);
    bool narrows = r->task->in == RCC_I8 && r->task->out != RCC_I32;
    if (narrows)
        set_narrowing(r, requant);
    else if (requant->multiplier || requant->shift || requant->output_zero || requant->weight_zero ||
             requant->clamps)
        rcc_refuse_task(r, "only an int8 matmul with a narrow result takes a scale");
    if (requant->has_columns)
        set_columns(r, requant->column_shift);
    if (requant->inner_limit)
        set_inner_result(r, requant);
    /* The sum of the window's features, times this, is added to each filter's. */
    rcc_set_field(r, DPU_BS_OW_CFG_OW_SRC, requant->has_weight_zeros);
    rcc_set_field(r, DPU_BS_OW_OP_OW_OP, -requant->weight_zero);
}

/* The vendor's quantised program. Before the ALU both operands are scaled up, as a rule by 2^14,
 * which leaves room for a ratio of scales. */
static void set_quantised_combine(struct rcc_registers *r, enum rcc_combine combine)
{
    static const struct rcc_requant plain_product = {UNIT_GAIN, UNIT_SHIFT, .x_multiplier = 1};
    static const struct rcc_requant plain_sum = {UNIT_GAIN, 2 * UNIT_SHIFT, .input_multiplier = UNIT_GAIN,
                                                 .x_multiplier = UNIT_GAIN};
    bool uses_alu = combine != RCC_TIMES_X;
    const struct rcc_requant *requant = &r->task->epilogue.requant;
    if (!requant->multiplier)
        requant = uses_alu ? &plain_sum : &plain_product;
    rcc_set_field(r, DPU_BS_CFG_BS_BYPASS, 0);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_BYPASS, 0);
    rcc_set_field(r, DPU_BS_CFG_BS_ALU_ALGO, RCC_ALU_ADD);
    rcc_set_field(r, DPU_BS_ALU_CFG_BS_ALU_OPERAND, (uint32_t)-requant->input_zero);
    if (uses_alu) {
        rcc_set_field(r, DPU_BS_CFG_BS_MUL_BYPASS, 0);
        rcc_set_field(r, DPU_BS_MUL_CFG_BS_MUL_OPERAND, requant->input_multiplier);
    }
    set_narrowing(r, requant);
}

/* Each operation takes the vendor's program where a board has checked it, and otherwise the unscaled one that
 * gregordinary/rockchip-npu-notes measured. */
void rcc_set_stream_gains(struct rcc_registers *r)
{
    enum rcc_combine combine = r->task->epilogue.combine;
    if (r->task->epilogue.lut)
        set_output_gain(r, UNIT_GAIN, UNIT_SHIFT);
    else if (combine == RCC_TIMES_X ||
             (r->task->in == RCC_I8 && combine != RCC_ALONE && combine != RCC_MINUS_X))
        set_quantised_combine(r, combine);
    else
        rcc_set_field(r, DPU_EW_CFG_EW_EQUAL_EN, combine == RCC_MAX_X || combine == RCC_MIN_X);
}
