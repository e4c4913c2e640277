/* The DPU, decoded: where values come from, the steps of its BS, BN and EW units, and where they go. */
#pragma once

#include "runtime/sim/core.h"

enum rcc_sim_source {
    RCC_SIM_CONSTANT,
    RCC_SIM_EW_OPERAND,
    RCC_SIM_BS_BIAS,
    RCC_SIM_BS_SCALE,
    RCC_SIM_BN_BIAS
};

struct rcc_sim_step {
    enum rcc_sim_op op;
    enum rcc_sim_source source;
    double constant; /* holds an int32 or a float exactly */
    double
        negative; /* RCC_SIM_BY_SIGN: `constant` for negative values. Integers shift, and saturate to int32 */
};

enum { RCC_SIM_MAX_STEPS = 16 };

struct rcc_sim_dpu {
    const struct rcc_sim_routines *routines;
    int width, height, channels;
    int defined_channels; /* the rest are written as poison */
    bool is_float, stands_alone;
    enum rcc_sim_type type; /* of the input and the EW operand; in a fused task, of the operand */
    enum rcc_sim_type output_type;
    struct rcc_sim_port input, operand, bs_operands, bn_biases, output;

    int weight_offset; /* CPEND: added to every weight */
    bool weight_offsets_in_memory;
    bool uses_bias, uses_scale, uses_bn_bias, uses_operand, uses_lut;
    bool bs_in_records; /* 64 bytes for each 8 channels, rather than a plain array of biases */
    struct rcc_sim_step steps[RCC_SIM_MAX_STEPS];
    int step_count;
    struct rcc_sim_lookup lookup;
    bool operand_as_int16;
    struct rcc_sim_converter operand_converter, output_converter; /* integers only */
    int minus_exponent;                                           /* fp16 only */
};

/* For the sums of a convolution of `type`, which come `group_filters` channels at a time. */
bool rcc_sim_dpu_decode_fused(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, enum rcc_sim_type type,
                              int group_filters, bool with_rdma);
/* The same for input from memory. With `packed_output`, one fp16 value a pixel is written. */
bool rcc_sim_dpu_decode_standalone(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu, bool packed_output);
/* The arithmetic alone, once the types are set. */
bool rcc_sim_dpu_decode_units(struct rcc_sim_core *core, struct rcc_sim_dpu *dpu);

int rcc_sim_dpu_weight_offset(const struct rcc_sim_dpu *dpu, int channel);
void rcc_sim_dpu_count(struct rcc_sim_core *core, const struct rcc_sim_dpu *dpu);

/* Values as [pixel][channel]. The channels are whole atoms on every port, and at most 32. */
struct rcc_sim_span {
    int first_pixel, pixels, first_channel, channels;
};

/* Takes sums, as the bits of floats or of int32, through the units to memory. */
void rcc_sim_dpu_finish_sums(const struct rcc_sim_dpu *dpu, struct rcc_sim_span span, const uint32_t *sums);

/* The min/max unit, for a standalone task that turns it on. */
bool rcc_sim_run_min_max(struct rcc_sim_core *core);

static inline int64_t rcc_sim_saturate(int64_t value, int bits)
{
    int64_t most = (INT64_C(1) << (bits - 1)) - 1;
    return rcc_min(rcc_max(value, -most - 1), most);
}
