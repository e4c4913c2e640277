/* The functions of libc that this library stands in front of. On the 64-bit hosts that it serves, each
 * variant with 64 in its name is the same function. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "runtime/virtual/internal.h"

_Static_assert(sizeof(void *) == 8, "the structs of the drivers are laid out for a 64-bit host");

/* The definition that this one hides. It is looked up at first use, which may be before any constructor. */
#define NEXT(name)                             \
    (__extension__({                           \
        static void *_Atomic next;             \
        if (!next)                             \
            next = dlsym(RTLD_NEXT, #name);    \
        (__typeof__(&name))atomic_load(&next); \
    }))

/* An assembler name keeps clear of what libc's headers declare and define under the same one. */
#define EXPORT(symbol, function)                                 \
    extern __typeof__(function) export_##symbol __asm__(#symbol) \
        __attribute__((alias(#function), visibility("default")))
#define EXPORT_WITH_64(symbol, function) \
    EXPORT(symbol, function);            \
    EXPORT(symbol##64, function)

#define LAST_ARGUMENT(type, before)           \
    (__extension__({                          \
        va_list arguments;                    \
        va_start(arguments, before);          \
        type value = va_arg(arguments, type); \
        va_end(arguments);                    \
        value;                                \
    }))

enum { DRM_MAJOR = 226, ACCEL_MAJOR = 261, MOST_LISTINGS = 64 };

static int with_errno(int result)
{
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

/* Opening */

/* A link or a relative path can lead to a real device without naming it. */
static bool is_real_device(int folder, const char *path)
{
    struct stat status;
    int saved = errno;
    bool found = NEXT(fstatat)(folder, path, &status, 0) == 0 && S_ISCHR(status.st_mode);
    errno = saved;
    return found && (major(status.st_rdev) == DRM_MAJOR || major(status.st_rdev) == ACCEL_MAJOR);
}

static int open_node(const struct rcc_virtual_node *node, int flags)
{
    if (!node)
        return with_errno(-ENOENT);
    if (node->kind == RCC_VIRTUAL_FOLDER)
        return with_errno(-EACCES);
    return with_errno(node->kind == RCC_VIRTUAL_TEXT ? rcc_virtual_open_text(node, flags)
                                                     : rcc_virtual_open(node, flags));
}

static int open_path(int folder, const char *path, int flags, mode_t mode)
{
    const struct rcc_virtual_node *node;
    if (rcc_virtual_claims(path, &node) || is_real_device(folder, path))
        return open_node(node, flags);
    return NEXT(openat)(folder, path, flags, mode);
}

static bool takes_mode(int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static int on_open(const char *path, int flags, ...)
{
    return open_path(AT_FDCWD, path, flags, takes_mode(flags) ? LAST_ARGUMENT(mode_t, flags) : 0);
}
EXPORT_WITH_64(open, on_open);
EXPORT(__open_2, on_open);
EXPORT(__open64_2, on_open);

static int on_openat(int folder, const char *path, int flags, ...)
{
    return open_path(folder, path, flags, takes_mode(flags) ? LAST_ARGUMENT(mode_t, flags) : 0);
}
EXPORT_WITH_64(openat, on_openat);
EXPORT(__openat_2, on_openat);
EXPORT(__openat64_2, on_openat);

static FILE *on_fopen(const char *path, const char *mode)
{
    const struct rcc_virtual_node *node;
    if (!rcc_virtual_claims(path, &node) && !is_real_device(AT_FDCWD, path))
        return NEXT(fopen)(path, mode);
    int descriptor = open_node(node, strchr(mode, 'e') ? O_CLOEXEC : 0);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (!stream && descriptor >= 0)
        close(descriptor);
    return stream;
}
EXPORT_WITH_64(fopen, on_fopen);

/* Descriptors */

static int on_close(int descriptor)
{
    rcc_virtual_closing(descriptor);
    return NEXT(close)(descriptor);
}
EXPORT(close, on_close);

static int on_fclose(FILE *stream)
{
    int saved = errno;
    rcc_virtual_closing(fileno(stream));
    errno = saved;
    return NEXT(fclose)(stream);
}
EXPORT(fclose, on_fclose);

static int duplicated(int from, int to)
{
    rcc_virtual_duplicated(from, to);
    return to;
}

static int on_dup(int from)
{
    return duplicated(from, NEXT(dup)(from));
}
EXPORT(dup, on_dup);

static int on_dup2(int from, int to)
{
    return duplicated(from, NEXT(dup2)(from, to));
}
EXPORT(dup2, on_dup2);

static int on_dup3(int from, int to, int flags)
{
    return duplicated(from, NEXT(dup3)(from, to, flags));
}
EXPORT(dup3, on_dup3);

static int on_fcntl(int descriptor, int command, ...)
{
    int result = NEXT(fcntl)(descriptor, command, LAST_ARGUMENT(void *, command));
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? duplicated(descriptor, result) : result;
}
EXPORT_WITH_64(fcntl, on_fcntl);

static int on_ioctl(int descriptor, unsigned long request, ...)
{
    void *argument = LAST_ARGUMENT(void *, request);
    if (!rcc_virtual_node_of(descriptor) || request == FIOCLEX || request == FIONCLEX)
        return NEXT(ioctl)(descriptor, request, argument);
    return with_errno(rcc_virtual_ioctl(descriptor, (uint32_t)request, argument));
}
EXPORT(ioctl, on_ioctl);

/* Mappings */

static void *on_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    if (flags & MAP_FIXED)
        rcc_virtual_unmapped(address, size);
    if (flags & MAP_ANONYMOUS || !rcc_virtual_node_of(descriptor))
        return NEXT(mmap)(address, size, protection, flags, descriptor, offset);
    int result = with_errno(rcc_virtual_mmap(&address, size, protection, flags, descriptor, offset));
    return result < 0 ? MAP_FAILED : address;
}
EXPORT_WITH_64(mmap, on_mmap);

static int on_munmap(void *address, size_t size)
{
    rcc_virtual_unmapped(address, size);
    return NEXT(munmap)(address, size);
}
EXPORT(munmap, on_munmap);

/* Probing */

static int describe(const struct rcc_virtual_node *node, struct stat *status)
{
    static const mode_t modes[] = {[RCC_VIRTUAL_FOLDER] = S_IFDIR | 0755,
                                   [RCC_VIRTUAL_NPU] = S_IFCHR | 0660,
                                   [RCC_VIRTUAL_DISPLAY] = S_IFCHR | 0660,
                                   [RCC_VIRTUAL_HEAP] = S_IFCHR | 0660,
                                   [RCC_VIRTUAL_TEXT] = S_IFREG | 0444};
    if (!node)
        return with_errno(-ENOENT);
    *status = (struct stat){.st_mode = modes[node->kind],
                            .st_ino = (uintptr_t)node,
                            .st_nlink = 1,
                            .st_blksize = RCC_VIRTUAL_PAGE,
                            .st_rdev = makedev(node->major, node->minor)};
    return 0;
}

static int on_fstatat(int folder, const char *path, struct stat *status, int flags)
{
    const struct rcc_virtual_node *node;
    return rcc_virtual_claims(path, &node) ? describe(node, status)
                                           : NEXT(fstatat)(folder, path, status, flags);
}
EXPORT_WITH_64(fstatat, on_fstatat);

static int on_stat(const char *path, struct stat *status)
{
    return on_fstatat(AT_FDCWD, path, status, 0);
}
EXPORT_WITH_64(stat, on_stat);

static int on_lstat(const char *path, struct stat *status)
{
    return on_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
EXPORT_WITH_64(lstat, on_lstat);

static int on_fstat(int descriptor, struct stat *status)
{
    const struct rcc_virtual_node *node = rcc_virtual_node_of(descriptor);
    return node ? describe(node, status) : NEXT(fstat)(descriptor, status);
}
EXPORT_WITH_64(fstat, on_fstat);

static int on_statx(int folder, const char *path, int flags, unsigned mask, struct statx *out)
{
    const struct rcc_virtual_node *node;
    struct stat status;
    if (!rcc_virtual_claims(path, &node))
        return NEXT(statx)(folder, path, flags, mask, out);
    if (describe(node, &status) < 0)
        return -1;
    *out = (struct statx){.stx_mask = STATX_BASIC_STATS,
                          .stx_mode = (uint16_t)status.st_mode,
                          .stx_ino = status.st_ino,
                          .stx_nlink = 1,
                          .stx_rdev_major = node->major,
                          .stx_rdev_minor = node->minor};
    return 0;
}
EXPORT(statx, on_statx);

static int on_faccessat(int folder, const char *path, int mode, int flags)
{
    const struct rcc_virtual_node *node;
    if (!rcc_virtual_claims(path, &node))
        return NEXT(faccessat)(folder, path, mode, flags);
    bool denied = node && node->major && mode != F_OK && rcc_virtual_settings()->deny;
    return with_errno(!node ? -ENOENT : denied ? -EACCES : 0);
}
EXPORT(faccessat, on_faccessat);

static int on_access(const char *path, int mode)
{
    const struct rcc_virtual_node *node;
    return rcc_virtual_claims(path, &node) ? on_faccessat(AT_FDCWD, path, mode, 0) : NEXT(access)(path, mode);
}
EXPORT(access, on_access);

/* Listing. The stream is a real one, of the root, so that the other functions on streams accept it. */

static struct listing {
    DIR *_Atomic stream;
    const struct rcc_virtual_node *folder, *previous;
    struct dirent entry;
} listings[MOST_LISTINGS];

static struct listing *listing_of(const DIR *stream)
{
    for (struct listing *listing = listings; stream && listing < listings + MOST_LISTINGS; listing++)
        if (listing->stream == stream)
            return listing;
    return NULL;
}

static DIR *on_opendir(const char *path)
{
    const struct rcc_virtual_node *node;
    if (!rcc_virtual_claims(path, &node))
        return NEXT(opendir)(path);
    if (!node || node->kind != RCC_VIRTUAL_FOLDER) {
        errno = node ? ENOTDIR : ENOENT;
        return NULL;
    }
    DIR *stream = NEXT(opendir)("/");
    if (!stream)
        return NULL;
    for (struct listing *listing = listings; listing < listings + MOST_LISTINGS; listing++) {
        DIR *none = NULL;
        if (atomic_compare_exchange_strong(&listing->stream, &none, stream)) {
            listing->folder = node;
            listing->previous = NULL;
            return stream;
        }
    }
    closedir(stream);
    errno = EMFILE;
    return NULL;
}
EXPORT(opendir, on_opendir);

static struct dirent *on_readdir(DIR *stream)
{
    struct listing *listing = listing_of(stream);
    if (!listing)
        return NEXT(readdir)(stream);
    const struct rcc_virtual_node *node = rcc_virtual_next_entry(listing->folder, listing->previous);
    if (!node)
        return NULL;
    listing->previous = node;
    listing->entry =
        (struct dirent){.d_ino = (uintptr_t)node, .d_reclen = sizeof listing->entry, .d_type = DT_CHR};
    snprintf(listing->entry.d_name, sizeof listing->entry.d_name, "%s", strrchr(node->path, '/') + 1);
    return &listing->entry;
}
EXPORT_WITH_64(readdir, on_readdir);

static int on_closedir(DIR *stream)
{
    struct listing *listing = listing_of(stream);
    if (listing)
        listing->stream = NULL;
    return NEXT(closedir)(stream);
}
EXPORT(closedir, on_closedir);
