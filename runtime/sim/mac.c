/* The MAC array. A pixel's window becomes a row of lanes, so every convolution is a matrix product. */
#include <string.h>

#include "runtime/sim/conv.h"

/* A tile's sums and one panel of weights stay in a first-level cache of 32 KiB, or near it. */
enum { TILE_ROWS = 192, TILE_COLUMNS = 32, PANEL_STEPS = 256 };

/* Below this many multiply-adds, waking a thread costs more than it saves. */
enum { THREADED_MACS = 4 << 20 };

struct matmul {
    const struct rcc_sim_conv *conv;
    uint32_t *features;
    size_t stride; /* lanes from row to row */
    int rows, steps;
    int block_bytes, block_steps; /* of one filter in one block of weights */
    int column_tiles;
};

struct tile {
    int row, rows, column, columns;
    _Alignas(64) uint32_t sums[TILE_ROWS * TILE_COLUMNS];
};

/* Some surfaces of the pixel that an output row meets at one tap of the window. */
static void gather_tap(const struct rcc_sim_conv *conv, int row, int tap, int first, int surfaces,
                       uint8_t *atoms)
{
    int y =
        row / conv->dpu.width * conv->stride_y + tap / conv->window_width * conv->dilation_y - conv->pad_top;
    int x =
        row % conv->dpu.width * conv->stride_x + tap % conv->window_width * conv->dilation_x - conv->pad_left;
    if (y < 0 || y >= conv->height || x < 0 || x >= conv->width)
        memset(atoms, 0, (size_t)surfaces * RCC_SIM_ATOM);
    else
        rcc_sim_gather(&conv->features,
                       (struct rcc_sim_patch){(int)(y * conv->width + x), 1, first, surfaces}, atoms);
}

static void fetch_row(const struct matmul *matmul, int row)
{
    const struct rcc_sim_conv *conv = matmul->conv;
    const struct rcc_sim_routines *routines = conv->dpu.routines;
    uint32_t *lanes = matmul->features + row * matmul->stride;
    uint8_t atoms[RCC_SIM_MAX_PATCH_SURFACES * RCC_SIM_ATOM];
    if (conv->packed_input) {
        memset(atoms, 0, RCC_SIM_ATOM);
        memcpy(atoms, conv->features.memory + 2 * (size_t)row, 2);
        routines->expand(conv->format, lanes, atoms, matmul->steps);
        return;
    }
    /* The weights of a wide filter go through its pixels within each block of channels. */
    int taps = conv->window_width * conv->window_height;
    int at_once = taps > 1 ? matmul->block_bytes / RCC_SIM_ATOM : RCC_SIM_MAX_PATCH_SURFACES;
    for (int first = 0; first < conv->features.surfaces.count; first += at_once) {
        int surfaces = (int)rcc_min(at_once, conv->features.surfaces.count - first);
        int count = surfaces * RCC_SIM_ATOM / rcc_sim_lane_bytes(conv->format);
        for (int tap = 0; tap < taps; tap++, lanes += count) {
            gather_tap(conv, row, tap, first, surfaces, atoms);
            routines->expand(conv->format, lanes, atoms, count);
        }
    }
}

/* The weights of `filter` in the block that starts at `step`. */
static const uint8_t *weights_at(const struct matmul *matmul, int filter, int step)
{
    const struct rcc_sim_conv *conv = matmul->conv;
    int64_t together = rcc_min(conv->group_filters, conv->filter_count);
    return conv->weights.memory + filter / together * conv->group_bytes +
           (step / matmul->block_steps * together + filter % together) * matmul->block_bytes;
}

static void multiply_panel(const struct matmul *matmul, struct tile *tile, int column, int first_step)
{
    const struct rcc_sim_conv *conv = matmul->conv;
    _Alignas(64) uint32_t panel[PANEL_STEPS * RCC_SIM_PANEL_FILTERS];
    int steps = (int)rcc_min(PANEL_STEPS, matmul->steps - first_step);
    bool lone = conv->filter_count == 1;
    const uint8_t *weights = weights_at(matmul, tile->column + column, first_step);
    size_t block_stride = (size_t)matmul->block_bytes * (lone ? 1 : conv->group_filters);
    for (size_t step = 0, at = 0; step < (size_t)steps; step += matmul->block_steps, at += block_stride)
        conv->dpu.routines->pack(conv->format, panel + step * RCC_SIM_PANEL_FILTERS, weights + at,
                                 lone ? 0 : matmul->block_bytes, matmul->block_steps);
    struct rcc_sim_product product = {.sums = tile->sums + column,
                                      .features = matmul->features + tile->row * matmul->stride + first_step,
                                      .panel = panel,
                                      .sum_stride = tile->columns,
                                      .feature_stride = matmul->stride,
                                      .rows = tile->rows,
                                      .steps = steps,
                                      .block = conv->dpu.is_float ? matmul->block_steps : steps};
    conv->dpu.routines->multiply(conv->format, &product);
}

static int64_t low_half(uint32_t lane)
{
    return (int16_t)lane;
}

static int64_t high_half(uint32_t lane)
{
    return (int16_t)(lane >> 16);
}

static int64_t sum_int16(const struct matmul *matmul, int row, int filter)
{
    const uint32_t *features = matmul->features + row * matmul->stride;
    int64_t sum = 0;
    for (int first = 0; first < matmul->steps; first += matmul->block_steps) {
        const uint8_t *weights = weights_at(matmul, filter, first);
        for (int step = first; step < first + matmul->block_steps; step++, weights += sizeof(uint32_t)) {
            uint32_t pair;
            memcpy(&pair, weights, sizeof pair);
            sum += low_half(features[step]) * low_half(pair) + high_half(features[step]) * high_half(pair);
        }
    }
    return sum;
}

static void multiply_int16(const struct matmul *matmul, struct tile *tile)
{
    uint32_t *sum = tile->sums;
    for (int row = tile->row; row < tile->row + tile->rows; row++)
        for (int column = tile->column; column < tile->column + tile->columns; column++)
            *sum++ = (uint32_t)rcc_sim_saturate(sum_int16(matmul, row, column), 32);
}

/* Adding a constant to each weight adds that multiple of the sum of the features. */
static void add_weight_offsets(const struct matmul *matmul, struct tile *tile)
{
    uint32_t *sum = tile->sums;
    for (int row = tile->row; row < tile->row + tile->rows; row++) {
        const uint32_t *features = matmul->features + row * matmul->stride;
        int64_t total = 0;
        for (int step = 0; step < matmul->steps; step++)
            total += low_half(features[step]) + high_half(features[step]);
        for (int column = tile->column; column < tile->column + tile->columns; column++, sum++)
            *sum = (uint32_t)rcc_sim_saturate(
                (int32_t)*sum + total * rcc_sim_dpu_weight_offset(&matmul->conv->dpu, column), 32);
    }
}

static void run_tile(const void *context, int index)
{
    const struct matmul *matmul = context;
    const struct rcc_sim_conv *conv = matmul->conv;
    struct tile tile;
    tile.row = index / matmul->column_tiles * TILE_ROWS;
    tile.column = index % matmul->column_tiles * TILE_COLUMNS;
    tile.rows = (int)rcc_min(TILE_ROWS, matmul->rows - tile.row);
    tile.columns = (int)rcc_min(TILE_COLUMNS, conv->dpu.channels - tile.column);
    if (conv->type == RCC_SIM_I16) {
        multiply_int16(matmul, &tile);
    } else {
        memset(tile.sums, 0, sizeof *tile.sums * tile.rows * tile.columns);
        for (int step = 0; step < matmul->steps; step += PANEL_STEPS)
            for (int column = 0; column < tile.columns; column += RCC_SIM_PANEL_FILTERS)
                multiply_panel(matmul, &tile, column, step);
    }
    /* A lone filter filled its whole panel, but the other channels of its group are zero. */
    for (size_t row = 0; conv->filter_count == 1 && row < (size_t)tile.rows; row++)
        memset(tile.sums + row * tile.columns + 1, 0, sizeof *tile.sums * (tile.columns - 1));
    if (conv->dpu.weight_offset || conv->dpu.weight_offsets_in_memory)
        add_weight_offsets(matmul, &tile);
    rcc_sim_dpu_finish_sums(&conv->dpu, (struct rcc_sim_span){tile.row, tile.rows, tile.column, tile.columns},
                            tile.sums);
}

bool rcc_sim_run_mac_array(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    enum { CACHE_LINE_LANES = 16, ROWS_THAT_COST_AS_PACKING = 8 };
    struct matmul matmul = {.conv = conv, .rows = conv->dpu.width * conv->dpu.height};
    matmul.block_bytes = conv->block_channels * rcc_sim_type_bits(conv->type) / 8;
    matmul.block_steps = matmul.block_bytes / rcc_sim_lane_bytes(conv->format);
    matmul.steps = (int)(conv->channels / conv->block_channels) * conv->window_width * conv->window_height *
                   matmul.block_steps;
    /* An odd number of cache lines keeps rows out of each other's cache sets. */
    matmul.stride = (size_t)(rcc_ceil_div(matmul.steps, CACHE_LINE_LANES) | 1) * CACHE_LINE_LANES;
    matmul.column_tiles = (int)rcc_ceil_div(conv->dpu.channels, TILE_COLUMNS);
    matmul.features = rcc_sim_reserve(core, &core->features, sizeof(uint32_t) * matmul.rows * matmul.stride);
    if (!matmul.features)
        return false;
    for (int row = 0; row < matmul.rows && !conv->reuse_features; row++)
        fetch_row(&matmul, row);
    int64_t cost = (int64_t)(matmul.rows + ROWS_THAT_COST_AS_PACKING) * matmul.steps * conv->dpu.channels;
    rcc_sim_pool_run(core->pool, cost >= THREADED_MACS,
                     (int)rcc_ceil_div(matmul.rows, TILE_ROWS) * matmul.column_tiles, run_tile, &matmul);
    return true;
}
