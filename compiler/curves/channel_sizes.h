/* Estimates of each channel of a value, from the weights and biases that it comes from. */
#pragma once

#include <math.h>

#include "ir/graph/graph.h"

/* Of rounding a number below 2^-14 to fp16. */
#define RCC_SUBNORMAL_ERROR 0x1p-25

/* Each is a root mean square. */
struct rcc_channel {
    double size;     /* of its terms, if the graph's inputs are as small as they may be */
    double likely;   /* the same if they are about 1 */
    double noise;    /* what fp16's subnormals have cost it so far */
    double rounding; /* what they would cost it, if this node's operands were rounded to fp16 */
};

struct rcc_channels {
    struct rcc_channel *items;
    int64_t count; /* 1 if the channels are not told apart, and 0 if nothing was followed */
    int axis;      /* that they lie along, if there are several */
};

static inline double rcc_channel_level(const struct rcc_channel *channel)
{
    return fmax(channel->size, channel->likely);
}

/* Whether the noise is more than fp16 costs any number. */
static inline bool rcc_is_faint(double size, double noise)
{
    return !(noise <= 0x1p-11 * size);
}

/* What a filter's weights lose among the subnormals grows with its operand, until its bias hides nothing. */
struct rcc_loudness {
    bool is_loud;         /* `size` is for inputs as large as they may be, and not as small */
    bool has_tiny_filter; /* set once a filter is met for which that matters */
};

/* Fills in values[node->id], with items of its own unless the op only moves elements. Returns false if the
 * noise of the node's operands cannot be followed through it. */
bool rcc_follow_channels(struct rcc_arena *arena, const struct rcc_node *node, struct rcc_channels *values,
                         struct rcc_loudness *loudness);
