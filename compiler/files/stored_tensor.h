/* A tensor as it lies in a file, whatever the file's format. */
#pragma once

#include "ir/base/file.h"
#include "ir/graph/constant.h"

enum rcc_stored_kind {
    RCC_STORED_FLOAT,
    RCC_STORED_BFLOAT,
    RCC_STORED_SIGNED,
    RCC_STORED_UNSIGNED,
    RCC_STORED_BOOL,
};

struct rcc_stored_tensor {
    const char *path, *key; /* what finds it again. A file of one tensor has no key */
    const char *side_path;  /* the file that holds the elements, if that is another */
    enum rcc_stored_kind kind;
    int size; /* bytes of an element */
    bool big_endian, column_major;
    struct rcc_shape shape;
    struct rcc_extent elements;
};

/* The type that regcc has for these elements, if any. */
bool rcc_stored_dtype(const struct rcc_stored_tensor *stored, enum rcc_dtype *out_dtype);

/* That type, or else a wider one for unsigned integers and f32 for float64. */
enum rcc_dtype rcc_stored_nearest_dtype(const struct rcc_stored_tensor *stored);

bool rcc_stored_is_float(const struct rcc_stored_tensor *stored);

/* As in "f64[3, 4]" or "u8[5]". */
const char *rcc_stored_text(struct rcc_arena *arena, const struct rcc_stored_tensor *stored);

/* False if the count of bytes overflows. */
bool rcc_stored_bytes(const struct rcc_stored_tensor *stored, int64_t *out_bytes);

/* The values as a constant of `dtype`, which is a float type if and only if the stored one is. A large one
 * stays in its file when the layout allows. A value that does not fit is an error about `subject`, such as
 * "weight 'w'", and gives NULL. */
struct rcc_constant *rcc_stored_to_constant(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                            const struct rcc_stored_tensor *stored, enum rcc_dtype dtype);

/* Warns if the values are not all 0, but become so in `dtype`. It stops at the first that survives. */
void rcc_warn_if_all_vanish(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                            const struct rcc_stored_tensor *stored, enum rcc_dtype dtype);

/* The same for values whose largest magnitude is known. */
void rcc_warn_if_largest_vanishes(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                  double largest, enum rcc_dtype dtype);

/* The formats. Each reader returns false or NULL after reporting at `blame`. */

bool rcc_is_npy(struct rcc_bytes start);
bool rcc_parse_npy(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_extent whole,
                   struct rcc_stored_tensor *out_stored);

bool rcc_is_safetensors(struct rcc_bytes start);
struct rcc_safetensors *rcc_parse_safetensors(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                              struct rcc_extent whole);
size_t rcc_safetensors_count(const struct rcc_safetensors *file);
/* `key` may be NULL for a file of one tensor. */
bool rcc_safetensors_find(struct rcc_ctx *ctx, struct rcc_loc blame, const struct rcc_safetensors *file,
                          const char *key, struct rcc_stored_tensor *out_stored);
