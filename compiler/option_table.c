#include "compiler/option_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compiler/image_option.h"

/* Turns "a|b|c" into "a, b or c". */
static const char *in_prose(struct rcc_arena *arena, const char *choices)
{
    const char *bar = strchr(choices, '|');
    return bar ? rcc_format(arena, "%.*s%s%s", (int)(bar - choices), choices,
                            strchr(bar + 1, '|') ? ", " : " or ", in_prose(arena, bar + 1))
               : choices;
}

int rcc_choose(struct rcc_ctx *ctx, const char *name, const char *value, const char *choices)
{
    int index = 0;
    for (const char *word = choices; *word; index++) {
        size_t length = strcspn(word, "|");
        if (!strncasecmp(value, word, length) && !value[length])
            return index;
        word += length + (word[length] == '|');
    }
    rcc_error(ctx, RCC_NOWHERE, "%s cannot be '%s': use %s", name, value, in_prose(&ctx->arena, choices));
    return -1;
}

/* Whether the text is two whole numbers with ".." between them. */
static bool is_range(const char *text)
{
    size_t first = strspn(text, "0123456789");
    const char *second = text + first + (strncmp(text + first, "..", 2) ? 0 : 2);
    return first && second > text + first && *second && !second[strspn(second, "0123456789")];
}

static bool parse_range(struct rcc_ctx *ctx, const char *text, const char *range, struct rcc_dim_list *dim)
{
    const char *last = strrchr(range, '.') + 1;
    int64_t most = strtoll(last, NULL, 10);
    dim->is_range = true;
    dim->least = strtoll(range, NULL, 10);
    RCC_PUSH(&ctx->arena, &dim->values, most);
    RCC_PUSH(&ctx->arena, &dim->spellings, NULL);
    return (most >= 1 && most >= dim->least && most <= RCC_MAX_ELEMENTS) ||
           rcc_error(ctx, RCC_NOWHERE, "in '%s', the range must rise, and end at a size from 1 to %" PRId64,
                     text, RCC_MAX_ELEMENTS);
}

static bool parse_dim(struct rcc_ctx *ctx, const char *text, struct rcc_dim_list *dim)
{
    const char *at = strrchr(text, '=');
    if (!at || at == text)
        return rcc_error(ctx, RCC_NOWHERE, "'%s' binds no dimension: write NAME=N, as in M=32 or M=1,32",
                         text);
    dim->name = rcc_strndup(&ctx->arena, text, (size_t)(at - text));
    if (is_range(at + 1))
        return parse_range(ctx, text, at + 1, dim);
    while (*at && dim->values.count <= RCC_MAX_ENTRY_POINTS) {
        char *end;
        int64_t value = strtoll(at + 1, &end, 10);
        if (end == at + 1 || value < 0 || value > RCC_MAX_ELEMENTS || (*end && *end != ','))
            return rcc_error(ctx, RCC_NOWHERE,
                             "in '%s', each value must be a whole number from 0 to %" PRId64, text,
                             RCC_MAX_ELEMENTS);
        for (size_t i = 0; i < dim->values.count; i++)
            if (dim->values.items[i] == value)
                return rcc_error(ctx, RCC_NOWHERE, "'%s' lists %" PRId64 " twice", text, value);
        RCC_PUSH(&ctx->arena, &dim->values, value);
        RCC_PUSH(&ctx->arena, &dim->spellings, rcc_strndup(&ctx->arena, at + 1, (size_t)(end - at - 1)));
        at = end;
    }
    return true;
}

static void forget_param(struct rcc_request *request, const char *name)
{
    for (size_t i = 0; i < request->params.count; i++)
        if (!strcmp(request->params.items[i].name, name))
            request->params.items[i] = request->params.items[--request->params.count];
}

/* Whether NAME=VALUE has a value that only a param could take. The graph decides whether it does. */
static bool is_param_setting(const char *text)
{
    const char *first = strchr(text, '='), *last = strrchr(text, '=');
    return first && first != text && !is_range(last + 1) && last[1 + strspn(last + 1, "0123456789, +")];
}

static bool set_param(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    size_t length = strcspn(text, "="), kept = 0;
    struct rcc_bound_param param = {rcc_strndup(&ctx->arena, text, length),
                                    rcc_format(&ctx->arena, "%s", text + length + 1)};
    forget_param(request, param.name);
    RCC_PUSH(&ctx->arena, &request->params, param);
    for (size_t i = 0; i < request->dims.count; i++)
        if (strcmp(request->dims.items[i].name, param.name) != 0)
            request->dims.items[kept++] = request->dims.items[i];
    request->dims.count = kept;
    return true;
}

static bool set_dim(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    struct rcc_dim_list dim = {0};
    if (!parse_dim(ctx, text, &dim))
        return false;
    struct rcc_dim_list *earlier = NULL;
    size_t entry_points = dim.values.count;
    for (size_t i = 0; i < request->dims.count; i++) {
        if (!strcmp(request->dims.items[i].name, dim.name))
            earlier = &request->dims.items[i];
        else
            entry_points *= request->dims.items[i].values.count;
    }
    if (entry_points > RCC_MAX_ENTRY_POINTS)
        return rcc_error(
            ctx, RCC_NOWHERE,
            "the values of '%s' make more than %d entry points, one for each combination: list fewer",
            dim.name, RCC_MAX_ENTRY_POINTS);
    forget_param(request, dim.name);
    if (earlier)
        *earlier = dim;
    else
        RCC_PUSH(&ctx->arena, &request->dims, dim);
    return true;
}

static bool set_dim_or_param(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    return (is_param_setting(text) ? set_param : set_dim)(ctx, request, text);
}

/* A lone length gets shorter ones below it, and a first step one of its own. */
static bool keep_state(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    enum { SHORTEST = 128, GROWTH = 4 };
    struct rcc_dim_list given = {0};
    size_t errors = ctx->error_count, diagnostics = ctx->diagnostics.count;
    bool is_sound = !is_range(text) && !strchr(text, '=') &&
                    parse_dim(ctx, rcc_format(&ctx->arena, "state=%s", text), &given);
    ctx->error_count = errors;
    ctx->diagnostics.count = diagnostics;
    int64_t capacity = 0;
    for (size_t i = 0; i < given.values.count; i++) {
        is_sound = is_sound && given.values.items[i] > capacity && given.values.items[i] <= INT32_MAX;
        capacity = given.values.items[i];
    }
    if (!is_sound)
        return rcc_error(ctx, RCC_NOWHERE,
                         "state cannot be '%s': give the most tokens in a text, as in 448, or rising "
                         "lengths, as in 128,448",
                         text);
    const char *lengths = RCC_STATE_DIM "=0";
    for (int64_t length = SHORTEST; given.values.count == 1 && 2 * length <= capacity; length *= GROWTH)
        lengths = rcc_format(&ctx->arena, "%s,%" PRId64, lengths, length);
    if (!set_dim(ctx, request, rcc_format(&ctx->arena, "%s,%s", lengths, text)))
        return false;
    request->has_state = true;
    return true;
}

bool rcc_split_named_file(struct rcc_arena *arena, const char *text, const char **out_name,
                          const char **out_path)
{
    char *name = rcc_alloc(arena, strlen(text) + 1, 1);
    *out_name = name;
    while (*text && *text != '=') {
        text += !strncmp(text, "\\=", 2);
        *name++ = *text++;
    }
    *out_path = rcc_format(arena, "%s", *text ? text + 1 : "");
    return **out_name && **out_path;
}

static bool bind_input(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    struct rcc_bound_input input;
    if (!rcc_split_named_file(&ctx->arena, text, &input.name, &input.path))
        return rcc_error(ctx, RCC_NOWHERE, "'%s' binds no input: write NAME=FILE, as in shape=shape.npy",
                         text);
    for (size_t i = 0; i < request->bound_inputs.count; i++) {
        if (!strcmp(request->bound_inputs.items[i].name, input.name)) {
            request->bound_inputs.items[i] = input;
            return true;
        }
    }
    RCC_PUSH(&ctx->arena, &request->bound_inputs, input);
    return true;
}

static bool set_board(struct rcc_ctx *ctx, struct rcc_request *request, const char *path)
{
    request->options.board_file = rcc_format(&ctx->arena, "%s", path);
    return true;
}

static bool refuse_mixed_widths(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    (void)request;
    char weights[3], activations[3], more;
    if (sscanf(text, "%*1[wW]%2[0-9]%*1[aA]%2[0-9]%c", weights, activations, &more) == 2 &&
        strcmp(weights, activations) != 0)
        return rcc_error(ctx, RCC_NOWHERE,
                         "quantize cannot be '%s': the hardware has no mixed-width matmul, so weights and "
                         "activations must be equally wide: use w8a8",
                         text);
    return true;
}

static bool keep_in_fp16(struct rcc_ctx *ctx, struct rcc_request *request, const char *glob)
{
    RCC_PUSH(&ctx->arena, &request->options.quantize.kept_names, rcc_format(&ctx->arena, "%s", glob));
    return true;
}

static bool add_samples(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    struct rcc_quantize_options *options = &request->options.quantize;
    struct rcc_sample_file file;
    if (!rcc_split_named_file(&ctx->arena, text, &file.input, &file.path))
        return rcc_error(ctx, RCC_NOWHERE, "'%s' gives no samples: write NAME=FILE, as in x=samples.npy",
                         text);
    for (size_t i = 0; i < options->samples.count; i++) {
        if (!strcmp(options->samples.items[i].input, file.input)) {
            options->samples.items[i] = file;
            return true;
        }
    }
    RCC_PUSH(&ctx->arena, &options->samples, file);
    return true;
}

static bool set_budget(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    char *end;
    double budget = rcc_plain_number(text, &end);
    if (*end || !(budget > 0 && budget <= 1))
        return rcc_error(
            ctx, RCC_NOWHERE,
            "error-budget cannot be '%s': use a fraction above 0 and up to 1, such as 0.05 for 5%%", text);
    request->options.quantize.error_budget = budget;
    return true;
}

static void choose_cores(struct rcc_options *options, int choice)
{
    options->cores = 1 + choice;
}

static void choose_target(struct rcc_options *options, int choice)
{
    options->target = (enum rcc_target)(RCC_TARGET_RKNPU + choice);
}

static void choose_evidence(struct rcc_options *options, int choice)
{
    options->evidence = (enum rcc_grade)(RCC_MEASURED + choice);
}

static void choose_overflow(struct rcc_options *options, int choice)
{
    options->avoids_overflow = choice;
}

static void choose_optimise(struct rcc_options *options, int choice)
{
    options->optimise = choice;
}

static void choose_scheme(struct rcc_options *options, int choice)
{
    options->quantize.scheme = (enum rcc_scheme)choice;
}

static void choose_fit(struct rcc_options *options, int choice)
{
    options->fit = (enum rcc_fit)choice;
}

const struct rcc_option rcc_option_table[] = {
    {"dim", 'D', "NAME=VALUE", .take = set_dim_or_param,
     .help = "bind a dimension to N, to a range LEAST..MOST, or to a list N,N..,\n"
             "which makes an entry point for each value.\n"
             "Or set a param of the graph, such as a checkpoint's folder"},
    {"bind", 0, "NAME=FILE", .take = bind_input,
     .help = "make an ONNX model's input a constant, from a .npy or .pb file"},
    {"state", 0, "N[,N..]", .take = keep_state,
     .help = "keep an ONNX decoder's past on the device, for up to N tokens.\n"
             "A run then takes 'position' in place of past and present"},
    {"image", 0, "NAME[:mean=R,G,B][:std=R,G,B][:bgr]", .take = rcc_request_add_image,
     .help = "take the float input [N, C, H, W] as u8[N, H, W, C] in RGB order,\n"
             "and give the graph (pixel / 255 - mean) / std"},
    {"fit", 0, RCC_FIT_CHOICES, .choose = choose_fit,
     .help = "how a picture of another size is fitted (stretch)"},
    {"cores", 0, "1|2|3", .choose = choose_cores, .help = "NPU cores to use (3)"},
    {"target", 0, "rknpu|rocket|any", .choose = choose_target, .help = "the drivers that must run it (any)"},
    {"evidence", 0, "measured|derived", .choose = choose_evidence,
     .help = "derived also allows recipes that no board has run (measured)"},
    {"board", 0, "FILE", .take = set_board, .help = "take the recipes and costs that 'regcc selftest' found"},
    {"overflow", 0, "catch|avoid", .choose = choose_overflow,
     .help = "avoid keeps in fp32 what a run would have to check (catch)"},
    {"optimise", 'O', "0|1", .choose = choose_optimise, .help = "-O0 is no fusion, reuse or chaining (1)"},
    {"quantize", 0, "none|w8a8|int8", .take = refuse_mixed_widths, .choose = choose_scheme,
     .help = "w8a8 multiplies by constant weights in int8. int8 also keeps values\n"
             "in int8 between layers, and needs --calibrate (none)"},
    {"keep-fp16", 0, "GLOB", .take = keep_in_fp16,
     .help = "but not in the layers whose node or weights have such a name"},
    {"calibrate", 0, "NAME=FILE|FOLDER", .take = add_samples,
     .help = "samples of an input: a .npy file, or a folder of those or of pictures"},
    {"error-budget", 0, "X", .take = set_budget,
     .help = "the relative error above which layers stay in fp16:\n"
             "a layer's for w8a8 (0.05), and an output's for int8 (0.14)"},
    {0}};

bool rcc_request_set(struct rcc_ctx *ctx, struct rcc_request *request, const char *name, const char *value)
{
    const char *names = rcc_option_table[0].name;
    for (const struct rcc_option *option = rcc_option_table + 1; option->name; option++)
        names = rcc_format(&ctx->arena, "%s|%s", names, option->name);
    int row = rcc_choose(ctx, "an option's name", name, names);
    if (row < 0)
        return false;
    const struct rcc_option *option = &rcc_option_table[row];
    if (option->take && !option->take(ctx, request, value))
        return false;
    if (!option->choose)
        return true;
    int choice = rcc_choose(ctx, name, value, option->value);
    if (choice >= 0)
        option->choose(&request->options, choice);
    return choice >= 0;
}
