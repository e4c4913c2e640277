#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "compiler/cli/common/cli.h"
#include "ir/base/numbers.h"
#include "ir/hw/regs.h"
#include "runtime/virtual/settings.h"

#define LIBRARY "libregcc-virtual.so"

enum { CANNOT_RUN = 126, NOT_FOUND = 127, LAST_ERRNO = 4095 };

static const char help[] =
    "Usage: regcc virtual [OPTION].. -- COMMAND [ARGUMENT]..\n\n"
    "Runs a program against a simulated NPU behind a Linux driver's interface, and reports\n"
    "each rule of that driver that it breaks. The exit status is the command's.\n\n"
    "  --driver rknpu|rocket the driver to stand in for (rknpu)\n"
    "  --driver-version 0.8.3|0.9.6|0.9.8\n"
    "                        of rknpu (0.9.8)\n"
    "  --strict              end the program, with status 86, at the first broken rule\n"
    "  --soc NAME            what the device tree says (rk3588)\n"
    "  --seed N              of the order in which cores run (0)\n"
    "  --timed N             each job takes at least N times its modelled time\n"
    "  --fail-call N[:ERRNO] fail the Nth open, ioctl or mmap of a device (with EIO)\n"
    "  --hang-job N          the Nth job never ends\n"
    "  --corrupt REG.FIELD=N spoil the results of each task that has this value in a field\n"
    "  --deny                give no permission to open a device\n"
    "  --mask-device-tree    hide the device tree, as a container does\n"
    "  --no-npu              leave out the NPU's nodes, and keep the display's\n"
    "  --dma-heap            show /dev/rknpu in place of rknpu's DRM nodes\n"
    "  --memory BYTES[K|M|G] the most device memory in use at once\n"
    "  --report              at exit, count the calls made and what was left open\n";

static bool parse_version(const char *text, int64_t *out_version)
{
    *out_version = !strcmp(text, "0.8.3")   ? 803
                   : !strcmp(text, "0.9.6") ? 906
                   : !strcmp(text, "0.9.8") ? 908
                                            : 0;
    return *out_version != 0;
}

static bool parse_errno(const char *text, int64_t *out_number)
{
    for (*out_number = 1; *out_number <= LAST_ERRNO; ++*out_number) {
        const char *name = strerrorname_np((int)*out_number);
        if (name && !strcasecmp(name, text))
            return true;
    }
    return rcc_cli_integer(text, 1, LAST_ERRNO, out_number);
}

static bool parse_failure(struct rcc_arena *arena, const char *text, struct rcc_virtual_settings *settings)
{
    size_t length = strcspn(text, ":");
    return rcc_cli_integer(rcc_strndup(arena, text, length), 1, INT64_MAX, &settings->fail_call) &&
           parse_errno(text[length] ? text + length + 1 : "EIO", &settings->fail_errno);
}

static bool parse_bytes(struct rcc_arena *arena, const char *text, int64_t *out_bytes)
{
    static const char *const units[] = {"", "K", "M", "G"};
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; i < RCC_COUNT(units); i++) {
        if (!strcasecmp(text + digits, units[i]) &&
            rcc_cli_integer(rcc_strndup(arena, text, digits), 1, INT64_MAX >> 10 * i, out_bytes)) {
            *out_bytes <<= 10 * i;
            return true;
        }
    }
    return false;
}

static bool parse_fault(struct rcc_arena *arena, const char *text, struct rcc_virtual_settings *settings)
{
    for (enum rcc_field field = 0; field < RCC_FIELD_COUNT; field++) {
        const char *name =
            rcc_format(arena, "%s.%s=", rcc_reg_name(rcc_fields[field].reg), rcc_field_name(field));
        if (!strncasecmp(text, name, strlen(name))) {
            settings->bad_field = 1 + field;
            return rcc_cli_integer(text + strlen(name), 0, UINT32_MAX, &settings->bad_value);
        }
    }
    return false;
}

/* Returns what the option's value should have been, or NULL. */
static const char *take_option(struct rcc_arena *arena, int option, struct rcc_virtual_settings *settings)
{
    switch (option) {
    case 'd':
        settings->rocket = !strcasecmp(optarg, "rocket");
        return settings->rocket || !strcasecmp(optarg, "rknpu") ? NULL : "rknpu or rocket";
    case 'v':
        return parse_version(optarg, &settings->version) ? NULL : "0.8.3, 0.9.6 or 0.9.8";
    case 'e':
        return rcc_cli_integer(optarg, 0, INT64_MAX, &settings->seed) ? NULL : "a number from 0";
    case 'i':
        return rcc_cli_integer(optarg, 1, 1000000, &settings->timed) ? NULL : "a number from 1 to 1000000";
    case 'f':
        return parse_failure(arena, optarg, settings) ? NULL : "a number from 1, as in 3 or 3:ENOMEM";
    case 'j':
        return rcc_cli_integer(optarg, 1, INT64_MAX, &settings->hang_job) ? NULL : "a number from 1";
    case 'x':
        return parse_fault(arena, optarg, settings) ? NULL
                                                    : "a field and a value, as in CNA_CBUF_CON0.DATA_REUSE=1";
    case 'm':
        return parse_bytes(arena, optarg, &settings->memory) ? NULL : "a size, as in 4096 or 64M";
    case 'c':
        settings->soc = optarg;
        return NULL;
    default:
        settings->strict |= option == 's';
        settings->deny |= option == 'n';
        settings->masked |= option == 't';
        settings->no_npu |= option == 'u';
        settings->dma_heap |= option == 'p';
        settings->report |= option == 'r';
        return NULL;
    }
}

/* Beside the tool in a build tree, or where it is installed. NULL after reporting. */
static const char *find_library(struct rcc_ctx *ctx)
{
    char tool[PATH_MAX] = "";
    if (readlink("/proc/self/exe", tool, sizeof tool - 1) < 0) {
        rcc_error(ctx, RCC_NOWHERE, "cannot read /proc/self/exe: %s", strerror(errno));
        return NULL;
    }
    const char *folder = dirname(tool), *path = rcc_format(&ctx->arena, "%s/" LIBRARY, folder);
    if (access(path, R_OK) != 0)
        path = rcc_format(&ctx->arena, "%s/../lib/regcc/" LIBRARY, folder);
    if (access(path, R_OK) != 0) {
        rcc_error(ctx, RCC_NOWHERE, LIBRARY " is in neither %s nor %s/../lib/regcc", folder, folder);
        rcc_hint(ctx, "build the target regcc-virtual");
        return NULL;
    }
    /* The loader would skip it with a warning, and the program would reach a real device. */
    if (strpbrk(path, " :")) {
        rcc_error(ctx, RCC_NOWHERE, "cannot preload '%s', as its path has a space or a colon", path);
        rcc_hint(ctx, "build or install regcc in another folder");
        return NULL;
    }
    return path;
}

static bool append_to(struct rcc_arena *arena, const char *variable, const char *item)
{
    const char *old = getenv(variable);
    return setenv(variable, old && *old ? rcc_format(arena, "%s:%s", old, item) : item, 1) == 0;
}

static bool export_settings(struct rcc_arena *arena, const struct rcc_virtual_settings *settings,
                            const char *library)
{
    bool ok = setenv(RCC_VIRTUAL_PREFIX "soc", settings->soc, 1) == 0;
#define EXPORT(name) \
    ok &= setenv(RCC_VIRTUAL_PREFIX #name, rcc_format(arena, "%" PRId64, settings->name), 1) == 0;
    RCC_VIRTUAL_NUMBERS(EXPORT)
#undef EXPORT
    /* AddressSanitizer wants to be the first library, but works behind one that passes calls on. */
    return ok && append_to(arena, "ASAN_OPTIONS", "verify_asan_link_order=0") &&
           append_to(arena, "LD_PRELOAD", library);
}

static int run(struct rcc_ctx *ctx, const struct rcc_virtual_settings *settings, char **command)
{
    const char *library = find_library(ctx);
    if (!library)
        return RCC_EXIT_FAILED;
    if (export_settings(&ctx->arena, settings, library))
        execvp(command[0], command);
    int error = errno;
    rcc_error(ctx, RCC_NOWHERE, "cannot run '%s': %s", command[0], strerror(error));
    return error == ENOENT ? NOT_FOUND : CANNOT_RUN;
}

int rcc_cli_virtual(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"driver", required_argument, NULL, 'd'},
                                            {"driver-version", required_argument, NULL, 'v'},
                                            {"strict", no_argument, NULL, 's'},
                                            {"soc", required_argument, NULL, 'c'},
                                            {"seed", required_argument, NULL, 'e'},
                                            {"timed", required_argument, NULL, 'i'},
                                            {"fail-call", required_argument, NULL, 'f'},
                                            {"hang-job", required_argument, NULL, 'j'},
                                            {"deny", no_argument, NULL, 'n'},
                                            {"mask-device-tree", no_argument, NULL, 't'},
                                            {"no-npu", no_argument, NULL, 'u'},
                                            {"dma-heap", no_argument, NULL, 'p'},
                                            {"memory", required_argument, NULL, 'm'},
                                            {"report", no_argument, NULL, 'r'},
                                            {"corrupt", required_argument, NULL, 'x'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct rcc_virtual_settings settings = {.soc = "rk3588"};
    for (int option, index = 0; (option = getopt_long(argc, argv, "+:h", options, &index)) != -1;) {
        if (option == 'h' || option == '?' || option == ':')
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
        const char *wanted = take_option(&ctx->arena, option, &settings);
        if (wanted)
            return rcc_cli_usage_error(ctx, argv[0], "--%s takes %s, not '%s'", options[index].name, wanted,
                                       optarg);
    }
    if (settings.rocket && settings.version)
        return rcc_cli_usage_error(ctx, argv[0], "--driver-version is for rknpu only");
    if (settings.rocket && settings.dma_heap)
        return rcc_cli_usage_error(ctx, argv[0], "--dma-heap is for rknpu only");
    if (!settings.rocket && !settings.version)
        settings.version = 908;
    if (optind == argc)
        return rcc_cli_usage_error(ctx, argv[0], "name a command to run, after --");
    return run(ctx, &settings, argv + optind);
}
