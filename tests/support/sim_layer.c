#include "tests/support/sim_layer.h"

#include <math.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/hand_task.h"

enum { OUTPUT_SCALE = 3, OUTPUT_ZERO = -6 };
enum stream { FEATURES, WEIGHTS, BIASES, OFFSETS, SCALES };

static bool is_int8(const struct test_layer *layer)
{
    return layer->type == TEST_I8;
}

static int atom_channels(const struct test_layer *layer)
{
    return is_int8(layer) ? 16 : 8;
}

static int atoms(const struct test_layer *layer)
{
    return (int)rcc_ceil_div(layer->channels, atom_channels(layer));
}

static int atoms_of_room(const struct test_layer *layer)
{
    return atoms(layer) % 4 == 3 ? atoms(layer) + 1 : atoms(layer);
}

static int weight_channels(const struct test_layer *layer)
{
    return atom_channels(layer) * (is_int8(layer) && !layer->depthwise ? atoms(layer) : atoms_of_room(layer));
}

static int group_filters(const struct test_layer *layer)
{
    return atom_channels(layer) * (layer->depthwise ? 4 : 2);
}

static int stored_filters(const struct test_layer *layer)
{
    return layer->depthwise ? 1 : (int)rcc_round_up(layer->filters, is_int8(layer) ? 2 : 1);
}

/* Small integers keep every fp32 sum exact, in any order. */
static int draw(const struct test_layer *layer, enum stream stream, int index, int most)
{
    return (int)(rcc_random_at(rcc_random_at(layer->seed, stream), index) % (2 * most + 1)) - most;
}

static int feature(const struct test_layer *layer, int channel, int y, int x)
{
    return draw(layer, FEATURES, (channel * layer->y.in + y) * layer->x.in + x, 9);
}

static int weight_offset(const struct test_layer *layer, int filter)
{
    return is_int8(layer) ? draw(layer, OFFSETS, layer->per_channel ? filter : 0, 3) : 0;
}

static int weight(const struct test_layer *layer, int filter, int channel, int tap)
{
    if (channel >= layer->channels)
        return -weight_offset(layer, filter);
    return draw(layer, WEIGHTS, (filter * layer->channels + channel) * 1024 + tap, 4);
}

struct test_layer test_square_layer(int type, int side, int channels, int filters, int size)
{
    struct test_axis axis = {side, side, size, 1, 1, size / 2, 1, 0, 0};
    return (struct test_layer){
        .type = type, .channels = channels, .filters = filters, .y = axis, .x = axis, .output_shift = 4};
}

/* What a task is told of one axis. */
struct tile {
    int first, in, out, pad;
};

static struct tile tile_of(const struct test_axis *axis)
{
    if (!axis->count)
        return (struct tile){0, axis->in, axis->out, axis->pad};
    int first = axis->first * axis->stride - axis->pad;
    int last = first + (axis->count - 1) * axis->stride + (axis->size - 1) * axis->dilation;
    int start = (int)rcc_max(first, 0);
    return (struct tile){start, (int)rcc_min(last, axis->in - 1) - start + 1, axis->count, start - first};
}

static void set_fetch(struct test_task *task, const struct test_layer *layer, struct tile y, struct tile x)
{
    int width = layer->x.in, height = layer->y.in,
        entries = (int)rcc_ceil_div((int64_t)x.in * atoms_of_room(layer), 4);
    int64_t bytes = 64L * entries * y.in;
    bool is_narrow = x.in < width;
    test_set(task, CNA_CONV_CON1_GROUP_LINE_OFF, is_narrow || layer->packed);
    test_set_reg(task, CNA_FEATURE_DATA_ADDR, RIG_A + 16 * (y.first * width + x.first));
    test_set_reg(task, CNA_DMA_CON1, is_narrow || layer->packed ? width : 4 * width);
    test_set(task, CNA_DMA_CON2_SURF_STRIDE,
             width * height - (is_narrow || layer->packed ? x.in : 4 * width));
    if (layer->packed) {
        test_set(task, CNA_CONV_CON1_NONALIGN_DMA, 1);
        test_set(task, CNA_CONV_CON1_ARGB_IN, 7 + layer->channels);
        test_set_reg(task, CNA_FEATURE_DATA_ADDR,
                     RIG_A + y.first * width * layer->channels * 16 / atom_channels(layer));
        entries = (int)rcc_round_up(width, atom_channels(layer)) * y.in;
        bytes = 16L * entries;
    }
    int banks = (int)rcc_min(rcc_ceil_div(bytes, 32768), 11);
    test_set_reg(task, CNA_CBUF_CON0, (12 - banks) << 4 | banks);
    test_set_reg(task, CNA_CBUF_CON1, entries);
}

static void set_windows(struct test_task *task, const struct test_layer *layer, struct tile y, struct tile x)
{
    const struct test_axis *down = &layer->y, *across = &layer->x;
    int k = atoms(layer) * atom_channels(layer);
    int filter_bytes = down->size * across->size * weight_channels(layer) * 16 / atom_channels(layer);
    const uint32_t values[][2] = {
        {CNA_CONV_CON2, rcc_min(y.in + down->size + y.pad, 1023) << 4},
        {CNA_CONV_CON3, (down->dilation - 1) << 21 | (across->dilation - 1) << 16 | (down->spread - 1) << 11 |
                            (across->spread - 1) << 8 | down->stride << 3 | across->stride},
        {CNA_DATA_SIZE0, x.in << 16 | y.in},
        {CNA_FC_DATA_SIZE0, x.in << 16 | y.in},
        {CNA_DATA_SIZE1, (layer->channels - 1) << 16 | k},
        {CNA_FC_DATA_SIZE1, k},
        {CNA_DATA_SIZE2, x.out},
        {CNA_DATA_SIZE3, x.out * y.out},
        {CNA_WEIGHT_SIZE0, filter_bytes * stored_filters(layer)},
        {CNA_WEIGHT_SIZE1, filter_bytes},
        {CNA_WEIGHT_SIZE2, across->size << 24 | down->size << 16 | stored_filters(layer)},
        {CNA_CVT_CON1, 0x10000},
        {CNA_CVT_CON2, 0x10000},
        {CNA_CVT_CON3, 0x10000},
        {CNA_CVT_CON4, 0x10000},
        {CNA_DMA_CON0, 0xf000f},
        {CNA_PAD_CON0, x.pad << 4 | y.pad},
        {CNA_PAD_CON1, layer->pad_value},
        {CORE_DATAOUT_SIZE_0, (y.out - 1) << 16 | (x.out - 1)},
    };
    for (size_t i = 0; i < RCC_COUNT(values); i++)
        test_set_reg(task, values[i][0], values[i][1]);
    test_set(task, CNA_CONV_CON1_DECONV, down->spread * across->spread > 1);
    test_set(task, CNA_CONV_CON1_CONV_MODE, layer->depthwise ? 3 : 0);
    test_set(task, CORE_MISC_CFG_DW_EN, layer->depthwise);
}

static void set_output(struct test_task *task, const struct test_layer *layer, struct tile y, struct tile x)
{
    int pass = layer->depthwise ? 4 : 2, plane = 16 * layer->y.out * layer->x.out;
    uint32_t last_channel = task->values[DPU_WDMA_SIZE_0];
    for (enum rcc_reg reg = DPU_RDMA_DATA_CUBE_WIDTH; reg <= DPU_RDMA_EW_SURF_NOTCH; reg++)
        test_set_reg(task, reg, 0);
    const uint32_t values[][2] = {
        {DPU_FEATURE_MODE_CFG, 0x1e4 + 0x18 * layer->depthwise},
        {DPU_DST_BASE_ADDR, RIG_C + 16 * (layer->y.first * layer->x.out + layer->x.first)},
        {DPU_DST_SURF_STRIDE, plane},
        {DPU_SURFACE_ADD, plane * pass},
        {DPU_DATA_CUBE_WIDTH, x.out - 1},
        {DPU_DATA_CUBE_NOTCH_ADDR, (layer->x.out - x.out) * 0x10001},
        {DPU_DATA_CUBE_CHANNEL, (layer->filters - 1) << 16 | last_channel},
        {DPU_WDMA_SIZE_1, (y.out - 1) << 16 | (x.out - 1)},
        {DPU_BS_OW_CFG, (pass - 1) * 0x124 + (is_int8(layer) ? layer->per_channel : 2)},
        {DPU_BS_CFG, layer->per_channel ? 0x20140 : 0x20150},
        {DPU_BN_CFG, layer->limit ? 0x92 : 0x53},
        {DPU_BN_RELUX_CMP_VALUE, is_int8(layer) ? (uint32_t)layer->limit : rcc_f32_bits((float)layer->limit)},
        {DPU_RDMA_S_POINTER, 0xe},
        {DPU_RDMA_DATA_CUBE_WIDTH, x.out - 1},
        {DPU_RDMA_DATA_CUBE_HEIGHT, y.out - 1},
        {DPU_RDMA_DATA_CUBE_CHANNEL, last_channel},
        {DPU_RDMA_BRDMA_CFG, layer->per_channel ? 0xe : 2},
        {DPU_RDMA_BS_BASE_ADDR, RIG_X},
        {DPU_RDMA_ERDMA_CFG, 1},
        {DPU_RDMA_FEATURE_MODE_CFG, layer->type << 15 | layer->type << 5 | (0x7810 + 6 * layer->depthwise)},
        {DPU_RDMA_WEIGHT, 0x01010101},
    };
    for (size_t i = 0; i < RCC_COUNT(values); i++)
        test_set_reg(task, values[i][0], values[i][1]);
    task->enable = 0x1d;
}

static void set_requantizing(struct test_task *task, const struct test_layer *layer)
{
    test_set(task, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET, OUTPUT_ZERO);
    test_set_reg(task, DPU_OUT_CVT_SCALE, OUTPUT_SCALE);
    test_set_reg(task, DPU_OUT_CVT_SHIFT, layer->output_shift);
    if (layer->per_channel) {
        test_set_reg(task, DPU_BS_MUL_CFG, layer->shifts[0] << 8 | 1);
        test_set_reg(task, DPU_DATA_FORMAT, layer->shifts[1] << 4);
    } else {
        test_set(task, DPU_BS_OW_OP_OW_OP, weight_offset(layer, 0));
    }
}

struct test_task test_layer_task(const struct test_layer *layer)
{
    struct tile y = tile_of(&layer->y), x = tile_of(&layer->x);
    struct test_task task =
        test_matmul(layer->type, layer->type, y.out, 32,
                    (int)rcc_round_up(layer->filters, group_filters(layer)), RIG_A, RIG_W, RIG_C);
    set_fetch(&task, layer, y, x);
    set_windows(&task, layer, y, x);
    set_output(&task, layer, y, x);
    if (is_int8(layer))
        set_requantizing(&task, layer);
    return task;
}

struct rcc_verdict test_verify_task(const struct test_task *task)
{
    struct test_words words;
    uint32_t count = test_task_body(task, words.items);
    rcc_trailer(words.items + count, task->enable, 0, 0);
    words.count = count + RCC_TRAILER_WORDS;
    return test_verify_words(&words);
}

/* The spare lanes of the last atom hold values too. */
static void fill_features(const struct rig *rig, const struct test_layer *layer)
{
    int lanes = layer->packed ? layer->channels : atom_channels(layer), pixels = layer->y.in * layer->x.in;
    for (int at = 0; at < atoms(layer) * pixels * lanes; at++) {
        int pixel = at / lanes % pixels;
        rig_put(rig, RIG_A, layer->type, at,
                feature(layer, at / lanes / pixels * lanes + at % lanes, pixel / layer->x.in,
                        pixel % layer->x.in));
    }
}

/* Returns the index after the block. */
static int fill_block(const struct rig *rig, const struct test_layer *layer, int at, int group, int block)
{
    int filter_end = (int)rcc_min(group + group_filters(layer), stored_filters(layer));
    int channel_end =
        (int)rcc_min(block + (layer->depthwise ? group_filters(layer) : 32), weight_channels(layer));
    for (int tap = 0; tap < layer->y.size * layer->x.size; tap++)
        for (int filter = group; filter < filter_end; filter++)
            for (int channel = block; channel < channel_end; channel++)
                rig_put(rig, RIG_W, layer->type, at++, weight(layer, filter, channel, tap));
    return at;
}

void test_layer_fill(const struct rig *rig, const struct test_layer *layer)
{
    fill_features(rig, layer);
    for (int group = 0, at = 0; group < stored_filters(layer); group += group_filters(layer))
        for (int block = 0; block < weight_channels(layer);
             block += layer->depthwise ? group_filters(layer) : 32)
            at = fill_block(rig, layer, at, group, block);
    for (int filter = 0; filter < layer->filters; filter++) {
        uint32_t record = RIG_X + filter / 8 * (layer->per_channel ? 64 : 32);
        rig_put(rig, record, is_int8(layer) ? TEST_I32 : TEST_F32, filter % 8,
                draw(layer, BIASES, filter, 50));
        if (layer->per_channel) {
            rig_put(rig, record + 32, TEST_I16, filter % 8, weight_offset(layer, filter));
            rig_put(rig, record + 48, TEST_I16, filter % 8, draw(layer, SCALES, filter, 4) + 5);
        }
    }
}

static int tap_value(const struct test_layer *layer, int channel, int y, int x)
{
    const struct test_axis *down = &layer->y, *across = &layer->x;
    bool takes_second_byte = layer->depthwise && channel % 2 && channel % 64 < 32;
    if (y < 0 || x < 0 || y > (down->in - 1) * down->spread || x > (across->in - 1) * across->spread)
        return (int8_t)(layer->pad_value >> 8 * takes_second_byte);
    return y % down->spread || x % across->spread
               ? 0
               : feature(layer, channel, y / down->spread, x / across->spread);
}

static double window_sum(const struct test_layer *layer, int filter, int y, int x)
{
    const struct test_axis *down = &layer->y, *across = &layer->x;
    int first = layer->depthwise ? filter : 0, end = layer->depthwise ? filter + 1 : layer->channels, sum = 0;
    for (int tap = 0; tap < down->size * across->size; tap++)
        for (int channel = first; channel < end; channel++)
            sum +=
                tap_value(layer, channel, y * down->stride + tap / across->size * down->dilation - down->pad,
                          x * across->stride + tap % across->size * across->dilation - across->pad) *
                (weight(layer, layer->depthwise ? 0 : filter, channel, tap) + weight_offset(layer, filter));
    return sum;
}

double test_layer_expected(const struct test_layer *layer, int filter, int y, int x)
{
    double value = window_sum(layer, filter, y, x) + draw(layer, BIASES, filter, 50);
    if (layer->per_channel)
        value = rint(ldexp(value * (draw(layer, SCALES, filter, 4) + 5), -layer->shifts[value < 0]));
    if (layer->limit)
        value = fmin(fmax(value, 0), layer->limit);
    if (!is_int8(layer))
        return rcc_f16_to_f32(rcc_f32_to_f16((float)value));
    return fmin(fmax(rint(ldexp(value * OUTPUT_SCALE, -layer->output_shift)) + OUTPUT_ZERO, -128), 127);
}

double test_layer_found(const struct rig *rig, const struct test_layer *layer, int filter, int y, int x)
{
    int lanes = atom_channels(layer);
    return rig_get(rig, RIG_C, layer->type,
                   ((filter / lanes * layer->y.out + y) * layer->x.out + x) * lanes + filter % lanes);
}

void test_layer_compare(const struct rig *rig, const struct test_layer *layer)
{
    int height = tile_of(&layer->y).out, width = tile_of(&layer->x).out;
    for (int at = 0; at < layer->filters * height * width; at++) {
        int filter = at / width / height, y = layer->y.first + at / width % height,
            x = layer->x.first + at % width;
        double found = test_layer_found(rig, layer, filter, y, x),
               expected = test_layer_expected(layer, filter, y, x);
        if (found != expected)
            fail_msg("seed %d: filter %d at %d, %d gives %g, not %g", (int)layer->seed, filter, y, x, found,
                     expected);
    }
}
