/* PNG and JPEG files, and fitting them to an input. */
#pragma once

#include "ir/base/diag.h"
#include "ir/base/input_file.h"
#include "ir/bundle/records.h"
#include "ir/graph/constant.h"

enum { RCC_PICTURE_CHANNELS = 4 };

/* Upright, with red, green, blue and alpha bytes for each pixel. */
struct rcc_picture {
    const uint8_t *first;
    int64_t height, width;
    int64_t row_step, col_step; /* in bytes; they undo the turn that a camera noted */
};

/* By its first bytes. */
bool rcc_is_picture(struct rcc_bytes bytes);

/* `whole` is the file at `path`. Returns false after reporting. */
bool rcc_decode_picture(struct rcc_ctx *ctx, const char *path, struct rcc_extent whole,
                        struct rcc_picture *out_picture);

/* How far the picture's size is from that of an input, which is 0 if they are equal. Infinite unless the
 * input is u8 and one image of 1, 3 or 4 channels: [1, H, W, C] or [1, C, H, W], with or without the 1. */
double rcc_picture_distance(const struct rcc_picture *picture, enum rcc_dtype dtype,
                            const struct rcc_shape *shape);

/* For a shape at a finite distance. */
struct rcc_tensor rcc_fit_picture(struct rcc_arena *arena, const struct rcc_picture *picture,
                                  enum rcc_fit fit, const struct rcc_shape *shape);
