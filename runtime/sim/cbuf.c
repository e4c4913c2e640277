/* The limits here are measured by oRKLLM/ork-driver and gregordinary/rockchip-npu-notes. */
#include <inttypes.h>
#include <string.h>

#include "runtime/sim/conv.h"

enum { BANKS = 12, BANK_BYTES = 32768, ENTRY_BYTES = 64 };

/* K = 10752 runs and 10784 hangs, although 11 banks would hold either. */
enum { MAX_GROUP_BYTES = 10752 * 32 };

static bool overflow(struct rcc_sim_core *core, const char *what, int64_t bytes, int banks)
{
    return rcc_sim_halt(core, RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0,
                        "%" PRId64 " bytes for %s do not fit in %d x 32768", bytes, what, banks);
}

/* Groups lie end to end, and the core waits for ever for one that spans more banks than the weights have.
 * This is inferred from the hangs that the notes and boydjohnson/iree-rocket measured. */
static bool check_streaming(struct rcc_sim_core *core, const struct rcc_sim_conv *conv, int weight_banks)
{
    int64_t bytes = rcc_sim_port_bytes(&conv->weights),
            group_bytes = conv->filter_bytes * conv->group_filters;
    for (int64_t group = 0; group * group_bytes < bytes; group++) {
        int64_t first = group * group_bytes / BANK_BYTES,
                last = (rcc_min((group + 1) * group_bytes, bytes) - 1) / BANK_BYTES;
        if (last - first >= weight_banks)
            return rcc_sim_halt(core, RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0,
                                "filter group %" PRId64 " touches %" PRId64
                                " banks and the weights have %d, so the core would hang",
                                group, last - first + 1, weight_banks);
    }
    return true;
}

/* The true bound is not known. This is the lesser of an atom a pixel and what the vendor plans by. */
static int64_t packed_line_bytes(const struct rcc_sim_conv *conv)
{
    int channels = conv->windows.packed_channels == 3 ? 4 : conv->windows.packed_channels;
    return rcc_round_up(conv->windows.x.in, conv->channels) *
           rcc_min(rcc_sim_bytes_of(conv, 4 * channels), RCC_SIM_ATOM);
}

static bool check_data_banks(struct rcc_sim_core *core, const struct rcc_sim_conv *conv, int data_banks)
{
    int64_t width = conv->windows.x.in;
    int64_t pixel_bytes =
        (int64_t)RCC_SIM_ATOM * rcc_sim_room_in_cbuf(rcc_sim_bytes_of(conv, conv->channels) / RCC_SIM_ATOM);
    int64_t entries = rcc_ceil_div(width * pixel_bytes, ENTRY_BYTES);
    int64_t bytes = conv->windows.y.in *
                    (conv->windows.packed_channels ? packed_line_bytes(conv) : entries * ENTRY_BYTES);
    if (!conv->windows.packed_channels && !rcc_sim_agree(core, CNA_CBUF_CON1_DATA_ENTRIES, entries))
        return false;
    if (bytes > (int64_t)data_banks * BANK_BYTES)
        return overflow(core, "the features", bytes, data_banks);
    /* Measured by boydjohnson/iree-rocket. */
    return (rcc_ceil_div(pixel_bytes, ENTRY_BYTES) - 1) * width <= 2047 ||
           rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, CNA_DATA_SIZE0,
                        "a line is too wide for its depth, so the last channels would be misread");
}

/* Depthwise weights count as one filter, so they must stay whole. */
static bool check_weight_banks(struct rcc_sim_core *core, const struct rcc_sim_conv *conv, int data_banks,
                               int weight_banks)
{
    int64_t weight_bytes = rcc_sim_port_bytes(&conv->weights);
    int64_t group_bytes = rcc_min(conv->filter_bytes * conv->group_filters, weight_bytes);
    if (group_bytes > (int64_t)weight_banks * BANK_BYTES)
        return overflow(core, "one filter group", group_bytes, weight_banks);
    if (!check_streaming(core, conv, weight_banks))
        return false;
    if (rcc_sim_tap_count(conv) == 1 && group_bytes > MAX_GROUP_BYTES)
        return rcc_sim_halt(core, RCC_SIM_BANK_OVERFLOW, CNA_WEIGHT_SIZE1,
                            "a filter group of %" PRId64 " bytes hangs the core; the limit is %d",
                            group_bytes, MAX_GROUP_BYTES);
    /* A split that claims too many banks works while the weights never reach the missing ones. */
    int banks_left = (int)rcc_max(BANKS - data_banks, 0);
    if (weight_banks > banks_left && weight_bytes > (int64_t)banks_left * BANK_BYTES)
        return overflow(core, "the weights", weight_bytes, banks_left);
    return weight_banks >= banks_left || rcc_sim_unmodelled(core, CNA_CBUF_CON0_WEIGHT_BANK);
}

/* While weights stream, 17 grains gave wrong sums at 128 lines, and 32 are right at 192. Why is not known. */
static bool check_grains(struct rcc_sim_core *core, const struct rcc_sim_conv *conv, int weight_banks)
{
    /* Programs that work let the count overflow its field by one bit. */
    int64_t grains = rcc_sim_reg(core, CNA_CONV_CON2) >> rcc_fields[CNA_CONV_CON2_FEATURE_GRAINS].low;
    if (rcc_sim_port_bytes(&conv->weights) <= (int64_t)weight_banks * BANK_BYTES ||
        grains * 192 >= (int64_t)conv->windows.y.in * 32)
        return true;
    return rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, CNA_CONV_CON2,
                        "%" PRId64 " grains are too few for %d lines while the weights stream", grains,
                        conv->windows.y.in);
}

static bool bad_reuse(struct rcc_sim_core *core, bool weights, const char *why)
{
    return rcc_sim_halt(core, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0, "%s is set, but %s",
                        weights ? "WEIGHT_REUSE" : "DATA_REUSE", why);
}

static bool check_reuse(struct rcc_sim_core *core, const struct rcc_sim_cbuf *next, bool weights)
{
    const struct rcc_sim_cbuf *held = &core->cbuf;
    if (!held->filled)
        return bad_reuse(core, weights, "no convolution of this job ran just before");
    if (held->data_banks != next->data_banks || held->weight_banks != next->weight_banks)
        return bad_reuse(core, weights, "the task before split the banks differently");
    if (held->type != next->type || held->depthwise != next->depthwise ||
        held->windows.x.size != next->windows.x.size || held->windows.y.size != next->windows.y.size)
        return bad_reuse(core, weights, "the task before had another type or window size");
    if (!weights && !rcc_sim_ports_equal(&held->features, &next->features))
        return bad_reuse(core, weights, "the task before read other features");
    if (!weights)
        return !memcmp(&held->windows, &next->windows, sizeof next->windows) ||
               rcc_sim_unmodelled(core, CNA_CBUF_CON0_DATA_REUSE);
    if (!rcc_sim_ports_equal(&held->weights, &next->weights) || held->filter_count != next->filter_count)
        return bad_reuse(core, weights, "the task before read other weights");
    return rcc_sim_port_bytes(&next->weights) <= (int64_t)next->weight_banks * BANK_BYTES ||
           bad_reuse(core, weights, "the weights do not fit whole in their banks");
}

bool rcc_sim_cbuf_admit(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    struct rcc_sim_cbuf next = {.filled = true,
                                .depthwise = conv->depthwise,
                                .data_banks = rcc_sim_get(core, CNA_CBUF_CON0_DATA_BANK),
                                .weight_banks = rcc_sim_get(core, CNA_CBUF_CON0_WEIGHT_BANK),
                                .type = conv->type,
                                .filter_count = conv->filter_count,
                                .windows = conv->windows,
                                .features = conv->features,
                                .weights = conv->weights};
    if (!check_data_banks(core, conv, next.data_banks) ||
        !check_weight_banks(core, conv, next.data_banks, next.weight_banks) ||
        !check_grains(core, conv, next.weight_banks))
        return false;
    if (conv->reuse_features || conv->reuse_weights) {
        if (conv->reuse_features && (conv->reuse_weights || conv->depthwise))
            return rcc_sim_unmodelled(core, CNA_CBUF_CON0_DATA_REUSE);
        if (!check_reuse(core, &next, conv->reuse_weights))
            return false;
    }
    core->cbuf = next;
    core->counters.feature_bytes += conv->reuse_features ? 0 : rcc_sim_port_bytes(&conv->features);
    core->counters.weight_bytes += conv->reuse_weights ? 0 : rcc_sim_port_bytes(&conv->weights);
    return true;
}
