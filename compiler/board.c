#include "compiler/board.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "ir/base/file.h"

enum { FORMAT = 1, MAX_BYTES = 1 << 20 };

const char *const rcc_verdict_names[RCC_VERDICT_COUNT] = {"untested", "passed", "failed", "running", "hung"};

uint64_t rcc_board_recipes(const struct rcc_board *board, enum rcc_verdict verdict)
{
    uint64_t recipes = 0;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        recipes |= (uint64_t)(board->verdicts[i] == verdict) << i;
    return recipes;
}

static bool read_verdict(struct rcc_ctx *ctx, struct rcc_loc loc, const char *name, const char *text,
                         struct rcc_board *board)
{
    int recipe = RCC_RECIPE_UNKNOWN + 1, verdict = 0;
    while (recipe < RCC_RECIPE_COUNT && strcasecmp(name, rcc_recipes[recipe].name) != 0)
        recipe++;
    while (text && verdict < RCC_VERDICT_COUNT && strcasecmp(text, rcc_verdict_names[verdict]) != 0)
        verdict++;
    /* Skipping a misspelt name would put a failed recipe back in use. */
    if (recipe == RCC_RECIPE_COUNT)
        return rcc_error(ctx, loc, "there is no recipe '%s'", name) ||
               rcc_hint(ctx, "remove the file, and run this version of 'regcc selftest'");
    if (!text || verdict == RCC_VERDICT_COUNT)
        return rcc_error(ctx, loc, "the recipe '%s' must be untested, passed, failed, running or hung", name);
    board->verdicts[recipe] = (enum rcc_verdict)verdict;
    return true;
}

static bool read_json(struct rcc_ctx *ctx, struct rcc_loc loc, json_t *json, struct rcc_board *board)
{
    json_error_t error;
    json_t *recipes, *verdict;
    int format, is_simulated;
    if (json_unpack_ex(json, &error, 0, "{s:i, s:b, s:o}", "regcc_board", &format, "simulated", &is_simulated,
                       "recipes", &recipes) != 0)
        return rcc_error(ctx, loc, "this is not a board file from 'regcc selftest': %s", error.text);
    if (format != FORMAT)
        return rcc_error(ctx, loc, "this board file has format %d, and this regcc reads %d", format, FORMAT);
    if (!json_is_object(recipes))
        return rcc_error(ctx, loc, "\"recipes\" must be an object with a verdict for each recipe's name");
    *board = (struct rcc_board){.is_simulated = is_simulated};
    for (void *at = json_object_iter(recipes); at; at = json_object_iter_next(recipes, at)) {
        verdict = json_object_iter_value(at);
        if (!read_verdict(ctx, loc, json_object_iter_key(at), json_string_value(verdict), board))
            return false;
    }
    return true;
}

bool rcc_board_read(struct rcc_ctx *ctx, const char *path, struct rcc_board *out_board)
{
    struct rcc_loc loc = rcc_file_loc(ctx, path);
    struct rcc_bytes bytes;
    if (!rcc_map_file(ctx, RCC_NOWHERE, path, &bytes))
        return false;
    if (bytes.size > MAX_BYTES)
        return rcc_error(ctx, loc, "this is not a board file: it is larger than 1 MiB");
    size_t mark = bytes.size >= 3 && !memcmp(bytes.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    json_error_t error;
    json_t *json = json_loadb(bytes.size ? (const char *)bytes.data + mark : "", bytes.size - mark,
                              JSON_REJECT_DUPLICATES, &error);
    if (!json)
        return rcc_error(ctx, loc, "this is not a board file in UTF-8 JSON: line %d: %s", error.line,
                         error.text);
    bool ok = read_json(ctx, loc, json, out_board);
    json_decref(json);
    return ok;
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

bool rcc_board_write(struct rcc_ctx *ctx, const char *path, const struct rcc_board *board)
{
    struct rcc_output *output = rcc_output_open(ctx, path);
    if (!output)
        return false;
    json_t *recipes = json_object();
    for (int i = RCC_RECIPE_UNKNOWN + 1; i < RCC_RECIPE_COUNT; i++)
        json_object_set_new(recipes, rcc_recipes[i].name, json_string(rcc_verdict_names[board->verdicts[i]]));
    json_t *json = json_pack("{s:i, s:s, s:s, s:s, s:b, s:o}", "regcc_board", FORMAT, "soc", board->soc,
                             "driver", board->driver, "driver_version", board->driver_version, "simulated",
                             board->is_simulated, "recipes", recipes);
    bool ok = json_dumpf(json, output->stream, JSON_INDENT(2)) == 0 && fputc('\n', output->stream) != EOF &&
              fflush(output->stream) == 0 && fsync(fileno(output->stream)) == 0;
    if (!ok)
        rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", path, strerror(errno));
    json_decref(json);
    return ok && rcc_output_commit(ctx, output) && sync_folder(ctx, output->final_path);
}
