#include "compiler/cli/common/added_roundings.h"

#include <math.h>

#include "compiler/buckets/filler.h"
#include "compiler/quantize/integer.h"

/* The budget bounds the error over all the samples together, and some lose more than others. */
static double loss_allowed_by(const struct rcc_calibration *calibration)
{
    enum { ONE_INPUT_MARGIN = 2 };
    double allowed = calibration->error_budget;
    for (size_t i = 0; i < calibration->outputs.count; i++)
        allowed = fmax(allowed, ONE_INPUT_MARGIN * calibration->outputs.items[i].error);
    return allowed;
}

bool rcc_find_added_roundings(struct rcc_ctx *ctx, const struct rcc_named_graph *given, size_t count,
                              const struct rcc_options *options, const struct rcc_compilation *compilation,
                              struct rcc_added_roundings *out)
{
    *out = (struct rcc_added_roundings){0};
    const struct rcc_calibration *calibration =
        compilation->quantization ? compilation->quantization->calibration : NULL;
    if (calibration) {
        *out = (struct rcc_added_roundings){calibration->float_graphs, compilation->quantized,
                                            loss_allowed_by(calibration), true};
        return true;
    }
    if (!compilation->implied_roundings)
        return true;
    struct rcc_named_graph *rounded = rcc_copy(&ctx->arena, given, count, sizeof *rounded);
    for (size_t i = 0; i < count; i++) {
        const struct rcc_graph *masked =
            rcc_mask_filler(ctx, given[i].graph, rcc_guards_convolutions(options));
        rounded[i].graph = masked ? rcc_imply_quantizers(ctx, masked, options->optimise) : NULL;
        if (!rounded[i].graph)
            return false;
    }
    *out = (struct rcc_added_roundings){given, rounded, RCC_DEFAULT_INT8_BUDGET, false};
    return true;
}
