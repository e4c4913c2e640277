#include "compiler/curves/constant_survey.h"

#include <math.h>

#include "ir/base/numbers.h"

enum { SCAN_CHUNK = 2048, SCAN_LANES = 8 };

/* A root mean square of floats lies between these powers of two. */
enum { LEAST_BINADE = -192, STEPS_IN_BINADE = 4, STEPS = (128 - LEAST_BINADE) * STEPS_IN_BINADE + 1 };

/* Separate lanes let the compiler vectorise the scan. */
struct scan {
    float low[SCAN_LANES], high[SCAN_LANES];
    double row[SCAN_LANES];
    int64_t non_zeros;
};

static void scan_chunk(struct scan *restrict s, const float *restrict values, double *restrict columns,
                       int64_t count)
{
    /* The lanes stay in registers only if their loops are unrolled. */
    for (int64_t first = 0; first < count; first += SCAN_LANES) {
#pragma GCC unroll 2
        for (int lane = 0; lane < SCAN_LANES; lane++) {
            float value = values[first + lane];
            s->low[lane] = value < s->low[lane] ? value : s->low[lane];
            s->high[lane] = value > s->high[lane] ? value : s->high[lane];
        }
    }
    for (int64_t first = 0; first + SCAN_LANES <= count; first += SCAN_LANES) {
#pragma GCC unroll 4
        for (int lane = 0; lane < SCAN_LANES; lane++) {
            double square = (double)values[first + lane] * values[first + lane];
            s->row[lane] += square;
            columns[first + lane] += square;
        }
    }
    for (int64_t i = count - count % SCAN_LANES; i < count; i++) {
        s->row[0] += (double)values[i] * values[i];
        columns[i] += (double)values[i] * values[i];
    }
}

static int count_non_zeros(const float *values, int64_t count)
{
    int lanes[SCAN_LANES] = {0}, sum = 0;
    for (int64_t first = 0; first + SCAN_LANES <= count; first += SCAN_LANES)
        for (int lane = 0; lane < SCAN_LANES; lane++)
            lanes[lane] += values[first + lane] != 0;
    for (int64_t i = count - count % SCAN_LANES; i < count; i++)
        sum += values[i] != 0;
    for (int lane = 0; lane < SCAN_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

/* Returns the row's sum of squares. */
static double scan_row(struct scan *s, struct rcc_read_ahead *ahead, int64_t row, double *columns)
{
    float values[SCAN_CHUNK + SCAN_LANES];
    int64_t cols = rcc_last_dim(&ahead->constant->shape, 1);
    for (int64_t first = 0; first < cols; first += SCAN_CHUNK) {
        int64_t count = rcc_min(cols - first, SCAN_CHUNK);
        rcc_read_ahead_floats(ahead, row * cols + first, count, values);
        for (int lane = 0; lane < SCAN_LANES; lane++)
            values[count + lane] = values[0];
        scan_chunk(s, values, columns + first, count);
        s->non_zeros += count_non_zeros(values, count);
    }
    double squares = 0;
    for (int lane = 0; lane < SCAN_LANES; lane++) {
        squares += s->row[lane];
        s->row[lane] = 0;
    }
    return squares;
}

struct tally {
    int64_t length, lines, zero_lines, sized_lines;
    int64_t first_step, by_step[STEPS];
    double most_squares, all_squares;
};

static void count_line(struct tally *t, double squares)
{
    t->lines++;
    t->zero_lines += squares == 0;
    t->all_squares += squares;
    t->most_squares = isfinite(squares) ? fmax(t->most_squares, squares) : INFINITY;
    if (squares > 0 && isfinite(squares)) {
        int binade;
        double fraction = 2 * frexp(sqrt(squares / (double)t->length), &binade) - 1;
        int64_t step = (binade - 1 - LEAST_BINADE) * STEPS_IN_BINADE + (int)(fraction * STEPS_IN_BINADE);
        t->first_step = t->sized_lines++ ? rcc_min(t->first_step, step) : step;
        t->by_step[step]++;
    }
}

/* The size of the line that has `rank` quieter ones before it. */
static double size_at(const struct tally *t, int64_t rank)
{
    for (int64_t step = t->first_step; t->sized_lines && step < STEPS; step++)
        if ((rank -= t->by_step[step]) < 0)
            return ldexp(1 + (double)(step % STEPS_IN_BINADE) / STEPS_IN_BINADE,
                         (int)(step / STEPS_IN_BINADE) + LEAST_BINADE);
    return INFINITY;
}

static struct rcc_line_sizes sizes_of(const struct tally *t)
{
    return (struct rcc_line_sizes){size_at(t, 0), size_at(t, (t->sized_lines - 1) / 2),
                                   size_at(t, t->sized_lines - 1), sqrt(t->most_squares),
                                   (double)t->zero_lines / (double)t->lines};
}

static struct rcc_survey survey(const struct rcc_constant *constant, double *columns)
{
    int64_t cols = rcc_last_dim(&constant->shape, 1), rows = rcc_last_dim(&constant->shape, 2);
    struct tally across = {.length = cols}, down = {.length = rows};
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, constant);
    struct scan s = {0};
    for (int lane = 0; lane < SCAN_LANES; lane++) {
        s.low[lane] = INFINITY;
        s.high[lane] = -INFINITY;
    }
    for (int64_t batch = 0; batch < rcc_batch_count(&constant->shape); batch++) {
        for (int64_t row = 0; row < rows; row++)
            count_line(&across, scan_row(&s, &ahead, batch * rows + row, columns));
        for (int64_t col = 0; col < cols; col++) {
            count_line(&down, columns[col]);
            columns[col] = 0;
        }
    }
    double crossings = (double)(across.lines - across.zero_lines) * (double)(down.lines - down.zero_lines) /
                       (double)rcc_batch_count(&constant->shape);
    struct rcc_survey found = {INFINITY,
                               -INFINITY,
                               isfinite(across.most_squares),
                               (double)s.non_zeros < (1 - RCC_SPARSE_SHARE) * crossings,
                               isfinite(across.all_squares) ? sqrt(across.all_squares) : INFINITY,
                               sizes_of(&across),
                               sizes_of(&down)};
    /* Not fmin and fmax: GCC 12 for aarch64 crashes when it vectorises them over widened floats. */
    for (int lane = 0; lane < SCAN_LANES; lane++) {
        found.low = s.low[lane] < found.low ? s.low[lane] : found.low;
        found.high = s.high[lane] > found.high ? s.high[lane] : found.high;
    }
    return found;
}

const struct rcc_survey *rcc_survey_constant(struct rcc_arena *arena, struct rcc_map *known,
                                             const struct rcc_constant *constant)
{
    uintptr_t key = (uintptr_t)constant;
    struct rcc_survey *found = rcc_map_get(known, &key, sizeof key);
    if (!found) {
        found = RCC_NEW(arena, struct rcc_survey);
        *found = survey(constant, RCC_NEW_ARRAY(arena, double, rcc_last_dim(&constant->shape, 1)));
        rcc_map_put(arena, known, &key, sizeof key, found);
    }
    return found;
}
