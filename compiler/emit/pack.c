/* A constant is packed a tile at a time: read along the source's contiguous direction, transposed in the
 * cache if that direction is the rows', and scattered as runs of columns. */
#include "compiler/emit/pack.h"

#include <string.h>

#include "ir/base/numbers.h"

/* Tall, so that each run read from a [K, N] source spans several cache lines. */
enum {
    TRANSPOSED_ROWS = 256,
    TRANSPOSED_COLS = RCC_PACK_TILE_ELEMENTS / TRANSPOSED_ROWS,
    WIDEST_TILE = 4096
};

enum { RUNS_AHEAD = 16, SECOND_LEVEL_CACHE = 2 };

struct range {
    int64_t begin, end;
};

struct packer {
    const struct rcc_packed_constant *constant;
    int64_t size;        /* of an element, before nibbles are joined */
    struct range window; /* the elements of the packed form that `out` holds */
    uint8_t *out;
    struct rcc_pack_scratch *scratch;
};

typedef uint8_t vector8 __attribute__((vector_size(16)));
typedef uint16_t vector16 __attribute__((vector_size(16)));

/* Compilers turn each of these into one SSE2 or NEON instruction. */
#define PAIRS_4(a, b, i) a[i], b[i], a[(i) + 1], b[(i) + 1], a[(i) + 2], b[(i) + 2], a[(i) + 3], b[(i) + 3]
#define PAIRS_8(a, b, i) PAIRS_4(a, b, i), PAIRS_4(a, b, (i) + 4)

/* Interleaving the two halves of a square's rows log2(side) times transposes it. Strides are in bytes. */
#define DEFINE_TRANSPOSE(name, vector, side, pairs)                                            \
    static void name(const uint8_t *from, int64_t from_stride, uint8_t *to, int64_t to_stride) \
    {                                                                                          \
        vector rows[side], next[side];                                                         \
        _Pragma("GCC unroll 16") for (int i = 0; i < (side); i++)                              \
            memcpy(&rows[i], from + i * from_stride, sizeof *rows);                            \
        _Pragma("GCC unroll 4") for (int round = 1; round < (side); round *= 2)                \
        {                                                                                      \
            _Pragma("GCC unroll 8") for (int i = 0; i < (side); i += 2)                        \
            {                                                                                  \
                vector a = rows[i / 2], b = rows[(i + (side)) / 2];                            \
                next[i] = (vector){pairs(a, b, 0)};                                            \
                next[i + 1] = (vector){pairs(a, b, (side) / 2)};                               \
            }                                                                                  \
            _Pragma("GCC unroll 16") for (int i = 0; i < (side); i++) rows[i] = next[i];       \
        }                                                                                      \
        _Pragma("GCC unroll 16") for (int i = 0; i < (side); i++)                              \
            memcpy(to + i * to_stride, &rows[i], sizeof *rows);                                \
    }

/* clang-format off */
DEFINE_TRANSPOSE(transpose_square_8, vector8, 16, PAIRS_8)
DEFINE_TRANSPOSE(transpose_square_16, vector16, 8, PAIRS_4)
/* clang-format on */

/* Whole squares: the buffers have room for the excess, which nobody reads. */
static void transpose(const struct packer *p, int64_t rows, int64_t cols)
{
    int64_t size = p->size, side = size <= 2 ? RCC_ATOM_BYTES / size : 1;
    int64_t from_stride = TRANSPOSED_ROWS * size, to_stride = TRANSPOSED_COLS * size;
    for (int64_t row = 0; row < rows; row += side)
        for (int64_t col = 0; col < cols; col += side) {
            const uint8_t *from = (const uint8_t *)p->scratch->read + col * from_stride + row * size;
            uint8_t *to = (uint8_t *)p->scratch->tile + row * to_stride + col * size;
            if (size == 1)
                transpose_square_8(from, from_stride, to, to_stride);
            else if (size == 2)
                transpose_square_16(from, from_stride, to, to_stride);
            else
                memcpy(to, from, (size_t)size);
        }
}

static bool reads_by_column(const struct rcc_packed_constant *constant)
{
    return constant->row_step == 1 && constant->col_step != 1 && constant->rows > 1;
}

/* Each run of a [K, N] source is on another page, and is too short for the processor to prefetch it. gcc
 * drops a call that only prefetches, unless it is inlined. */
__attribute__((always_inline)) static inline void prefetch_run(const struct rcc_constant *source,
                                                               int64_t first, int64_t count)
{
    if (!source->data)
        return;
    int64_t size = rcc_dtypes[source->stored_dtype].size;
    for (int64_t at = first * size; at < (first + count) * size; at += RCC_LINE_BYTES)
        __builtin_prefetch((const char *)source->data + at, 0, SECOND_LEVEL_CACHE);
}

/* Leaves the tile row-major in the scratch, and returns its row pitch in bytes. */
static int64_t read_tile(const struct packer *p, struct range rows, struct range cols)
{
    const struct rcc_packed_constant *c = p->constant;
    int64_t height = rows.end - rows.begin, width = cols.end - cols.begin;
    int64_t first = c->first + rows.begin * c->row_step + cols.begin * c->col_step;
    if (!reads_by_column(c)) {
        /* Rows that follow each other in a file are one system call. */
        int64_t together = c->row_step == width * c->col_step ? height : 1;
        for (int64_t row = 0; row < height; row += together)
            rcc_constant_read_as(c->source, first + row * c->row_step, c->col_step, together * width,
                                 c->dtype, (uint8_t *)p->scratch->tile + row * width * p->size);
        return width * p->size;
    }
    for (int64_t col = 0; col < width; col++) {
        if (cols.begin + col + RUNS_AHEAD < c->cols)
            prefetch_run(c->source, first + (col + RUNS_AHEAD) * c->col_step, height);
        rcc_constant_read_as(c->source, first + col * c->col_step, 1, height, c->dtype,
                             (uint8_t *)p->scratch->read + col * TRANSPOSED_ROWS * p->size);
    }
    transpose(p, height, width);
    return TRANSPOSED_COLS * p->size;
}

/* The same run of each row of a tile. Offsets are in bytes, and never fall. */
struct runs {
    const uint8_t *from;
    const int64_t *row_offsets;
    int64_t col_offset, pitch, count;
};

static inline void copy_whole_runs(uint8_t *out, struct runs runs, size_t bytes)
{
    for (int64_t row = 0; row < runs.count; row++)
        memcpy(out + (runs.row_offsets[row] + runs.col_offset), runs.from + row * runs.pitch, bytes);
}

static void copy_clipped_runs(uint8_t *out, int64_t out_bytes, struct runs runs, int64_t bytes)
{
    for (int64_t row = 0; row < runs.count; row++) {
        int64_t at = runs.row_offsets[row] + runs.col_offset;
        int64_t begin = rcc_max(at, 0), end = rcc_min(at + bytes, out_bytes);
        if (begin < end)
            memcpy(out + begin, runs.from + row * runs.pitch + (begin - at), (size_t)(end - begin));
    }
}

/* The runs of the NPU's layouts have fixed sizes, which compile to a few moves. */
static void copy_runs(uint8_t *out, int64_t out_bytes, struct runs runs, int64_t bytes)
{
    bool all_fit = runs.row_offsets[0] + runs.col_offset >= 0 &&
                   runs.row_offsets[runs.count - 1] + runs.col_offset + bytes <= out_bytes;
    if (all_fit && bytes == 64)
        copy_whole_runs(out, runs, 64);
    else if (all_fit && bytes == 32)
        copy_whole_runs(out, runs, 32);
    else if (all_fit && bytes == 16)
        copy_whole_runs(out, runs, 16);
    else
        copy_clipped_runs(out, out_bytes, runs, bytes);
}

static void scatter_tile(const struct packer *p, struct range rows, struct range cols, int64_t pitch)
{
    const struct rcc_layout *layout = &p->constant->layout;
    int64_t row_offsets[TRANSPOSED_ROWS], height = rows.end - rows.begin;
    int64_t size = p->size, window_bytes = (p->window.end - p->window.begin) * size;
    for (int64_t row = 0; row < height; row++)
        row_offsets[row] = (rcc_layout_row(layout, rows.begin + row) - p->window.begin) * size;
    for (int64_t col = cols.begin, run; col < cols.end; col += run) {
        run = rcc_min(cols.end - col, layout->col_block - col % layout->col_block);
        struct runs runs = {(const uint8_t *)p->scratch->tile + (col - cols.begin) * size, row_offsets,
                            rcc_layout_col(layout, col) * size, pitch, height};
        copy_runs(p->out, window_bytes, runs, run * size);
    }
}

/* The first of `count` rows or columns whose offset is at least `bound`. Offsets never fall. */
static int64_t first_reaching(int64_t (*offset_of)(const struct rcc_layout *, int64_t),
                              const struct rcc_layout *layout, int64_t count, int64_t bound)
{
    int64_t low = 0, high = count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (offset_of(layout, middle) < bound)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void pack_rows(const struct packer *p, struct range rows, int64_t tile_cols)
{
    const struct rcc_layout *layout = &p->constant->layout;
    int64_t count = p->constant->cols;
    int64_t col =
        first_reaching(rcc_layout_col, layout, count, p->window.begin - rcc_layout_row(layout, rows.end - 1));
    int64_t end =
        first_reaching(rcc_layout_col, layout, count, p->window.end - rcc_layout_row(layout, rows.begin));
    for (; col < end; col += tile_cols) {
        struct range cols = {col, rcc_min(col + tile_cols, end)};
        scatter_tile(p, rows, cols, read_tile(p, rows, cols));
    }
}

static void pack_window(const struct packer *p)
{
    const struct rcc_packed_constant *c = p->constant;
    int64_t tile_cols = reads_by_column(c) ? TRANSPOSED_COLS : rcc_min(c->cols, WIDEST_TILE);
    int64_t tile_rows = rcc_min(RCC_PACK_TILE_ELEMENTS / tile_cols, TRANSPOSED_ROWS);
    int64_t last_col = rcc_layout_col(&c->layout, c->cols - 1);
    int64_t row = first_reaching(rcc_layout_row, &c->layout, c->rows, p->window.begin - last_col);
    int64_t end = first_reaching(rcc_layout_row, &c->layout, c->rows, p->window.end);
    for (; row < end; row += tile_rows)
        pack_rows(p, (struct range){row, rcc_min(row + tile_rows, end)}, tile_cols);
}

/* The channels of one filter that share a block. The source has each channel's taps together. */
static void scatter_taps(const struct packer *p, const uint8_t *from, int64_t filter, struct range channels)
{
    const struct rcc_layout *layout = &p->constant->layout;
    int64_t taps = p->constant->taps, group = layout->row_block;
    int64_t stored = layout->row_block_stride / (group * taps), in_block = channels.begin % layout->col_block;
    int64_t width = rcc_min(layout->col_block, stored - (channels.begin - in_block));
    int64_t at = filter / group * layout->row_block_stride + filter % group * width +
                 rcc_layout_col(layout, channels.begin) - p->window.begin;
    for (int64_t tap = 0; tap < taps; tap++, at += group * width) {
        int64_t end = rcc_min(channels.end - channels.begin, p->window.end - p->window.begin - at);
        if (p->size == 2)
            for (int64_t i = rcc_max(0, -at); i < end; i++)
                memcpy(p->out + 2 * (at + i), from + 2 * (i * taps + tap), 2);
        else
            for (int64_t i = rcc_max(0, -at); i < end; i++)
                p->out[at + i] = from[i * taps + tap];
    }
}

/* Spare channels must not count, whatever the features hold there. */
static void fill_filters(const struct packer *p)
{
    const struct rcc_packed_constant *c = p->constant;
    int64_t group = c->layout.row_block, stride = c->layout.row_block_stride,
            stored = stride / (group * c->taps);
    uint8_t *fill = (uint8_t *)p->scratch->tile;
    int64_t end = rcc_min(rcc_ceil_div(p->window.end, stride) * group, c->rows);
    for (int64_t filter = p->window.begin / stride * group; filter < end; filter++) {
        memset(fill, c->row_fills[filter], (size_t)c->taps);
        for (int64_t col = c->cols; col < stored; col++)
            scatter_taps(p, fill, filter, (struct range){col, col + 1});
    }
}

/* The source is read once, in order. A "channel" here counts on through all the filters. */
static void pack_by_tap(const struct packer *p)
{
    const struct rcc_packed_constant *c = p->constant;
    int64_t group = c->layout.row_block, stride = c->layout.row_block_stride,
            channel_bytes = c->taps * p->size;
    int64_t channel = p->window.begin / stride * group * c->cols;
    int64_t end = rcc_min(rcc_ceil_div(p->window.end, stride) * group, c->rows) * c->cols;
    while (channel < end) {
        int64_t count = rcc_min(end - channel, (int64_t)sizeof p->scratch->tile / channel_bytes);
        const uint8_t *from = (const uint8_t *)p->scratch->tile;
        rcc_constant_read_as(c->source, c->first + channel * c->taps, 1, count * c->taps, c->dtype,
                             p->scratch->tile);
        for (int64_t run; count > 0; count -= run, channel += run, from += run * channel_bytes) {
            int64_t col = channel % c->cols;
            run = rcc_min(count, rcc_min(c->cols - col, c->layout.col_block - col % c->layout.col_block));
            scatter_taps(p, from, channel / c->cols, (struct range){col, col + run});
        }
    }
}

static int64_t elements_in(const struct rcc_packed_constant *constant, bool in_nibbles, int64_t bytes)
{
    return in_nibbles ? 2 * bytes : bytes / rcc_dtypes[constant->dtype].size;
}

void rcc_pack(const struct rcc_packed_constant *constant, bool in_nibbles, int64_t begin, int64_t end,
              uint8_t *out, struct rcc_pack_scratch *scratch)
{
    struct packer p = {constant,
                       rcc_dtypes[constant->dtype].size,
                       {elements_in(constant, in_nibbles, begin), elements_in(constant, in_nibbles, end)},
                       out,
                       scratch};
    memset(out, 0, (size_t)((p.window.end - p.window.begin) * p.size));
    if (constant->row_fills)
        fill_filters(&p);
    if (constant->taps)
        pack_by_tap(&p);
    else
        pack_window(&p);
    if (in_nibbles)
        for (int64_t i = 0; i < end - begin; i++)
            out[i] = (uint8_t)((out[2 * i] & 0xf) | out[2 * i + 1] << 4);
}

int64_t rcc_pack_cut(const struct rcc_packed_constant *constant, bool in_nibbles, int64_t begin, int64_t end)
{
    int64_t stride = constant->layout.row_block_stride;
    int64_t block_bytes = in_nibbles ? stride / 2 : stride * rcc_dtypes[constant->dtype].size;
    int64_t cut = block_bytes > 0 ? end - end % block_bytes : end;
    return cut > begin ? cut : end;
}

static bool offsets_never_fall(const struct rcc_packed_constant *c)
{
    const struct rcc_layout *l = &c->layout;
    return l->row_block > 0 && l->col_block > 0 && l->row_stride >= 0 &&
           (c->rows <= l->row_block || l->row_block_stride >= (l->row_block - 1) * l->row_stride) &&
           (c->cols <= l->col_block || l->col_block_stride >= l->col_block);
}

static const char *by_tap_fault(const struct rcc_packed_constant *c)
{
    int64_t size = rcc_dtypes[c->dtype].size;
    if (size > 2 || c->taps > RCC_PACK_TILE_ELEMENTS || c->at.offset % size ||
        c->size < rcc_ceil_div(c->rows, c->layout.row_block) * c->layout.row_block_stride * size)
        return "it is not aligned, or does not fit its size";
    if (c->first < 0 || c->first + c->rows * c->cols * c->taps > rcc_shape_elements(&c->source->shape))
        return "it reads outside its source";
    return NULL;
}

const char *rcc_packed_constant_fault(const struct rcc_packed_constant *c, bool in_nibbles)
{
    if (c->taps)
        return by_tap_fault(c);
    int64_t size = rcc_dtypes[c->dtype].size;
    if (c->rows < 1 || c->cols < 1 || !offsets_never_fall(c))
        return "it is empty, or its layout runs backward";
    if (c->at.offset % size || c->size % size ||
        rcc_layout_index(&c->layout, c->rows - 1, c->cols - 1) >= elements_in(c, in_nibbles, c->size))
        return "it is not aligned, or does not fit its size";
    int64_t down = (c->rows - 1) * c->row_step, across = (c->cols - 1) * c->col_step;
    if (c->first + rcc_min(down, 0) + rcc_min(across, 0) < 0 ||
        c->first + rcc_max(down, 0) + rcc_max(across, 0) >= rcc_shape_elements(&c->source->shape))
        return "it reads outside its source";
    return NULL;
}
