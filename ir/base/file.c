#include "ir/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *object)
{
    const struct rcc_bytes *bytes = object;
    munmap((void *)bytes->data, bytes->size);
}

bool rcc_map_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_bytes *out_bytes)
{
    struct rcc_bytes *mapping = RCC_NEW(&ctx->arena, struct rcc_bytes);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return rcc_error(ctx, blame, "cannot read '%s': %s", path, strerror(errno));
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(fd);
        return rcc_error(ctx, blame, "cannot read '%s': it is not a regular file", path);
    }
    mapping->size = (size_t)status.st_size;
    mapping->data =
        mapping->size ? mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, fd, 0) : (const void *)"";
    int cause = errno;
    close(fd);
    if (mapping->data == MAP_FAILED)
        return rcc_error(ctx, blame, "cannot map '%s': %s", path, strerror(cause));
    if (mapping->size)
        rcc_defer(&ctx->arena, unmap, mapping);
    *out_bytes = *mapping;
    return true;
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

static FILE *create_temporary(struct rcc_arena *arena, struct rcc_output *output)
{
    for (int attempt = 0;; attempt++) {
        const char *name = rcc_format(arena, ".regcc-%d-%d.tmp", (int)getpid(), attempt);
        const char *path = rcc_path_beside(arena, output->final_path, name);
        FILE *stream = fopen(path, "w+xe");
        if (stream)
            output->temporary_path = path;
        if (stream || errno != EEXIST)
            return stream;
    }
}

struct rcc_output *rcc_output_open(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_output *output = RCC_NEW(&ctx->arena, struct rcc_output);
    *output = (struct rcc_output){.ctx = ctx, .earlier = ctx->outputs};
    rcc_defer(&ctx->arena, discard, output);
    ctx->outputs = output;
    /* Renaming would replace a symbolic link, or a device such as /dev/null, instead of writing to it. */
    char resolved[PATH_MAX];
    struct stat status;
    output->path = rcc_format(&ctx->arena, "%s", path);
    output->final_path = rcc_format(&ctx->arena, "%s", realpath(path, resolved) ? resolved : path);
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    output->stream = is_special ? fopen(path, "we") : create_temporary(&ctx->arena, output);
    if (output->stream)
        return output;
    rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", path, strerror(errno));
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
