/* Open devices, and what the DRM core does for every driver. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

enum { MOST_DESCRIPTORS = 1 << 16 };
enum { DRM_TYPE = 'd', DRM_VERSION = 0x00, DRM_GEM_CLOSE = 0x09, DRM_FD_TO_HANDLE = 0x2e, DRM_DRIVER = 0x40 };
enum { COPIES_IN = 1, COPIES_OUT = 2, LARGEST_STRUCT = 256 };

struct version_text {
    size_t length;
    char *text;
};

union request_data {
    struct {
        int major, minor, patch;
        struct version_text name, date, description;
    } version;
    struct {
        uint32_t handle, flags;
        int32_t descriptor;
    } gem;
    uint8_t bytes[LARGEST_STRUCT];
};

/* The nodes are read without the lock, so that calls on other descriptors never wait for a job. */
static const struct rcc_virtual_node *_Atomic open_nodes[MOST_DESCRIPTORS];
static struct rcc_virtual_file *files[MOST_DESCRIPTORS];
static int descriptor_limit;
static _Atomic pid_t owner; /* a child of vfork shares this memory, but not the descriptors */

static int refuse_request(struct rcc_virtual_file *file, unsigned number, void *data)
{
    (void)data;
    rcc_virtual_hazard(RCC_VIRTUAL_WRONG_NODE, "request 0x%02x went to %s, whose driver is '%s'", number,
                       file->node->path, file->driver->name);
    return -EINVAL;
}

static const struct rcc_virtual_driver display = {
    .name = "rockchip", .date = "20140818", .description = "RockChip Soc DRM", .ioctl = refuse_request};

const struct rcc_virtual_node *rcc_virtual_node_of(int descriptor)
{
    return descriptor >= 0 && descriptor < MOST_DESCRIPTORS ? open_nodes[descriptor] : NULL;
}

void rcc_virtual_forget_files(void)
{
    for (int descriptor = 0; descriptor < descriptor_limit; descriptor++)
        open_nodes[descriptor] = NULL;
}

static void attach(struct rcc_virtual_file *file, int descriptor)
{
    files[descriptor] = file;
    open_nodes[descriptor] = file->node;
    descriptor_limit = (int)rcc_max(descriptor_limit, descriptor + 1);
    owner = getpid();
    file->descriptors++;
    rcc_virtual_counts.descriptors++;
}

static void close_if_unused(struct rcc_virtual_file *file)
{
    if (file->descriptors > 0 || file->calls > 0)
        return;
    if (file->driver->close)
        file->driver->close(file);
    for (uint32_t handle = 1; handle < file->handle_capacity; handle++)
        rcc_virtual_handle_close(file, handle);
    close(file->store);
    free(file->handles);
    free(file);
}

/* The program's descriptor is a real one, so that poll, fcntl and the limit on descriptors work. Those of one
 * node share an inode, so that locks do too. */
static int new_descriptor(const struct rcc_virtual_file *file, int flags)
{
    for (int other = 0; other < descriptor_limit; other++) {
        if (open_nodes[other] == file->node) {
            char path[32];
            snprintf(path, sizeof path, "/proc/self/fd/%d", other);
            return open(path, O_RDWR | (flags & O_CLOEXEC));
        }
    }
    return memfd_create(file->driver->name, flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
}

static int open_file(struct rcc_virtual_file *file, int flags)
{
    int descriptor = new_descriptor(file, flags);
    if (descriptor < 0)
        return -errno;
    file->store = memfd_create("buffers", MFD_CLOEXEC);
    int error = file->store < 0 ? -errno : descriptor >= MOST_DESCRIPTORS ? -EMFILE : 0;
    if (!error && file->driver->open)
        error = file->driver->open(file);
    if (error < 0) {
        if (file->store >= 0)
            close(file->store);
        close(descriptor);
        return error;
    }
    attach(file, descriptor);
    return descriptor;
}

int rcc_virtual_open(const struct rcc_virtual_node *node, int flags)
{
    struct rcc_virtual_file *file = calloc(1, sizeof *file);
    if (!file)
        return -ENOMEM;
    file->node = node;
    file->driver = node->kind == RCC_VIRTUAL_NPU ? rcc_virtual_driver() : &display;
    file->store_end = UINT64_C(1) << 32;
    rcc_virtual_lock();
    int result = rcc_virtual_count_call();
    if (result == 0)
        result = rcc_virtual_settings()->deny ? -EACCES : open_file(file, flags);
    rcc_virtual_unlock();
    if (result < 0)
        free(file);
    return result;
}

/* Takes the lock. The file stays open until `leave`; it is NULL if another thread has closed it. */
static struct rcc_virtual_file *enter(int descriptor)
{
    rcc_virtual_lock();
    if (!open_nodes[descriptor])
        return NULL;
    files[descriptor]->calls++;
    return files[descriptor];
}

static void leave(struct rcc_virtual_file *file)
{
    if (file) {
        file->calls--;
        close_if_unused(file);
    }
    rcc_virtual_unlock();
}

void rcc_virtual_closing(int descriptor)
{
    if (!rcc_virtual_node_of(descriptor) || owner != getpid())
        return;
    struct rcc_virtual_file *file = enter(descriptor);
    if (file) {
        open_nodes[descriptor] = NULL;
        file->descriptors--;
        rcc_virtual_counts.descriptors--;
    }
    leave(file);
}

void rcc_virtual_duplicated(int from, int to)
{
    if (to < 0 || to == from)
        return;
    rcc_virtual_closing(to);
    if (!rcc_virtual_node_of(from) || to >= MOST_DESCRIPTORS || owner != getpid())
        return;
    struct rcc_virtual_file *file = enter(from);
    if (file)
        attach(file, to);
    leave(file);
}

/* The caller learns the whole length, and gets what fits, with no zero byte. */
static void give_text(struct version_text *out, const char *text)
{
    size_t length = strlen(text);
    if (out->text)
        memcpy(out->text, text, length < out->length ? length : out->length);
    out->length = length;
}

static int give_version(const struct rcc_virtual_driver *driver, union request_data *data)
{
    int version = driver == &display ? 30000 : (int)rcc_virtual_settings()->version;
    data->version.major = version / 10000;
    data->version.minor = version / 100 % 100;
    data->version.patch = version % 100;
    give_text(&data->version.name, driver->name);
    give_text(&data->version.date, driver->date);
    give_text(&data->version.description, driver->description);
    return 0;
}

static int import(struct rcc_virtual_file *file, union request_data *data)
{
    int handle = file->driver->import ? file->driver->import(file, data->gem.descriptor) : -EINVAL;
    if (handle < 0)
        return handle;
    data->gem.handle = (uint32_t)handle;
    return 0;
}

static int dispatch(struct rcc_virtual_file *file, unsigned number, union request_data *data)
{
    switch (number) {
    case DRM_VERSION:
        return give_version(file->driver, data);
    case DRM_GEM_CLOSE:
        return rcc_virtual_handle_close(file, data->gem.handle);
    case DRM_FD_TO_HANDLE:
        return import(file, data);
    default:
        return number >= DRM_DRIVER ? file->driver->ioctl(file, number, data) : -EINVAL;
    }
}

static int serve(struct rcc_virtual_file *file, uint32_t request, void *argument)
{
    unsigned direction = request >> 30;
    size_t size = (size_t)rcc_min(request >> 16 & 0x3fff, LARGEST_STRUCT);
    if ((request >> 8 & 0xff) != DRM_TYPE || file->node->kind == RCC_VIRTUAL_HEAP)
        return -ENOTTY;
    if (direction && size && !argument)
        return -EFAULT;
    union request_data data = {.bytes = {0}};
    if (direction & COPIES_IN && size)
        memcpy(&data, argument, size);
    int result = dispatch(file, request & 0xff, &data);
    if (direction & COPIES_OUT && size)
        memcpy(argument, &data, size);
    return result;
}

int rcc_virtual_ioctl(int descriptor, uint32_t request, void *argument)
{
    struct rcc_virtual_file *file = enter(descriptor);
    int result = file ? rcc_virtual_count_call() : -EBADF;
    if (result == 0)
        result = serve(file, request, argument);
    leave(file);
    return result;
}

static int map(struct rcc_virtual_file *file, void **address, size_t size, int protection, int flags,
               off_t offset)
{
    struct rcc_virtual_buffer *buffer = NULL;
    for (size_t handle = 1; handle < file->handle_capacity && !buffer; handle++)
        if (file->handles[handle] && file->handles[handle]->map_offset == (uint64_t)offset)
            buffer = file->handles[handle];
    if (!buffer || buffer->is_import || size > buffer->size || !(flags & MAP_SHARED))
        return -EINVAL;
    *address = mmap(*address, size, protection, flags, file->store, offset);
    if (*address == MAP_FAILED)
        return -errno;
    rcc_virtual_add_mapping(buffer, *address, size);
    return 0;
}

int rcc_virtual_mmap(void **address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    struct rcc_virtual_file *file = enter(descriptor);
    int result = file ? rcc_virtual_count_call() : -EBADF;
    if (result == 0)
        result = map(file, address, size, protection, flags, offset);
    leave(file);
    return result;
}
