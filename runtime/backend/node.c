#include "runtime/backend/node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"

#define SOC_PATH "/proc/device-tree/compatible"

enum { NODES_OF_A_KIND = 16 };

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
static int try_node(struct rcc_node *node)
{
    node->file = open(node->path, O_RDWR | O_CLOEXEC);
    if (node->file < 0)
        return errno;
    drmVersion *version = drmGetVersion(node->file);
    int result = errno;
    if (version)
        result = version->name && strcmp(version->name, driver_name(node->driver)) == 0 ? 0 : ENODEV;
    drmFreeVersion(version);
    if (result)
        close(node->file);
    return result;
}

/* No request tells the SoC. The device tree lists names from the board to the chip, each ending in a NUL. */
static regcc_status count_cores(uint32_t *out_cores, regcc_error *error)
{
    char names[512] = "";
    int file = open(SOC_PATH, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, names, sizeof names - 1);
    regcc_status status = REGCC_OK;
    if (size < 0)
        status =
            RCC_FAIL(error, REGCC_WRONG_SOC,
                     "cannot read " SOC_PATH " to learn the SoC: %m; in a container, unmask /sys/firmware");
    if (file >= 0)
        close(file);
    if (status)
        return status;
    const char *last = names;
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        last = name;
        /* The RK3588S, RK3582 and RK3583 have the same NPU, the last with one core disabled. */
        if (strstr(name, "rockchip,rk358") == name) {
            *out_cores = memmem(names, (size_t)size, "rockchip,rk3583", 15) ? 2 : RCC_CORES;
            return REGCC_OK;
        }
    }
    return RCC_FAIL(
        error, REGCC_WRONG_SOC,
        "this SoC is '%s', and bundles program only the RK3588's NPU; use an RK3588 or the simulator", last);
}

/* A node that would not open may as well be a PC's graphics card, so it counts only on an RK3588. */
static regcc_status explain_absence(regcc_driver driver, const struct rcc_node *closed, int cause,
                                    regcc_error *error)
{
    uint32_t cores;
    if (!cause || count_cores(&cores, NULL))
        return RCC_FAIL(error, REGCC_NO_DEVICE,
                        "no node in /dev/dri or /dev/accel belongs to the %s driver; "
                        "load the driver, pass its node into the container, or use the simulator",
                        driver == REGCC_DRIVER_AUTO ? "rknpu or rocket" : driver_name(driver));
    if (cause == EACCES || cause == EPERM)
        return RCC_FAIL(error, REGCC_NO_PERMISSION,
                        "no permission to open %s, which may be the NPU; "
                        "join the group that owns it (usually render or video) and log in again",
                        closed->path);
    errno = cause;
    return rcc_call_failed("open the NPU", error);
}

regcc_status rcc_open_node(regcc_driver driver, struct rcc_node *out_node, regcc_error *error)
{
    struct rcc_node closed = {0};
    int cause = 0;
    for (size_t i = 0; i < RCC_COUNT(kinds) * NODES_OF_A_KIND; i++) {
        const struct node_kind *kind = &kinds[i / NODES_OF_A_KIND];
        if (driver != REGCC_DRIVER_AUTO && driver != kind->driver)
            continue;
        out_node->driver = kind->driver;
        snprintf(out_node->path, sizeof out_node->path, "%s%d", kind->prefix,
                 kind->first + (int)(i % NODES_OF_A_KIND));
        int result = try_node(out_node);
        if (!result) {
            regcc_status status = count_cores(&out_node->cores, error);
            if (status)
                close(out_node->file);
            return status;
        }
        if (!cause && result != ENOENT && result != ENODEV && result != ENXIO) {
            cause = result;
            closed = *out_node;
        }
    }
    return explain_absence(driver, &closed, cause, error);
}

regcc_status rcc_call_failed(const char *what, regcc_error *error)
{
    if (errno == ENOMEM)
        return RCC_FAIL(error, REGCC_NO_MEMORY, "cannot %s: the kernel is out of memory; free some", what);
    return RCC_FAIL(error, REGCC_DEVICE_FAILED, "cannot %s: %m; see the kernel's log (dmesg)", what);
}

regcc_status rcc_no_device_memory(size_t size, regcc_error *error)
{
    return RCC_FAIL(error, REGCC_NO_MEMORY,
                    "out of device memory for %zu bytes: %m; destroy other models or instances, "
                    "or reboot if the NPU's 4 GiB of addresses have become fragmented",
                    size);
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
