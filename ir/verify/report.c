#include "ir/verify/verifier.h"

enum { REPORTS_PER_RULE = 3 };

_Static_assert(RCC_RULE_COUNT <= 64, "a set of rules is one word");

const struct rcc_rule_info rcc_rules[RCC_RULE_COUNT] = {
#define RCC_RULE(id, name, severity, consequence) {name, RCC_##severity, consequence},
#include "ir/verify/rules.def"
#undef RCC_RULE
};

static void free_arena(void *arena)
{
    rcc_arena_free(arena);
}

struct rcc_verifier *rcc_verifier_start(struct rcc_ctx *ctx, struct rcc_loc file)
{
    struct rcc_verifier *v = RCC_NEW(&ctx->arena, struct rcc_verifier);
    v->ctx = ctx;
    v->file = file;
    v->unit = "task";
    v->knows_history = true;
    v->arena.on_exhausted = ctx->arena.on_exhausted;
    rcc_defer(&ctx->arena, free_arena, &v->arena);
    for (enum rcc_field field = 0; field < RCC_FIELD_COUNT; field++) {
        struct rcc_reg_facts *reg = &v->regs[rcc_fields[field].reg];
        reg->field_bits |= rcc_field_mask(field);
        reg->is_address |= rcc_fields[field].kind == RCC_ADDR;
    }
    rcc_learn_fixed_fields(v->regs);
    /* The vendor's stack writes table entries sign-extended. */
    v->regs[DPU_LUT_ACCESS_DATA].field_bits = UINT32_MAX;
    /* Boards run programs that never set up these two units, so they start out bypassed. */
    for (int core = 0; core < RCC_CORES; core++)
        for (int group = 0; group < 2; group++)
            v->cores[core].groups[group][DPU_BS_CFG] = v->cores[core].groups[group][DPU_BN_CFG] = 0x53;
    return v;
}

struct rcc_verdict rcc_verifier_end(struct rcc_verifier *v)
{
    rcc_arena_free(&v->arena);
    return v->verdict;
}

bool rcc_require(struct rcc_verifier *v, bool holds, enum rcc_rule rule, const char *format, ...)
{
    if (holds)
        return true;
    const struct rcc_rule_info *info = &rcc_rules[rule];
    v->verdict.broken |= UINT64_C(1) << rule;
    ++*(info->severity == RCC_ERROR ? &v->verdict.errors : &v->verdict.warnings);
    if (v->findings[rule] == REPORTS_PER_RULE)
        return false;
    v->findings[rule]++;
    va_list arguments;
    va_start(arguments, format);
    const char *fault = rcc_vformat(&v->ctx->arena, format, arguments);
    va_end(arguments);
    const char *node = v->node ? rcc_format(&v->ctx->arena, " of '%s'", v->node) : "";
    const char *message = rcc_format(&v->ctx->arena, "%s %zu%s: %s; %s [%s]", v->unit, v->index, node, fault,
                                     info->consequence, info->name);
    if (info->severity == RCC_ERROR)
        return rcc_error(v->ctx, v->file, "%s", message);
    rcc_warning(v->ctx, v->file, "%s", message);
    return false;
}

void rcc_require_equal_fields(struct rcc_verifier *v, const struct rcc_task_state *task,
                              const enum rcc_field (*pairs)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum rcc_field a = pairs[i][0], b = pairs[i][1];
        if (rcc_task_field(task, a) != rcc_task_field(task, b))
            rcc_require(v, false, RCC_RULE_SIZES_AGREE, "%s.%s is %lld but %s.%s is %lld",
                        rcc_reg_name(rcc_fields[a].reg), rcc_field_name(a),
                        (long long)rcc_task_field(task, a), rcc_reg_name(rcc_fields[b].reg),
                        rcc_field_name(b), (long long)rcc_task_field(task, b));
    }
}
