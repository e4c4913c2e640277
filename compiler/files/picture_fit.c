/* Scales a picture to an input with a triangle filter, which is as wide as the pixels that it merges. */
#include <math.h>
#include <string.h>

#include "compiler/files/picture.h"
#include "ir/base/numbers.h"

enum { LETTERBOX_GREY = 114 }; /* what YOLO is trained with */

struct frame {
    int64_t height, width, channels;
    int64_t pixel_step, channel_step;
};

static bool is_channel_count(int64_t count)
{
    return count == 1 || count == 3 || count == RCC_PICTURE_CHANNELS;
}

/* It has no channels if the shape is not one image. */
static struct frame frame_of(const struct rcc_shape *shape)
{
    int64_t a = rcc_last_dim(shape, 3), b = rcc_last_dim(shape, 2), c = rcc_last_dim(shape, 1);
    if (shape->rank < 3 || rcc_shape_elements(shape) != a * b * c)
        return (struct frame){0};
    return is_channel_count(c)   ? (struct frame){a, b, c, c, 1}
           : is_channel_count(a) ? (struct frame){b, c, a, 1, b * c}
                                 : (struct frame){0};
}

double rcc_picture_distance(const struct rcc_picture *picture, enum rcc_dtype dtype,
                            const struct rcc_shape *shape)
{
    struct frame frame = frame_of(shape);
    if (dtype != RCC_U8 || !frame.channels)
        return INFINITY;
    return fabs(log((double)frame.height / (double)picture->height)) +
           fabs(log((double)frame.width / (double)picture->width));
}

/* Along one axis, the picture's `size` pixels become `scaled`, and start at `start` in the frame. */
struct placing {
    int64_t size, scaled, start;
};

static struct placing place(int64_t size, int64_t room, double zoom)
{
    int64_t scaled = zoom ? rcc_max(llround((double)size * zoom), 1) : room;
    return (struct placing){size, scaled, (room - scaled) / 2};
}

/* The pixels that one result is made from. There are none outside the picture. */
struct taps {
    int64_t first, end;
    const double *weights;
};

static struct taps taps_at(struct rcc_arena *arena, struct placing p, int64_t at)
{
    if (at < p.start || at >= p.start + p.scaled)
        return (struct taps){0};
    double ratio = (double)p.size / (double)p.scaled, radius = fmax(ratio, 1);
    double centre = ((double)(at - p.start) + 0.5) * ratio - 0.5;
    int64_t first = rcc_max((int64_t)floor(centre - radius) + 1, 0),
            end = rcc_min((int64_t)ceil(centre + radius), p.size);
    double *weights = RCC_NEW_ARRAY(arena, double, end - first);
    for (int64_t i = first; i < end; i++)
        weights[i - first] = fmax(0, 1 - fabs((double)i - centre) / radius);
    return (struct taps){first, end, weights};
}

static const struct taps *taps_along(struct rcc_arena *arena, struct placing p, int64_t room)
{
    struct taps *all = RCC_NEW_ARRAY(arena, struct taps, room);
    for (int64_t at = 0; at < room; at++)
        all[at] = taps_at(arena, p, at);
    return all;
}

static void sample(const struct rcc_picture *picture, const struct taps *down, const struct taps *across,
                   double out_colour[RCC_PICTURE_CHANNELS])
{
    double sums[RCC_PICTURE_CHANNELS] = {0}, total = 0;
    for (int64_t y = down->first; y < down->end; y++) {
        double row_weight = down->weights[y - down->first];
        for (int64_t x = across->first; x < across->end; x++) {
            const uint8_t *pixel = picture->first + y * picture->row_step + x * picture->col_step;
            double weight = row_weight * across->weights[x - across->first];
#pragma GCC unroll 4
            for (int c = 0; c < RCC_PICTURE_CHANNELS; c++)
                sums[c] += weight * pixel[c];
            total += weight;
        }
    }
    for (int c = 0; c < RCC_PICTURE_CHANNELS; c++)
        out_colour[c] = total ? sums[c] / total : c == 3 ? UINT8_MAX : LETTERBOX_GREY;
}

struct rcc_tensor rcc_fit_picture(struct rcc_arena *arena, const struct rcc_picture *picture,
                                  enum rcc_fit fit, const struct rcc_shape *shape)
{
    struct frame frame = frame_of(shape);
    double tall = (double)frame.height / (double)picture->height,
           wide = (double)frame.width / (double)picture->width;
    double zoom = fit == RCC_FIT_CROP ? fmax(tall, wide) : fit == RCC_FIT_LETTERBOX ? fmin(tall, wide) : 0;
    const struct taps *down = taps_along(arena, place(picture->height, frame.height, zoom), frame.height),
                      *across = taps_along(arena, place(picture->width, frame.width, zoom), frame.width);
    uint8_t *out = rcc_alloc(arena, (size_t)rcc_shape_elements(shape), 1);
    for (int64_t at = 0; at < frame.height * frame.width; at++) {
        double colour[RCC_PICTURE_CHANNELS];
        sample(picture, &down[at / frame.width], &across[at % frame.width], colour);
        if (frame.channels == 1) /* the luma of ITU-R BT.601 */
            colour[0] = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2];
        for (int64_t c = 0; c < frame.channels; c++)
            out[at * frame.pixel_step + c * frame.channel_step] = (uint8_t)lround(colour[c]);
    }
    return (struct rcc_tensor){RCC_U8, *shape, out};
}
