/* Opening a bundle file to look at it. */
#pragma once

#include "ir/base/file.h"
#include "ir/bundle/reader.h"

/* Whether the file can be read and starts as a bundle does. */
bool rcc_cli_is_bundle(const char *path);

/* Maps the file until the arena is freed, and checks every record and hash. Returns NULL after reporting. */
const struct rcc_bundle_file *rcc_cli_open_bundle(struct rcc_ctx *ctx, const char *path);
