#include "compiler/board.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "compiler/cost/cost_fit.h"
#include "compiler/files/text_file.h"

enum { FORMAT = 1, MAX_BYTES = 1 << 20 };

const char *const rcc_verdict_names[RCC_VERDICT_COUNT] = {"untested", "passed", "failed", "running", "hung"};

const char *const rcc_assumption_names[RCC_ASSUMPTION_COUNT] = {[RCC_ASSUMED_SUMS] = "nan-sums",
                                                                [RCC_ASSUMED_DEPTHWISE] = "nan-depthwise",
                                                                [RCC_ASSUMED_RELU] = "nan-relu",
                                                                [RCC_ASSUMED_ADD_RELU] = "nan-add-relu",
                                                                [RCC_ASSUMED_ARITHMETIC] = "nan-arithmetic",
                                                                [RCC_ASSUMED_MAX] = "nan-max"};

const char *rcc_board_driver_name(enum rcc_target driver)
{
    return driver == RCC_TARGET_RKNPU ? "rknpu" : driver == RCC_TARGET_ROCKET ? "rocket" : "sim";
}

uint64_t rcc_board_recipes(const struct rcc_board *board, enum rcc_board_verdict verdict)
{
    uint64_t recipes = 0;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        recipes |= (uint64_t)(board->verdicts[i] == verdict) << i;
    return recipes;
}

const char *rcc_board_broken_assumption(const struct rcc_board *board)
{
    for (int i = RCC_NO_ASSUMPTION + 1; i < RCC_ASSUMPTION_COUNT; i++)
        if (board->assumptions[i] > RCC_PASSED)
            return rcc_assumption_names[i];
    return NULL;
}

struct reader {
    struct rcc_ctx *ctx;
    struct rcc_loc loc;
    struct rcc_board *board;
};

static bool read_verdict(const struct reader *r, const char *kind, const char *name, const char *text,
                         enum rcc_board_verdict *out_verdict)
{
    for (int i = 0; text && i < RCC_VERDICT_COUNT; i++)
        if (!strcasecmp(text, rcc_verdict_names[i])) {
            *out_verdict = (enum rcc_board_verdict)i;
            return true;
        }
    return rcc_error(r->ctx, r->loc, "the %s '%s' must be untested, passed, failed, running or hung", kind,
                     name);
}

/* Skipping a misspelt name would put a failed recipe back in use. */
static bool refuse_name(const struct reader *r, const char *kind, const char *name)
{
    rcc_error(r->ctx, r->loc, "there is no %s '%s'", kind, name);
    return rcc_hint(r->ctx, "remove the file, and run this version of 'regcc selftest'");
}

static bool read_recipe(const struct reader *r, const char *name, const json_t *verdict)
{
    for (int i = RCC_RECIPE_UNKNOWN + 1; i < RCC_RECIPE_COUNT; i++)
        if (!strcasecmp(name, rcc_recipes[i].name))
            return read_verdict(r, "recipe", name, json_string_value(verdict), &r->board->verdicts[i]);
    return refuse_name(r, "recipe", name);
}

static bool read_assumption(const struct reader *r, const char *name, const json_t *verdict)
{
    for (int i = RCC_NO_ASSUMPTION + 1; i < RCC_ASSUMPTION_COUNT; i++)
        if (!strcasecmp(name, rcc_assumption_names[i]))
            return read_verdict(r, "assumption", name, json_string_value(verdict), &r->board->assumptions[i]);
    return refuse_name(r, "assumption", name);
}

static bool read_assumptions(const struct reader *r, json_t *json)
{
    if (json && !json_is_object(json))
        return rcc_error(r->ctx, r->loc, "\"assumptions\" must be an object with a verdict for each name");
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        if (!read_assumption(r, json_object_iter_key(at), json_object_iter_value(at)))
            return false;
    return true;
}

static bool read_cost(const struct reader *r, const char *name, const json_t *number,
                      struct rcc_machine *costs)
{
    for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++) {
        const struct rcc_cost_constant *constant = &rcc_cost_constants[i];
        if (strcasecmp(name, constant->name) != 0)
            continue;
        double value = json_number_value(number);
        rcc_set_cost_constant(costs, i, value);
        return (value >= constant->low && value <= constant->high) ||
               rcc_error(r->ctx, r->loc, "the cost '%s' must be a number from %g to %g", name, constant->low,
                         constant->high);
    }
    return refuse_name(r, "cost", name);
}

static bool read_costs(const struct reader *r, json_t *json)
{
    if (!json_is_object(json))
        return rcc_error(r->ctx, r->loc,
                         "\"costs\" must be an object with a number for each constant's name");
    if (r->board->driver == RCC_TARGET_ANY && !r->board->is_simulated)
        return rcc_error(r->ctx, r->loc, "\"costs\" needs a \"driver\" of rknpu or rocket");
    struct rcc_machine *costs = RCC_NEW(&r->ctx->arena, struct rcc_machine);
    *costs = rcc_machine_for(r->board->driver);
    r->board->costs = costs;
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        if (!read_cost(r, json_object_iter_key(at), json_object_iter_value(at), costs))
            return false;
    return true;
}

static bool read_json(const struct reader *r, json_t *json)
{
    json_error_t error;
    json_t *recipes, *costs = NULL;
    const char *driver = "", *workload = NULL, *verdict = NULL;
    int is_simulated;
    double format = json_number_value(json_object_get(json, "regcc_board"));
    if (format == 0)
        return rcc_error(r->ctx, r->loc,
                         "this is not a board file from 'regcc selftest': it has no number \"regcc_board\"");
    if (format != FORMAT)
        return rcc_error(r->ctx, r->loc, "this board file has format %g, and this regcc reads %d", format,
                         FORMAT);
    if (json_unpack_ex(json, &error, 0, "{s:b, s:o, s?s, s?o, s?{s:s, s:s}}", "simulated", &is_simulated,
                       "recipes", &recipes, "driver", &driver, "costs", &costs, "last_workload", "name",
                       &workload, "verdict", &verdict) != 0) {
        rcc_error(r->ctx, r->loc, "this board file is damaged: %s", error.text);
        return rcc_hint(r->ctx, "\"simulated\" is true or false; \"driver\" is text, as are the \"name\" and "
                                "\"verdict\" of \"last_workload\"");
    }
    if (!json_is_object(recipes))
        return rcc_error(r->ctx, r->loc,
                         "\"recipes\" must be an object with a verdict for each recipe's name");
    *r->board = (struct rcc_board){
        .driver = !strcasecmp(driver, "rknpu")    ? RCC_TARGET_RKNPU
                  : !strcasecmp(driver, "rocket") ? RCC_TARGET_ROCKET
                                                  : RCC_TARGET_ANY,
        .is_simulated = is_simulated,
        .last_workload = workload ? rcc_format(&r->ctx->arena, "%s", workload) : NULL,
    };
    for (void *at = json_object_iter(recipes); at; at = json_object_iter_next(recipes, at))
        if (!read_recipe(r, json_object_iter_key(at), json_object_iter_value(at)))
            return false;
    return (!workload || read_verdict(r, "workload", workload, verdict, &r->board->workload_verdict)) &&
           read_assumptions(r, json_object_get(json, "assumptions")) && (!costs || read_costs(r, costs));
}

bool rcc_board_read(struct rcc_ctx *ctx, const char *path, struct rcc_board *out_board)
{
    struct rcc_loc loc = rcc_file_loc(ctx, path);
    struct rcc_bytes bytes;
    if (!rcc_read_file(ctx, RCC_NOWHERE, path, &bytes))
        return false;
    if (bytes.size > MAX_BYTES)
        return rcc_error(ctx, loc, "this is not a board file: it is larger than 1 MiB");
    json_error_t error;
    json_t *json = rcc_load_json(&ctx->arena, bytes, &error);
    if (!json)
        return rcc_error(ctx, loc, "this is not a board file in UTF-8 JSON: line %d: %s", error.line,
                         error.text);
    return read_json(&(struct reader){ctx, loc, out_board}, json);
}

/* A rename lasts through a power cut only once its folder is synced. */
static bool sync_folder(struct rcc_ctx *ctx, const char *path)
{
    int folder = open(rcc_path_beside(&ctx->arena, path, "."), O_RDONLY | O_CLOEXEC);
    bool ok = (folder >= 0 && fsync(folder) == 0) ||
              rcc_error(ctx, RCC_NOWHERE, "cannot sync the folder of '%s': %s", path, strerror(errno));
    if (folder >= 0)
        close(folder);
    return ok;
}

static json_t *board_json(const struct rcc_board *board)
{
    json_t *recipes = json_object(), *times = json_object(), *costs = board->costs ? json_object() : NULL;
    for (int i = RCC_RECIPE_UNKNOWN + 1; i < RCC_RECIPE_COUNT; i++)
        json_object_set_new(recipes, rcc_recipes[i].name, json_string(rcc_verdict_names[board->verdicts[i]]));
    json_t *assumptions = json_object();
    for (int i = RCC_NO_ASSUMPTION + 1; i < RCC_ASSUMPTION_COUNT; i++)
        json_object_set_new(assumptions, rcc_assumption_names[i],
                            json_string(rcc_verdict_names[board->assumptions[i]]));
    for (size_t i = 0; i < board->times.count; i++)
        json_object_set_new(times, board->times.items[i].name, json_real(board->times.items[i].us));
    for (int i = 0; costs && i < RCC_COST_CONSTANT_COUNT; i++)
        json_object_set_new(costs, rcc_cost_constants[i].name, json_real(rcc_cost_constant(board->costs, i)));
    json_t *workload = board->last_workload ? json_pack("{s:s, s:s}", "name", board->last_workload, "verdict",
                                                        rcc_verdict_names[board->workload_verdict])
                                            : NULL;
    return json_pack("{s:i, s:s, s:s, s:s, s:b, s:o, s:o, s:o*, s:o*, s:o}", "regcc_board", FORMAT, "soc",
                     board->soc, "driver", rcc_board_driver_name(board->driver), "driver_version",
                     board->driver_version, "simulated", board->is_simulated, "recipes", recipes,
                     "assumptions", assumptions, "last_workload", workload, "costs", costs, "times_us",
                     times);
}

bool rcc_board_write(struct rcc_ctx *ctx, const char *path, const struct rcc_board *board)
{
    struct rcc_output *output = rcc_output_open(ctx, path);
    if (!output)
        return false;
    json_t *json = board_json(board);
    bool ok = json_dumpf(json, output->stream, JSON_INDENT(2) | JSON_REAL_PRECISION(7)) == 0 &&
              fputc('\n', output->stream) != EOF && fflush(output->stream) == 0 &&
              fsync(fileno(output->stream)) == 0;
    if (!ok)
        rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", path, strerror(errno));
    json_decref(json);
    return ok && rcc_output_commit(ctx, output) && sync_folder(ctx, output->final_path);
}

static void take_costs(struct rcc_ctx *ctx, struct rcc_loc loc, const struct rcc_board *board,
                       struct rcc_options *options)
{
    if (board->is_simulated)
        rcc_note(ctx, loc, "its costs are left out, as they time the simulator and not an NPU");
    else if (!(options->target & board->driver))
        rcc_warning(ctx, loc, "its costs are left out, as they are for %s and the target is %s",
                    rcc_board_driver_name(board->driver), rcc_board_driver_name(options->target));
    else
        options->costs = board->costs;
}

bool rcc_board_apply(struct rcc_ctx *ctx, struct rcc_options *options)
{
    /* Each of these stands for too many programs for one pass to vouch for. */
    const uint64_t broad = RCC_RECIPE_BIT(OTHER_FORMS) | RCC_RECIPE_BIT(OVERSIZE) |
                           RCC_RECIPE_BIT(MIXED_CHAIN) | RCC_RECIPE_BIT(OTHER_WINDOW) |
                           RCC_RECIPE_BIT(I8_OTHER_WINDOW);
    struct rcc_board board;
    if (!rcc_board_read(ctx, options->board_file, &board))
        return false;
    /* A pass on the simulator is no evidence about silicon. */
    options->proven_recipes = board.is_simulated ? 0 : rcc_board_recipes(&board, RCC_PASSED) & ~broad;
    options->refused_recipes = rcc_board_recipes(&board, RCC_FAILED) |
                               rcc_board_recipes(&board, RCC_RUNNING) | rcc_board_recipes(&board, RCC_HUNG);
    struct rcc_loc loc = rcc_file_loc(ctx, options->board_file);
    if (board.last_workload && board.workload_verdict > RCC_PASSED) {
        rcc_warning(ctx, loc, "the workload '%s' did not pass on this board, though each of its recipes did",
                    board.last_workload);
        rcc_hint(ctx, "try your graph there with 'regcc check'; --cores 1 and -O0 ask less of a board");
    }
    const char *broken = rcc_board_broken_assumption(&board);
    if (broken && !options->avoids_overflow) {
        rcc_note(ctx, loc, "'%s' did not pass, so this board could hide an overflow; using --overflow avoid",
                 broken);
        options->avoids_overflow = true;
    }
    if (board.costs)
        take_costs(ctx, loc, &board, options);
    return true;
}
