#include "runtime/backend/node.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xf86drm.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"

#define SOC_PATH "/proc/device-tree/compatible"

enum { NODES_OF_A_KIND = 16, TEXT_BYTES = 512 };

enum answer { NO, UNKNOWN, YES };

/* Cards come last, because the first program to open a display's card becomes its master. */
static const struct node_kind {
    char prefix[20];
    int first;
    regcc_driver driver;
} kinds[] = {
    {"/dev/dri/renderD", 128, REGCC_DRIVER_RKNPU},
    {"/dev/accel/accel", 0, REGCC_DRIVER_ROCKET},
    {"/dev/dri/card", 0, REGCC_DRIVER_RKNPU},
};

static const char *driver_name(regcc_driver driver)
{
    return driver == REGCC_DRIVER_RKNPU ? "rknpu" : "rocket";
}

/* Other drivers give our request numbers other meanings, so the name is all that we ask of a strange node.
 * Returns 0, ENODEV for another driver's node, or the errno of a failure. */
static int try_node(struct rcc_device_node *node)
{
    node->file = open(node->path, O_RDWR | O_CLOEXEC);
    if (node->file < 0)
        return errno;
    drmVersion *version = drmGetVersion(node->file);
    int result = errno;
    if (version) {
        node->version =
            version->version_major * 10000 + version->version_minor * 100 + version->version_patchlevel;
        result = version->name && strcmp(version->name, driver_name(node->driver)) == 0 ? 0 : ENODEV;
    }
    drmFreeVersion(version);
    if (result)
        close(node->file);
    return result;
}

/* Reads a small file as text. Returns its length, which is 0 if it cannot be read. */
static size_t read_text(const char *path, char out_text[TEXT_BYTES])
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = file < 0 ? 0 : (size_t)rcc_max(read(file, out_text, TEXT_BYTES - 1), 0);
    if (file >= 0)
        close(file);
    out_text[size] = '\0';
    return size;
}

/* No request tells the SoC. The device tree lists names from the board to the chip, each ending in a NUL. A
 * container's is masked, so there the user names the chip. */
static enum answer is_rk3588(uint32_t *out_cores, regcc_error *error)
{
    char names[TEXT_BYTES];
    size_t size = read_text(SOC_PATH, names);
    const char *named = size ? NULL : getenv("REGCC_SOC");
    if (!size && (!named || !*named)) {
        rcc_say(error, "cannot read " SOC_PATH
                       " to learn the SoC; in a container, set REGCC_SOC=rk3588, or start it "
                       "with --security-opt systempaths=unconfined --security-opt apparmor=unconfined");
        return UNKNOWN;
    }
    if (named) {
        snprintf(names, sizeof names, "%s%s", strchr(named, ',') ? "" : "rockchip,", named);
        for (; names[size]; size++)
            names[size] = (char)tolower((unsigned char)names[size]);
    }
    const char *last = names;
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        last = name;
        /* The RK3588S, RK3582 and RK3583 have the same NPU, the last with one core disabled. */
        if (strstr(name, "rockchip,rk358") == name) {
            *out_cores = memmem(names, size, "rockchip,rk3583", 15) ? 2 : RCC_CORES;
            return YES;
        }
    }
    rcc_say(error, "%s is '%s', and bundles program only the RK3588's NPU; use an RK3588 or the simulator",
            named ? "REGCC_SOC" : "this SoC", named ? named : last);
    return NO;
}

/* For a node that will not open. A container can read this part of sysfs. rknpu's device has the driver
 * RKNPU, and rocket's is a platform device called rknn. */
static enum answer is_npu(const char *path)
{
    struct stat status;
    char uevent_path[64], uevent[TEXT_BYTES];
    if (stat(path, &status))
        return UNKNOWN;
    snprintf(uevent_path, sizeof uevent_path, "/sys/dev/char/%u:%u/device/uevent", major(status.st_rdev),
             minor(status.st_rdev));
    if (!read_text(uevent_path, uevent))
        return UNKNOWN;
    return strcasestr(uevent, "rkn") || strstr(uevent, "rocket") ? YES : NO;
}

/* Of the nodes that would not open, the likeliest to be the NPU. */
struct closed_node {
    struct rcc_device_node node;
    int cause; /* 0 if there is none */
    enum answer is_npu;
};

/* Callers take REGCC_NO_DEVICE as a reason to simulate, so a closed node gives it only if it is known to be
 * something else, such as a PC's graphics card. */
static regcc_status explain_absence(regcc_driver driver, const struct closed_node *closed, regcc_error *error)
{
    if (driver != REGCC_DRIVER_ROCKET && access("/dev/rknpu", F_OK) == 0)
        return RCC_FAIL(error, REGCC_DEVICE_FAILED,
                        "the NPU is /dev/rknpu, so this is rknpu's DMA-heap build, which regcc cannot use; "
                        "use its DRM build (CONFIG_ROCKCHIP_RKNPU_DRM_GEM), or rocket");
    uint32_t cores;
    enum answer soc = is_rk3588(&cores, error);
    if (closed->is_npu == YES && soc == NO)
        return REGCC_WRONG_SOC;
    if (!closed->cause || soc == NO || (soc == UNKNOWN && closed->is_npu == NO))
        return RCC_FAIL(error, REGCC_NO_DEVICE,
                        "no node in /dev/dri or /dev/accel belongs to the %s driver; "
                        "load the driver, pass its node into the container, or use the simulator",
                        driver == REGCC_DRIVER_AUTO ? "rknpu or rocket" : driver_name(driver));
    if (closed->cause == EACCES || closed->cause == EPERM)
        return RCC_FAIL(error, REGCC_NO_PERMISSION,
                        "no permission to open %s, which %s the NPU; "
                        "join the group that owns it (usually render or video) and log in again, "
                        "or start the container with --device and --group-add for it",
                        closed->node.path, closed->is_npu == YES ? "is" : "may be");
    errno = closed->cause;
    return rcc_call_failed("open the NPU", error);
}

regcc_status rcc_open_node(regcc_driver driver, struct rcc_device_node *out_node, regcc_error *error)
{
    struct closed_node closed = {0};
    for (size_t i = 0; i < RCC_COUNT(kinds) * NODES_OF_A_KIND; i++) {
        const struct node_kind *kind = &kinds[i / NODES_OF_A_KIND];
        if (driver != REGCC_DRIVER_AUTO && driver != kind->driver)
            continue;
        out_node->driver = kind->driver;
        snprintf(out_node->path, sizeof out_node->path, "%s%d", kind->prefix,
                 kind->first + (int)(i % NODES_OF_A_KIND));
        int result = try_node(out_node);
        if (!result) {
            if (is_rk3588(&out_node->cores, error) == YES)
                return REGCC_OK;
            close(out_node->file);
            return REGCC_WRONG_SOC;
        }
        if (result == ENOENT || result == ENODEV || result == ENXIO)
            continue;
        enum answer answer = is_npu(out_node->path);
        if (!closed.cause || answer > closed.is_npu)
            closed = (struct closed_node){*out_node, result, answer};
    }
    return explain_absence(driver, &closed, error);
}

regcc_status rcc_call_failed(const char *what, regcc_error *error)
{
    if (errno == ENOMEM)
        return RCC_FAIL(error, REGCC_NO_MEMORY, "cannot %s: Linux is out of memory; free some", what);
    return RCC_FAIL(error, REGCC_DEVICE_FAILED, "cannot %s: %m; see Linux's log (dmesg)", what);
}

regcc_status rcc_no_device_memory(size_t size, regcc_error *error)
{
    return RCC_FAIL(
        error, REGCC_NO_MEMORY,
        "out of device memory for %zu bytes: %m; destroy other models or instances, or quantise the weights",
        size);
}

int rcc_submit_once(int file, unsigned long request, void *data)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    int cause = ioctl(file, request, data) ? errno : 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return cause;
}

regcc_status rcc_map_buffer(int file, uint64_t offset, uint64_t address, size_t size, uint8_t **out_bytes,
                            regcc_error *error)
{
    if (address + size - 1 > UINT32_MAX)
        return RCC_FAIL(error, REGCC_NO_MEMORY,
                        "the driver put a buffer above the NPU's 4 GiB; enable the NPU's IOMMU");
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (bytes == MAP_FAILED)
        return rcc_no_device_memory(size, error);
    *out_bytes = bytes;
    return REGCC_OK;
}
