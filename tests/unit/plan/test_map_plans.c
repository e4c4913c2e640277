/* Plans for kernels on maps: tiles and their halos, bands, shared cache lines and branches. */
#include <string.h>

#include "compiler/plan/map_shares.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

#define SAME ", pad=[1, 1, 1, 1]"

static struct rcc_options on_cores(int cores, enum rcc_target target)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = cores;
    options.target = target;
    return options;
}

static const struct rcc_entry *entry_of(const struct test_build *build)
{
    return build->compilation.schedule->entries.items;
}

struct census {
    size_t stages, jobs, convolutions, column_tiles, table_loads, weight_reuses;
    int64_t pixels; /* that convolutions write, for each group of filters */
    int64_t lines;  /* that they fetch */
    unsigned cores;
};

/* Of the tasks of one node, or of all. */
static struct census census_of(const struct test_build *build, const char *node)
{
    struct census census = {0};
    for (size_t s = 0; s < entry_of(build)->stages.count; s++) {
        const struct rcc_stage *stage = &entry_of(build)->stages.items[s];
        census.stages += stage->jobs.count > 0;
        census.jobs += stage->jobs.count;
        for (size_t j = 0; j < stage->jobs.count; j++) {
            for (size_t t = 0; t < stage->jobs.items[j].tasks.count; t++) {
                const struct rcc_task *task = &stage->jobs.items[j].tasks.items[t];
                census.table_loads += task->loads_lut;
                if (task->kind != RCC_KIND_CONV || (node && strcmp(task->node, node) != 0))
                    continue;
                census.convolutions++;
                census.column_tiles += rcc_output_width(&task->geometry) < task->c.width;
                census.weight_reuses += task->weight_reuse;
                census.pixels += rcc_m(&task->geometry) * rcc_ceil_div(task->geometry.filters, 16);
                census.lines += task->geometry.height;
                census.cores |= 1U << stage->jobs.items[j].core;
            }
        }
    }
    return census;
}

/* Right on one core, and the same bytes on more. The build is that for three, and the default target. */
static struct test_build checked_build(struct rcc_ctx *ctx, const char *text)
{
    struct test_build one = test_build_text(ctx, text, on_cores(1, RCC_TARGET_ANY)), more;
    const struct rcc_tensor *inputs = test_random_inputs(ctx, one.graph, 1);
    struct rcc_distance distance = test_distance_from_reference(ctx, &one, inputs);
    if (!(distance.relative < RCC_DEFAULT_TOLERANCE))
        fail_msg("%sis off by %g", text, distance.relative);
    struct test_outcome expected = test_run(ctx, test_device(ctx, 0), &one, inputs);
    for (int cores = 2; cores <= RCC_CORES; cores++) {
        more = test_build_text(ctx, text, on_cores(cores, RCC_TARGET_ANY));
        struct test_outcome outcome = test_run(ctx, test_device(ctx, (uint64_t)cores), &more, inputs);
        if (!test_same_outputs(one.graph, &expected, &outcome))
            fail_msg("%sdiffers on %d cores", text, cores);
    }
    return more;
}

/* `layers` times a convolution of size 3 that keeps the map's shape, then `activation`. */
static const char *chain_text(struct rcc_ctx *ctx, int images, int channels, int side, int layers, int groups,
                              const char *activation)
{
    const char *text =
        rcc_format(&ctx->arena, "input h0: f16[%d, %d, %d, %d]\n", images, channels, side, side);
    for (int i = 1; i <= layers; i++)
        text = rcc_format(
            &ctx->arena,
            "%sweight w%d: f16[%d, %d, 3, 3] = random(%d, %g)\n%sh%d = %s(conv(h%d, w%d, groups=%d" SAME
            "))\n",
            text, i, channels, channels / groups, i, groups > 1 ? 0.5 : 2.0 / channels,
            i == layers ? "output " : "", i, activation, i - 1, i, groups);
    return text;
}

static void mark_lines(const struct rcc_storage *map, const struct rcc_share *box, uint8_t *lines,
                       uint8_t bit)
{
    for (int64_t image = box->batches.first; image < rcc_range_end(box->batches); image++)
        for (int64_t row = box->tiles.first * map->width; row < rcc_range_end(box->tiles) * map->width; row++)
            for (int64_t col = box->cols.first; col < rcc_range_end(box->cols); col += 8)
                lines[rcc_storage_offset(map, (struct rcc_position){image, row, col}) / RCC_LINE_BYTES] |=
                    bit;
}

static bool share_a_line(const struct rcc_storage *map, const struct rcc_share *a, const struct rcc_share *b)
{
    uint8_t lines[256] = {0};
    mark_lines(map, a, lines, 1);
    mark_lines(map, b, lines, 2);
    return memchr(lines, 3, sizeof lines);
}

static int64_t draw(uint64_t *index, int64_t below)
{
    return (int64_t)(rcc_random_at(15, (*index)++) % (uint64_t)below);
}

static struct rcc_range draw_range(uint64_t *index, int64_t total, int64_t unit)
{
    int64_t first = draw(index, total / unit);
    return (struct rcc_range){first * unit, (1 + draw(index, total / unit - first)) * unit};
}

static struct rcc_storage draw_map(uint64_t *index)
{
    struct rcc_storage map = {.dtype = RCC_F16, .arrangement = RCC_TILED, .is_map = true, .form = RCC_CUBE};
    map.batches = 1 + draw(index, 3);
    map.width = 1 + draw(index, 6);
    map.rows = map.tile_rows = map.stored_rows = map.width * (1 + draw(index, 6));
    map.cols = map.stored_cols = 8 * (1 + draw(index, 8));
    return map;
}

static void boxes_that_share_a_line_meet(void **state)
{
    (void)state;
    int apart = 0, missed = 0;
    for (uint64_t index = 0; index < 200000;) {
        struct rcc_storage map = draw_map(&index);
        struct rcc_share boxes[2];
        for (int i = 0; i < 2; i++) {
            boxes[i].batches = draw_range(&index, map.batches, 1);
            boxes[i].tiles = draw_range(&index, map.rows / map.width, 1);
            boxes[i].cols = draw_range(&index, map.cols, 8);
        }
        bool meets = rcc_boxes_meet(&map, boxes, boxes + 1), shares = share_a_line(&map, boxes, boxes + 1);
        assert_true(meets || !shares);
        apart += !meets;
        missed += meets && !shares;
    }
    assert_true(apart > 3 * missed);
}

static void a_clean_cut_shares_no_line(void **state)
{
    (void)state;
    int clean[RCC_SPLIT_COUNT] = {0};
    for (uint64_t index = 0; index < 200000;) {
        struct rcc_storage map = draw_map(&index);
        struct rcc_kernel kernel = {.c = {.storage = &map, .step = {{.batch = 1}}}};
        struct rcc_share before = {
            {0, map.batches}, {0, map.rows / map.width}, draw_range(&index, map.cols, 8)};
        struct rcc_share after = before;
        kernel.c.first.col = before.cols.first;
        enum rcc_split split = (enum rcc_split)(1 + draw(&index, 3));
        struct rcc_range *low = rcc_split_range(&before, split), *high = rcc_split_range(&after, split);
        int64_t cut = draw_range(&index, low->count, split == RCC_SPLIT_COLS ? 8 : 1).first;
        if (!cut || !rcc_cut_is_clean(&kernel, split, cut))
            continue;
        low->count = cut;
        *high = (struct rcc_range){high->first + cut, high->count - cut};
        assert_false(share_a_line(&map, &before, &after));
        clean[split]++;
    }
    assert_true(clean[RCC_SPLIT_ROWS] && clean[RCC_SPLIT_BATCHES] && clean[RCC_SPLIT_COLS]);
}

static void tiles_of_a_wide_map_write_each_pixel_once(void **state)
{
    struct test_build build =
        checked_build(*state, "input x: f16[1, 24, 61, 701]\nweight w: f16[20, 24, 5, 3] = random(1, 0.1)\n"
                              "output y = conv(x, w, stride=[2, 2], pad=[2, 1, 3, 0])\n");
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.pixels, 31 * 350 * 2);
    assert_true(census.column_tiles == census.convolutions && census.convolutions > 3);
}

static void a_strided_shortcut_fetches_only_its_lines(void **state)
{
    struct test_build build =
        checked_build(*state, "input x: f16[2, 40, 37, 35]\nweight u: f16[40, 40, 3, 3] = random(1, 0.1)\n"
                              "weight v: f16[48, 40, 1, 1] = random(2, 0.1)\n"
                              "h = conv(x, u" SAME ")\noutput y = conv(h, v, stride=[2, 2])\n");
    assert_int_equal(census_of(&build, "y").lines, 2 * 19);
}

static void a_cheap_halo_is_computed_twice(void **state)
{
    struct test_build build = checked_build(*state, chain_text(*state, 1, 16, 72, 3, 1, "relu"));
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.stages, 1);
    assert_int_equal(census.cores, 7);
    /* Two cuts with two sides each, and halos of two lines, one and none. */
    assert_int_equal(census.pixels, (3 * 72 + 4 * (2 + 1)) * 72);
}

static void a_dear_halo_is_exchanged(void **state)
{
    struct test_build build =
        test_build_text(*state, chain_text(*state, 1, 384, 28, 3, 1, "relu"), RCC_DEFAULT_OPTIONS);
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.stages, 3);
    assert_int_equal(census.pixels, 3 * 28 * 28 * 24);
}

/* One group of filters leaves only rows to share, and the first halos are too dear to compute twice. */
static void cores_write_rows_of_an_odd_map(void **state)
{
    struct test_build build =
        checked_build(*state, "input x: f16[1, 64, 45, 45]\nweight u: f16[16, 64, 7, 7] = random(1, 0.02)\n"
                              "weight v: f16[96, 16, 11, 11] = random(2, 0.02)\n"
                              "h = conv(x, u, pad=[3, 3, 3, 3])\noutput y = conv(h, v, pad=[5, 5, 5, 5])\n");
    struct census census = census_of(&build, "h");
    assert_int_equal(census.cores, 7);
    assert_int_equal(census.pixels, 45 * 45);
}

static void bands_reuse_their_bytes(void **state)
{
    struct test_build build =
        test_build_text(*state, chain_text(*state, 1, 16, 160, 12, 1, "relu"), RCC_DEFAULT_OPTIONS);
    assert_true(census_of(&build, NULL).stages <= 4);
    assert_in_range(entry_of(&build)->note.scratch_bytes, 1, 160 * 160 * 16 * 2 * 9 / 2);
}

static void depthwise_layers_keep_to_their_channels(void **state)
{
    struct test_build build = checked_build(*state, chain_text(*state, 1, 400, 15, 4, 400, "relu"));
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.stages, 1);
    assert_int_equal(census.cores, 7);
    assert_int_equal(census.pixels, 4 * 15 * 15 * 25);
}

static void images_need_no_barrier(void **state)
{
    struct test_build build = checked_build(*state, chain_text(*state, 6, 32, 13, 4, 1, "relu"));
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.stages, 1);
    assert_int_equal(census.cores, 7);
}

static void images_share_weights_that_stay(void **state)
{
    struct test_build build =
        checked_build(*state, "input x: f16[4, 512, 3, 3]\nweight w: f16[1200, 512, 1, 1] = random(1, 0.05)\n"
                              "output y = conv(x, w)\n");
    struct census census = census_of(&build, NULL);
    assert_int_equal(4 * census.weight_reuses, 3 * census.convolutions);
}

static void small_branches_run_side_by_side(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = "input x: f16[1, 128, 6, 6]\n";
    for (int i = 0; i < 3; i++)
        text = rcc_format(&ctx->arena,
                          "%sweight w%d: f16[64, 128, 3, 3] = random(%d, 0.02)\nb%d = conv(x, w%d" SAME ")\n",
                          text, i, i + 1, i, i);
    struct test_build build =
        checked_build(ctx, rcc_format(&ctx->arena, "%soutput y = concat(b0, b1, b2, axis=1)\n", text));
    struct census census = census_of(&build, NULL);
    assert_true(census.stages == 1 && census.convolutions == 3 && census.cores == 7);
}

static void a_table_is_loaded_once_a_job(void **state)
{
    const char *text = chain_text(*state, 1, 16, 96, 3, 1, "sigmoid");
    struct test_build build = test_build_text(*state, text, on_cores(3, RCC_TARGET_RKNPU));
    struct census census = census_of(&build, NULL);
    assert_in_range(census.table_loads, 3, 3 * 3); /* however many tasks each core's three layers take */
    assert_int_equal(census.jobs, 3 * census.stages);
    checked_build(*state, text);
}

static void tables_of_branches_are_submitted_together(void **state)
{
    const char *text =
        "input x: f16[1, 16, 32, 32]\nweight u: f16[16, 16, 3, 3] = random(1, 0.1)\n"
        "weight v: f16[16, 16, 3, 3] = random(2, 0.1)\n"
        "a = conv(silu(conv(x, u" SAME ")), v)\nb = conv(silu(conv(x, v" SAME ")), u)\noutput y = a + b\n";
    struct test_build build = test_build_text(*state, text, on_cores(1, RCC_TARGET_ANY));
    struct census census = census_of(&build, NULL);
    assert_int_equal(census.table_loads, 2);
    assert_int_equal(census.jobs, 4);
    checked_build(*state, text);
}

/* Slices of one map are written between its reads, by cores and by the host, at sizes that share lines. */
static void slices_of_odd_maps_do_not_race(void **state)
{
    static const int sizes[][4] = {{1, 16, 45, 45}, {2, 16, 21, 23}, {1, 48, 7, 7},
                                   {3, 32, 9, 5},   {1, 24, 30, 31}, {2, 20, 12, 12}};
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(sizes); i++) {
        int c = sizes[i][1];
        checked_build(
            ctx, rcc_format(&ctx->arena,
                            "input x: f16[%d, %d, %d, %d]\nweight u: f16[%d, %d, 3, 3] = random(1, 0.1)\n"
                            "weight d: f16[%d, 1, 3, 3] = random(2, 0.3)\n"
                            "weight v: f16[40, %d, 1, 1] = random(3, 0.1)\n"
                            "a = relu(conv(x, u" SAME "))\nb = conv(a, u" SAME ") + a\n"
                            "p = max_pool(a, kernel=[3, 3], stride=[1, 1]" SAME ")\n"
                            "e = conv(x, d, groups=%d" SAME ")\n"
                            "output y = conv(concat(a, b, p, e, axis=1), v)\n",
                            sizes[i][0], c, sizes[i][2], sizes[i][3], c, c, c, 4 * c, c));
    }
}

static void more_cores_are_no_slower_on_rocket(void **state)
{
    for (int channels = 16; channels <= 256; channels *= 4) {
        const char *text = chain_text(*state, 1, channels, 56, 8, 1, "relu");
        struct test_build one = test_build_text(*state, text, on_cores(1, RCC_TARGET_ROCKET)),
                          three = test_build_text(*state, text, on_cores(3, RCC_TARGET_ROCKET));
        assert_true(entry_of(&three)->note.modelled_us <= entry_of(&one)->note.modelled_us);
    }
}

static void each_convolution_is_explained(void **state)
{
    for (int cores = 1; cores <= RCC_CORES; cores++) {
        struct test_build build = test_build_text(*state, chain_text(*state, 1, 32, 72, 3, 1, "relu"),
                                                  on_cores(cores, RCC_TARGET_ANY));
        size_t explained = 0;
        for (size_t i = 0; i < entry_of(&build)->nodes.count; i++) {
            const struct rcc_explained_node *node = &entry_of(&build)->nodes.items[i];
            if (!node->plan)
                continue;
            assert_non_null(
                strstr(node->plan, cores == 1 ? "x72x32 tiles, 1 core" : "x72x32 tiles, rows on"));
            assert_non_null(node->runner_up);
            assert_true(node->note.limit_us + 1e-9 >= 72.0 * 72 * 32 * 32 * 9 / (3 * 512 * 1000));
            explained++;
        }
        assert_int_equal(explained, 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_that_share_a_line_meet),
        cmocka_unit_test(a_clean_cut_shares_no_line),
        TEST_WITH_CTX(tiles_of_a_wide_map_write_each_pixel_once),
        TEST_WITH_CTX(a_strided_shortcut_fetches_only_its_lines),
        TEST_WITH_CTX(a_cheap_halo_is_computed_twice),
        TEST_WITH_CTX(a_dear_halo_is_exchanged),
        TEST_WITH_CTX(cores_write_rows_of_an_odd_map),
        TEST_WITH_CTX(bands_reuse_their_bytes),
        TEST_WITH_CTX(depthwise_layers_keep_to_their_channels),
        TEST_WITH_CTX(images_need_no_barrier),
        TEST_WITH_CTX(images_share_weights_that_stay),
        TEST_WITH_CTX(small_branches_run_side_by_side),
        TEST_WITH_CTX(a_table_is_loaded_once_a_job),
        TEST_WITH_CTX(tables_of_branches_are_submitted_together),
        TEST_WITH_CTX(slices_of_odd_maps_do_not_race),
        TEST_WITH_CTX(more_cores_are_no_slower_on_rocket),
        TEST_WITH_CTX(each_convolution_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
