/* Rules for the convolution buffer: its banks, and what a task reuses of them. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum {
    BANKS = 12,
    BANK_BYTES = 32768,
    ENTRY_ATOMS = 4,
    BANK_ENTRIES = 512,
    LAST_ENTRY_OFFSET = 2047,
    LONGEST_K = 10752,
    MOST_LINES_A_GRAIN = 6 /* that have run while weights stream; 7.5 gave wrong sums */
};

static void check_data(struct rcc_verifier *v, const struct rcc_task_state *task, int64_t banks)
{
    int64_t width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH), lines = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t atoms = rcc_atoms_in_cbuf(task), entries = rcc_ceil_div(width * atoms, ENTRY_ATOMS),
            depth = rcc_ceil_div(atoms, ENTRY_ATOMS);
    rcc_require(v, FIELD(CNA_CBUF_CON1_DATA_ENTRIES) == entries, RCC_RULE_SIZES_AGREE,
                "DATA_ENTRIES is %" PRId64 " but a line takes %" PRId64, FIELD(CNA_CBUF_CON1_DATA_ENTRIES),
                entries);
    rcc_require(v, lines * entries <= banks * BANK_ENTRIES, RCC_RULE_DATA_BANKS,
                "%" PRId64 " lines of %" PRId64 " entries do not fit %" PRId64 " data banks", lines, entries,
                banks);
    rcc_require(v, (depth - 1) * width <= LAST_ENTRY_OFFSET, RCC_RULE_LINE_DEPTH,
                "a line is %" PRId64 " pixels wide and %" PRId64 " entries deep", width, depth);
}

/* The true bound is not known. A pixel is charged what the vendor plans by, or an atom if that is less. */
static void check_packed_data(struct rcc_verifier *v, const struct rcc_task_state *task, int64_t banks)
{
    int64_t bits = rcc_precision_bits(FIELD(CNA_CONV_CON1_IN_PRECISION)),
            channels = rcc_packed_channels(task);
    int64_t width = FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH), lines = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t pixels = rcc_round_up(width, 128 / bits) * lines, entries = FIELD(CNA_CBUF_CON1_DATA_ENTRIES);
    int64_t pixel_bytes = rcc_min(rcc_round_up(channels, rcc_min(channels, 2)) * bits / 2, RCC_ATOM_BYTES);
    /* allbilly/rk3588 rounds lines of four channels up to half as many pixels. */
    rcc_require(v, entries == pixels || (channels == 4 && entries == rcc_round_up(width, 64 / bits) * lines),
                RCC_RULE_UNTRIED_VALUE, "DATA_ENTRIES is %" PRId64 " for %" PRId64 " packed pixels", entries,
                pixels);
    rcc_require(v, pixels * pixel_bytes <= banks * BANK_BYTES, RCC_RULE_DATA_BANKS,
                "%" PRId64 " packed pixels do not fit %" PRId64 " data banks", pixels, banks);
}

static void check_weights(struct rcc_verifier *v, const struct rcc_task_state *task, int64_t weights)
{
    int64_t k = FIELD(CNA_DATA_SIZE1_DATAIN_CHANNEL), lines = FIELD(CNA_DATA_SIZE0_DATAIN_HEIGHT);
    int64_t bytes = FIELD(CNA_WEIGHT_SIZE0_WEIGHT_BYTES);
    int64_t group_bytes =
        rcc_min(FIELD(CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL) * rcc_filters_in_group(task), bytes);
    /* Direct weights may stream, by a rule that is among the known hangs. */
    rcc_require(v, !rcc_is_depthwise(task) || bytes <= weights * BANK_BYTES, RCC_RULE_WEIGHT_BANKS,
                "%" PRId64 " bytes of depthwise weights do not fit %" PRId64 " weight banks", bytes, weights);
    rcc_require(v, k <= LONGEST_K, RCC_RULE_MAX_K, "K is %" PRId64 ", above %d", k, LONGEST_K);
    /* Convolutions that fill most of a single bank run without trouble. */
    bool is_matmul =
        rcc_tap_count(task) == 1 && FIELD(CNA_DATA_SIZE0_DATAIN_WIDTH) == 1 && !rcc_is_depthwise(task);
    rcc_require(v, !is_matmul || weights != 1 || group_bytes > BANK_BYTES || 2 * group_bytes <= BANK_BYTES,
                RCC_RULE_WEIGHT_MARGIN, "K is %" PRId64 " with one weight bank", k);
    int64_t grains = FIELD(CNA_CONV_CON2_FEATURE_GRAINS);
    rcc_require(
        v, bytes <= weights * BANK_BYTES || lines <= MOST_LINES_A_GRAIN * grains, RCC_RULE_FEATURE_GRAINS,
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
    /* Tiles of one layer keep its weights, whatever their width and height. */
    static const enum rcc_reg sizes[] = {CNA_CONV_CON1, CNA_DATA_SIZE1, CNA_WEIGHT_SIZE0, CNA_WEIGHT_SIZE2};
    static const enum rcc_reg features[] = {CNA_FEATURE_DATA_ADDR, CNA_DATA_SIZE0, CNA_DMA_CON1,
                                            CNA_DMA_CON2},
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
                     "%s is set, but no matmul or convolution comes just before it in its job", bit))
        return;
    bool same_banks = rcc_task_field(&core->before, CNA_CBUF_CON0_WEIGHT_BANK) == banks;
    rcc_require(v, same_banks && same_as_before(core, sizes, RCC_COUNT(sizes)), RCC_RULE_REUSE,
                "%s is set, but the task before had other sizes or banks", bit);
    rcc_require(v,
                keeps_data ? same_as_before(core, features, RCC_COUNT(features))
                           : same_as_before(core, weights, RCC_COUNT(weights)),
                RCC_RULE_REUSE, "%s is set, but the task before fetched other bytes", bit);
}

void rcc_check_cbuf(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t data = FIELD(CNA_CBUF_CON0_DATA_BANK), weights = FIELD(CNA_CBUF_CON0_WEIGHT_BANK);
    rcc_require(v, data && weights && data + weights == BANKS, RCC_RULE_BANK_SPLIT,
                "%" PRId64 " data and %" PRId64 " weight banks are not a split of 12", data, weights);
    rcc_require(v, !FIELD(CNA_CBUF_CON0_FC_DATA_BANK), RCC_RULE_BANK_SPLIT, "FC_DATA_BANK is not 0");
    if (rcc_packed_channels(task))
        check_packed_data(v, task, data);
    else
        check_data(v, task, data);
    check_weights(v, task, weights);
    check_reuse(v, task);
}
