/* Moves a rectangle of elements between any two layouts and types. */
#pragma once

#include "runtime/host/routines.h"

/* A format is a dtype, or one of these. */
enum {
    RCC_NIBBLES = RCC_DTYPE_COUNT,
    RCC_COMPUTED_F32, /* whose NaNs depend on the CPU */
};

/* Where a rectangle lies, in elements from `base`. */
struct rcc_side {
    uint8_t *base;
    int64_t at;
    struct rcc_walk rows, cols;
    int format;
    bool has_spare; /* rows may be read and written up to a whole group */
};

enum { RCC_TRANSFER_BOUNCES = 5 };

struct rcc_mover {
    const struct rcc_routines *routines;
    uint8_t *bounces; /* RCC_TRANSFER_BOUNCES buffers, each with room for a tile of the widest format */
    int64_t bounce_bytes, bounce_pitch;
};

int rcc_format_bits(int format);

/* Rows of `pitch` elements in the workspace. */
static inline struct rcc_side rcc_workspace_side(uint8_t *base, int64_t pitch, int format)
{
    return (struct rcc_side){.base = base,
                             .rows = {.advance = pitch, .block = 1},
                             .cols = {.advance = 1, .block = 1},
                             .format = format,
                             .has_spare = true};
}

/* Converts as rcc_store_real and rcc_store_integer do. */
void rcc_transfer(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                  int64_t rows, int64_t cols);

/* Applies one of the RCC_ADD_FROM routines to a destination with spare lanes. */
void rcc_accumulate(const struct rcc_mover *mover, enum rcc_move add, const struct rcc_side *to,
                    const struct rcc_side *from, int64_t rows, int64_t cols);

/* Whether a routine can reach these columns of a side directly. */
bool rcc_side_suits_routine(const struct rcc_side *side, int64_t cols);
struct rcc_track rcc_side_track(const struct rcc_side *side);

/* Copies one element between sides of one size, or between nibbles and the bytes of an i4. */
void rcc_copy_element(const struct rcc_side *to, int64_t to_at, const struct rcc_side *from, int64_t from_at);
