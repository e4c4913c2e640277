/* The look-up: BN makes the index, EW looks it up, and the output converter scales the entry.
 * Three programs have run, and a task takes the words of one of them:
 *   with an exponent, loading its table: gregordinary/rocket-userspace, which clamps entries at 0;
 *   with an exponent, after a task that loads: the vendor's softmax, which adds 1 to each entry;
 *   with no exponent: allbilly/rk3588, whose entries are signed.
 * On int8 it is the vendor's program, as oRKLLM/ork-driver runs it. */
#include <math.h>

#include "compiler/emit/registers.h"
#include "ir/base/fp16.h"
#include "ir/schedule/gains.h"
#include "ir/schedule/recipes.h"

enum { STEP_BITS = 5, HALF_RANGE = (RCC_LUT_POINTS - 1) * RCC_LUT_STEP, BOTH_TABLES = 2 };
enum { LARGEST_MINUS_EXP = 15 };

_Static_assert(1 << STEP_BITS == RCC_LUT_STEP, "an index selects its entry by a shift");

static const char *lut_fault(const struct rcc_task *task, struct rcc_cube_size size)
{
    const struct rcc_lut *lut = task->epilogue.lut;
    if ((task->in != RCC_F16 && task->in != RCC_I8) || task->out != task->in ||
        task->epilogue.combine != RCC_ALONE)
        return "a look-up table needs fp16 or int8 on both sides, and no second operand";
    /* The one trial of a row-major fp16 result hung (oRKLLM/ork-driver). */
    if (task->kind == RCC_KIND_CONV && task->c.form == RCC_FLAT)
        return "a matmul with a look-up table must write a cube";
    /* The longest lines lose elements (measured: gregordinary/rockchip-npu-notes). */
    if (size.width > RCC_MAX_LUT_ATOMS)
        return "a line through a look-up table has at most 8176 atoms";
    if (!isfinite(lut->gain) || !isfinite(lut->bias) || lut->minus_exp > LARGEST_MINUS_EXP)
        return "its look-up table's index is not finite, or its exponent is over 15";
    if (task->in == RCC_I8 && (lut->gain <= 0 || lut->offset || lut->minus_exp))
        return "an int8 look-up table has a positive gain, and no offset or exponent";
    return NULL;
}

/* The bias is added before the shift, which negative values have apart. */
static void set_integer_index(struct rcc_registers *r, const struct rcc_lut *lut)
{
    struct rcc_multiplier gain = rcc_multiplier_for(lut->gain);
    rcc_set_field(r, DPU_BN_MUL_CFG_BN_MUL_OPERAND, gain.value);
    rcc_set_field(r, DPU_BN_ALU_CFG_BN_ALU_OPERAND, (uint32_t)llrint(ldexp(lut->bias, gain.shift)));
    rcc_set_field(r, DPU_BN_MUL_CFG_BN_MUL_SHIFT_VALUE, gain.shift);
    rcc_set_field(r, DPU_DATA_FORMAT_BN_MUL_SHIFT_VALUE_NEG, gain.shift);
}

static void set_index(struct rcc_registers *r, const struct rcc_lut *lut)
{
    rcc_set_field(r, DPU_BN_CFG_BN_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_MUL_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_ALU_BYPASS, 0);
    rcc_set_field(r, DPU_BN_CFG_BN_ALU_ALGO, RCC_ALU_ADD);
    if (r->task->in == RCC_I8) {
        set_integer_index(r, lut);
        return;
    }
    rcc_set_half(r, DPU_BN_MUL_CFG_BN_MUL_OPERAND, lut->gain);
    /* The measured programs write "no bias" as minus zero. */
    rcc_set_field(r, DPU_BN_ALU_CFG_BN_ALU_OPERAND, rcc_f32_bits(lut->bias == 0 ? -0.0F : lut->bias));
}

/* The only geometry that has run. The slopes stay at 0, so the end entries hold beyond the tables. */
static void set_geometry(struct rcc_registers *r)
{
    rcc_set_field(r, DPU_LUT_CFG_LUT_HYBRID_PRIORITY, 1);
    rcc_set_field(r, DPU_LUT_CFG_LUT_OFLOW_PRIORITY, 1);
    rcc_set_field(r, DPU_LUT_CFG_LUT_LO_LE_MUX, BOTH_TABLES);
    rcc_set_field(r, DPU_LUT_INFO_LUT_LE_INDEX_SELECT, STEP_BITS);
    rcc_set_field(r, DPU_LUT_INFO_LUT_LO_INDEX_SELECT, STEP_BITS);
    rcc_set_field(r, DPU_LUT_LE_START_LUT_LE_START, -HALF_RANGE);
    rcc_set_field(r, DPU_LUT_LO_END_LUT_LO_END, HALF_RANGE);
}

/* The part of each entry that a table shared by several tasks leaves to the converter's offset. */
static int lift_of(const struct rcc_lut *lut)
{
    return lut->minus_exp && !lut->offset && !rcc_lut_is_signed(lut);
}

void rcc_set_lut(struct rcc_registers *r, struct rcc_cube_size size)
{
    const struct rcc_lut *lut = r->task->epilogue.lut;
    const char *fault = lut_fault(r->task, size);
    if (fault) {
        rcc_refuse_task(r, "%s", fault);
        return;
    }
    set_index(r, lut);
    set_geometry(r);
    bool loads = r->task->loads_lut;
    rcc_set_field(r, DPU_EW_CFG_EW_BYPASS, 0);
    rcc_set_field(r, DPU_EW_CFG_EW_LUT_BYPASS, 0);
    /* Left on, EW's operation clamps negative entries to 0. */
    rcc_set_field(r, DPU_EW_CFG_EW_OP_BYPASS, !loads || !lut->minus_exp || rcc_lut_is_signed(lut));
    rcc_set_field(r, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET, lut->offset + (loads ? 0 : lift_of(lut)));
    rcc_set_field(r, DPU_OUT_CVT_SHIFT_MINUS_EXP, lut->minus_exp);
    rcc_set_field(r, DPU_OUT_CVT_SHIFT_CVT_TYPE, loads && (lut->offset || lut->minus_exp));
}

void rcc_append_lut_load(const struct rcc_task *task, struct rcc_task_words *out)
{
    const struct rcc_lut *lut = task->later_lut ? task->later_lut : task->epilogue.lut;
    int lift = task->later_lut ? lift_of(lut) : 0;
    for (int table = 0; table < 2; table++) {
        uint32_t access = rcc_field_mask(DPU_LUT_ACCESS_CFG_LUT_ACCESS_TYPE) |
                          (table ? rcc_field_mask(DPU_LUT_ACCESS_CFG_LUT_TABLE_ID) : 0);
        out->words[out->word_count++] = rcc_word(DPU_LUT_ACCESS_CFG, access);
        /* The address advances by itself. Entries are sign-extended, as the vendor's are. */
        for (int i = 0; i < RCC_LUT_POINTS; i++)
            out->words[out->word_count++] =
                rcc_word(DPU_LUT_ACCESS_DATA, (uint32_t)(lut->tables[table][i] - lift));
    }
}
