/* Values that lie in maps. Views are planes, [N, C, H, W], unless they are named pixels. */
#pragma once

#include "compiler/lower/lowering.h"

enum { RCC_CHANNEL_AXIS = 1, RCC_HEIGHT_AXIS = 2, RCC_WIDTH_AXIS = 3, RCC_MAP_RANK = 4 };

/* The type of the map that would hold such a value. */
static inline enum rcc_dtype rcc_map_dtype(enum rcc_dtype dtype)
{
    return dtype == RCC_I8 ? RCC_I8 : RCC_F16;
}

/* What is known of a map while kernels are still being added. */
struct rcc_map_facts {
    double spare;         /* in the lanes after its last channel; NaN if they may hold anything */
    int64_t written_cols; /* its writers overwrite this many, which may be more than its surfaces hold */
    struct rcc_storage *moved_to; /* the map that it has become a part of, from `first_col` on */
    int64_t first_col;
};

/* maps.c */
struct rcc_map_facts *rcc_map_facts(struct rcc_lowering *l, const struct rcc_storage *map);
struct rcc_view rcc_new_map(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape);
/* True if tasks can read the value where it lies. They pass an overflow on, so it may be guarded. */
bool rcc_is_map(const struct rcc_view *view, enum rcc_dtype dtype);
double rcc_map_spare(struct rcc_lowering *l, const struct rcc_view *map);
/* The view itself if it is a map, otherwise a copy that is. */
struct rcc_view rcc_as_map(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype);
/* Also with finite spare lanes, which a convolution multiplies by zero weights. Any i8 is finite. */
struct rcc_view rcc_as_finite_map(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype);
/* With its spare lanes, so that the host works on whole atoms. */
struct rcc_view rcc_whole_surfaces(struct rcc_view map);
/* What a kernel takes. */
struct rcc_view rcc_pixels_of(const struct rcc_view *map);
/* Makes all of `part` the channels of `whole` from `first_col` on, for earlier kernels too. */
void rcc_move_map(struct rcc_lowering *l, const struct rcc_storage *part, struct rcc_storage *whole,
                  int64_t first_col);
/* Follows the view's map to where it has moved. */
void rcc_follow_map(struct rcc_lowering *l, struct rcc_view *view);
/* After the last kernel: points each view at its map's last place, and gives maps room for spills. */
void rcc_settle_maps(struct rcc_lowering *l);

/* lower_conv.c */
struct rcc_geometry rcc_layer_of(const struct rcc_node *conv);
struct rcc_view rcc_report_uncovered(struct rcc_lowering *l);
/* If it `takes_pixels`, a first layer reads what the host writes for it without spare lanes. */
struct rcc_view rcc_conv_features(struct rcc_lowering *l, const struct rcc_view *x, enum rcc_dtype dtype,
                                  bool takes_pixels);
/* With no epilogue yet. `weights` is [K, C or 1, KH, KW]. */
struct rcc_kernel *rcc_new_convolution(struct rcc_lowering *l, const struct rcc_view *map,
                                       const struct rcc_geometry *layer, const struct rcc_constant *weights,
                                       enum rcc_dtype out);
/* In fp16. `bias` is [K], or NULL. */
struct rcc_view rcc_convolve_map(struct rcc_lowering *l, const struct rcc_view *x,
                                 const struct rcc_geometry *layer, const struct rcc_constant *weights,
                                 const struct rcc_constant *bias);
const struct rcc_constant *rcc_constant_of_floats(struct rcc_lowering *l, const struct rcc_shape *shape,
                                                  float *values);

/* lower_map_stream.c. `x` is NULL if the epilogue takes none, and is broadcast to the shape of `a`. */
struct rcc_view rcc_stream_maps(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                                const struct rcc_epilogue *epilogue);
bool rcc_streams_on_maps(const struct rcc_lowering *l);

/* channel_filters.c. The second has no storage if the pool does not suit them. */
struct rcc_view rcc_lower_channel_filters(struct rcc_lowering *l);
struct rcc_view rcc_try_average_by_filters(struct rcc_lowering *l);

/* join_maps.c. The second has no storage if the concat is not one of maps. */
struct rcc_view rcc_join_maps(struct rcc_lowering *l, struct rcc_view *parts, size_t count,
                              enum rcc_dtype dtype);
struct rcc_view rcc_try_join_maps(struct rcc_lowering *l);

/* host_pool.c */
struct rcc_view rcc_pool_on_host(struct rcc_lowering *l, const struct rcc_view *x, const char *reason);
