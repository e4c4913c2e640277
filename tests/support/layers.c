#include "tests/support/layers.h"

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/entry_points.h"

/* `q` lives across every switch, the first layer's weights are read again at the end, and the cache is
 * written in the first domain and read in the last. */
static const char text[] = "dim M = 1\n"
                           "input x: f16[M, 128]\n"
                           "input position: i32[1]\n"
                           "state cache: f16[32, 128]\n"
                           "weight a: f16[128, 128] = random(1, 0.2)\n"
                           "weight b: f16[128, 128] = random(2, 0.2)\n"
                           "weight c: f16[128, 128] = random(3, 0.2)\n"
                           "weight d: f16[128, 128] = random(4, 0.2)\n"
                           "weight e: f16[128, 128] = random(5, 0.2)\n"
                           "weight f: f16[128, 128] = random(6, 0.2)\n"
                           "q = x @ a\n"
                           "past = update(cache, q, position, axis=0)\n"
                           "h = relu(q @ b) @ c + (q @ d) @ e\n"
                           "output y = (softmax((h @ f) @ transpose(past), axis=-1) @ past + q) @ a\n";

struct test_build layers_build(struct rcc_ctx *ctx, int layers_in_a_domain)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.domain_bytes = (int64_t)layers_in_a_domain * LAYER_BYTES;
    return test_build_entries(ctx, text, rcc_format(&ctx->arena, "M=1,%d", LAYERS_ROWS), options);
}

static regcc_status run_step(regcc_instance *instance, int32_t position, int64_t rows, uint16_t *out_y,
                             regcc_error *error)
{
    uint16_t x[LAYERS_ROWS * LAYERS_WIDTH];
    for (size_t i = 0; i < RCC_COUNT(x); i++)
        x[i] = rcc_f32_to_f16((float)(rcc_random_at((uint64_t)position, i) % 200) / 100 - 1);
    const regcc_input inputs[] = {{"x", REGCC_F16, 2, (int64_t[]){rows, LAYERS_WIDTH}, x},
                                  {"position", REGCC_I32, 1, (int64_t[]){1}, &position}};
    regcc_status status = regcc_set_inputs(instance, inputs, RCC_COUNT(inputs), error);
    if (!status)
        status = regcc_run(instance, error);
    size_t bytes = (size_t)rows * LAYERS_WIDTH * sizeof *out_y;
    return status ? status : regcc_get_output(instance, "y", REGCC_F16, out_y, bytes, error);
}

regcc_status layers_decode(regcc_instance *instance, struct layers_result *out_result, regcc_error *error)
{
    static const int rows[RCC_COUNT(out_result->y)] = {LAYERS_ROWS, 1, 1, LAYERS_ROWS, 1};
    *out_result = (struct layers_result){0};
    regcc_status status = regcc_reset_state(instance, error);
    int32_t position = 0;
    for (size_t step = 0; !status && step < RCC_COUNT(rows); position += rows[step++])
        status = run_step(instance, position, rows[step], out_result->y[step], error);
    return status;
}
