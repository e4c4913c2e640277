/* The paths that exist. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

/* A node, and what sysfs says of the device behind it. */
#define DEVICE(path, kind, presence, major, minor, uevent)                                            \
    {path, kind, presence, major, minor, NULL},                                                       \
    {                                                                                                 \
        "/sys/dev/char/" #major ":" #minor "/device/uevent", RCC_VIRTUAL_TEXT, presence, 0, 0, uevent \
    }

static const struct rcc_virtual_node nodes[] = {
    {"/dev/dri", .kind = RCC_VIRTUAL_FOLDER},
    DEVICE("/dev/dri/card0", RCC_VIRTUAL_DISPLAY, RCC_VIRTUAL_ALWAYS, 226, 0, "DRIVER=rockchip-drm\n"),
    DEVICE("/dev/dri/card1", RCC_VIRTUAL_NPU, RCC_VIRTUAL_WITH_RKNPU, 226, 1, "DRIVER=RKNPU\n"),
    DEVICE("/dev/dri/renderD128", RCC_VIRTUAL_DISPLAY, RCC_VIRTUAL_ALWAYS, 226, 128, "DRIVER=rockchip-drm\n"),
    DEVICE("/dev/dri/renderD129", RCC_VIRTUAL_NPU, RCC_VIRTUAL_WITH_RKNPU, 226, 129, "DRIVER=RKNPU\n"),
    {"/dev/accel", RCC_VIRTUAL_FOLDER, .presence = RCC_VIRTUAL_WITH_ROCKET},
    DEVICE("/dev/accel/accel0", RCC_VIRTUAL_NPU, RCC_VIRTUAL_WITH_ROCKET, 261, 0, "MODALIAS=platform:rknn\n"),
    {"/dev/rknpu", RCC_VIRTUAL_HEAP, RCC_VIRTUAL_WITH_HEAP, .major = 10, .minor = 120},
    {"/proc/device-tree/compatible", RCC_VIRTUAL_TEXT, .presence = RCC_VIRTUAL_UNLESS_MASKED},
    {"/sys/firmware/devicetree/base/compatible", RCC_VIRTUAL_TEXT, .presence = RCC_VIRTUAL_UNLESS_MASKED},
};

static const char *const hidden[] = {"/dev/dri", "/dev/accel", "/dev/dma_heap"};

static bool exists(const struct rcc_virtual_node *node)
{
    const struct rcc_virtual_settings *settings = rcc_virtual_settings();
    switch (node->presence) {
    case RCC_VIRTUAL_WITH_RKNPU:
        return !settings->no_npu && !settings->rocket && !settings->dma_heap;
    case RCC_VIRTUAL_WITH_ROCKET:
        return !settings->no_npu && settings->rocket;
    case RCC_VIRTUAL_WITH_HEAP:
        return !settings->no_npu && settings->dma_heap;
    case RCC_VIRTUAL_UNLESS_MASKED:
        return !settings->masked;
    default:
        return true;
    }
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || path[length] == '\0');
}

/* Drops ".", ".." and extra slashes from an absolute path. The result is no longer. */
static void normalise(const char *path, char *out)
{
    size_t used = 0;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            while (used > 0 && out[--used] != '/')
                continue;
        } else if (length != 1 || path[0] != '.') {
            out[used++] = '/';
            memcpy(out + used, path, length);
            used += length;
        }
        path += length;
    }
    out[used] = '\0';
}

bool rcc_virtual_claims(const char *path, const struct rcc_virtual_node **out_node)
{
    *out_node = NULL;
    if (!path || path[0] != '/' || !strstr(path, "dev") || strlen(path) >= PATH_MAX)
        return false;
    char plain[PATH_MAX];
    normalise(path, plain);
    for (const struct rcc_virtual_node *node = nodes; node < nodes + RCC_COUNT(nodes); node++) {
        if (!strcmp(plain, node->path)) {
            *out_node = exists(node) ? node : NULL;
            return true;
        }
    }
    for (size_t i = 0; i < RCC_COUNT(hidden); i++)
        if (is_within(plain, hidden[i]))
            return true;
    return false;
}

const struct rcc_virtual_node *rcc_virtual_next_entry(const struct rcc_virtual_node *folder,
                                                      const struct rcc_virtual_node *previous)
{
    for (const struct rcc_virtual_node *node = (previous ? previous : folder) + 1;
         node < nodes + RCC_COUNT(nodes); node++)
        if (is_within(node->path, folder->path) && exists(node))
            return node;
    return NULL;
}

int rcc_virtual_open_text(const struct rcc_virtual_node *node, int flags)
{
    int descriptor = memfd_create("text", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (descriptor < 0)
        return -errno;
    if (node->text)
        dprintf(descriptor, "%s", node->text);
    else /* the board, then the SoC, each ended by a zero byte */
        dprintf(descriptor, "regcc,virtual%crockchip,%s%c", 0, rcc_virtual_settings()->soc, 0);
    lseek(descriptor, 0, SEEK_SET);
    return descriptor;
}
