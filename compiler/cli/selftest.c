#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/compile_args.h"
#include "compiler/cli/common/device.h"
#include "compiler/cli/common/run_times.h"
#include "compiler/cli/selftest/selftest_costs.h"
#include "compiler/cli/selftest/selftest_system.h"
#include "compiler/cli/selftest/selftest_trial.h"
#include "runtime/virtual/settings.h"

static const char help[] =
    "Usage: regcc selftest -o BOARD.json [OPTION]..\n\n"
    "Tries each recipe on the NPU, safest first, and times the board. The verdicts and the\n"
    "fitted costs are saved for 'compile --board'.\n\n"
    "  -o FILE               the board file. A failure leaves a replay case in FILE.cases\n"
    "  --device D            auto, sim, rknpu or rocket (auto)\n"
    "  --repeat N            timed runs of each program; with 0 no costs are fitted (15)\n";

struct selftest {
    struct rcc_ctx *ctx;
    const char *path, *folder;
    regcc_driver driver;
    enum rcc_grade evidence;
    int64_t timed_runs;
    regcc_device *device;
    struct rcc_board board;
    RCC_VEC(struct rcc_timing) timings; /* beside board.times */
    bool has_stopped;
};

static void identify(struct selftest *s)
{
    regcc_driver driver = regcc_device_driver(s->device);
    bool is_sim = driver == REGCC_DRIVER_SIMULATOR, is_rknpu = driver == REGCC_DRIVER_RKNPU;
    s->board.driver = is_sim ? RCC_TARGET_ANY : is_rknpu ? RCC_TARGET_RKNPU : RCC_TARGET_ROCKET;
    s->board.soc = is_sim ? "none" : rcc_soc_name(&s->ctx->arena);
    s->board.driver_version = is_sim ? "none" : rcc_driver_version(&s->ctx->arena, driver);
    s->board.is_simulated = is_sim || getenv(RCC_VIRTUAL_PREFIX "soc");
    printf("SoC %s, driver %s, version %s%s\n", s->board.soc, rcc_board_driver_name(s->board.driver),
           s->board.driver_version,
           s->board.is_simulated ? " (simulated: this says nothing about a board)" : "");
}

/* What has hung is never submitted again. What has failed stays failed until it passes, as this run may not
 * reach it and an untested recipe is used. A pass is earned again. */
static enum rcc_board_verdict kept_verdict(enum rcc_board_verdict verdict)
{
    return verdict == RCC_RUNNING ? RCC_HUNG : verdict == RCC_PASSED ? RCC_UNTESTED : verdict;
}

static bool recall_earlier_run(struct selftest *s)
{
    struct rcc_board earlier;
    if (access(s->path, F_OK) != 0)
        return true;
    if (!rcc_board_read(s->ctx, s->path, &earlier))
        return rcc_hint(s->ctx, "remove it, or name another file with -o");
    if (s->board.is_simulated && !earlier.is_simulated) {
        rcc_error(s->ctx, RCC_NOWHERE, "'%s' holds a board's results, and this run is simulated", s->path);
        return rcc_hint(s->ctx, "check that the NPU's driver is loaded, or name another file with -o");
    }
    if (earlier.is_simulated && !s->board.is_simulated)
        return true;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        s->board.verdicts[i] = kept_verdict(earlier.verdicts[i]);
    for (int i = 0; i < RCC_ASSUMPTION_COUNT; i++)
        s->board.assumptions[i] = kept_verdict(earlier.assumptions[i]);
    s->board.workload_verdict = kept_verdict(earlier.workload_verdict);
    s->board.last_workload = s->board.workload_verdict == RCC_UNTESTED ? NULL : earlier.last_workload;
    s->board.costs = earlier.driver == s->board.driver ? earlier.costs : NULL;
    return true;
}

static void print_row(const struct rcc_probe *probe, enum rcc_board_verdict verdict, const char *remark)
{
    printf("%-15s %s%s%s\n", rcc_probe_name(probe), rcc_verdict_names[verdict], *remark ? ": " : "", remark);
    fflush(stdout);
}

static enum rcc_board_verdict verdict_of(const struct selftest *s, const struct rcc_probe *probe)
{
    if (probe->assumption)
        return s->board.assumptions[probe->assumption];
    if (!probe->workload)
        return s->board.verdicts[probe->recipe];
    bool is_last = s->board.last_workload && !strcmp(s->board.last_workload, probe->workload);
    return is_last ? s->board.workload_verdict : RCC_UNTESTED;
}

static void print_skipped(const struct selftest *s, const struct rcc_probe *probe, const char *reason)
{
    if (verdict_of(s, probe) == RCC_FAILED)
        print_row(probe, RCC_FAILED,
                  rcc_format(&s->ctx->arena, "in an earlier self-test, and not run again, as %s", reason));
    else
        print_row(probe, RCC_UNTESTED, reason);
}

/* Why the probe is not to be run, or NULL. */
static const char *obstacle(const struct selftest *s, const struct rcc_probe *probe)
{
    const struct rcc_recipe_info *info = &rcc_recipes[probe->recipe];
    uint64_t missing = probe->needs & ~rcc_board_recipes(&s->board, RCC_PASSED);
    if (s->has_stopped)
        return "the self-test had stopped";
    if (probe->workload && s->board.workload_verdict > RCC_PASSED)
        return "another workload did not pass";
    if (!(info->targets & s->board.driver))
        return "this driver does not run it";
    if (!probe->workload && info->grade > s->evidence)
        return "it needs --evidence derived";
    return missing ? rcc_format(&s->ctx->arena, "it needs %s, which has not passed",
                                rcc_recipes[__builtin_ctzll(missing)].name)
                   : NULL;
}

static bool save(struct selftest *s, const struct rcc_probe *probe, enum rcc_board_verdict verdict)
{
    if (probe->workload) {
        s->board.last_workload = probe->workload;
        s->board.workload_verdict = verdict;
    } else if (probe->assumption) {
        s->board.assumptions[probe->assumption] = verdict;
    } else {
        s->board.verdicts[probe->recipe] = verdict;
    }
    return rcc_board_write(s->ctx, s->path, &s->board);
}

static bool submit(struct selftest *s, const struct rcc_probe *probe, const struct rcc_probe_trial *trial)
{
    struct rcc_arena *arena = &s->ctx->arena;
    struct rcc_probe_result result;
    enum rcc_board_verdict before = verdict_of(s, probe);
    fflush(stdout); /* a log must hold the SoC and the driver, should the first probe hang Linux */
    if (!save(s, probe, RCC_RUNNING))
        return false;
    if (!rcc_probe_run(trial, s->device, probe->assumption ? 0 : (size_t)s->timed_runs, &result)) {
        save(s, probe, before);
        return false;
    }
    if (result.median_us > 0) {
        RCC_PUSH(arena, &s->board.times, (struct rcc_board_time){rcc_probe_name(probe), result.median_us});
        RCC_PUSH(arena, &s->timings, (struct rcc_timing){trial->schedule, result.median_us});
        result.cause = rcc_format(arena, "%.1f us", result.median_us);
    }
    if (!save(s, probe, result.verdict))
        return false;
    print_row(probe, result.verdict, result.cause);
    s->has_stopped = result.verdict == RCC_HUNG;
    if (result.verdict == RCC_FAILED) /* recording submits it again */
        return save(s, probe, RCC_RUNNING) && rcc_probe_record(trial, s->device) &&
               save(s, probe, RCC_FAILED);
    if (result.verdict == RCC_HUNG)
        return rcc_probe_record(trial, NULL);
    rcc_probe_remove_files(trial);
    return true;
}

static bool try_probe(struct selftest *s, const struct rcc_probe *probe)
{
    struct rcc_probe_trial trial = {
        s->ctx, .stem = rcc_format(&s->ctx->arena, "%s/%s", s->folder, rcc_probe_name(probe))};
    if (verdict_of(s, probe) == RCC_HUNG) {
        print_row(probe, RCC_HUNG, "an earlier self-test ended in it; remove the board file to try it again");
        return rcc_probe_build(&trial, probe) && rcc_probe_record(&trial, NULL);
    }
    const char *reason = obstacle(s, probe);
    if (reason) {
        print_skipped(s, probe, reason);
        return true;
    }
    if (!rcc_probe_build(&trial, probe))
        return false;
    if (probe->workload || trial.used_recipes >> probe->recipe & 1)
        return submit(s, probe, &trial);
    print_skipped(s, probe, "its probe compiled without it");
    rcc_probe_remove_files(&trial);
    return true;
}

static bool try_probes(struct selftest *s, const struct rcc_probe *probes, enum rcc_grade grade)
{
    for (const struct rcc_probe *probe = probes; probe->graph; probe++) {
        if (!probe->workload && rcc_recipes[probe->recipe].grade != grade)
            continue;
        if (!try_probe(s, probe))
            return rcc_error(s->ctx, RCC_NOWHERE, "the self-test could not go on from '%s'",
                             rcc_probe_name(probe));
        rcc_cli_flush(s->ctx);
    }
    return true;
}

static bool fit_costs(struct selftest *s)
{
    printf("\nWorkloads\n");
    if (s->board.workload_verdict == RCC_FAILED && !s->has_stopped) { /* in an earlier run */
        s->board.last_workload = NULL;
        s->board.workload_verdict = RCC_UNTESTED;
    }
    if (!try_probes(s, rcc_workloads, RCC_MEASURED))
        return false;
    if (s->has_stopped || s->board.workload_verdict != RCC_PASSED)
        return true;
    s->board.costs = rcc_report_fitted_costs(s->ctx, &s->board, s->timings.items, s->timings.count);
    return rcc_board_write(s->ctx, s->path, &s->board);
}

/* The costs are saved before any derived recipe can hang the board. */
static bool try_all(struct selftest *s)
{
    printf("\nRecipes that other boards have run\n");
    if (!try_probes(s, rcc_probes, RCC_MEASURED) || (s->timed_runs && !fit_costs(s)))
        return false;
    printf("\nInfinities and NaNs\n");
    if (!try_probes(s, rcc_assumption_probes, RCC_MEASURED))
        return false;
    printf("\nDerived recipes\n");
    return try_probes(s, rcc_probes, RCC_DERIVED);
}

static int count(const struct selftest *s, enum rcc_board_verdict verdict)
{
    return __builtin_popcountll(rcc_board_recipes(&s->board, verdict) & ~RCC_RECIPE_BIT(UNKNOWN));
}

static bool run(struct selftest *s)
{
    s->device = rcc_cli_open_device(s->ctx, s->driver, NULL);
    if (!s->device)
        return false;
    if (s->evidence == RCC_DERIVED)
        rcc_warning(s->ctx, RCC_NOWHERE, "no board has run the derived recipes, and they may hang this one");
    rcc_cli_flush(s->ctx);
    identify(s);
    if (!recall_earlier_run(s) || !rcc_board_write(s->ctx, s->path, &s->board))
        return false;
    s->folder = rcc_format(&s->ctx->arena, "%s.cases", s->path);
    if (mkdir(s->folder, 0777) != 0 && errno != EEXIST)
        return rcc_error(s->ctx, RCC_NOWHERE, "cannot make the folder '%s': %s", s->folder, strerror(errno));
    if (!try_all(s))
        return false;
    rmdir(s->folder); /* only if no case is in it */
    printf("\nRecipes: %d passed, %d failed, %d hung, %d untested\n", count(s, RCC_PASSED),
           count(s, RCC_FAILED), count(s, RCC_HUNG), count(s, RCC_UNTESTED));
    if (count(s, RCC_FAILED) || count(s, RCC_HUNG))
        rcc_error(s->ctx, RCC_NOWHERE,
                  "not every recipe works here; 'compile --board' avoids those that do not");
    else if (s->board.workload_verdict > RCC_PASSED)
        rcc_error(s->ctx, RCC_NOWHERE, "the workload '%s' did not pass, though each of its recipes did",
                  s->board.last_workload);
    else if (rcc_board_broken_assumption(&s->board))
        rcc_error(s->ctx, RCC_NOWHERE,
                  "this board could hide an overflow, so 'compile --board' implies --overflow avoid");
    else
        return true;
    return rcc_hint(s->ctx, "%sattach '%s' and '%s' to a bug report",
                    s->has_stopped ? "reboot and run this again for the other recipes; " : "", s->path,
                    s->folder);
}

int rcc_cli_selftest(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"repeat", required_argument, NULL, 'n'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct selftest s = {.ctx = ctx, .timed_runs = 15};
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    struct rcc_flags flags = rcc_compile_args_add(&ctx->arena, (struct rcc_flags){":ho:", options, help},
                                                  (const char *const[]){"evidence", NULL});
    for (int option; (option = getopt_long(argc, argv, flags.letters, flags.words, NULL)) != -1;) {
        if (option == 'h')
            return rcc_cli_help_or_refuse(ctx, option, argv, flags.help);
        if (option == 'n') {
            if (!rcc_cli_integer(optarg, 0, RCC_MAX_TIMED_RUNS, &s.timed_runs))
                return rcc_cli_usage_error(ctx, argv[0], "--repeat takes a number from 0 to %d, not '%s'",
                                           RCC_MAX_TIMED_RUNS, optarg);
        } else if (option == 'o')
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
