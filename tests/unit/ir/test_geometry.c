/* The halo rule, against a walk over every tap. */
#include "ir/base/geometry.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

static void a_tile_reads_what_its_taps_reach(void **state)
{
    (void)state;
    struct test_dice dice = {.seed = 1};
    for (int trial = 0; trial < 2000; trial++) {
        enum rcc_map_axis axis = trial % 2;
        struct rcc_window w = RCC_UNIT_WINDOW;
        w.size[axis] = 1 + test_below(&dice, 5);
        w.stride[axis] = 1 + test_below(&dice, 3);
        w.dilation[axis] = 1 + test_below(&dice, 3);
        int64_t reach = (w.size[axis] - 1) * w.dilation[axis], lines = reach + 1 + test_below(&dice, 20);
        w.pad[axis] = test_below(&dice, reach + 1);
        w.pad[2 + axis] = test_below(&dice, reach + 1);

        int64_t starts[64], count = 0;
        for (int64_t start = -w.pad[axis]; start + reach < lines + w.pad[2 + axis]; start += w.stride[axis])
            starts[count++] = start;
        assert_int_equal(rcc_output_lines(&w, axis, lines), count);

        struct rcc_range tile = {.first = test_below(&dice, count)};
        tile.count = 1 + test_below(&dice, count - tile.first);
        struct rcc_halo halo = rcc_input_lines(&w, axis, lines, tile);
        int64_t places[3] = {0};
        for (int64_t line = starts[tile.first]; line <= starts[tile.first + tile.count - 1] + reach; line++)
            places[(line >= 0) + (line >= lines)]++;
        assert_int_equal(halo.lines.first, starts[tile.first] + places[0]);
        assert_int_equal(halo.before, places[0]);
        assert_int_equal(halo.lines.count, places[1]);
        assert_int_equal(halo.after, places[2]);
    }
}

static void tiles_take_whole_lines_and_a_matrix_may_have_spare_ones(void **state)
{
    (void)state;
    struct rcc_geometry map = {9, 6, 32, 16, .window = {{3, 3}, {2, 2}, {1, 1}, {1, 1, 1, 1}}};
    assert_int_equal(rcc_m(&map), 5 * 3);
    assert_int_equal(rcc_k(&map), 9 * 32);
    struct rcc_halo halo = rcc_tile_halo(&map, (struct rcc_range){9, 6});
    assert_memory_equal(&halo, &((struct rcc_halo){{5, 4}, 0, 1}), sizeof halo);

    struct rcc_geometry matrix = rcc_matmul_geometry(10, 32, 16);
    halo = rcc_tile_halo(&matrix, (struct rcc_range){8, 4});
    assert_memory_equal(&halo, &((struct rcc_halo){{8, 4}, 0, 0}), sizeof halo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tile_reads_what_its_taps_reach),
        cmocka_unit_test(tiles_take_whole_lines_and_a_matrix_may_have_spare_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
