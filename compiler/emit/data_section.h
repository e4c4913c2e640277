/* Streams the bytes of one WEIGHTS or TABLES buffer to a file, packing them on a few threads. */
#pragma once

#include "ir/base/file.h"
#include "ir/schedule/schedule.h"

/* Returns false after reporting. The bytes do not depend on the number of threads. */
bool rcc_write_data_section(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, uint32_t buffer,
                            struct rcc_output *output, uint64_t *out_hash);
