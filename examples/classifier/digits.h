/* Synthetic digits: pen strokes that are bent, slanted, scaled, shifted and covered in noise. */
#pragma once

#include <stdint.h>

enum { SIDE = 16, PIXELS = SIDE * SIDE, DIGITS = 10 };

struct random {
    uint64_t seed, index;
};

/* Uniform in [-limit, limit). */
float random_within(struct random *random, float limit);

void draw_digit(struct random *random, int digit, float image[PIXELS]);
