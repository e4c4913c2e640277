#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/cli/cli.h"
#include "compiler/cli/compile_args.h"
#include "compiler/cli/device.h"
#include "compiler/cli/selftest_system.h"
#include "compiler/cli/selftest_trial.h"
#include "runtime/virtual/settings.h"

static const char help[] =
    "Usage: regcc selftest -o BOARD.json [OPTION]..\n\n"
    "Tries each recipe on the NPU, safest first, and saves the verdicts for 'compile --board'.\n\n"
    "  -o FILE               the board file. A failure leaves a replay case in FILE.cases\n"
    "  --device D            auto, sim, rknpu or rocket (auto)\n"
    "  --evidence GRADE      measured, or derived to also try recipes that no board has run\n";

struct selftest {
    struct rcc_ctx *ctx;
    const char *path, *folder;
    regcc_driver driver;
    enum rcc_grade evidence;
    regcc_device *device;
    enum rcc_target target; /* that of the driver; the simulator runs both */
    struct rcc_board board;
    bool has_stopped;
};

static void identify(struct selftest *s)
{
    regcc_driver driver = regcc_device_driver(s->device);
    bool is_sim = driver == REGCC_DRIVER_SIMULATOR, is_rknpu = driver == REGCC_DRIVER_RKNPU;
    s->target = is_sim ? RCC_TARGET_ANY : is_rknpu ? RCC_TARGET_RKNPU : RCC_TARGET_ROCKET;
    s->board.driver = is_sim ? "sim" : is_rknpu ? "rknpu" : "rocket";
    s->board.soc = is_sim ? "none" : rcc_soc_name(&s->ctx->arena);
    s->board.driver_version = is_sim ? "none" : rcc_driver_version(&s->ctx->arena, driver);
    s->board.is_simulated = is_sim || getenv(RCC_VIRTUAL_PREFIX "soc");
    printf("SoC %s, driver %s, version %s%s\n\n", s->board.soc, s->board.driver, s->board.driver_version,
           s->board.is_simulated ? " (simulated: this says nothing about a board)" : "");
}

/* A recipe that has hung is never submitted again. */
static bool recall_hangs(struct selftest *s)
{
    struct rcc_board earlier = {0};
    if (access(s->path, F_OK) == 0 && !rcc_board_read(s->ctx, s->path, &earlier))
        return rcc_hint(s->ctx, "remove it, or name another file with -o");
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        if (earlier.verdicts[i] == RCC_RUNNING || earlier.verdicts[i] == RCC_HUNG)
            s->board.verdicts[i] = RCC_HUNG;
    return true;
}

static void print_row(const struct selftest *s, enum rcc_recipe recipe, const char *remark)
{
    printf("%-15s %s%s%s\n", rcc_recipes[recipe].name, rcc_verdict_names[s->board.verdicts[recipe]],
           *remark ? ": " : "", remark);
    fflush(stdout);
}

/* Why the probe is not to be run, or NULL. */
static const char *obstacle(const struct selftest *s, const struct rcc_probe *probe)
{
    const struct rcc_recipe_info *info = &rcc_recipes[probe->recipe];
    uint64_t missing = probe->needs & ~rcc_board_recipes(&s->board, RCC_PASSED);
    if (s->has_stopped)
        return "the self-test had stopped";
    if (!(info->targets & s->target))
        return "this driver does not run it";
    if (info->grade > s->evidence)
        return "it needs --evidence derived";
    return missing ? rcc_format(&s->ctx->arena, "its probe needs %s, which has not passed",
                                rcc_recipes[__builtin_ctzll(missing)].name)
                   : NULL;
}

static bool save(struct selftest *s, enum rcc_recipe recipe, enum rcc_verdict verdict)
{
    s->board.verdicts[recipe] = verdict;
    return rcc_board_write(s->ctx, s->path, &s->board);
}

static bool submit(struct selftest *s, enum rcc_recipe recipe, const struct rcc_probe_trial *trial)
{
    enum rcc_verdict verdict = RCC_UNTESTED;
    const char *cause = "";
    if (!save(s, recipe, RCC_RUNNING))
        return false;
    bool ran = rcc_probe_run(trial, s->device, &verdict, &cause);
    if (!save(s, recipe, verdict) || !ran)
        return false;
    print_row(s, recipe, cause);
    s->has_stopped = verdict == RCC_HUNG;
    if (verdict == RCC_FAILED) /* recording submits it again */
        return save(s, recipe, RCC_RUNNING) && rcc_probe_record(trial, s->device) &&
               save(s, recipe, RCC_FAILED);
    if (verdict == RCC_HUNG)
        return rcc_probe_record(trial, NULL);
    rcc_probe_remove_files(trial);
    return true;
}

static bool try_probe(struct selftest *s, const struct rcc_probe *probe, struct rcc_ctx *ctx)
{
    const struct rcc_recipe_info *info = &rcc_recipes[probe->recipe];
    bool hung_before = s->board.verdicts[probe->recipe] == RCC_HUNG;
    const char *reason = hung_before
                             ? "an earlier self-test ended in it; remove the board file to try it again"
                             : obstacle(s, probe);
    if (reason)
        print_row(s, probe->recipe, reason);
    if (reason && !hung_before)
        return true;
    struct rcc_probe_trial trial = {ctx, .stem = rcc_format(&ctx->arena, "%s/%s", s->folder, info->name)};
    if (!rcc_probe_build(&trial, probe, info->targets))
        return false;
    if (hung_before)
        return rcc_probe_record(&trial, NULL);
    if (trial.used_recipes >> probe->recipe & 1)
        return submit(s, probe->recipe, &trial);
    print_row(s, probe->recipe, "its probe compiled without it");
    rcc_probe_remove_files(&trial);
    return true;
}

static bool try_probes(struct selftest *s)
{
    uint64_t probed = RCC_RECIPE_BIT(UNKNOWN);
    for (const struct rcc_probe *probe = rcc_probes; probe->graph; probe++) {
        struct rcc_ctx ctx = {0};
        bool ok = try_probe(s, probe, &ctx);
        rcc_cli_flush(&ctx);
        rcc_arena_free(&ctx.arena);
        if (!ok)
            return rcc_error(s->ctx, RCC_NOWHERE, "the self-test could not go on from the recipe '%s'",
                             rcc_recipes[probe->recipe].name);
        probed |= UINT64_C(1) << probe->recipe;
    }
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        if (!(probed >> i & 1))
            print_row(s, (enum rcc_recipe)i, "it has no probe");
    return true;
}

static int count(const struct selftest *s, enum rcc_verdict verdict)
{
    return __builtin_popcountll(rcc_board_recipes(&s->board, verdict) & ~RCC_RECIPE_BIT(UNKNOWN));
}

static bool run(struct selftest *s)
{
    s->device = recall_hangs(s) ? rcc_cli_open_device(s->ctx, s->driver, NULL) : NULL;
    if (!s->device)
        return false;
    if (s->evidence == RCC_DERIVED)
        rcc_warning(s->ctx, RCC_NOWHERE, "no board has run the derived recipes, and they may hang this one");
    rcc_cli_flush(s->ctx);
    identify(s);
    if (!rcc_board_write(s->ctx, s->path, &s->board))
        return false;
    s->folder = rcc_format(&s->ctx->arena, "%s.cases", s->path);
    if (mkdir(s->folder, 0777) != 0 && errno != EEXIST)
        return rcc_error(s->ctx, RCC_NOWHERE, "cannot make the folder '%s': %s", s->folder, strerror(errno));
    if (!try_probes(s))
        return false;
    rmdir(s->folder); /* only if no case is in it */
    printf("\n%d passed, %d failed, %d hung, %d untested\n", count(s, RCC_PASSED), count(s, RCC_FAILED),
           count(s, RCC_HUNG), count(s, RCC_UNTESTED));
    if (!count(s, RCC_FAILED) && !count(s, RCC_HUNG))
        return true;
    rcc_error(s->ctx, RCC_NOWHERE, "not every recipe works here; 'compile --board' avoids those that do not");
    return rcc_hint(s->ctx, "%sattach '%s' and '%s' to a bug report",
                    s->has_stopped ? "reboot and run this again for the other recipes; " : "", s->path,
                    s->folder);
}

int rcc_cli_selftest(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"evidence", required_argument, NULL, RCC_OPTION_EVIDENCE},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct selftest s = {.ctx = ctx};
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    for (int option; (option = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(help, stdout);
            return RCC_EXIT_OK;
        }
        if (option == 'o')
            s.path = optarg;
        else if (!(option == 'd' ? rcc_cli_parse_device(ctx, argv[0], optarg, &s.driver)
                                 : rcc_compile_args_take(ctx, &request, option, argv)))
            return RCC_EXIT_USAGE;
    }
    if (!s.path || optind != argc)
        return rcc_cli_usage_error(ctx, argv[0], "name the board file with -o FILE, and no other file");
    s.evidence = request.options.evidence;
    return run(&s) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
