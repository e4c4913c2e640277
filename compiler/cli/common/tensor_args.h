/* The arguments -i NAME=FILE and -o NAME=FILE. Every function that returns false has reported why. */
#pragma once

#include "compiler/files/picture.h"
#include "compiler/files/tensor_file.h"
#include "ir/graph/graph.h"

#define RCC_TENSOR_HELP                                                                 \
    "  -i NAME=FILE          an input, in a .npy file of its declared type and shape\n" \
    "                        or, for a u8 image, in a PNG or JPEG file\n"               \
    "  -o NAME=FILE          where to write an output. A sole input or output needs no NAME=\n"

struct rcc_tensor_arg {
    const char *name, *path;         /* with no name, it is for the sole input or output */
    struct rcc_stored_tensor stored; /* after rcc_tensor_args_open; its shape can pick an entry point */
    struct rcc_picture picture;      /* instead, if it has pixels */
};

/* The arguments of one option. Start with {.option = 'i'} or {.option = 'o'}. */
struct rcc_tensor_args {
    char option;
    enum rcc_fit fit;
    RCC_VEC(struct rcc_tensor_arg) list;
};

/* Adds one NAME=FILE. A failure is wrong usage of `command`. */
bool rcc_tensor_args_add(struct rcc_ctx *ctx, const char *command, struct rcc_tensor_args *args,
                         const char *text);

/* NULL if no argument has that name. */
const struct rcc_tensor_arg *rcc_tensor_args_find(const struct rcc_tensor_args *args, const char *name);

/* Refuses each argument that is not among `names`, the graph's inputs or outputs. */
bool rcc_tensor_args_check_names(struct rcc_ctx *ctx, const struct rcc_tensor_args *args,
                                 const char *const *names, size_t count);

/* The same for the inputs of a graph. */
bool rcc_tensor_args_check_inputs(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs,
                                  const struct rcc_graph *graph);

/* Refuses an output that cannot be written, or that would replace an input or one of the other `files`. */
bool rcc_tensor_args_check_paths(struct rcc_ctx *ctx, const struct rcc_tensor_args *outputs,
                                 const struct rcc_tensor_args *inputs, const char *const *files,
                                 size_t count);

/* Opens the file of each input. */
bool rcc_tensor_args_open(struct rcc_ctx *ctx, struct rcc_tensor_args *inputs);

/* How far the opened inputs are from the shapes that `graph` declares for them: 0 if they have those,
 * finite if only pictures differ, and otherwise infinite. It reports nothing. */
double rcc_tensor_args_distance(const struct rcc_tensor_args *inputs, const struct rcc_graph *graph);

/* The graph read again at the sizes of the opened inputs, if one of `graphs` takes those with filler.
 * Otherwise NULL, and then it has reported only if the file could not be read. */
const struct rcc_graph *rcc_tensor_args_own_graph(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs,
                                                  const struct rcc_named_graph *graphs, size_t count);

/* Copies an opened input into the arena. It must have been given, with the declared shape and type. */
bool rcc_tensor_args_read(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs, const char *name,
                          enum rcc_dtype dtype, const struct rcc_shape *shape, struct rcc_tensor *out_tensor);

/* Writes an output to its file, if it has one. With no -o at all, prints its type and first values. */
bool rcc_tensor_args_write(struct rcc_ctx *ctx, const struct rcc_tensor_args *outputs, const char *name,
                           const struct rcc_tensor *tensor);
