/* Fuses the instructions of a host step. Only a row pass changes any result. */
#include <math.h>

#include "ir/host/bounds.h"
#include "runtime/host/plan.h"

/* Whether `user` may do the work of its source `op`, or overwrite its value. */
static bool belongs_to(const struct rcc_host_op *op, const struct rcc_host_op *user)
{
    return op->uses == 1 && rcc_ops_vary_alike(op, user);
}

/* A load that gives exactly what memory holds. */
static bool is_plain_load(const struct rcc_host_op *op)
{
    return op->in.opcode == RCC_HOST_LOAD && op->format < RCC_DTYPE_COUNT && op->format != RCC_BOOL &&
           op->format != RCC_I4 && rcc_domain_of((enum rcc_dtype)op->format) == rcc_domain_of(op->in.dtype);
}

/* Whether `op` is float arithmetic of this kind, which `user` may take over. */
static bool offers(const struct rcc_host_op *op, int opcode, const struct rcc_host_op *user)
{
    return (int)op->in.opcode == opcode && rcc_dtypes[op->in.dtype].is_float && belongs_to(op, user);
}

static void take_factors(struct rcc_host_plan *plan, struct rcc_host_op *store, struct rcc_host_op *op)
{
    op->action = RCC_SKIP;
    store->action = RCC_FINISH;
    store->terms[RCC_TERM_VALUE] = rcc_op_source(plan, op, 0);
    store->terms[RCC_TERM_SCALE] = rcc_op_source(plan, op, 1);
}

/* The store will overwrite the input of the softmax or norm, so nothing may need it from then on. */
static bool take_row_op(struct rcc_host_plan *plan, struct rcc_host_op *store, struct rcc_host_op *op,
                        const struct rcc_host_op *gain, const struct rcc_host_op *bias)
{
    if (op->class != RCC_CLASS_ROW || op->in.opcode == RCC_HOST_TOP_PLACES || plan->is_turned ||
        !belongs_to(op, store))
        return false;
    const struct rcc_host_op *input = rcc_op_source(plan, op, 0);
    bool is_last = store == &plan->ops[plan->op_count - 1] && input != gain && input != bias;
    if (!rcc_ops_vary_alike(input, op) || !(input->uses == 1 || is_last))
        return false;
    op->action = RCC_SKIP;
    store->action = RCC_FINISH;
    store->row_op = op;
    store->terms[RCC_TERM_VALUE] = input;
    return true;
}

static void take_product(struct rcc_host_plan *plan, struct rcc_host_op *store, struct rcc_host_op *product)
{
    if (product->in.opcode == RCC_HOST_MUL_ADD)
        store->terms[RCC_TERM_BIAS] = rcc_op_source(plan, product, 2);
    take_factors(plan, store, product);
    for (int i = 0; i < 2 && !store->terms[RCC_TERM_GAIN]; i++) {
        struct rcc_host_op *inner = rcc_op_source(plan, product, i), *gain = rcc_op_source(plan, product, !i);
        if (offers(inner, RCC_HOST_MUL, store))
            take_factors(plan, store, inner);
        else if (take_row_op(plan, store, inner, gain, store->terms[RCC_TERM_BIAS]))
            store->terms[RCC_TERM_SCALE] = NULL;
        else
            continue;
        store->terms[RCC_TERM_GAIN] = gain;
    }
}

static bool fuse_dequantise(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    if (op->in.opcode != RCC_HOST_MUL && op->in.opcode != RCC_HOST_MUL_ADD)
        return false;
    struct rcc_host_op *inner = rcc_op_source(plan, op, 0), *scale = rcc_op_source(plan, op, 1);
    if (!offers(inner, RCC_HOST_MUL, op) || inner->action != RCC_PERFORM)
        return false;
    struct rcc_host_op *load = rcc_op_source(plan, inner, 0), *gain = rcc_op_source(plan, inner, 1);
    if (!offers(load, RCC_HOST_LOAD, op) || load->format != RCC_I32 || !op->varies_along ||
        gain->varies_down || scale->varies_along)
        return false;
    inner->action = load->action = RCC_SKIP;
    op->action = RCC_DEQUANTISE;
    op->terms[RCC_TERM_GAIN] = gain;
    op->terms[RCC_TERM_SCALE] = scale;
    op->terms[RCC_TERM_BIAS] = op->in.opcode == RCC_HOST_MUL_ADD ? rcc_op_source(plan, op, 2) : NULL;
    op->in.sources[0] = inner->in.sources[0];
    op->source_count = 1;
    return true;
}

static void fuse_f16_store(struct rcc_host_plan *plan, struct rcc_host_op *store, struct rcc_host_op *value)
{
    if (value->uses == 1 && value->action == RCC_PERFORM && fuse_dequantise(plan, value))
        return;
    if (offers(value, RCC_HOST_MUL, store) || offers(value, RCC_HOST_MUL_ADD, store))
        take_product(plan, store, value);
    else if (!take_row_op(plan, store, value, NULL, NULL))
        return;
    bool is_centred = store->row_op && store->row_op->in.opcode == RCC_HOST_LAYERNORM;
    store->finish = is_centred || store->terms[RCC_TERM_BIAS] ? RCC_AFFINE_TO_F16
                    : store->terms[RCC_TERM_GAIN]             ? RCC_SCALE_TWICE_TO_F16
                                                              : RCC_SCALE_TO_F16;
}

static void fuse_quantise(struct rcc_host_plan *plan, struct rcc_host_op *store, struct rcc_host_op *value)
{
    bool has_zero =
        store->format == RCC_I8 && offers(value, RCC_HOST_ADD, store) && value->action == RCC_PERFORM;
    struct rcc_host_op *round = has_zero ? rcc_op_source(plan, value, 0) : value;
    if (!offers(round, RCC_HOST_ROUND, store) || !offers(rcc_op_source(plan, round, 0), RCC_HOST_DIV, store))
        return;
    value->action = round->action = RCC_SKIP;
    take_factors(plan, store, rcc_op_source(plan, round, 0));
    store->terms[RCC_TERM_BIAS] = has_zero ? rcc_op_source(plan, value, 1) : NULL;
    store->finish = has_zero                  ? RCC_QUANTISE_WITH_ZERO
                    : store->format == RCC_I8 ? RCC_QUANTISE_TO_I8
                                              : RCC_QUANTISE_TO_I4;
}

static void fuse_abs_max(struct rcc_host_plan *plan, struct rcc_host_op *max)
{
    struct rcc_host_op *value = rcc_op_source(plan, max, 0);
    if (value->in.opcode != RCC_HOST_ABS || value->uses != 1 || !rcc_dtypes[max->in.dtype].is_float)
        return;
    value->action = RCC_SKIP;
    max->in.opcode = RCC_HOST_ROW_ABS_MAX;
    max->in.sources[0] = value->in.sources[0];
}

static void fuse_store(struct rcc_host_plan *plan, struct rcc_host_op *store)
{
    struct rcc_host_op *value = rcc_op_source(plan, store, 0);
    if (value->in.opcode == RCC_HOST_CAST && value->uses == 1 &&
        value->in.dtype == plan->step.operands[store->in.operand].dtype) {
        value->action = RCC_SKIP;
        store->in.sources[0] = value->in.sources[0];
        value = rcc_op_source(plan, store, 0);
    }
    if (is_plain_load(value) && belongs_to(value, store)) {
        value->action = RCC_SKIP;
        store->action = RCC_FORWARD;
    } else if (store->format == RCC_F16) {
        fuse_f16_store(plan, store, value);
    } else if (store->format == RCC_I8 || store->format == RCC_I4 || store->format == RCC_NIBBLES) {
        fuse_quantise(plan, store, value);
    }
}

static void fuse_cast(struct rcc_host_plan *plan, struct rcc_host_op *cast)
{
    struct rcc_host_op *load = rcc_op_source(plan, cast, 0);
    if (cast->in.dtype != RCC_F32 || !is_plain_load(load) || load->uses != 1)
        return;
    int uses = cast->uses;
    *cast = *load;
    cast->in.dtype = RCC_F32;
    cast->uses = uses;
    load->action = RCC_SKIP;
}

static void fuse_add(struct rcc_host_plan *plan, struct rcc_host_op *add)
{
    for (int i = 1; i >= 0; i--) {
        uint16_t term_at = add->in.sources[i], other_at = add->in.sources[!i];
        struct rcc_host_op *term = &plan->ops[term_at];
        if (!belongs_to(term, add))
            continue;
        bool can_add = term->format == RCC_F16 || term->format == RCC_F32 ||
                       (term->format == RCC_I32 && add->in.dtype == RCC_I32);
        if (is_plain_load(term) && can_add && add->varies_along && belongs_to(&plan->ops[other_at], add)) {
            add->action = RCC_ACCUMULATE;
            add->in.sources[0] = other_at;
            add->in.sources[1] = term_at;
        } else if (term->in.opcode == RCC_HOST_MUL && rcc_dtypes[add->in.dtype].is_float) {
            add->in = term->in;
            add->in.opcode = RCC_HOST_MUL_ADD;
            add->in.sources[2] = other_at;
            add->source_count = 3;
        } else {
            continue;
        }
        term->action = RCC_SKIP;
        return;
    }
}

static void fuse_square(struct rcc_host_plan *plan, struct rcc_host_op *power)
{
    struct rcc_host_op *exponent = rcc_op_source(plan, power, 1);
    if (exponent->in.opcode != RCC_HOST_CONSTANT || !rcc_dtypes[power->in.dtype].is_float ||
        exponent->in.real != 2)
        return;
    power->in.opcode = RCC_HOST_MUL;
    power->in.sources[1] = power->in.sources[0];
    rcc_op_source(plan, power, 0)->uses++;
}

static void fuse(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    if (op->in.opcode == RCC_HOST_STORE)
        fuse_store(plan, op);
    else if (op->in.opcode == RCC_HOST_CAST)
        fuse_cast(plan, op);
    else if (op->in.opcode == RCC_HOST_ADD)
        fuse_add(plan, op);
    else if (op->in.opcode == RCC_HOST_POW)
        fuse_square(plan, op);
    else if (op->in.opcode == RCC_HOST_ROW_MAX && !plan->is_turned)
        fuse_abs_max(plan, op);
}

static bool offers_product_with(struct rcc_host_plan *plan, const struct rcc_host_op *op, float number,
                                const struct rcc_host_op *user)
{
    return offers(op, RCC_HOST_MUL, user) && op->action == RCC_PERFORM &&
           rcc_op_source(plan, op, 1)->in.opcode == RCC_HOST_CONSTANT &&
           rcc_op_source(plan, op, 1)->in.real == number;
}

/* Takes over the second factor, if that makes the product a SiLU or a GELU of the first. */
static void fuse_gate(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    struct rcc_host_op *gate = rcc_op_source(plan, op, 1);
    if (offers(gate, RCC_HOST_SIGMOID, op) && gate->in.sources[0] == op->in.sources[0]) {
        op->in.opcode = RCC_HOST_SILU_MUL;
    } else if (offers_product_with(plan, gate, 0.5F, op)) {
        struct rcc_host_op *curve = rcc_op_source(plan, gate, 0);
        if (!offers(curve, RCC_HOST_ERFC, op))
            return;
        struct rcc_host_op *scaled = rcc_op_source(plan, curve, 0);
        if (!offers_product_with(plan, scaled, (float)-M_SQRT1_2, op) ||
            scaled->in.sources[0] != op->in.sources[0])
            return;
        curve->action = scaled->action = RCC_SKIP;
        op->in.opcode = RCC_HOST_GELU_MUL;
    } else {
        return;
    }
    gate->action = RCC_SKIP;
    op->source_count = 1;
}

static bool take_gate(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    struct rcc_host_op *gate = rcc_op_source(plan, op, 0);
    if (!(offers(gate, RCC_HOST_SILU_MUL, op) || offers(gate, RCC_HOST_GELU_MUL, op)) ||
        gate->terms[RCC_TERM_GAIN])
        return false;
    gate->action = RCC_SKIP;
    op->terms[RCC_TERM_GAIN] = rcc_op_source(plan, op, 1);
    op->in = gate->in;
    op->source_count = 1;
    return true;
}

/* For the products that no store or addition has taken. */
static void fuse_product(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    if (op->in.opcode == RCC_HOST_MUL && !take_gate(plan, op))
        fuse_gate(plan, op);
    fuse_dequantise(plan, op);
}

/* Returns how many loads `op` sums from first to last, or 0 if it is anything else. */
static int count_addends(struct rcc_host_plan *plan, const struct rcc_host_op *op, int format)
{
    int count = 1;
    const struct rcc_host_op *later = op;
    for (; op->action == RCC_ACCUMULATE; op = rcc_op_source(plan, op, 0), count++) {
        const struct rcc_host_op *load = rcc_op_source(plan, op, 1);
        if (load->format != format || load > later)
            return 0;
        later = load;
    }
    return is_plain_load(op) && op->format == format && op < later ? count : 0;
}

static enum rcc_host_sum find_sum(struct rcc_host_plan *plan)
{
    const struct rcc_host_op *store = &plan->ops[plan->op_count - 1];
    if (store->in.opcode != RCC_HOST_STORE || store->action != RCC_PERFORM)
        return RCC_SUM_NONE;
    const struct rcc_host_op *value = rcc_op_source(plan, store, 0);
    int format = store->format == RCC_I32 ? RCC_I32 : RCC_F32, count = count_addends(plan, value, format);
    bool has_only_a_cast_more = plan->op_count == 2 * count + (store[-1].in.opcode == RCC_HOST_CAST);
    if (count < 2 || count > RCC_MOST_ADDENDS || !has_only_a_cast_more || !belongs_to(value, store) ||
        !store->varies_down)
        return RCC_SUM_NONE;
    return store->format == RCC_F16   ? RCC_SUM_F32_TO_F16
           : store->format == RCC_F32 ? RCC_SUM_F32
           : store->format == RCC_I32 ? RCC_SUM_I32
                                      : RCC_SUM_NONE;
}

static void fuse_row_pass(struct rcc_host_plan *plan)
{
    const struct rcc_row_pass *pass = &plan->row_pass;
    for (int i = 0; i < pass->taken_count; i++)
        plan->ops[pass->taken[i]].action = RCC_SKIP;
    /* To the other fusions it is a source, which none of them takes over. */
    struct rcc_host_op *result = &plan->ops[pass->result];
    result->action = RCC_ROW_PASS;
    if (result->in.opcode != RCC_HOST_STORE) {
        result->in.opcode = RCC_HOST_POSITION;
        result->class = RCC_CLASS_SOURCE;
    }
    result->source_count = 0;
    const int values[RCC_TERMS] = {pass->takes_addend ? -1 : pass->roles[RCC_ROW_ADDEND], -1, -1,
                                   pass->roles[RCC_ROW_GAIN], pass->roles[RCC_ROW_BIAS]};
    for (int t = 0; t < RCC_TERMS; t++)
        result->terms[t] = values[t] < 0 ? NULL : &plan->ops[values[t]];
}

void rcc_plan_fuse(struct rcc_host_plan *plan)
{
    plan->has_row_pass = rcc_find_row_pass(&plan->step, &plan->row_pass);
    if (plan->has_row_pass)
        fuse_row_pass(plan);
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i].action == RCC_PERFORM)
            fuse(plan, &plan->ops[i]);
    for (int i = 0; i < plan->op_count; i++)
        if (plan->ops[i].action == RCC_PERFORM && rcc_dtypes[plan->ops[i].in.dtype].is_float)
            fuse_product(plan, &plan->ops[i]);
    if (plan->op_count)
        plan->sum = find_sum(plan);
}
