#include "examples/classifier/digits.h"

#include <math.h>

#include "ir/base/numbers.h"

enum { MOST_POINTS = 12 };

struct point {
    float x, y;
};

/* Each digit is one stroke through points "xy" of a grid 5 wide and 9 high, with y downward. */
static const char *const strokes[DIGITS] = {
    "20 02 06 28 46 42 20",    "12 20 28",    "02 10 30 42 08 48",
    "01 20 42 24 46 28 07",    "38 30 05 45", "40 00 04 34 46 28 08",
    "30 03 07 28 47 45 24 05", "00 40 18",    "24 02 20 42 24 06 28 46 24",
    "43 24 03 01 20 41 45 18",
};

float random_within(struct random *random, float limit)
{
    return ((float)(rcc_random_at(random->seed, random->index++) >> 40) * 0x1p-23F - 1) * limit;
}

static int place_stroke(struct random *random, const char *stroke, struct point points[MOST_POINTS])
{
    float width = 1.7F + random_within(random, 0.3F), height = 1.3F + random_within(random, 0.2F);
    float slant = random_within(random, 0.3F);
    float centre_x = 7.5F + random_within(random, 2), centre_y = 7.5F + random_within(random, 1.5F);
    for (int count = 1;; count++, stroke += 3) {
        float x = (float)(stroke[0] - '2') + random_within(random, 0.5F);
        float y = (float)(stroke[1] - '4') + random_within(random, 0.5F);
        points[count - 1] = (struct point){centre_x + width * x + slant * y, centre_y + height * y};
        if (!stroke[2])
            return count;
    }
}

static float clamp_to_unit(float value)
{
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

static float squared_distance(struct point p, struct point from, struct point to)
{
    float dx = to.x - from.x, dy = to.y - from.y, x = p.x - from.x, y = p.y - from.y;
    float along = clamp_to_unit((x * dx + y * dy) / (dx * dx + dy * dy));
    return (x - along * dx) * (x - along * dx) + (y - along * dy) * (y - along * dy);
}

void draw_digit(struct random *random, int digit, float image[PIXELS])
{
    struct point points[MOST_POINTS];
    int count = place_stroke(random, strokes[digit], points);
    float pen = 1.3F + random_within(random, 0.3F);
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            float nearest = INFINITY;
            for (int i = 1; i < count; i++) {
                float distance =
                    squared_distance((struct point){(float)x, (float)y}, points[i - 1], points[i]);
                nearest = distance < nearest ? distance : nearest;
            }
            image[y * SIDE + x] = clamp_to_unit(pen - sqrtf(nearest)) + random_within(random, 0.3F);
        }
    }
}
