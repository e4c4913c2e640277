#include "compiler/cli/common/output_paths.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/base/file.h"

static bool is_one_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && !S_ISCHR(a->st_mode);
}

static bool exist_as_one(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && is_one_file(&first, &second);
}

bool rcc_is_same_file(struct rcc_arena *arena, const char *a, const char *b)
{
    if (access(a, F_OK) == 0)
        return exist_as_one(a, b);
    a = rcc_output_target(arena, a);
    b = rcc_output_target(arena, b);
    return a && b && !strcmp(basename(a), basename(b)) &&
           exist_as_one(rcc_path_beside(arena, a, "."), rcc_path_beside(arena, b, "."));
}

bool rcc_is_standard_output(const char *path)
{
    struct stat named, standard;
    return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 && is_one_file(&named, &standard);
}

/* An errno, or 0. A regular file is replaced by renaming, so it is its folder that must be writable. */
static int obstacle_to(struct rcc_arena *arena, const char *output)
{
    struct stat status;
    const char *target = rcc_output_target(arena, output);
    if (target)
        return access(rcc_path_beside(arena, target, "."), W_OK | X_OK) == 0 ? 0 : errno;
    return stat(output, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? EISDIR : 0;
}

bool rcc_check_writable(struct rcc_ctx *ctx, const char *output)
{
    if (!output)
        return true;
    if (!strcmp(output, "-")) {
        rcc_error(ctx, RCC_NOWHERE, "'-' does not stand for standard output here");
        return rcc_hint(ctx, "write /dev/stdout, or ./- for a file of that name");
    }
    int obstacle = obstacle_to(&ctx->arena, output);
    if (!obstacle)
        return true;
    rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", output, strerror(obstacle));
    return rcc_hint(ctx, "name a file in a folder that exists and that you may write to");
}

bool rcc_check_spares(struct rcc_ctx *ctx, const char *output, const char *input)
{
    if (!output || !exist_as_one(output, input))
        return true;
    rcc_error(ctx, RCC_NOWHERE, "writing '%s' would replace '%s', which this command reads", output, input);
    return rcc_hint(ctx, "write to another file");
}
