/* Reading whole files, and writing files that appear whole or not at all. */
#pragma once

#include "ir/base/input_file.h"

/* Copies a regular file into the arena. A failure, or a change meanwhile, is reported at `blame`. */
bool rcc_read_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_bytes *out_bytes);

/* `path` as seen from the folder that holds the file `beside`. An absolute path is returned as it is. */
const char *rcc_path_beside(struct rcc_arena *arena, const char *beside, const char *path);

/* `ending` is as in ".json". Ignores letter case. */
bool rcc_path_ends_in(const char *path, const char *ending);

struct rcc_output {
    FILE *stream; /* seekable if there is a temporary file */
    const char *path, *final_path, *temporary_path;
    struct rcc_ctx *ctx;
    const struct rcc_output *earlier;
};

/* Links are followed, and a file that is replaced passes on its permissions. A device, a pipe or a stream of
 * this process, such as /dev/stdout, is written in place.
 * Returns NULL after reporting. An output that is never committed is discarded with the arena. */
struct rcc_output *rcc_output_open(struct rcc_ctx *ctx, const char *path);

/* The path of the file that an output at `path` would create or replace, or NULL if it is written in place.
 */
const char *rcc_output_target(struct rcc_arena *arena, const char *path);

/* Reports any earlier write error on the stream; otherwise puts the file in place. */
bool rcc_output_commit(struct rcc_ctx *ctx, struct rcc_output *output);

/* Removes the files of the outputs that are not committed. Safe in a signal handler. */
void rcc_remove_partial_outputs(const struct rcc_ctx *ctx);
