/* Storages hold tensors, and views name their elements, so that most shape ops move no data. */
#pragma once

#include "ir/graph/graph.h"
#include "ir/host/step.h"
#include "ir/schedule/task.h"

enum rcc_home {
    RCC_HOME_SCRATCH,
    RCC_HOME_INPUT,
    RCC_HOME_OUTPUT,
    RCC_HOME_CONSTANT, /* in the bundle */
    RCC_HOME_PREPARED, /* made from constants when the bundle is loaded */
    RCC_HOME_STATE,    /* the storages of one name are the same bytes, before and after an update */
};

enum rcc_arrangement {
    RCC_DENSE,  /* a plain array, which no task touches: one batch, one row */
    RCC_TILED,  /* matrices cut into tiles of rows, each row-major or a cube as the planner picks */
    RCC_PACKED, /* matrices of a row for each filter, in the blocks that the weight port reads */
};

/* Where a constant PACKED storage finds its elements, as in struct rcc_packed_constant. */
struct rcc_weight_source {
    const int64_t *batch_firsts;
    int64_t row_step, col_step;
};

/* Each element is written once. Spare elements that the host writes are zero. */
struct rcc_storage {
    size_t id;
    const char *name;
    enum rcc_dtype dtype;
    enum rcc_home home;
    enum rcc_arrangement arrangement;
    int64_t batches, rows, cols, stored_cols;
    /* A map is TILED, with a batch for each image, a row for each pixel and a column for each channel. Each
     * image is one whole cube, and stored_cols covers all that its writers overwrite. The planner may add
     * spare lines to one that only tasks use. */
    bool is_map;
    int64_t width; /* of a map; otherwise 1 */
    /* Not 0 for the PACKED weights of a convolution between maps. They have a row for each filter, stored in
     * whole groups, and a column for each channel, with this many elements there, adjacent in the source.
     * Depthwise weights are one row. */
    int64_t taps;
    const int32_t *weight_zeros; /* with taps: what the spare channels of each int8 filter hold; NULL for 0 */
    bool repeats_rows;           /* all rows are equal, so one tile serves for each */
    bool may_narrow;             /* an f32 constant whose users need no more than fp16 holds */
    /* An input that is likely to keep its value between runs. The planner sets it too, on what is computed
     * from such inputs alone and must outlast the run. */
    bool is_steady;
    bool has_fixed_form;
    enum rcc_form form;
    const struct rcc_constant *constant;
    struct rcc_weight_source source;

    /* Set by rcc_link_kernels. */
    RCC_VEC(struct rcc_kernel *) writers;
    size_t reader_count;

    /* Set by the planner. */
    int64_t tile_rows, stored_rows; /* how memory is cut, whatever rows a task takes */
    struct rcc_storage *alias;      /* the input or output whose bytes these are */
    struct rcc_place at;
};

struct rcc_position {
    int64_t batch, row, col;
};

/* How stored elements stand for values. A host load gives the value; a task may read only plain elements. */
struct rcc_holding {
    int exponent;                   /* the value is the element times 2^exponent */
    const struct rcc_node *guarded; /* an infinity is an overflow in this node, and fails the run */
    enum rcc_guard_kind check;      /* what else the guard looks for */
};

/* Index i[] names the element at first + sum(i[d] * step[d]). A dimension of size 1 has a step of 0. */
struct rcc_view {
    struct rcc_storage *storage;
    struct rcc_shape shape;
    struct rcc_position first, step[RCC_MAX_RANK];
    double spare; /* what follows each row, up to a multiple of RCC_K_BLOCK; NaN if it may be anything */
    struct rcc_holding held;
};

static inline bool rcc_view_is_plain(const struct rcc_view *view)
{
    return !view->held.exponent && !view->held.guarded;
}

/* The elements themselves, whatever they stand for. */
static inline struct rcc_view rcc_view_as_stored(const struct rcc_view *view)
{
    struct rcc_view stored = *view;
    stored.held = (struct rcc_holding){0};
    return stored;
}

static inline struct rcc_position rcc_position_after(struct rcc_position from, struct rcc_position step,
                                                     int64_t count)
{
    return (struct rcc_position){from.batch + step.batch * count, from.row + step.row * count,
                                 from.col + step.col * count};
}

static inline bool rcc_position_equal(struct rcc_position a, struct rcc_position b)
{
    return a.batch == b.batch && a.row == b.row && a.col == b.col;
}

static inline bool rcc_position_is_zero(struct rcc_position position)
{
    return !position.batch && !position.row && !position.col;
}

/* All of a storage of one row, in row-major order. */
struct rcc_view rcc_dense_view(struct rcc_storage *storage, const struct rcc_shape *shape);
/* Matrices [.., rows, cols], one to each batch of the storage. */
struct rcc_view rcc_matrices_view(struct rcc_storage *storage, const struct rcc_shape *shape);

struct rcc_view rcc_view_broadcast(const struct rcc_view *view, const struct rcc_shape *shape);
/* The inverse: each of the first `dims` dimensions that is only broadcast gets size 1. */
struct rcc_view rcc_view_unbroadcast(const struct rcc_view *view, int dims);
struct rcc_view rcc_view_transpose(const struct rcc_view *view, const int *perm);
struct rcc_view rcc_view_swap(const struct rcc_view *view, int axis, int other_axis);
struct rcc_view rcc_view_slice(const struct rcc_view *view, int axis, int64_t start, int64_t count,
                               int64_t step);
/* False if no steps can express the new shape. */
bool rcc_view_reshape(const struct rcc_view *view, const struct rcc_shape *shape, struct rcc_view *out_view);

bool rcc_view_equal(const struct rcc_view *a, const struct rcc_view *b);
/* True if it lists each element of its storage once, in order. */
bool rcc_view_is_whole(const struct rcc_view *view);
/* From the first column that it names to the last. */
struct rcc_range rcc_view_cols(const struct rcc_view *view);
/* The first element of the index-th matrix. */
struct rcc_position rcc_view_matrix_start(const struct rcc_view *view, int64_t index);

/* map_view.c. A task takes a map as [N, H * W, C]: all its pixels, and channels from the start of a surface.
 * A value of the graph takes it as planes, [N, C, H, W]. */
struct rcc_view rcc_map_planes(const struct rcc_view *pixels);
/* False unless `planes` is such a part of a map. */
bool rcc_map_pixels(const struct rcc_view *planes, struct rcc_view *out_pixels);
bool rcc_view_is_map_pixels(const struct rcc_view *view);

/* storage_layout.c */
struct rcc_layout rcc_storage_layout(const struct rcc_storage *storage);
int64_t rcc_storage_bytes(const struct rcc_storage *storage);
/* Bytes from the start of the storage. */
int64_t rcc_storage_offset(const struct rcc_storage *storage, struct rcc_position position);
