#include "ir/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ir/base/inner_ctx.h"

bool rcc_read_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_bytes *out_bytes)
{
    /* A context of its own, as the file is free to change once it is copied. */
    struct rcc_ctx *own = rcc_new_inner_ctx(&ctx->arena);
    struct rcc_extent whole;
    if (rcc_open_file(own, RCC_NOWHERE, path, &whole))
        *out_bytes = rcc_read_start(&ctx->arena, whole, whole.size);
    bool ok = (!own->error_count && rcc_check_files_unchanged(own)) ||
              rcc_error(ctx, blame, "%s", own->diagnostics.items[0].message);
    rcc_reset_inner_ctx(own);
    return ok;
}

const char *rcc_path_beside(struct rcc_arena *arena, const char *beside, const char *path)
{
    const char *slash = strrchr(beside, '/');
    int folder_length = slash && path[0] != '/' ? (int)(slash - beside) + 1 : 0;
    return rcc_format(arena, "%.*s%s", folder_length, beside, path);
}

bool rcc_path_ends_in(const char *path, const char *ending)
{
    const char *own = strrchr(path, '.');
    return own && !strcasecmp(own, ending);
}

static void discard(void *object)
{
    const struct rcc_output *output = object;
    if (output->stream)
        fclose(output->stream);
    if (output->temporary_path)
        unlink(output->temporary_path);
    output->ctx->outputs = output->earlier;
}

void rcc_remove_partial_outputs(const struct rcc_ctx *ctx)
{
    for (const struct rcc_output *output = ctx->outputs; output; output = output->earlier)
        if (output->temporary_path)
            unlink(output->temporary_path);
}

static bool is_one_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* N for /proc/self/fd/N, however its folder is spelled; otherwise -1. */
static int descriptor_named(struct rcc_arena *arena, const char *link)
{
    struct stat folder, own;
    bool is_own = stat(rcc_path_beside(arena, link, "."), &folder) == 0 && stat("/proc/self/fd", &own) == 0 &&
                  is_one_file(&folder, &own);
    return is_own ? (int)strtol(basename(link), NULL, 10) : -1;
}

/* Where an output goes: to a descriptor of this process, to a file that is renamed into place, or else to a
 * device or a pipe that is opened as it is. */
struct destination {
    int descriptor;
    const char *file;
};

/* realpath would not do: it fails on a link whose file is yet to be made, and sees through /dev/stdout. */
static struct destination find_destination(struct rcc_arena *arena, const char *path)
{
    enum { MAX_LINKS = 40 };
    struct stat status, standard;
    bool exists = stat(path, &status) == 0;
    /* Opening it then says why, as for a loop of links or one that Linux will not follow. */
    if (!exists && errno != ENOENT)
        return (struct destination){-1, NULL};
    char target[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MAX_LINKS && (length = readlink(path, target, sizeof target - 1)) > 0; i++) {
        int descriptor = descriptor_named(arena, path);
        if (descriptor >= 0)
            return (struct destination){descriptor, NULL};
        target[length] = '\0';
        path = rcc_path_beside(arena, path, target);
    }
    if (exists && !S_ISREG(status.st_mode))
        return (struct destination){-1, NULL};
    for (int descriptor = STDOUT_FILENO; exists && descriptor <= STDERR_FILENO; descriptor++)
        if (fstat(descriptor, &standard) == 0 && is_one_file(&status, &standard))
            return (struct destination){descriptor, NULL};
    return (struct destination){-1, rcc_format(arena, "%s", path)};
}

const char *rcc_output_target(struct rcc_arena *arena, const char *path)
{
    return find_destination(arena, path).file;
}

/* Where a file has an access list, its group bits are only that list's mask. */
static bool copy_access_list(struct rcc_arena *arena, const char *from, int to)
{
    static const char name[] = "system.posix_acl_access";
    ssize_t size = getxattr(from, name, NULL, 0);
    if (size <= 0)
        return fremovexattr(to, name) == 0 || errno == ENODATA || errno == ENOTSUP;
    void *list = rcc_alloc(arena, (size_t)size, 1);
    return getxattr(from, name, list, (size_t)size) == size &&
           fsetxattr(to, name, list, (size_t)size, 0) == 0;
}

/* What the old group could do is never given to another group. A file system without permissions refuses all
 * of this, and loses nothing by it. */
static void copy_permissions(struct rcc_arena *arena, const char *from, const struct stat *old, int to)
{
    bool has_group = fchown(to, old->st_uid, old->st_gid) == 0 || fchown(to, (uid_t)-1, old->st_gid) == 0;
    mode_t mode = old->st_mode & ACCESSPERMS;
    if (!has_group || !copy_access_list(arena, from, to))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(to, mode);
}

static int create_temporary(struct rcc_arena *arena, struct rcc_output *output)
{
    struct stat old;
    bool replaces = stat(output->final_path, &old) == 0;
    for (int attempt = 0;; attempt++) {
        const char *name = rcc_format(arena, ".regcc-%d-%d.tmp", (int)getpid(), attempt);
        const char *path = rcc_path_beside(arena, output->final_path, name);
        int descriptor =
            open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
        if (descriptor >= 0)
            output->temporary_path = path;
        if (descriptor >= 0 && replaces)
            copy_permissions(arena, output->final_path, &old, descriptor);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

struct rcc_output *rcc_output_open(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_output *output = RCC_NEW(&ctx->arena, struct rcc_output);
    *output = (struct rcc_output){.ctx = ctx, .earlier = ctx->outputs};
    rcc_defer(&ctx->arena, discard, output);
    ctx->outputs = output;
    struct destination destination = find_destination(&ctx->arena, path);
    output->path = rcc_format(&ctx->arena, "%s", path);
    output->final_path = destination.file ? destination.file : output->path;
    /* A duplicate shares the stream's position, so what was written before and what follows both stay. */
    int descriptor = destination.file              ? create_temporary(&ctx->arena, output)
                     : destination.descriptor >= 0 ? fcntl(destination.descriptor, F_DUPFD_CLOEXEC, 0)
                                                   : open(path, O_WRONLY | O_CLOEXEC);
    output->stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (output->stream)
        return output;
    int cause = errno;
    if (descriptor >= 0)
        close(descriptor);
    rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", path, strerror(cause));
    return NULL;
}

bool rcc_output_commit(struct rcc_ctx *ctx, struct rcc_output *output)
{
    bool written = !ferror(output->stream);
    written = fclose(output->stream) == 0 && written;
    output->stream = NULL;
    if (!written || (output->temporary_path && rename(output->temporary_path, output->final_path) != 0))
        return rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", output->path, strerror(errno));
    output->temporary_path = NULL;
    return true;
}
