/* Reading whole files, and writing files that appear whole or not at all. */
#pragma once

#include "ir/base/diag.h"

struct rcc_bytes {
    const uint8_t *data;
    size_t size;
};

/* Maps a regular file until the arena is freed. A failure is reported at `blame`. */
bool rcc_map_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_bytes *out_bytes);

/* `path` as seen from the folder that holds the file `beside`. An absolute path is returned as it is. */
const char *rcc_path_beside(struct rcc_arena *arena, const char *beside, const char *path);

/* `ending` is as in ".json". Ignores letter case. */
bool rcc_path_ends_in(const char *path, const char *ending);

struct rcc_output {
    FILE *stream; /* seekable, unless the path names a device or a pipe */
    const char *path, *final_path, *temporary_path;
    struct rcc_ctx *ctx;
    const struct rcc_output *earlier;
};

/* Returns NULL after reporting. An output that is never committed is discarded with the arena. */
struct rcc_output *rcc_output_open(struct rcc_ctx *ctx, const char *path);

/* Reports any earlier write error on the stream; otherwise puts the file in place. */
bool rcc_output_commit(struct rcc_ctx *ctx, struct rcc_output *output);

/* Removes the files of the outputs that are not committed. Safe in a signal handler. */
void rcc_remove_partial_outputs(const struct rcc_ctx *ctx);
