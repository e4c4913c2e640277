#include "compiler/request.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ir/base/map.h"

/* The index of `value` among the words of `choices`, which ends with NULL; or -1 after reporting. */
static int choose(struct rcc_ctx *ctx, const char *name, const char *value, const char *const *choices)
{
    const char *list = choices[0];
    for (int i = 0; choices[i]; i++) {
        if (!strcasecmp(value, choices[i]))
            return i;
        if (i)
            list = rcc_format(&ctx->arena, "%s%s%s", list, choices[i + 1] ? ", " : " or ", choices[i]);
    }
    rcc_error(ctx, RCC_NOWHERE, "%s cannot be '%s': use %s", name, value, list);
    return -1;
}

static bool parse_dim(struct rcc_ctx *ctx, const char *text, struct rcc_dim_list *dim)
{
    const char *at = strrchr(text, '=');
    if (!at || at == text)
        return rcc_error(ctx, RCC_NOWHERE, "'%s' binds no dimension: write NAME=N, as in M=32 or M=1,32",
                         text);
    dim->name = rcc_strndup(&ctx->arena, text, (size_t)(at - text));
    while (*at && dim->values.count <= RCC_MAX_ENTRY_POINTS) {
        char *end;
        int64_t value = strtoll(at + 1, &end, 10);
        if (value < 1 || value > RCC_MAX_ELEMENTS || (*end && *end != ','))
            return rcc_error(ctx, RCC_NOWHERE,
                             "in '%s', each value must be a whole number from 1 to %" PRId64, text,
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
    return first && first != text && (last[1 + strspn(last + 1, "0123456789, +")] || !strcmp(first, "=0"));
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

static bool set_scheme(struct rcc_ctx *ctx, struct rcc_quantize_options *options, const char *text)
{
    char weights[3], activations[3], more;
    if (sscanf(text, "%*1[wW]%2[0-9]%*1[aA]%2[0-9]%c", weights, activations, &more) == 2 &&
        strcmp(weights, activations) != 0)
        return rcc_error(ctx, RCC_NOWHERE,
                         "quantize cannot be '%s': the hardware has no mixed-width matmul, so weights and "
                         "activations must be equally wide: use w8a8",
                         text);
    int choice = choose(ctx, "quantize", text, (const char *const[]){"none", "w8a8", NULL});
    if (choice >= 0)
        options->is_on = choice;
    return choice >= 0;
}

static bool add_samples(struct rcc_ctx *ctx, struct rcc_quantize_options *options, const char *text)
{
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

/* The decimal point is a full stop in whatever locale the caller of the library has set. */
static bool set_budget(struct rcc_ctx *ctx, struct rcc_quantize_options *options, const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;
    double budget = strtod_l(text, &end, plain);
    freelocale(plain);
    if (*end || !(budget > 0 && budget <= 1))
        return rcc_error(
            ctx, RCC_NOWHERE,
            "error-budget cannot be '%s': use a fraction above 0 and up to 1, such as 0.05 for 5%%", text);
    options->error_budget = budget;
    return true;
}

bool rcc_request_set(struct rcc_ctx *ctx, struct rcc_request *request, const char *name, const char *value)
{
    enum {
        CORES,
        TARGET,
        EVIDENCE,
        OPTIMISE,
        OVERFLOW,
        DIM,
        BIND,
        QUANTIZE,
        KEEP_FP16,
        CALIBRATE,
        ERROR_BUDGET,
        BOARD
    };
    static const char *const names[] = {"cores",        "target", "evidence", "optimise",  "overflow",
                                        "dim",          "bind",   "quantize", "keep-fp16", "calibrate",
                                        "error-budget", "board",  NULL};
    /* Each list is in the order of the numbers that it stands for. */
    static const char *const choices[][4] = {
        [CORES] = {"1", "2", "3"},
        [TARGET] = {"rknpu", "rocket", "any"},
        [EVIDENCE] = {"measured", "derived"},
        [OPTIMISE] = {"0", "1"},
        [OVERFLOW] = {"catch", "avoid"},
    };
    int option = choose(ctx, "an option's name", name, names);
    if (option == DIM)
        return (is_param_setting(value) ? set_param : set_dim)(ctx, request, value);
    if (option == BOARD) {
        request->options.board_file = rcc_format(&ctx->arena, "%s", value);
        return true;
    }
    if (option == BIND)
        return bind_input(ctx, request, value);
    struct rcc_quantize_options *quantize = &request->options.quantize;
    if (option == QUANTIZE)
        return set_scheme(ctx, quantize, value);
    if (option == CALIBRATE)
        return add_samples(ctx, quantize, value);
    if (option == ERROR_BUDGET)
        return set_budget(ctx, quantize, value);
    if (option == KEEP_FP16) {
        RCC_PUSH(&ctx->arena, &quantize->kept_names, rcc_format(&ctx->arena, "%s", value));
        return true;
    }
    int choice = option < 0 ? -1 : choose(ctx, name, value, choices[option]);
    if (choice < 0)
        return false;
    if (option == CORES)
        request->options.cores = 1 + choice;
    else if (option == TARGET)
        request->options.target = (enum rcc_target)(RCC_TARGET_RKNPU + choice);
    else if (option == EVIDENCE)
        request->options.evidence = (enum rcc_grade)(RCC_MEASURED + choice);
    else if (option == OVERFLOW)
        request->options.avoids_overflow = choice;
    else
        request->options.optimise = choice;
    return true;
}

/* Fills `dims` with combination number `index`, and returns its name. */
static const char *bind_dims(struct rcc_arena *arena, const struct rcc_request *request, size_t index,
                             struct rcc_dim *dims)
{
    const char *name = "";
    for (size_t i = request->dims.count; i-- > 0;) {
        const struct rcc_dim_list *list = &request->dims.items[i];
        size_t chosen = index % list->values.count;
        dims[i] = (struct rcc_dim){list->name, list->values.items[chosen], list->spellings.items[chosen]};
        index /= list->values.count;
        if (list->values.count > 1)
            name =
                rcc_format(arena, "%s=%" PRId64 "%s%s", dims[i].name, dims[i].value, *name ? "," : "", name);
    }
    return *name ? name : "main";
}

static struct rcc_graph *read_combination(struct rcc_ctx *ctx, const struct rcc_request *request,
                                          const char *path, size_t index, const char **out_name)
{
    struct rcc_dim *dims = RCC_NEW_ARRAY(&ctx->arena, struct rcc_dim, request->dims.count);
    *out_name = bind_dims(&ctx->arena, request, index, dims);
    struct rcc_bindings bindings = {dims,
                                    request->dims.count,
                                    request->bound_inputs.items,
                                    request->bound_inputs.count,
                                    request->params.items,
                                    request->params.count};
    return rcc_read_bound_graph(ctx, path, &bindings);
}

static void list_file(struct rcc_arena *arena, struct rcc_map *listed, struct rcc_graph *graph,
                      const char *path)
{
    if (!path || rcc_map_get(listed, path, strlen(path)))
        return;
    rcc_map_put(arena, listed, path, strlen(path), graph);
    RCC_PUSH(arena, &graph->files, path);
}

/* A dimension can choose the files that weights come from, so entry points need not read the same ones. */
static void list_all_files(struct rcc_arena *arena, const struct rcc_options *options,
                           struct rcc_graph *first, const struct rcc_named_graph *graphs, size_t count)
{
    struct rcc_map listed = {0};
    for (size_t f = 0; f < first->files.count; f++)
        rcc_map_put(arena, &listed, first->files.items[f], strlen(first->files.items[f]), first);
    for (size_t i = 1; i < count; i++)
        for (size_t f = 0; f < graphs[i].graph->files.count; f++)
            list_file(arena, &listed, first, graphs[i].graph->files.items[f]);
    for (size_t s = 0; s < options->quantize.samples.count; s++)
        list_file(arena, &listed, first, options->quantize.samples.items[s].path);
    list_file(arena, &listed, first, options->board_file);
}

struct rcc_named_graph *rcc_request_graphs(struct rcc_ctx *ctx, const struct rcc_request *request,
                                           const char *path, size_t *out_count)
{
    size_t count = 1;
    for (size_t i = 0; i < request->dims.count; i++)
        count *= request->dims.items[i].values.count;
    struct rcc_named_graph *graphs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_named_graph, count);
    /* The file is read again for each entry point, so it must stay as it is now. */
    if (count > 1 && !rcc_open_file(ctx, RCC_NOWHERE, path, &(struct rcc_extent){0}))
        return NULL;
    struct rcc_graph *first = NULL;
    for (size_t i = 0, nodes = 0; i < count; i++) {
        rcc_report(&ctx->progress, RCC_READING, i, count);
        struct rcc_graph *graph = read_combination(ctx, request, path, i, &graphs[i].name);
        if (!graph) {
            if (count > 1)
                rcc_note(ctx, RCC_NOWHERE, "while reading '%s' with %s", path, graphs[i].name);
            return NULL;
        }
        nodes += graph->nodes.count;
        if (nodes > RCC_MAX_NODES) {
            rcc_error(ctx, RCC_NOWHERE,
                      "the entry points together have more than %d nodes, which is the limit", RCC_MAX_NODES);
            rcc_hint(ctx, "give -D fewer sizes, and compile the others into another bundle");
            return NULL;
        }
        graphs[i].graph = graph;
        first = i ? first : graph;
    }
    if (first)
        list_all_files(&ctx->arena, &request->options, first, graphs, count);
    *out_count = count;
    return graphs;
}
