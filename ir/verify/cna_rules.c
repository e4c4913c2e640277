/* Rules for the convolution engine and its buffer. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum {
    BANKS = 12,
    BANK_BYTES = 32768,
    ENTRY_BITS = 512,
    BANK_ENTRIES = 512,
    LAST_ENTRY_OFFSET = 2047,
    LONGEST_K = 10752,
    MOST_FILTERS = 8192,
    MOST_LINES_A_GRAIN = 6 /* that have run while weights stream; 7.5 gave wrong sums */
};

static void check_banks(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t data = FIELD(CNA_CBUF_CON0_DATA_BANK), weights = FIELD(CNA_CBUF_CON0_WEIGHT_BANK);
    int64_t k = FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), lines = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t entries = FIELD(CNA_CBUF_CON1_DATA_ENTRIES),
            bits = rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION));
    int64_t line_entries = rcc_ceil_div(FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH) * k * bits, ENTRY_BITS);
    int64_t group_bytes = FIELD(CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL) *
                          rcc_min(rcc_filters_in_group(task), FIELD(CNA_WEIGHT_SIZE2_WEIGHT_KERNELS));
    bool is_plain = !FIELD(CNA_CONV_CON1_NONALIGN_DMA) && !rcc_is_depthwise(task);
    rcc_require(v, data && weights && data + weights == BANKS, RCC_RULE_BANK_SPLIT,
                "%" PRId64 " data and %" PRId64 " weight banks are not a split of 12", data, weights);
    rcc_require(v, !FIELD(CNA_CBUF_CON0_FC_DATA_BANK), RCC_RULE_BANK_SPLIT, "FC_DATA_BANK is not 0");
    rcc_require(v, !is_plain || entries == line_entries, RCC_RULE_SIZES_AGREE,
                "DATA_ENTRIES is %" PRId64 " but a line takes %" PRId64, entries, line_entries);
    rcc_require(v, lines * line_entries <= data * BANK_ENTRIES, RCC_RULE_DATA_BANKS,
                "%" PRId64 " lines of %" PRId64 " entries do not fit %" PRId64 " data banks", lines,
                line_entries, data);
    bool group_fits = group_bytes <= weights * BANK_BYTES;
    /* Direct weights have a stricter rule, among the known hangs. */
    rcc_require(v, group_fits || !rcc_is_depthwise(task), RCC_RULE_WEIGHT_BANKS,
                "a filter group of %" PRId64 " bytes does not fit %" PRId64 " weight banks", group_bytes,
                weights);
    int64_t width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH), depth = rcc_ceil_div(k * bits, ENTRY_BITS);
    rcc_require(v, (depth - 1) * width <= LAST_ENTRY_OFFSET, RCC_RULE_LINE_DEPTH,
                "a line is %" PRId64 " pixels wide and %" PRId64 " entries deep", width, depth);
    rcc_require(v, k <= LONGEST_K, RCC_RULE_MAX_K, "K is %" PRId64 ", above %d", k, LONGEST_K);
    rcc_require(v, !group_fits || weights > 1 || 2 * group_bytes <= BANK_BYTES, RCC_RULE_WEIGHT_MARGIN,
                "K is %" PRId64 " with one weight bank", k);
    int64_t grains = FIELD(CNA_CONV_CON2_FEATURE_GRAINS);
    rcc_require(
        v,
        FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES) <= weights * BANK_BYTES || lines <= MOST_LINES_A_GRAIN * grains,
        RCC_RULE_FEATURE_GRAINS,
        "FEATURE_GRAINS is %" PRId64 " for %" PRId64 " lines, while the weights stream", grains, lines);
}

static bool same_as_before(const struct rcc_core_state *core, const enum rcc_reg *regs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (core->task.values[regs[i]] != core->before.values[regs[i]])
            return false;
    return true;
}

static void check_reuse(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_reg sizes[] = {CNA_CONV_CON1, CNA_DATA_SIZE0, CNA_DATA_SIZE1, CNA_WEIGHT_SIZE0,
                                         CNA_WEIGHT_SIZE2};
    static const enum rcc_reg features[] = {CNA_FEATURE_DATA_ADDR, CNA_DMA_CON1, CNA_DMA_CON2},
                              weights[] = {CNA_DCOMP_ADDR0};
    bool keeps_data = FIELD(CNA_CBUF_CON0_DATA_REUSE), keeps_weights = FIELD(CNA_CBUF_CON0_WEIGHT_REUSE);
    int64_t bytes = FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES), banks = FIELD(CNA_CBUF_CON0_WEIGHT_BANK);
    const struct rcc_core_state *core = v->core;
    rcc_require(v, !keeps_data || !keeps_weights, RCC_RULE_REUSE,
                "both reuse bits are set, which nobody has run");
    rcc_require(v, !keeps_weights || bytes <= banks * BANK_BYTES, RCC_RULE_REUSE,
                "WEIGHT_REUSE is set, but %" PRId64 " bytes cannot stay in %" PRId64 " banks", bytes, banks);
    if ((!keeps_data && !keeps_weights) || (!core->tasks_in_job && !v->knows_history))
        return;
    const char *bit = keeps_data ? "DATA_REUSE" : "WEIGHT_REUSE";
    if (!rcc_require(v, rcc_is_convolution(&core->before), RCC_RULE_REUSE,
                     "%s is set, but no matmul comes just before it in its job", bit))
        return;
    bool same_banks = rcc_task_field(&core->before, CNA_CBUF_CON0_WEIGHT_BANK) == banks;
    rcc_require(v, same_banks && same_as_before(core, sizes, RCC_COUNT(sizes)), RCC_RULE_REUSE,
                "%s is set, but the task before had other sizes or banks", bit);
    rcc_require(v,
                keeps_data ? same_as_before(core, features, RCC_COUNT(features))
                           : same_as_before(core, weights, RCC_COUNT(weights)),
                RCC_RULE_REUSE, "%s is set, but the task before fetched other bytes", bit);
}

static void check_shape(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t precision = FIELD(CNA_CONV_CON1_IN_PRECISION), bits = rcc_precision_bits(precision);
    int64_t k = FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), filters = FIELD(CNA_WEIGHT_SIZE2_WEIGHT_KERNELS),
            group = rcc_filters_in_group(task);
    int64_t window = FIELD(CNA_WEIGHT_SIZE2_WEIGHT_WIDTH) * FIELD(CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT),
            block = bits == 32 ? 16 : 32;
    rcc_require(v, precision != RCC_INT32 && precision != RCC_FP32, RCC_RULE_FIELD_RANGE,
                "the CNA has no precision %" PRId64, precision);
    rcc_require(v,
                k && filters && window && FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH) &&
                    FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT) && FIELD(CNA_CONV_CON2_FEATURE_GRAINS) &&
                    FIELD(CNA_CONV_CON3_CONV_X_STRIDE) && FIELD(CNA_CONV_CON3_CONV_Y_STRIDE),
                RCC_RULE_FIELD_RANGE, "a size, a stride or FEATURE_GRAINS is 0");
    rcc_require(v, filters <= MOST_FILTERS, RCC_RULE_FIELD_RANGE,
                "%" PRId64 " filters do not fit the DPU's 13-bit channel fields", filters);
    if (rcc_is_depthwise(task))
        return;
    /* The vendor's stack also runs a K of one atom, and a single filter. */
    rcc_require(v, k % block == 0 || k * bits == 128, RCC_RULE_FIELD_RANGE,
                "K is %" PRId64 ", not a multiple of %" PRId64, k, block);
    rcc_require(v, filters % group == 0 || filters == 1, RCC_RULE_FIELD_RANGE,
                "N is %" PRId64 ", not a multiple of %" PRId64, filters, group);
    rcc_require(v,
                FIELD(CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL) == window * k * bits / 8 &&
                    FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES) == filters * window * k * bits / 8,
                RCC_RULE_SIZES_AGREE,
                "the weight sizes are not those of %" PRId64 " filters of %" PRId64 " channels", filters, k);
    rcc_require(v, FIELD(CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL) + 1 == rcc_round_up(filters, group),
                RCC_RULE_SIZES_AGREE, "the CORE's channels are not the CNA's %" PRId64 " filters", filters);
}

static void check_agreement(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    static const enum rcc_field pairs[][2] = {
        {CNA_DATA_SIZE0_DATAIN_WIDTH, CNA_FC_DATA_SIZE0_DMA_WIDTH},
        {CNA_DATA_SIZE0_DATAIN_HEIGHT, CNA_FC_DATA_SIZE0_DMA_HEIGHT},
        {CNA_DATA_SIZE1_DATAIN_CHANNEL, CNA_FC_DATA_SIZE1_DMA_CHANNEL},
        {CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH, DPU_DATA_CUBE_WIDTH_WIDTH},
        {CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT, DPU_DATA_CUBE_HEIGHT_HEIGHT},
        {CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, DPU_DATA_CUBE_CHANNEL_CHANNEL},
        {CNA_CONV_CON1_IN_PRECISION, CNA_CONV_CON1_PROC_PRECISION},
        {CNA_CONV_CON1_PROC_PRECISION, CORE_MISC_CFG_PROC_PRECISION},
    };
    rcc_require_equal_fields(v, task, pairs, RCC_COUNT(pairs));
    int64_t width = FIELD(CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH) + 1,
            height = FIELD(CORE_DATAOUT_SIZE_0_DATAOUT_HEIGHT) + 1;
    bool is_pointwise = FIELD(CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT) == 1 &&
                        FIELD(CNA_CONV_CON3_CONV_Y_STRIDE) == 1 && !FIELD(CNA_PAD_CON0_PAD_TOP);
    rcc_require(v,
                FIELD(CNA_DATA_SIZE2_DATAOUT_WIDTH) == width &&
                    FIELD(CNA_DATA_SIZE3_DATAOUT_ATOMICS) == width * height &&
                    (!is_pointwise || FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT) == height),
                RCC_RULE_SIZES_AGREE, "the CNA does not yield the CORE's %" PRId64 " by %" PRId64 " pixels",
                width, height);
}

void rcc_check_cna(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    check_banks(v, task);
    check_reuse(v, task);
    check_shape(v, task);
    check_agreement(v, task);
}
