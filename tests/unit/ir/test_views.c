#include "tests/support/support.h"

#include "ir/base/numbers.h"
#include "ir/kernel/view.h"

static uint64_t draws;

static int64_t draw(int64_t count)
{
    return (int64_t)(rcc_random_at(7, draws++) % (uint64_t)count);
}

static struct rcc_position position_of(const struct rcc_view *view, int64_t index)
{
    struct rcc_position position = view->first;
    for (int d = view->shape.rank - 1; d >= 0; d--) {
        position = rcc_position_after(position, view->step[d], index % view->shape.dims[d]);
        index /= view->shape.dims[d];
    }
    return position;
}

static struct rcc_shape random_factors(int64_t elements)
{
    struct rcc_shape shape = {.rank = 1 + (int)draw(5)};
    for (int d = 0; d < shape.rank - 1; d++) {
        int64_t size = 1 + draw(elements);
        while (elements % size)
            size--;
        shape.dims[d] = size;
        elements /= size;
    }
    shape.dims[shape.rank - 1] = elements;
    return shape;
}

static void a_reshaped_view_names_the_same_elements_in_order(void **state)
{
    (void)state;
    int reshaped = 0, refused = 0;
    for (int i = 0; i < 3000; i++) {
        struct rcc_shape shape = {4, {1 + draw(4), 1 + draw(4), 1 + draw(6), 1 + draw(6)}};
        struct rcc_storage storage = {0};
        struct rcc_view view =
            draw(2) ? rcc_dense_view(&storage, &shape) : rcc_matrices_view(&storage, &shape);
        view = rcc_view_swap(&view, (int)draw(4), (int)draw(4));
        int axis = (int)draw(4);
        int64_t size = view.shape.dims[axis];
        if (draw(2))
            view = rcc_view_slice(&view, axis, size - 1, 1 + draw(size), -1);
        int64_t elements = rcc_shape_elements(&view.shape);
        struct rcc_shape target = random_factors(elements);
        struct rcc_view result;
        if (!rcc_view_reshape(&view, &target, &result)) {
            refused++;
            continue;
        }
        reshaped++;
        for (int64_t e = 0; e < elements; e++)
            assert_true(rcc_position_equal(position_of(&view, e), position_of(&result, e)));
    }
    assert_true(reshaped > 300 && refused > 300);
}

static void a_dense_view_takes_any_shape(void **state)
{
    (void)state;
    for (int i = 0; i < 500; i++) {
        struct rcc_storage storage = {.batches = 1, .rows = 1, .cols = 360};
        struct rcc_shape from = random_factors(360), to = random_factors(360);
        struct rcc_view view = rcc_dense_view(&storage, &from), result;
        assert_true(rcc_view_reshape(&view, &to, &result));
        assert_true(rcc_view_is_whole(&result));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reshaped_view_names_the_same_elements_in_order),
        cmocka_unit_test(a_dense_view_takes_any_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
