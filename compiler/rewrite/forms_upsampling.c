/* The resizes that stay on the NPU, which repeats pixels by spreading them. */
#include "compiler/rewrite/forms_builder.h"
#include "ir/graph/resample.h"
#include "ir/schedule/maps.h"

/* The share of a blur's weights, 1/4, 1/2 and 1/4, that falls inside the map at a line. */
static double share_inside(int64_t line, int64_t lines)
{
    return line == 0 || line == lines - 1 ? 0.75 : 1;
}

/* Whether the resize is that blur of the doubled lines, over its share: linear doubling by half pixels. */
static bool blurs_doubled_lines(struct rcc_former *f, enum rcc_map_axis axis)
{
    const struct rcc_node *node = f->r->node;
    int64_t count = rcc_lines_of(node, axis);
    if (count != 2 * rcc_lines_of(node->inputs[0], axis))
        return false;
    const struct rcc_resampled_line *lines = rcc_resample(&f->trial_ctx->arena, node, axis);
    for (int64_t i = 0; i < count; i++) {
        bool is_edge = share_inside(i, count) < 1;
        double first_weight = is_edge ? 1 : i % 2 ? 0.75 : 0.25;
        if (lines[i].lines.first != (i - !is_edge) / 2 || lines[i].lines.count != 2 - is_edge ||
            lines[i].weights[0] != first_weight)
            return false;
    }
    return true;
}

static struct rcc_node *floats(struct rcc_former *f, struct rcc_shape shape, float *values)
{
    return rcc_form_constant(
        f, rcc_constant_of_tensor(&f->r->ctx->arena, &(struct rcc_tensor){RCC_F32, shape, values}));
}

/* The padding is zeros, so the edges are then scaled back up. */
static struct rcc_node *blurred(struct rcc_former *f, struct rcc_node *x, const struct rcc_geometry *blur)
{
    static const float taps[] = {0.25F, 0.5F, 0.25F};
    struct rcc_arena *arena = &f->r->ctx->arena;
    float *weights = RCC_NEW_ARRAY(arena, float, 9 * blur->channels),
          *gains = RCC_NEW_ARRAY(arena, float, rcc_m(blur));
    for (int64_t i = 0; i < 9 * blur->channels; i++)
        weights[i] = taps[i / 3 % 3] * taps[i % 3];
    for (int64_t i = 0; i < rcc_m(blur); i++)
        gains[i] = (float)(1 / (share_inside(i / blur->width, blur->height) *
                                share_inside(i % blur->width, blur->width)));
    struct rcc_node *operands[] = {x, floats(f, (struct rcc_shape){4, {blur->channels, 1, 3, 3}}, weights)};
    x = rcc_form_node(f, RCC_OP_CONV, operands, 2,
                      &(struct rcc_attrs){.window = blur->window, .groups = blur->channels});
    return rcc_form_binary(f, RCC_OP_MUL, x,
                           floats(f, (struct rcc_shape){2, {blur->height, blur->width}}, gains));
}

static bool can_repeat(const struct rcc_former *f, const struct rcc_node *x, int64_t factor)
{
    struct rcc_geometry layer =
        rcc_upsampling_layer(rcc_lines_of(x, RCC_Y), rcc_lines_of(x, RCC_X), rcc_channels_of(x), factor);
    return factor > 1 && factor <= UINT8_MAX &&
           rcc_conv_is_covered(&layer, RCC_F16, f->rules->allowed_recipes);
}

struct rcc_node *rcc_resize_on_npu(struct rcc_former *f, struct rcc_node *x)
{
    const struct rcc_node *node = f->r->node;
    if (can_repeat(f, x, rcc_resize_repeats(&f->trial_ctx->arena, node)))
        return rcc_form_node(f, RCC_OP_RESIZE, &x, 1, &node->attrs);
    int64_t channels = rcc_channels_of(x);
    struct rcc_geometry blur = {rcc_lines_of(node, RCC_Y),
                                rcc_lines_of(node, RCC_X),
                                channels,
                                channels,
                                {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}},
                                .depthwise = channels > 1};
    if (!blurs_doubled_lines(f, RCC_Y) || !blurs_doubled_lines(f, RCC_X) || !can_repeat(f, x, 2) ||
        !rcc_conv_is_covered(&blur, RCC_F16, f->rules->allowed_recipes))
        return NULL;
    struct rcc_attrs doubling = {.resize = {.size = {blur.height, blur.width}, .mode = RCC_RESIZE_NEAREST}};
    return blurred(f, rcc_form_node(f, RCC_OP_RESIZE, &x, 1, &doubling), &blur);
}
