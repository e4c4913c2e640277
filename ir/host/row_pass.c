#include "ir/host/row_pass.h"

#include "ir/host/bounds.h"

struct search {
    const struct rcc_host_step *step;
    struct rcc_row_pass *pass;
    unsigned all_dims, row_dim; /* sets of dimensions have a bit for each */
    uint16_t dims[RCC_MAX_STEP_INSTRUCTIONS], uses[RCC_MAX_STEP_INSTRUCTIONS];
};

static void survey(struct search *s)
{
    const struct rcc_host_step *step = s->step;
    for (int d = 0; d < step->rank; d++)
        s->all_dims |= (unsigned)(step->dims[d] > 1) << d;
    for (size_t i = 0; i < step->instruction_count; i++) {
        const struct rcc_instruction *in = &step->instructions[i];
        const struct rcc_opcode_info *info = &rcc_opcodes[in->opcode];
        unsigned dims = in->opcode == RCC_HOST_POSITION ? 1U << in->integer : 0;
        for (int d = 0; d < step->rank && info->class == RCC_CLASS_MEMORY; d++)
            if (step->operands[in->operand].row_step[d] || step->operands[in->operand].col_step[d])
                dims |= 1U << d;
        for (int k = 0; k < info->sources; k++) {
            dims |= in->opcode == RCC_HOST_STORE ? 0 : s->dims[in->sources[k]];
            s->uses[in->sources[k]]++;
        }
        s->dims[i] = (uint16_t)(dims & s->all_dims & ~(info->class == RCC_CLASS_REDUCE ? s->row_dim : 0));
    }
}

static int take(struct search *s, int at)
{
    if (at >= 0)
        s->pass->taken[s->pass->taken_count++] = at;
    return at;
}

/* Whether it moves a float of its own for each element of the step. No routine reaches an f32 cube. */
static bool is_access(const struct search *s, int at, int opcode, enum rcc_dtype dtype)
{
    const struct rcc_instruction *in = &s->step->instructions[at];
    if (in->opcode != opcode || !rcc_dtypes[in->dtype].is_float || s->dims[at] != s->all_dims)
        return false;
    const struct rcc_operand *operand = &s->step->operands[in->operand];
    return operand->dtype == dtype && (dtype == RCC_F16 || operand->layout.row_block == 1);
}

static int store_of(const struct search *s, int value, enum rcc_dtype dtype)
{
    for (int at = value + 1; at < (int)s->step->instruction_count; at++)
        if (is_access(s, at, RCC_HOST_STORE, dtype) && s->step->instructions[at].sources[0] == value)
            return at;
    return -1;
}

/* Takes an f16 load, or its product with a positive constant. */
static bool take_half(struct search *s, int at)
{
    const struct rcc_instruction *all = s->step->instructions, *in = &all[at];
    bool is_scaled = in->opcode == RCC_HOST_MUL && all[in->sources[1]].opcode == RCC_HOST_CONSTANT &&
                     s->uses[in->sources[0]] == 1;
    int load = is_scaled ? in->sources[0] : at;
    float scale = is_scaled ? all[in->sources[1]].real : 1;
    if (!is_access(s, load, RCC_HOST_LOAD, RCC_F16) || !(scale > 0x1p-60F && scale < 0x1p60F))
        return false;
    s->pass->roles[RCC_ROW_HALF] = take(s, load);
    s->pass->scale = scale;
    take(s, is_scaled ? at : -1);
    return true;
}

static bool take_sum(struct search *s, int at, bool is_norm)
{
    const struct rcc_instruction *in = &s->step->instructions[at];
    for (int i = 0; i < 2 && in->opcode == RCC_HOST_ADD; i++) {
        int half = in->sources[i], addend = in->sources[!i];
        if (s->uses[half] != 1 || !(s->dims[addend] & s->row_dim) || !take_half(s, half))
            continue;
        s->pass->roles[RCC_ROW_ADDEND] = addend;
        s->pass->takes_addend =
            s->uses[addend] == 1 && (is_access(s, addend, RCC_HOST_LOAD, RCC_F32) ||
                                     (is_norm && is_access(s, addend, RCC_HOST_LOAD, RCC_F16)));
        take(s, s->pass->takes_addend ? addend : -1);
        take(s, at);
        return true;
    }
    return false;
}

static void take_input(struct search *s, int input, bool is_norm)
{
    struct rcc_row_pass *pass = s->pass;
    int store = is_norm ? store_of(s, input, RCC_F32) : -1;
    bool is_own = s->uses[input] == 1 + (store >= 0);
    if (!is_own || !(take_half(s, input) || take_sum(s, input, is_norm))) {
        pass->roles[RCC_ROW_ADDEND] = input;
        pass->takes_addend = is_own && is_access(s, input, RCC_HOST_LOAD, RCC_F32);
        if (!pass->takes_addend)
            return;
        take(s, input);
    }
    pass->roles[RCC_ROW_INPUT_STORE] = take(s, store);
}

/* Moves the result on to its only user, if that combines it with a value for each column. */
static void take_by_column(struct search *s, int opcode, enum rcc_row_role role)
{
    struct rcc_row_pass *pass = s->pass;
    for (int at = pass->result + 1; at < (int)s->step->instruction_count && s->uses[pass->result] == 1;
         at++) {
        const struct rcc_instruction *in = &s->step->instructions[at];
        for (int i = 0; i < 2 && in->opcode == opcode; i++) {
            if (in->sources[i] == pass->result && s->dims[in->sources[!i]] == s->row_dim) {
                pass->roles[role] = in->sources[!i];
                pass->result = take(s, at);
                return;
            }
        }
    }
}

static bool find_at(struct search *s, int at)
{
    const struct rcc_instruction *in = &s->step->instructions[at];
    struct rcc_row_pass *pass = s->pass;
    bool is_norm = in->opcode != RCC_HOST_SOFTMAX;
    *pass = (struct rcc_row_pass){.function = at, .result = at, .scale = 1};
    for (int role = 0; role < RCC_ROW_ROLES; role++)
        pass->roles[role] = -1;
    /* Other users of a softmax keep it as it is. They must not change what its f16 store gets, as they may be
     * the taps of `regcc check`. */
    if (!is_norm && s->uses[at] > 1) {
        pass->roles[RCC_ROW_ADDEND] = in->sources[0];
        pass->result = pass->roles[RCC_ROW_HALF_STORE] = take(s, store_of(s, at, RCC_F16));
        return s->dims[at] == s->all_dims && pass->result >= 0;
    }
    take_input(s, s->step->instructions[take(s, at)].sources[0], is_norm);
    if (is_norm) {
        take_by_column(s, RCC_HOST_MUL, RCC_ROW_GAIN);
        take_by_column(s, RCC_HOST_ADD, RCC_ROW_BIAS);
    }
    int half = take(s, store_of(s, pass->result, RCC_F16)), others = s->uses[pass->result] - (half >= 0);
    pass->roles[RCC_ROW_HALF_STORE] = half;
    pass->roles[RCC_ROW_FLOAT_STORE] = take(s, others == 1 ? store_of(s, pass->result, RCC_F32) : -1);
    pass->keeps_result = pass->roles[RCC_ROW_FLOAT_STORE] < 0 && (others || half < 0);
    return s->dims[at] == s->all_dims && (is_norm || half >= 0);
}

bool rcc_find_row_pass(const struct rcc_host_step *step, struct rcc_row_pass *out_pass)
{
    int64_t cols = step->dims[step->rank - 1];
    for (size_t i = 0;
         i < step->instruction_count && cols >= RCC_LEAST_PASS_COLS && cols <= RCC_MOST_PASS_COLS; i++) {
        const struct rcc_instruction *in = &step->instructions[i];
        if (rcc_opcodes[in->opcode].class != RCC_CLASS_ROW || in->opcode == RCC_HOST_TOP_PLACES ||
            in->integer != RCC_ROUND_FREELY)
            continue;
        struct search s = {.step = step, .pass = out_pass, .row_dim = 1U << (step->rank - 1)};
        survey(&s);
        return find_at(&s, (int)i);
    }
    return false;
}
