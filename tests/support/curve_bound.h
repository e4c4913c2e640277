/* The error that docs/ops.md allows an activation, written apart from the compiler's own bound. */
#pragma once

#include <math.h>
#include <stdbool.h>

static inline double test_curve_bound(double x, double y, bool through_origin)
{
    if (fabs(y) < 7e-9)
        return fabs(y);
    double absolute = 6e-8 + 4e-6 * (through_origin ? fmin(fabs(x), 1) : 1);
    return fmin(0.002 * fmax(1, fabs(y)), 0.005 * fabs(y) + absolute);
}
