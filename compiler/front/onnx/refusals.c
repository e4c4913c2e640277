/* Joins the errors that give one reason for one op. */
#include "compiler/front/onnx/refusals.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/model.h"

enum { SETS_SHOWN = 3, ATTRIBUTES_SHOWN = 12, ITEMS_SHOWN = 8, LETTERS_SHOWN = 40 };

#define ATTRIBUTE(type) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type

/* One conversion of a node. */
struct attempt {
    struct rcc_onnx_verdict *verdict;
    enum rcc_onnx_guess guess;
};

struct attribute_set {
    const char *text;
    size_t nodes;
};

struct group {
    size_t diagnostic; /* the index of its first */
    size_t count;
    bool has_attributes, is_sure;
    struct rcc_map members;
    struct attribute_set sets[SETS_SHOWN];
    size_t nodes_with_other_sets;
};

void rcc_onnx_note_verdict(const struct rcc_onnx_op *op)
{
    struct rcc_arena *arena = &op->ctx->arena;
    struct rcc_onnx_verdicts *verdicts = &op->state->model->verdicts;
    const Onnx__NodeProto *proto = op->state->proto;
    uintptr_t address = (uintptr_t)proto;
    struct rcc_onnx_verdict *verdict = rcc_map_get(&verdicts->by_proto, &address, sizeof address);
    if (!verdict) {
        const char *domain = rcc_onnx_text(proto->domain);
        bool is_standard = !*domain || !strcmp(domain, "ai.onnx");
        verdict = RCC_NEW(arena, struct rcc_onnx_verdict);
        verdict->proto = proto;
        verdict->op = is_standard ? op->type : rcc_format(arena, "%s.%s", domain, op->type);
        rcc_map_put(arena, &verdicts->by_proto, &address, sizeof address, verdict);
        RCC_PUSH(arena, &verdicts->nodes, verdict);
    }
    if (!op->failed)
        return;
    verdict->has_failed = true;
    struct attempt attempt = {verdict, op->state->guess};
    rcc_map_put(arena, &verdicts->by_place, &op->loc.where, sizeof op->loc.where,
                rcc_copy(arena, &attempt, 1, sizeof attempt));
}

static bool equals(const char *text, size_t length, const void *other, size_t other_length)
{
    return length == other_length && (!length || !memcmp(text, other, length));
}

/* Whether a quoted text is part of the reason, as the name of a tensor is not. */
static bool names_a_setting(const Onnx__NodeProto *node, const char *text, size_t length)
{
    for (size_t i = 0; node && i < node->n_attribute; i++) {
        const Onnx__AttributeProto *attr = node->attribute[i];
        const char *name = rcc_onnx_text(attr->name);
        if (equals(text, length, name, strlen(name)) || equals(text, length, attr->s.data, attr->s.len))
            return true;
    }
    return false;
}

/* NULL unless a quoted text starts at `at`. An apostrophe inside a word is no quote. */
static const char *closing_quote(const char *message, const char *at)
{
    if (*at != '\'' || (at > message && at[-1] != ' '))
        return NULL;
    do
        at = strchr(at + 1, '\'');
    while (at && isalnum((unsigned char)at[1]));
    return at;
}

/* A message without its names of tensors, its shapes and its numbers. */
struct reason {
    const char *text;
    bool had_tensors, had_numbers;
};

static struct reason reason_in(struct rcc_arena *arena, const Onnx__NodeProto *node, const char *message)
{
    char *end = rcc_alloc(arena, strlen(message) + 1, 1);
    struct reason reason = {.text = end};
    for (const char *at = message; *at;) {
        const char *quote = closing_quote(message, at);
        if (quote) {
            if (names_a_setting(node, at + 1, (size_t)(quote - at - 1)))
                end = mempcpy(end, at, (size_t)(quote - at));
            else
                reason.had_tensors = true;
            at = quote + 1;
        } else if (*at == '[' || (isdigit((unsigned char)*at) && at > message && strchr(" -", at[-1]))) {
            reason.had_numbers = true;
            at += *at == '[' ? strcspn(at, "]") : strspn(at, "0123456789");
        } else {
            *end++ = *at++;
        }
    }
    return reason;
}

static const char *quoted(struct rcc_arena *arena, ProtobufCBinaryData text)
{
    return rcc_format(arena, "'%.*s%s'", text.len > LETTERS_SHOWN ? LETTERS_SHOWN : (int)text.len,
                      text.len ? (const char *)text.data : "", text.len > LETTERS_SHOWN ? ".." : "");
}

static const char *list_text(struct rcc_arena *arena, const Onnx__AttributeProto *attr)
{
    size_t count = attr->n_ints ? attr->n_ints : attr->n_floats ? attr->n_floats : attr->n_strings;
    const char *text = "";
    for (size_t i = 0; i < count && i < ITEMS_SHOWN; i++) {
        const char *item = attr->n_ints     ? rcc_format(arena, "%" PRId64, attr->ints[i])
                           : attr->n_floats ? rcc_format(arena, "%g", attr->floats[i])
                                            : quoted(arena, attr->strings[i]);
        text = rcc_format(arena, "%s%s%s", text, i ? ", " : "", item);
    }
    return rcc_format(arena, "[%s%s]", text, count > ITEMS_SHOWN ? ", .." : "");
}

static const char *value_text(struct rcc_arena *arena, const Onnx__AttributeProto *attr)
{
    switch (attr->type) {
    case ATTRIBUTE(INT):
        return rcc_format(arena, "%" PRId64, attr->i);
    case ATTRIBUTE(FLOAT):
        return rcc_format(arena, "%g", attr->f);
    case ATTRIBUTE(STRING):
        return quoted(arena, attr->s);
    case ATTRIBUTE(INTS):
    case ATTRIBUTE(FLOATS):
    case ATTRIBUTE(STRINGS):
        return list_text(arena, attr);
    default:
        return "..";
    }
}

static void count_attributes(struct rcc_arena *arena, struct group *group, const Onnx__NodeProto *node)
{
    const char *text = node->n_attribute ? "" : "no attributes";
    for (size_t i = 0; i < node->n_attribute && i < ATTRIBUTES_SHOWN; i++)
        text = rcc_format(arena, "%s%s%s=%s", text, i ? ", " : "", rcc_onnx_text(node->attribute[i]->name),
                          value_text(arena, node->attribute[i]));
    for (struct attribute_set *set = group->sets; set < group->sets + SETS_SHOWN; set++) {
        if (!set->text || !strcmp(set->text, text)) {
            *set = (struct attribute_set){text, set->nodes + 1};
            group->has_attributes = group->has_attributes || node->n_attribute;
            return;
        }
    }
    group->nodes_with_other_sets++;
}

static const char *attributes_text(struct rcc_arena *arena, const struct group *group)
{
    if (!group->sets[1].text)
        return rcc_format(arena, "with %s", group->sets[0].text);
    const char *text = "";
    for (const struct attribute_set *set = group->sets; set < group->sets + SETS_SHOWN && set->text; set++)
        text = rcc_format(arena, "%s%s%zu with %s", text, *text ? "; " : "", set->nodes, set->text);
    size_t others = group->nodes_with_other_sets;
    return others ? rcc_format(arena, "%s; %zu with others", text, others) : text;
}

static void describe_group(struct rcc_ctx *ctx, const struct group *group)
{
    struct rcc_arena *arena = &ctx->arena;
    struct rcc_diagnostic *first = &ctx->diagnostics.items[group->diagnostic];
    if (!group->is_sure)
        first->message = rcc_format(arena, "%s, going by a guess at its operands' types", first->message);
    if (group->has_attributes)
        first->message = rcc_format(arena, "%s (%s)", first->message, attributes_text(arena, group));
    if (group->count > 1 && first->loc.where)
        first->loc.where = rcc_format(arena, "%s and %zu more", first->loc.where, group->count - 1);
    else if (group->count > 1)
        first->message = rcc_format(arena, "%s (and %zu more like it)", first->message, group->count - 1);
}

static void sum_up(struct rcc_onnx_model *model)
{
    size_t refused = 0, unchecked = 0, nodes = model->verdicts.nodes.count;
    for (size_t i = 0; i < nodes; i++) {
        const struct rcc_onnx_verdict *verdict = model->verdicts.nodes.items[i];
        refused += verdict->is_refused;
        unchecked += verdict->has_failed && !verdict->is_refused;
    }
    if (!refused)
        return;
    rcc_note(model->ctx, model->file, "%zu of %zu node%s %s refused%s", refused, nodes, nodes == 1 ? "" : "s",
             refused == 1 ? "is" : "are",
             unchecked ? rcc_format(&model->ctx->arena, ", and %zu more could not be checked", unchecked)
                       : "");
    rcc_hint(model->ctx, "export the model with other ops, or cut it around those nodes with "
                         "onnx.utils.extract_model and compute them in your program");
}

struct grouping {
    struct rcc_onnx_model *model;
    struct rcc_map by_reason;
    RCC_VEC(struct group *) groups;
};

/* Whether the error opens a group, and so stays, at the index `place`. */
static bool join_group(struct grouping *g, const struct rcc_diagnostic *error, size_t place)
{
    struct rcc_arena *arena = &g->model->ctx->arena;
    const struct attempt *attempt =
        rcc_map_get(&g->model->verdicts.by_place, &error->loc.where, sizeof error->loc.where);
    const Onnx__NodeProto *node = attempt ? attempt->verdict->proto : NULL;
    enum rcc_onnx_guess guess = attempt ? attempt->guess : RCC_ONNX_SURE;
    struct reason reason = reason_in(arena, node, error->message);
    const char *key = rcc_format(arena, "%s %s", attempt ? attempt->verdict->op : "", reason.text);
    struct group *group = rcc_map_get(&g->by_reason, key, strlen(key));
    /* Numbers may be guessed sizes. A guessed tensor is blamed only for what a real one was. */
    if ((guess != RCC_ONNX_SURE && reason.had_numbers) ||
        (guess == RCC_ONNX_GUESSED_TYPE && reason.had_tensors && !group))
        return false;
    bool is_new = !group;
    if (is_new) {
        group = RCC_NEW(arena, struct group);
        group->diagnostic = place;
        rcc_map_put(arena, &g->by_reason, key, strlen(key), group);
        RCC_PUSH(arena, &g->groups, group);
    }
    group->is_sure = group->is_sure || guess != RCC_ONNX_GUESSED_TYPE;
    uintptr_t address = (uintptr_t)node;
    if (node && rcc_map_get(&group->members, &address, sizeof address))
        return false;
    group->count++;
    if (node) {
        rcc_map_put(arena, &group->members, &address, sizeof address, group);
        attempt->verdict->is_refused = true;
        count_attributes(arena, group, node);
    }
    return is_new;
}

void rcc_onnx_group_refusals(struct rcc_onnx_model *model, size_t first)
{
    struct rcc_ctx *ctx = model->ctx;
    struct grouping grouping = {.model = model};
    size_t kept = first;
    for (size_t i = first; i < ctx->diagnostics.count; i++) {
        struct rcc_diagnostic diagnostic = ctx->diagnostics.items[i];
        if (diagnostic.severity != RCC_ERROR || join_group(&grouping, &diagnostic, kept))
            ctx->diagnostics.items[kept++] = diagnostic;
        else
            ctx->error_count--;
    }
    ctx->diagnostics.count = kept;
    for (size_t i = 0; i < grouping.groups.count; i++)
        describe_group(ctx, grouping.groups.items[i]);
    sum_up(model);
}
