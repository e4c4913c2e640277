/* Tensors in .npy, safetensors and ONNX files. */
#pragma once

#include "compiler/files/stored_tensor.h"
#include "ir/base/diag.h"
#include "ir/base/map.h"
#include "ir/graph/constant.h"

/* Keeps each file opened and indexed once, however many weights it holds. A zeroed struct is empty. */
struct rcc_tensor_files {
    struct rcc_map by_path, indexes, constants;
    struct rcc_map tried, listed; /* sets of paths */
    RCC_VEC(const char *) paths;  /* of every file read */
};

/* The tensor in `path`, which may also be a checkpoint's folder or its index of shards, checked against its
 * declaration: the shape must be equal, a stored float is converted to a declared float type, and a stored
 * integer must fit the declared integer type. `key` is NULL for a file of one tensor, and must otherwise last
 * as long as the arena. `name` is for messages. Returns NULL after reporting at `blame`, or silently if the
 * file's fault has been reported. */
struct rcc_constant *rcc_load_weight(struct rcc_ctx *ctx, struct rcc_tensor_files *files,
                                     struct rcc_loc blame, const char *name, const char *path,
                                     const char *key, enum rcc_dtype dtype, const struct rcc_shape *shape);

/* Reads a .npy file as it is stored, but row-major and little-endian. Types that regcc lacks are widened
 * (unsigned integers) or narrowed (float64). */
bool rcc_read_npy(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_tensor *out_tensor);

/* Writes i4 as i8 and bf16 as f32. The file appears whole or not at all. */
bool rcc_write_npy(struct rcc_ctx *ctx, const char *path, const struct rcc_tensor *tensor);

/* The type that `dtype` travels as in a .npy file. */
enum rcc_dtype rcc_npy_dtype(enum rcc_dtype dtype);

/* Finds a tensor in a .npy, safetensors, .onnx or .pb file. `key` is used only where the file holds several.
 */
bool rcc_open_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, const char *key,
                     struct rcc_stored_tensor *out_stored);
