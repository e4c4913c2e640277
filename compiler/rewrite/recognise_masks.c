/* A row whose keys are all hidden by a finite number has even weights, and one hidden by -inf has none. Every
 * rewriting here keeps that difference. */
#include "compiler/rewrite/recognise_masks.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"

#define HIDES (-9984.0) /* -10000 as bf16 holds it: beside any real score, it leaves a weight of zero */
#define ABSORBS (-1e30) /* adding a score to this changes nothing, even in float64 */

enum { CHUNK = 1024 };

static const struct rcc_node *unexpanded(const struct rcc_node *node)
{
    node = rcc_uncast(node);
    return node->op == RCC_OP_EXPAND ? node->inputs[0] : node;
}

struct rcc_node *rcc_delay_expand(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    bool is_elementwise = node->op == RCC_OP_CAST || node->op == RCC_OP_WORD ||
                          rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_LOGIC);
    struct rcc_node *inputs[3];
    bool any = false;
    for (int i = 0; is_elementwise && i < node->input_count; i++) {
        inputs[i] = rcc_copy_of(r, node->inputs[i]);
        for (; inputs[i]->op == RCC_OP_EXPAND; any = true)
            inputs[i] = inputs[i]->inputs[0];
    }
    if (!any)
        return NULL;
    struct rcc_node *narrow = rcc_rewrite_add(r, node, node->op, inputs, node->input_count, &node->attrs);
    if (!narrow || rcc_shape_equal(&narrow->shape, &node->shape))
        return narrow;
    return rcc_rewrite_add(r, node, RCC_OP_EXPAND, &narrow, 1, &(struct rcc_attrs){.shape = node->shape});
}

/* What a constant step does. */
struct effect {
    bool hides_nothing;
    bool is_causal; /* it hides the later keys, and leaves the others as they are */
    bool is_infinite;
};

static struct effect effect_of(const struct rcc_rewrite *r, const struct rcc_mask_step *step,
                               const struct rcc_shape *scores)
{
    const struct rcc_node *node = unexpanded(step->value), *source = node;
    for (int i = 0; i < RCC_PATTERN_DEPTH && source->op == RCC_OP_RESHAPE; i++)
        source = source->inputs[0];
    const struct rcc_constant *table = source->constant ? source->constant : rcc_known_value(r, source);
    if (!table)
        return (struct effect){0};
    int64_t queries = rcc_last_dim(scores, 2), keys = rcc_last_dim(scores, 1),
            elements = rcc_shape_elements(&node->shape);
    struct effect e = {.hides_nothing = true,
                       .is_causal = queries <= keys && rcc_last_dim(&node->shape, 2) == queries &&
                                    rcc_last_dim(&node->shape, 1) == keys,
                       .is_infinite = true};
    for (int64_t first = 0; first < elements && (e.hides_nothing || e.is_causal); first += CHUNK) {
        float chunk[CHUNK];
        int64_t count = rcc_min(CHUNK, elements - first);
        rcc_constant_read_floats(table, first, 1, count, chunk);
        for (int64_t i = 0; i < count; i++) {
            double bias = !step->selects ? chunk[i] : (chunk[i] != 0) == step->true_attends ? 0 : step->fill;
            bool is_later = (first + i) % keys > (first + i) / keys % queries + keys - queries;
            e.hides_nothing &= bias == 0;
            e.is_causal &= is_later ? bias * step->scale <= HIDES : bias == 0;
            e.is_infinite &= bias == 0 || bias == -INFINITY;
        }
    }
    return e;
}

/* A selection drops the score, but a mask is added to it. The two agree if the fill absorbs the score. A
 * milder fill can be deepened until it does, unless it must still compare with another number. */
static bool deepen_fills(struct rcc_masks *masks)
{
    bool all_alike = true, any_mild = false;
    for (int i = 0; i < masks->count; i++) {
        const struct rcc_mask_step *step = &masks->steps[i];
        double fill = step->fill * step->scale;
        if (step->selects && !(fill <= HIDES))
            return false;
        any_mild |= step->selects && fill > ABSORBS;
        all_alike &= step->selects && fill == masks->steps[0].fill * masks->steps[0].scale;
    }
    for (int i = 0; any_mild && i < masks->count; i++)
        masks->steps[i] =
            (struct rcc_mask_step){masks->steps[i].value, true, masks->steps[i].true_attends, -FLT_MAX, 1};
    return !any_mild || all_alike;
}

/* Adding where(c, 0, -inf) is selecting by c. */
static void prefer_selection(const struct rcc_rewrite *r, struct rcc_mask_step *step)
{
    const struct rcc_node *node = unexpanded(step->value);
    double if_true, if_false;
    if (step->selects || node->op != RCC_OP_WHERE || !rcc_is_number(r, node->inputs[1], &if_true) ||
        !rcc_is_number(r, node->inputs[2], &if_false))
        return;
    if ((if_true == 0 && if_false == -INFINITY) || (if_true == -INFINITY && if_false == 0))
        *step = (struct rcc_mask_step){node->inputs[0], true, if_true == 0, -INFINITY, step->scale};
}

/* Decoders select by and(causal, is_real_token). As two steps, the constant half needs no table. */
static void split_conjunctions(const struct rcc_rewrite *r, struct rcc_masks *masks,
                               const struct rcc_shape *scores)
{
    for (int i = masks->count; i-- > 0 && masks->count < RCC_PATTERN_DEPTH;) {
        struct rcc_mask_step *step = &masks->steps[i];
        prefer_selection(r, step);
        const struct rcc_node *both = unexpanded(step->value);
        if (both->op != RCC_OP_AND || !step->true_attends || step->fill != -INFINITY)
            continue;
        struct rcc_mask_step first = *step, second = *step;
        first.value = both->inputs[0];
        second.value = both->inputs[1];
        if (!effect_of(r, &first, scores).is_causal && !effect_of(r, &second, scores).is_causal)
            continue;
        memmove(step + 1, step, (size_t)(masks->count++ - i) * sizeof *step);
        step[0] = first;
        step[1] = second;
    }
}

bool rcc_reduce_masks(const struct rcc_rewrite *r, struct rcc_masks *masks, const struct rcc_shape *scores)
{
    split_conjunctions(r, masks, scores);
    struct effect effects[RCC_PATTERN_DEPTH];
    int active = 0, kept = 0;
    for (int i = 0; i < masks->count; i++) {
        effects[i] = effect_of(r, &masks->steps[i], scores);
        active += !effects[i].hides_nothing;
    }
    /* If another mask hides all earlier keys, later ones that are only finitely hidden come back. So do those
     * that a later selection fills. */
    bool is_refilled = false;
    for (int i = 0; i < masks->count; i++) {
        if (effects[i].hides_nothing)
            continue;
        if (effects[i].is_causal && (active == 1 || (effects[i].is_infinite && !is_refilled))) {
            masks->causal = true;
            continue;
        }
        is_refilled |= masks->steps[i].selects && masks->steps[i].fill != -INFINITY;
        masks->steps[kept++] = masks->steps[i];
    }
    masks->count = kept;
    return deepen_fills(masks);
}

static struct rcc_node *number(struct rcc_rewrite *r, double value)
{
    return rcc_rewrite_constant(r, r->node, rcc_constant_scalar(&r->ctx->arena, RCC_F32, value));
}

static struct rcc_node *binary(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_rewrite_add(r, r->node, op, (struct rcc_node *[]){a, b}, 2, NULL);
}

/* `mask` is NULL before the first step. */
static struct rcc_node *apply_step(struct rcc_rewrite *r, struct rcc_node *mask,
                                   const struct rcc_mask_step *step)
{
    struct rcc_node *value = rcc_copy_of(r, unexpanded(step->value));
    if (step->selects) {
        struct rcc_node *shown = mask ? mask : number(r, 0), *hidden = number(r, step->fill * step->scale);
        struct rcc_node *inputs[] = {value, step->true_attends ? shown : hidden,
                                     step->true_attends ? hidden : shown};
        return rcc_rewrite_add(r, r->node, RCC_OP_WHERE, inputs, 3, NULL);
    }
    if (value->dtype != RCC_F32)
        value = rcc_rewrite_add(r, r->node, RCC_OP_CAST, &value, 1, &(struct rcc_attrs){.dtype = RCC_F32});
    if (step->scale != 1)
        value = binary(r, RCC_OP_MUL, value, number(r, step->scale));
    return mask ? binary(r, RCC_OP_ADD, mask, value) : value;
}

struct rcc_node *rcc_build_mask(struct rcc_rewrite *r, const struct rcc_masks *masks)
{
    const struct rcc_mask_step *only = masks->count == 1 ? masks->steps : NULL;
    if (only && (only->selects ? only->true_attends && only->fill == -INFINITY : only->scale == 1))
        return rcc_copy_of(r, unexpanded(only->value));
    struct rcc_node *mask = NULL;
    for (int i = masks->count; i-- > 0;)
        mask = apply_step(r, mask, &masks->steps[i]);
    return mask;
}
