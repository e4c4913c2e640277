#include "compiler/cli/selftest/selftest_probes.h"

#include <stddef.h>

#define BIT RCC_RECIPE_BIT
#define PROBE(id, recipes, text)                                       \
    {                                                                  \
        .recipe = RCC_RECIPE_##id, .needs = (recipes), .graph = (text) \
    }
#define WORKLOAD(name, recipes, text)                           \
    {                                                           \
        .workload = (name), .needs = (recipes), .graph = (text) \
    }

#define OPERANDS(type, m, k, n, scale) \
    "input x: " #type "[" #m ", " #k "]\nweight w: " #type "[" #k ", " #n "] = random(1, " #scale ")\n"
#define MATMUL(type, m, k, n, scale) OPERANDS(type, m, k, n, scale) "output y = x @ w\n"
#define PAIR(type, m, n) "input x: " #type "[" #m ", " #n "]\ninput z: " #type "[" #m ", " #n "]\n"
#define BIASED(m) \
    OPERANDS(f16, m, 64, 64, 0.2) "weight z: f16[" #m ", 64] = random(2, 1)\noutput y = x @ w + z\n"
#define LAYER(channels, side, filters, depth, size)                                    \
    "input x: f16[1, " #channels ", " #side ", " #side "]\n"                           \
    "weight w: f16[" #filters ", " #depth ", " #size ", " #size "] = random(1, 0.1)\n" \
    "weight b: f16[" #filters "] = random(2, 1)\n"

/* Gains have few bits and results have even zero points, so the hardware rounds as the reference does. */
#define INT8_LAYER(channels, filters, depth, rest)                                                           \
    "input x: i8[1, " #channels ", 16, 16]\nweight w: i8[" #filters ", " #depth ", 3, 3] = random(1, 127)\n" \
    "weight b: i32[" #filters "] = random(2, 20000)\ngain = 0.00048828125\nsame = [1, 1, 1, 1]\n" rest
#define AFTER_INT8_LAYER(rest) \
    INT8_LAYER(32, 32, 32, "h = requantize(conv(x, w, b, zero=-7, pad=same), gain, out_zero=-6)\n" rest)
#define INT8_LOOK_UP AFTER_INT8_LAYER("weight t: i8[256] = random(3, 127)\noutput y = gather(t, h)\n")
#define INT8_ADDS (BIT(I8_CONV) | BIT(INT_COMBINE) | BIT(I8_GAINS) | BIT(CHAIN))

/* Single matmuls in the forms that most projects have run come first. Then come the epilogues, then
 * several tasks in a job, then convolutions, then the rarer types and units, and last what no board has run.
 */
const struct rcc_probe rcc_probes[] = {
    PROBE(F16_CUBE, 0, MATMUL(f16, 16, 64, 32, 0.2)),
    PROBE(I8_CUBE, 0, MATMUL(i8, 16, 64, 32, 127)),
    PROBE(F16_FLAT, BIT(F16_CUBE), MATMUL(f16, 64, 64, 32, 0.2)),
    PROBE(I8_FLAT, 0, MATMUL(i8, 16, 64, 32, 127)),
    PROBE(F16_FLAT_CUBE, BIT(F16_CUBE),
          OPERANDS(f16, 64, 256, 32, 0.1) "weight v: f16[32, 32] = random(2, 0.2)\noutput y = x @ w @ v\n"),
    PROBE(DATA_BANKS, BIT(F16_CUBE), MATMUL(f16, 64, 512, 32, 0.1)),
    PROBE(F16_COMBINE, 0, PAIR(f16, 64, 256) "output y = x + z\n"),
    PROBE(F16_AFFINE, 0, "input x: f16[64, 256]\noutput y = relu(x)\n"),
    PROBE(INT_COMBINE, 0, PAIR(i8, 64, 256) "output y = x + z\n"),
    PROBE(FUSED_ADD, BIT(F16_CUBE) | BIT(F16_COMBINE), BIASED(64)),
    PROBE(FUSED_COMBINE, BIT(F16_CUBE) | BIT(F16_COMBINE),
          OPERANDS(f16, 64, 32, 32,
                   0.2) "weight v: f16[32, 32] = random(2, 1)\noutput y = (x @ w) * (x @ v)\n"),
    PROBE(I8_NARROW_FLAT, 0,
          OPERANDS(i8, 16, 512, 64, 127) "output y = quantize(dequantize(x @ w, 0.0009765625), 2)\n"),
    PROBE(I8_NARROW_CUBE, 0,
          OPERANDS(i8, 256, 64, 32, 127) "weight b: i32[32] = random(2, 20000)\n"
                                         "output y = quantize(dequantize(x @ w + b, 0.0009765625), 1)\n"),
    /* A curve that stays clear of zero is a table alone. */
    PROBE(LUT, 0, "input x: f16[64, 256]\noutput y = sigmoid(x) + 1\n"),
    PROBE(FUSED_LUT, BIT(F16_CUBE) | BIT(LUT),
          OPERANDS(f16, 16, 64, 512, 0.2) "output y = sigmoid(x @ w) + 1\n"),
    PROBE(CHAIN, BIT(F16_CUBE), MATMUL(f16, 256, 256, 32, 0.1)),
    PROBE(STRIDED_INPUT, BIT(I8_FLAT) | BIT(DATA_BANKS) | BIT(CHAIN), MATMUL(i8, 64, 3072, 32, 127)),
    PROBE(STRIDED_OUTPUT, BIT(F16_CUBE) | BIT(F16_FLAT) | BIT(CHAIN), MATMUL(f16, 64, 256, 512, 0.1)),
    PROBE(PER_CHANNEL, BIT(F16_CUBE) | BIT(F16_COMBINE) | BIT(CHAIN),
          OPERANDS(f16, 64, 64, 256, 0.2) "input g: f16[256]\nweight v: f16[256, 32] = random(2, 0.1)\n"
                                          "output y = ((x @ w) * g) @ v\n"),
    PROBE(WEIGHT_REUSE, BIT(F16_CUBE) | BIT(CHAIN), MATMUL(f16, 256, 256, 64, 0.1)),
    PROBE(DATA_REUSE, BIT(F16_CUBE) | BIT(F16_FLAT) | BIT(STRIDED_OUTPUT) | BIT(CHAIN),
          MATMUL(f16, 64, 256, 512, 0.1)),
    PROBE(TABLE_REUSE, BIT(LUT) | BIT(CHAIN), "input x: f16[128, 512]\noutput y = sigmoid(x) + 1\n"),
    PROBE(F16_CONV, 0,
          LAYER(24, 14, 32, 24, 3) "output y = conv(x, w, b, stride=[2, 2], pad=[1, 1, 1, 1])\n"),
    PROBE(CONV_CLAMP, BIT(F16_CONV) | BIT(F16_AFFINE),
          LAYER(32, 14, 32, 32, 3) "output y = relu(conv(x, w, b))\n"),
    PROBE(F16_DEPTHWISE, 0,
          LAYER(40, 14, 40, 1, 3) "output y = conv(x, w, b, groups=40, pad=[1, 1, 1, 1])\n"),
    PROBE(ADD_RELU, BIT(F16_CONV) | BIT(F16_AFFINE) | BIT(F16_COMBINE) | BIT(CHAIN),
          LAYER(32, 14, 32, 32, 3) "output y = relu(conv(x, w, b, pad=[1, 1, 1, 1]) + x)\n"),
    /* Too wide and too tall for one task. */
    PROBE(MAP_TILES, BIT(F16_CONV) | BIT(CHAIN),
          LAYER(8, 324, 16, 8, 3) "output y = conv(x, w, b, stride=[2, 2], pad=[1, 1, 1, 1])\n"),
    PROBE(DILATED, BIT(F16_CONV), LAYER(32, 14, 16, 32, 3) "output y = conv(x, w, b, dilation=[2, 2])\n"),
    PROBE(PACKED_INPUT, BIT(F16_CONV), LAYER(3, 32, 16, 3, 3) "output y = conv(x, w, b, pad=[1, 1, 1, 1])\n"),
    /* Only an f32 map between two convolutions is upsampled on the NPU. */
    PROBE(SPREAD_INPUT, BIT(F16_CONV) | BIT(CHAIN),
          "input x: f32[1, 32, 10, 10]\nweight w: f32[32, 32, 3, 3] = random(1, 0.1)\n"
          "weight b: f32[32] = random(2, 1)\n"
          "up = resize(conv(x, w, b), size=[16, 16], coordinates=asymmetric, rounding=floor)\n"
          "output y = conv(up, w, b)\n"),
    PROBE(I8_CONV, 0,
          INT8_LAYER(24, 8, 24,
                     "weight z: i8[8] = [9, 9, 9, 9, 9, 9, 9, 9]\n"
                     "sums = conv(x, w, b, z, zero=-7, stride=[2, 2], pad=same)\n"
                     "output y = requantize(sums, gain, out_zero=-6)\n")),
    PROBE(I8_DEPTHWISE, 0,
          INT8_LAYER(48, 48, 1,
                     "sums = conv(x, w, b, zero=-7, groups=48, pad=same)\n"
                     "output y = requantize(sums, gain, out_zero=-6)\n")),
    PROBE(FILTER_GAINS, BIT(I8_CONV),
          INT8_LAYER(24, 8, 24,
                     "weight z: i8[8] = random(3, 20)\n"
                     "weight g: f32[8, 1, 1] = [0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2]\n"
                     "output y = requantize(conv(x, w, b, z, zero=-7, pad=same), g * gain)\n")),
    PROBE(I8_CONV_SUMS, 0, INT8_LAYER(32, 32, 32, "output y = conv(x, w, pad=same)\n")),
    PROBE(I8_GAINS, BIT(I8_CONV) | BIT(INT_COMBINE) | BIT(CHAIN),
          AFTER_INT8_LAYER("s = int_add(h, x, gain=0.5, other_gain=0.75, zero=-6, other_zero=5)\n"
                           "output y = int_mul(s, h, gain=0.0078125, zero=3, other_zero=-6, out_zero=10)\n")),
    /* This task does not round the layer's own result, so that is a whole number here, and no sum is near a
       tie. */
    PROBE(I8_RESIDUAL, INT8_ADDS,
          "input x: i8[1, 2, 16, 16]\ninput z: i8[1, 32, 16, 16]\nweight w: i8[32, 2, 1, 1] = random(1, 1)\n"
          "h = requantize(conv(x, w * 16), 0.125)\n"
          "output y = int_add(h, z, gain=1.5, other_gain=1 / 3, other_zero=5, out_zero=-6)\n"),
    PROBE(I8_LUT, BIT(I8_CONV), INT8_LOOK_UP),
    PROBE(BF16_CUBE, 0, MATMUL(bf16, 16, 64, 32, 0.2)),
    PROBE(TASK_LIST, BIT(BF16_CUBE), MATMUL(bf16, 256, 256, 32, 0.1)),
    PROBE(I16_CUBE, 0, MATMUL(i16, 16, 64, 32, 100)),
    PROBE(I4_CUBE, 0, MATMUL(i4, 16, 64, 64, 7)),
    PROBE(I4_ROW, 0, MATMUL(i4, 1, 64, 64, 7)),
    PROBE(I8_FOLD, BIT(DATA_BANKS), MATMUL(i8, 32, 3584, 64, 127)),
    PROBE(POOL, 0, "input x: f16[1, 32, 32, 32]\noutput y = max_pool(x, kernel=[2, 2])\n"),
    PROBE(FUSED_AFFINE, BIT(F16_CUBE) | BIT(F16_AFFINE),
          OPERANDS(f16, 64, 64, 64, 0.2) "output y = relu(x @ w)\n"),
    PROBE(ODD_FUSED_ADD, BIT(F16_CUBE) | BIT(F16_COMBINE) | BIT(FUSED_ADD), BIASED(43)),
    PROBE(LONG_INT32, BIT(INT_COMBINE) | BIT(I8_CUBE),
          OPERANDS(i8, 128, 32, 512, 127) "input z: i8[128, 32]\noutput y = x @ w + z @ w\n"),
    PROBE(OTHER_TABLE, BIT(F16_CUBE) | BIT(F16_AFFINE) | BIT(LUT) | BIT(FUSED_LUT),
          OPERANDS(f16, 16, 64, 512, 0.2) "output y = sigmoid(x @ w) - 2\n"),
    PROBE(WIDE_DATA_REUSE, BIT(F16_CUBE) | BIT(CHAIN) | BIT(DATA_REUSE), MATMUL(f16, 64, 128, 8192, 0.1)),
    PROBE(INT4_CHAIN, BIT(I4_CUBE) | BIT(CHAIN), MATMUL(i4, 16, 64, 512, 7)),
    PROBE(CUBE_PING_PONG, BIT(F16_CUBE) | BIT(CHAIN), MATMUL(f16, 256, 256, 32, 0.1)),
    PROBE(MIXED_PING_PONG, BIT(I8_NARROW_FLAT) | BIT(INT_COMBINE) | BIT(CHAIN),
          OPERANDS(i8, 16, 512, 64, 127) "input z: i8[16, 64]\noutput y = matmul(x, w, out=i8) + z\n"),
    PROBE(TABLE_IN_CHAIN, BIT(LUT) | BIT(F16_COMBINE) | BIT(CHAIN),
          PAIR(f16, 64, 256) "output y = (sigmoid(x + z) + 1) * z\n"),
    PROBE(OTHER_REUSE, BIT(I8_CUBE) | BIT(CHAIN), MATMUL(i8, 256, 512, 64, 127)),
    PROBE(WINDOW_REUSE, BIT(F16_CONV) | BIT(MAP_TILES) | BIT(CHAIN),
          LAYER(512, 22, 16, 512, 3) "output y = conv(x, w, b)\n"),
    PROBE(I8_FUSED_LUT, BIT(I8_CONV) | BIT(FILTER_GAINS) | BIT(I8_LUT), INT8_LOOK_UP),
    /* A rounded residual with a ReLU, a depthwise clamp, and a standalone add with a ReLU. */
    PROBE(I8_OTHER_EPILOGUE, INT8_ADDS | BIT(I8_DEPTHWISE) | BIT(FILTER_GAINS) | BIT(I8_RESIDUAL),
          AFTER_INT8_LAYER("weight v: i8[32, 1, 3, 3] = random(3, 127)\n"
                           "s = int_add(h, x, gain=0.5, other_gain=0.75, zero=-6, other_zero=5, min=0)\n"
                           "d = requantize(conv(s, v, groups=32, pad=same), gain * 4, min=0, max=20)\n"
                           "output y = int_add(d, s, other_gain=0.25, zero=9, other_zero=40, min=0)\n")),
    PROBE(NOTCHED_COPY, BIT(I8_CONV) | BIT(CHAIN),
          AFTER_INT8_LAYER("up = resize(h, size=[32, 32], coordinates=asymmetric, rounding=floor)\n"
                           "output y = requantize(conv(up, w, b), gain)\n")),
    PROBE(MIXED_CHAIN, BIT(BF16_CUBE), MATMUL(bf16, 256, 256, 32, 0.1)),
    PROBE(OTHER_FORMS, 0, MATMUL(bf16, 16, 64, 32, 0.2)),
    PROBE(OTHER_WINDOW, BIT(F16_CONV), LAYER(16, 20, 16, 16, 7) "output y = conv(x, w, b, stride=[2, 2])\n"),
    PROBE(I8_OTHER_WINDOW, BIT(I8_CONV),
          INT8_LAYER(32, 32, 32,
                     "output y = requantize(conv(x, w, b, zero=-7, dilation=[2, 2], pad=same), gain)\n")),
    PROBE(OVERSIZE, BIT(BF16_CUBE), MATMUL(bf16, 16, 64, 512, 0.2)),
    {0},
};

#define ASSUMPTION(id, tried, others, text)                                                           \
    {                                                                                                 \
        .assumption = RCC_ASSUMED_##id, .recipe = RCC_RECIPE_##tried, .needs = BIT(tried) | (others), \
        .graph = (text)                                                                               \
    }
#define LOUD_LAYER(result) \
    LAYER(32, 13, 32, 32, 3) "h = conv(x, w * 8, b, pad=[1, 1, 1, 1])\noutput y = " result "\n"

const struct rcc_probe rcc_assumption_probes[] = {
    ASSUMPTION(SUMS, F16_CONV, 0, LOUD_LAYER("h")),
    ASSUMPTION(DEPTHWISE, F16_DEPTHWISE, 0,
               LAYER(32, 13, 32, 1, 3) "output y = conv(x, w * 16, b, groups=32)\n"),
    ASSUMPTION(RELU, CONV_CLAMP, BIT(F16_CONV) | BIT(F16_AFFINE), LOUD_LAYER("relu(h)")),
    ASSUMPTION(ADD_RELU, ADD_RELU, BIT(F16_CONV) | BIT(F16_AFFINE) | BIT(F16_COMBINE) | BIT(CHAIN),
               LOUD_LAYER("relu(h + x)")),
    ASSUMPTION(ARITHMETIC, F16_COMBINE, BIT(F16_AFFINE) | BIT(CHAIN),
               PAIR(f16, 64, 256) "output y = relu(x) * z + z * 2\n"),
    ASSUMPTION(MAX, POOL, 0, "input x: f16[1, 32, 32, 32]\noutput y = max_pool(x, kernel=[2, 2])\n"),
    {0},
};

#define CUBES (BIT(F16_CUBE) | BIT(DATA_BANKS))
#define BATCHES "input x: f16[32, 16, 32]\nweight w: f16[32, 32, 32] = random(1, 0.2)\noutput y = x @ w\n"

/* Results that stay on the NPU tell its own rates from those of the syncs and layout changes around it. */
/* An input that lies too far from the next to share its sync. */
#define APART(name) "input " #name ": f16[1, 32]\ninput gap_" #name ": f16[16384]\n"

const struct rcc_probe rcc_workloads[] = {
    WORKLOAD("host-step", 0, "input x: i32[64]\noutput y = cast(x, to=i64)\n"),
    WORKLOAD("host-copy", 0, "input x: f16[256, 1024]\noutput y = cast(x, to=f32)\n"),
    WORKLOAD("host-math", 0, "input x: f16[256, 1024]\noutput y = softmax(x, axis=-1)\n"),
    WORKLOAD("submits", CUBES, BATCHES),
    WORKLOAD("tasks", CUBES | BIT(CHAIN), BATCHES),
    WORKLOAD("macs", CUBES | BIT(CHAIN), OPERANDS(f16, 256, 512, 512, 0.07) "output y = x @ w @ w @ w\n"),
    WORKLOAD("reads", CUBES | BIT(CHAIN), MATMUL(f16, 1, 1024, 2048, 0.05)),
    WORKLOAD("writes", CUBES | BIT(CHAIN),
             OPERANDS(f16, 128, 32, 1024,
                      0.2) "weight v: f16[1024, 32] = random(2, 0.05)\noutput y = x @ w @ v @ w @ v\n"),
    WORKLOAD("results", BIT(I8_FLAT) | BIT(CHAIN), MATMUL(i8, 512, 32, 512, 127)),
    WORKLOAD("stream", BIT(F16_COMBINE) | BIT(CHAIN),
             PAIR(f16, 256, 1024) "output y = (((x + z) * z + x) * z + x) * z\n"),
    WORKLOAD("syncs", BIT(F16_AFFINE) | BIT(CHAIN), "input x: f16[256, 2048]\noutput y = relu(x)\n"),
    WORKLOAD("sync-calls", BIT(F16_COMBINE) | BIT(CHAIN),
             APART(a) APART(b) APART(c) APART(d) APART(e) APART(f) APART(g)
                 APART(h) "output y = a + b + c + d + e + f + g + h\n"),
    WORKLOAD("table", BIT(LUT) | BIT(CHAIN), "input x: f16[256, 1024]\noutput y = sigmoid(x) + 1\n"),
    WORKLOAD("table-loads", BIT(LUT) | BIT(F16_COMBINE) | BIT(CHAIN),
             PAIR(f16, 16, 256) "output y = sigmoid(tanh(sigmoid(tanh(x) + 2 - z) + 1 - z) + 2 - z) + 1\n"),
    {.workload = "three-cores",
     .needs = CUBES | BIT(CHAIN),
     .graph = MATMUL(f16, 1, 1024, 3072, 0.05),
     .uses_all_cores = true},
    {0},
};

const char *rcc_probe_name(const struct rcc_probe *probe)
{
    if (probe->assumption)
        return rcc_assumption_names[probe->assumption];
    return probe->workload ? probe->workload : rcc_recipes[probe->recipe].name;
}
