/* The MAC array. A pixel's window is a row of lanes, so every convolution is a matrix product. Its steps
 * follow the weights: for each block of channels, for each tap, those channels. */
#include <string.h>

#include "runtime/sim/features.h"

/* A tile's sums and one panel of weights stay in a first-level cache of 32 KiB, or near it. */
enum { TILE_ROWS = 192, TILE_COLUMNS = 32, PANEL_STEPS = 256, FEWEST_BLOCK_STEPS = 8, MOST_BLOCK_BYTES = 64 };

/* Below this many multiply-adds, waking a thread costs more than it saves. */
enum { THREADED_MACS = 4 << 20 };

struct matmul {
    const struct rcc_sim_conv *conv;
    struct rcc_sim_features features;
    int rows, taps, column_tiles;
    int block_count; /* over all taps */
};

struct tile {
    int row, rows, column, columns;
    size_t starts[TILE_ROWS];
    _Alignas(64) uint32_t sums[TILE_ROWS * TILE_COLUMNS];
};

/* Some channels at one tap, of one filter and of those after it in its group. */
struct block {
    const uint8_t *weights;
    int filters;
    int bytes, steps; /* of each filter */
    size_t start;     /* lanes from the start of a window */
};

static struct block find_block(const struct matmul *matmul, int filter, int index)
{
    const struct rcc_sim_conv *conv = matmul->conv;
    int place = filter % conv->group_filters, group_start = filter - place;
    int64_t together = rcc_min(conv->group_filters, conv->filter_count - group_start);
    int tap = index % matmul->taps, first = index / matmul->taps * conv->block_channels;
    int channels = (int)rcc_min(conv->block_channels, conv->weight_channels - first);
    int bytes = rcc_sim_bytes_of(conv, channels);
    int64_t offset = group_start * conv->filter_bytes +
                     together * matmul->taps * rcc_sim_bytes_of(conv, first) +
                     (tap * together + place) * bytes;
    return (struct block){conv->weights.memory + offset, (int)(together - place), bytes,
                          rcc_sim_lanes_of(conv, channels),
                          rcc_sim_tap_offset(&matmul->features, tap) + rcc_sim_lanes_of(conv, first)};
}

static void pack_block(const struct rcc_sim_conv *conv, struct block block, uint32_t *panel)
{
    uint8_t whole[RCC_SIM_PANEL_FILTERS * MOST_BLOCK_BYTES];
    if (block.filters < RCC_SIM_PANEL_FILTERS) {
        memset(whole, 0, sizeof whole);
        block.weights = memcpy(whole, block.weights, (size_t)block.filters * block.bytes);
    }
    conv->dpu.routines->pack(conv->format, panel, block.weights, block.bytes, block.steps);
}

/* Takes blocks of one length from `first` on, as many as a panel holds, and returns the next. */
static int multiply_panel(const struct matmul *matmul, struct tile *tile, int column, int first)
{
    const struct rcc_sim_conv *conv = matmul->conv;
    _Alignas(64) uint32_t panel[PANEL_STEPS * RCC_SIM_PANEL_FILTERS];
    size_t block_starts[PANEL_STEPS / FEWEST_BLOCK_STEPS];
    struct rcc_sim_product product = {.sums = tile->sums + column,
                                      .features = matmul->features.lanes,
                                      .panel = panel,
                                      .row_starts = tile->starts,
                                      .block_starts = block_starts,
                                      .sum_stride = tile->columns,
                                      .rows = tile->rows};
    int next = first;
    for (; next < matmul->block_count; next++) {
        struct block block = find_block(matmul, tile->column + column, next);
        if (product.steps && (block.steps != product.block || product.steps + block.steps > PANEL_STEPS))
            break;
        pack_block(conv, block, panel + (size_t)product.steps * RCC_SIM_PANEL_FILTERS);
        block_starts[next - first] = block.start;
        product.block = block.steps;
        product.steps += block.steps;
    }
    /* Integers may be summed in any order, and the blocks of a single tap lie end to end. */
    if (!conv->dpu.is_float && matmul->taps == 1)
        product.block = product.steps;
    conv->dpu.routines->multiply(conv->format, &product);
    return next;
}

static void multiply_panels(const struct matmul *matmul, struct tile *tile)
{
    int filters = (int)rcc_min(tile->columns, matmul->conv->filter_count - tile->column);
    memset(tile->sums, 0, sizeof *tile->sums * tile->rows * tile->columns);
    for (int first = 0, next = 0; filters > 0 && first < matmul->block_count; first = next)
        for (int column = 0; column < filters; column += RCC_SIM_PANEL_FILTERS)
            next = multiply_panel(matmul, tile, column, first);
}

static int64_t low_half(uint32_t lane)
{
    return (int16_t)lane;
}

static int64_t high_half(uint32_t lane)
{
    return (int16_t)(lane >> 16);
}

static void multiply_int16(const struct matmul *matmul, struct tile *tile, int column)
{
    int64_t sums[TILE_ROWS] = {0};
    for (int index = 0; index < matmul->block_count; index++) {
        struct block block = find_block(matmul, tile->column + column, index);
        uint32_t weights[MOST_BLOCK_BYTES / sizeof(uint32_t)];
        memcpy(weights, block.weights, block.bytes);
        for (int row = 0; row < tile->rows; row++) {
            const uint32_t *features = matmul->features.lanes + tile->starts[row] + block.start;
            for (int step = 0; step < block.steps; step++)
                sums[row] += low_half(features[step]) * low_half(weights[step]) +
                             high_half(features[step]) * high_half(weights[step]);
        }
    }
    for (int row = 0; row < tile->rows; row++)
        tile->sums[row * tile->columns + column] = (uint32_t)rcc_sim_saturate(sums[row], 32);
}

/* Adding a constant to each weight adds that multiple of the sum of the window. */
static void add_weight_offsets(const struct matmul *matmul, struct tile *tile)
{
    int64_t totals[TILE_ROWS] = {0};
    int lanes = rcc_sim_lanes_of(matmul->conv, matmul->conv->channels);
    for (int tap = 0; tap < matmul->taps; tap++) {
        const uint32_t *features = matmul->features.lanes + rcc_sim_tap_offset(&matmul->features, tap);
        for (int row = 0; row < tile->rows; row++)
            for (size_t at = tile->starts[row]; at < tile->starts[row] + lanes; at++)
                totals[row] += low_half(features[at]) + high_half(features[at]);
    }
    for (int column = 0; column < tile->columns; column++) {
        int offset = rcc_sim_dpu_weight_offset(&matmul->conv->dpu, tile->column + column);
        uint32_t *sum = tile->sums + column;
        for (int row = 0; offset && row < tile->rows; row++, sum += tile->columns)
            *sum = (uint32_t)rcc_sim_saturate((int32_t)*sum + totals[row] * offset, 32);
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
    rcc_sim_find_windows(&matmul->features, tile.row, tile.rows, tile.starts);
    if (conv->type == RCC_SIM_I16) {
        for (int column = 0; column < tile.columns; column++)
            multiply_int16(matmul, &tile, column);
    } else {
        multiply_panels(matmul, &tile);
    }
    /* The other channels of a lone filter's group are 0, even where an infinity met their zero weights. */
    for (size_t row = 0; conv->filter_count == 1 && row < (size_t)tile.rows; row++)
        memset(tile.sums + row * tile.columns + 1, 0, sizeof *tile.sums * (tile.columns - 1));
    if (conv->dpu.weight_offset || conv->dpu.weight_offsets_in_memory)
        add_weight_offsets(matmul, &tile);
    rcc_sim_dpu_finish_sums(&conv->dpu, (struct rcc_sim_span){tile.row, tile.rows, tile.column, tile.columns},
                            tile.sums);
}

bool rcc_sim_run_mac_array(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    enum { ROWS_THAT_COST_AS_PACKING = 8 };
    struct matmul matmul = {.conv = conv,
                            .rows = conv->dpu.width * conv->dpu.height,
                            .taps = rcc_sim_tap_count(conv),
                            .column_tiles = (int)rcc_ceil_div(conv->dpu.channels, TILE_COLUMNS)};
    matmul.block_count = matmul.taps * (int)rcc_ceil_div(conv->weight_channels, conv->block_channels);
    if (!rcc_sim_fetch_features(core, conv, &matmul.features))
        return false;
    int64_t cost = (int64_t)(matmul.rows + ROWS_THAT_COST_AS_PACKING) * matmul.taps *
                   rcc_sim_lanes_of(conv, conv->weight_channels) * conv->dpu.channels;
    rcc_sim_pool_run(core->pool, cost >= THREADED_MACS,
                     (int)rcc_ceil_div(matmul.rows, TILE_ROWS) * matmul.column_tiles, run_tile, &matmul);
    return true;
}
