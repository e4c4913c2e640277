/* int8 depthwise convolution: each channel has one filter of its own. */
#include "runtime/sim/conv.h"

/* Odd channels below 32 take the border from the second byte (measured: gregordinary/rockchip-npu-notes). */
static int8_t border(const struct rcc_sim_conv *conv, int channel)
{
    return (int8_t)(conv->pad_value >> (channel < 32 && channel % 2 ? 8 : 0));
}

static int8_t feature(const struct rcc_sim_conv *conv, int channel, int y, int x)
{
    if (y < 0 || y >= conv->height || x < 0 || x >= conv->width)
        return border(conv, channel);
    return (int8_t)rcc_sim_port_atom(&conv->features, channel / RCC_SIM_ATOM, y, x)[channel % RCC_SIM_ATOM];
}

/* Weights are [group][y][x][channel]. */
static int64_t filter(const struct rcc_sim_conv *conv, int channel, int pixel)
{
    int top = pixel / conv->dpu.width - conv->pad_top, left = pixel % conv->dpu.width - conv->pad_left;
    int64_t at = channel / conv->group_filters * conv->group_bytes + channel % conv->group_filters;
    int64_t offset = rcc_sim_dpu_weight_offset(&conv->dpu, channel), sum = 0;
    for (int y = top; y < top + conv->window_height; y++)
        for (int x = left; x < left + conv->window_width; x++, at += conv->group_filters)
            sum += feature(conv, channel, y, x) * ((int8_t)conv->weights.memory[at] + offset);
    return sum;
}

void rcc_sim_run_depthwise(const struct rcc_sim_conv *conv)
{
    enum { AT_ONCE = 32 };
    for (int pixel = 0; pixel < conv->dpu.width * conv->dpu.height; pixel++) {
        for (int first = 0; first < conv->channels; first += AT_ONCE) {
            uint32_t sums[AT_ONCE];
            for (int i = 0; i < AT_ONCE; i++)
                sums[i] = (uint32_t)rcc_sim_saturate(filter(conv, first + i, pixel), 32);
            rcc_sim_dpu_finish_sums(&conv->dpu, (struct rcc_sim_span){pixel, 1, first, AT_ONCE}, sums);
        }
    }
}
