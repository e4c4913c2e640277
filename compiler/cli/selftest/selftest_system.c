#include "compiler/cli/selftest/selftest_system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xf86drm.h>

#include "runtime/backend/node.h"

const char *rcc_driver_version(struct rcc_arena *arena, regcc_driver driver)
{
    struct rcc_device_node node;
    if (rcc_open_node(driver, &node, NULL) != REGCC_OK)
        return "unknown";
    drmVersion *version = drmGetVersion(node.file);
    const char *text = version ? rcc_format(arena, "%d.%d.%d", version->version_major, version->version_minor,
                                            version->version_patchlevel)
                               : "unknown";
    drmFreeVersion(version);
    close(node.file);
    return text;
}

const char *rcc_soc_name(struct rcc_arena *arena)
{
    char names[1024] = "";
    FILE *file = fopen("/proc/device-tree/compatible", "re");
    size_t size = file ? fread(names, 1, sizeof names - 1, file) : 0;
    if (file)
        fclose(file);
    const char *named = getenv("REGCC_SOC"), *last = named ? named : "unknown";
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        last = name;
    return rcc_format(arena, "%s", last);
}
