#include "ir/base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/map.h"
#include "ir/base/read_at.h"

/* A model may keep each of a thousand tensors in its own file, which is more than a process may hold open. */
enum { OPEN_FILES = 32 };

/* A matrix is often read down its columns, a short run from each row. Reads shorter than a line go through a
 * cache, so that one system call serves the next columns too. The count of lines is prime, so that up to so
 * many rows fall in different lines. */
enum { LINE_BYTES = 4096, LINE_COUNT = 16381, LOCK_COUNT = 256 };

struct line {
    const struct rcc_input_file *file;
    uint64_t number;
};

struct rcc_input_file {
    struct rcc_input_files *all;
    const char *path;
    struct stat opened;
    uint64_t first_line; /* keeps the starts of files apart in the cache */
    int descriptor;      /* -1 while it is closed */
    int readers;
    atomic_int failure; /* of a read: an errno, or RCC_ENDED_EARLY */
    bool has_passed, is_reported;
};

struct rcc_input_files {
    RCC_VEC(struct rcc_input_file *) list;
    struct rcc_map by_path;
    uint64_t total_lines;

    pthread_mutex_t descriptors_lock; /* also guards each file's `descriptor` and `readers` */
    size_t open_count, next_to_close;

    pthread_mutex_t line_locks[LOCK_COUNT];
    struct line *lines;
    atomic_size_t miss_count;
    uint8_t (*line_bytes)[LINE_BYTES];
};

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can set the time of modification back, but not the time of change. */
static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           is_same_time(a->st_mtim, b->st_mtim) && is_same_time(a->st_ctim, b->st_ctim);
}

/* Before Linux 6.13 a file's times move once a tick, so a write in the tick of the last would go unseen. */
static void wait_for_next_tick(const struct stat *status)
{
    struct timespec now;
    while (!clock_gettime(CLOCK_REALTIME_COARSE, &now) && is_same_time(now, status->st_ctim))
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

static void close_an_idle_file(struct rcc_input_files *all)
{
    for (size_t tries = 0; tries < all->list.count; tries++) {
        struct rcc_input_file *file = all->list.items[all->next_to_close++ % all->list.count];
        if (file->descriptor >= 0 && !file->readers) {
            close(file->descriptor);
            file->descriptor = -1;
            all->open_count--;
            return;
        }
    }
}

/* Returns 0 or an errno. Call end_reading either way. */
static int begin_reading(struct rcc_input_file *file)
{
    struct rcc_input_files *all = file->all;
    int failure = 0;
    pthread_mutex_lock(&all->descriptors_lock);
    if (file->descriptor < 0) {
        if (all->open_count >= OPEN_FILES)
            close_an_idle_file(all);
        file->descriptor = rcc_open_to_read(file->path);
        failure = file->descriptor < 0 ? errno : 0;
        all->open_count += !failure;
    }
    file->readers++;
    file->has_passed = false;
    pthread_mutex_unlock(&all->descriptors_lock);
    return failure;
}

static void end_reading(struct rcc_input_file *file)
{
    pthread_mutex_lock(&file->all->descriptors_lock);
    file->readers--;
    pthread_mutex_unlock(&file->all->descriptors_lock);
}

static void read_directly(struct rcc_input_file *file, uint64_t offset, size_t size, void *out)
{
    int failure = begin_reading(file);
    if (!failure)
        failure = rcc_read_at(file->descriptor, offset, size, out);
    end_reading(file);
    if (failure) {
        file->failure = failure;
        memset(out, 0, size);
    }
}

static void read_cached(struct rcc_input_file *file, uint64_t offset, size_t size, uint8_t *out)
{
    for (size_t done = 0, run; done < size; done += run) {
        uint64_t number = (offset + done) / LINE_BYTES, within = (offset + done) % LINE_BYTES;
        size_t place = (file->first_line + number) % LINE_COUNT;
        struct line *line = &file->all->lines[place];
        uint8_t *bytes = file->all->line_bytes[place];
        pthread_mutex_t *lock = &file->all->line_locks[place % LOCK_COUNT];
        pthread_mutex_lock(lock);
        if (line->file != file || line->number != number) {
            /* Once the cache is in earnest use, small pages would cost more in faults than the reads do. */
            if (++file->all->miss_count == LINE_COUNT / 16)
                madvise(file->all->line_bytes, (size_t)LINE_COUNT * LINE_BYTES, MADV_HUGEPAGE);
            uint64_t left = (uint64_t)file->opened.st_size - number * LINE_BYTES;
            read_directly(file, number * LINE_BYTES, left < LINE_BYTES ? left : LINE_BYTES, bytes);
            line->file = file;
            line->number = number;
        }
        run = size - done < LINE_BYTES - within ? size - done : LINE_BYTES - within;
        /* gcc would inline a memcpy of bounded size as a slow string instruction. */
        memmove(out + done, bytes + within, run);
        pthread_mutex_unlock(lock);
    }
}

void rcc_read_strided(const struct rcc_extent *from, uint64_t offset, int64_t stride, size_t count,
                      size_t size, void *out)
{
    struct rcc_input_file *file = from->file;
    if (!file) {
        for (size_t i = 0; size && i < count; i++, offset += (uint64_t)stride)
            memcpy((uint8_t *)out + i * size, from->data + offset, size);
        return;
    }
    for (size_t i = 0; i < count; i++, offset += (uint64_t)stride)
        read_cached(file, from->offset + offset, size, (uint8_t *)out + i * size);
}

void rcc_read_bytes(const struct rcc_extent *from, uint64_t offset, size_t size, void *out)
{
    if (from->file && (size >= LINE_BYTES || size == (uint64_t)from->file->opened.st_size))
        read_directly(from->file, from->offset + offset, size, out);
    else
        rcc_read_strided(from, offset, 0, 1, size, out);
}

struct rcc_bytes rcc_read_start(struct rcc_arena *arena, struct rcc_extent from, uint64_t limit)
{
    size_t size = from.size < limit ? from.size : limit;
    uint8_t *data = rcc_alloc(arena, size, 1);
    rcc_read_bytes(&from, 0, size, data);
    return (struct rcc_bytes){data, size};
}

static void close_all(void *object)
{
    struct rcc_ctx *ctx = object;
    const struct rcc_input_files *all = ctx->inputs;
    ctx->inputs = NULL;
    for (size_t i = 0; i < all->list.count; i++)
        if (all->list.items[i]->descriptor >= 0)
            close(all->list.items[i]->descriptor);
}

static struct rcc_input_files *files_of(struct rcc_ctx *ctx)
{
    if (!ctx->inputs) {
        struct rcc_input_files *all = RCC_NEW(&ctx->arena, struct rcc_input_files);
        pthread_mutex_init(&all->descriptors_lock, NULL);
        for (size_t i = 0; i < LOCK_COUNT; i++)
            pthread_mutex_init(&all->line_locks[i], NULL);
        all->lines = rcc_alloc_pages(&ctx->arena, LINE_COUNT * sizeof *all->lines);
        all->line_bytes = rcc_alloc_pages(&ctx->arena, LINE_COUNT * sizeof *all->line_bytes);
        ctx->inputs = all;
        rcc_defer(&ctx->arena, close_all, ctx);
    }
    return ctx->inputs;
}

static struct rcc_input_file *add_file(struct rcc_ctx *ctx, const char *path, const struct stat *status)
{
    struct rcc_input_files *all = files_of(ctx);
    struct rcc_input_file *file = rcc_map_get(&all->by_path, path, strlen(path));
    if (file && is_same_version(&file->opened, status))
        return file;
    if (status->st_size > RCC_ONE_READ_BYTES)
        wait_for_next_tick(status);
    file = RCC_NEW(&ctx->arena, struct rcc_input_file);
    *file = (struct rcc_input_file){.all = all,
                                    .path = rcc_format(&ctx->arena, "%s", path),
                                    .opened = *status,
                                    .first_line = all->total_lines,
                                    .descriptor = -1};
    all->total_lines += (uint64_t)status->st_size / LINE_BYTES + 1;
    RCC_PUSH(&ctx->arena, &all->list, file);
    rcc_map_put(&ctx->arena, &all->by_path, path, strlen(path), file);
    return file;
}

bool rcc_open_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_extent *out_whole)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return rcc_error(ctx, blame, "cannot read '%s': %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return rcc_error(ctx, blame, "cannot read '%s': it is not a regular file", path);
    struct rcc_input_file *file = add_file(ctx, path, &status);
    int failure = begin_reading(file);
    end_reading(file);
    *out_whole = (struct rcc_extent){.file = file, .size = (uint64_t)status.st_size};
    return !failure || rcc_error(ctx, blame, "cannot read '%s': %s", path, strerror(failure));
}

bool rcc_check_file_unchanged(struct rcc_ctx *ctx, struct rcc_input_file *file)
{
    if (!file || file->has_passed)
        return true;
    if (file->is_reported)
        return false;
    struct stat now;
    int failure = file->failure;
    bool is_same = stat(file->path, &now) == 0 && is_same_version(&file->opened, &now);
    file->has_passed = is_same && !failure;
    if (file->has_passed)
        return true;
    file->is_reported = true;
    if (is_same && failure != RCC_ENDED_EARLY)
        return rcc_error(ctx, RCC_NOWHERE, "cannot read '%s': %s", file->path, strerror(failure));
    rcc_error(ctx, RCC_NOWHERE, "'%s' changed while it was being read", file->path);
    return rcc_hint(ctx, "try again once nothing is writing it, or work from a copy");
}

bool rcc_check_files_unchanged(struct rcc_ctx *ctx)
{
    bool ok = true;
    const struct rcc_input_files *all = ctx->inputs;
    for (size_t i = 0; all && i < all->list.count; i++)
        ok &= rcc_check_file_unchanged(ctx, all->list.items[i]);
    return ok;
}
