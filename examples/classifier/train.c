/* Trains the network of classifier.rcg, and writes its weights and a held-out set into the current folder.
 * Everything is seeded and uses only exactly rounded arithmetic, so every run writes the same bytes. */
#include <stdlib.h>

#include "compiler/files/tensor_file.h"
#include "examples/classifier/digits.h"

enum { HIDDEN = 96, TRAINING_IMAGES = 30000, HELD_OUT_IMAGES = 400 };
enum { WEIGHT_SEED = 1, TRAINING_SEED = 2, HELD_OUT_SEED = 3 };

struct network {
    float w1[PIXELS * HIDDEN], b1[HIDDEN], w2[HIDDEN * DIGITS], b2[DIGITS];
};

static void add_scaled(float *restrict sum, const float *restrict values, float scale, int count)
{
    for (int i = 0; i < count; i++)
        sum[i] += scale * values[i];
}

/* One step of gradient descent on a squared hinge loss: the right score should pass 1, and the others -1. */
static void learn(struct network *net, const float *image, int digit, float rate)
{
    float hidden[HIDDEN] = {0}, scores[DIGITS] = {0}, hidden_error[HIDDEN] = {0}, error[DIGITS];
    add_scaled(hidden, net->b1, 1, HIDDEN);
    for (int p = 0; p < PIXELS; p++)
        add_scaled(hidden, &net->w1[p * HIDDEN], image[p], HIDDEN);
    add_scaled(scores, net->b2, 1, DIGITS);
    for (int h = 0; h < HIDDEN; h++)
        if (hidden[h] > 0)
            add_scaled(scores, &net->w2[h * DIGITS], hidden[h], DIGITS);

    for (int d = 0; d < DIGITS; d++) {
        float target = d == digit ? 1 : -1;
        error[d] = scores[d] * target < 1 ? scores[d] - target : 0;
    }
    add_scaled(net->b2, error, -rate, DIGITS);
    for (int h = 0; h < HIDDEN; h++) {
        if (hidden[h] <= 0)
            continue;
        for (int d = 0; d < DIGITS; d++)
            hidden_error[h] += error[d] * net->w2[h * DIGITS + d];
        add_scaled(&net->w2[h * DIGITS], error, -rate * hidden[h], DIGITS);
    }
    add_scaled(net->b1, hidden_error, -rate, HIDDEN);
    for (int p = 0; p < PIXELS; p++)
        add_scaled(&net->w1[p * HIDDEN], hidden_error, -rate * image[p], HIDDEN);
}

static void train(struct network *net)
{
    struct random weights = {WEIGHT_SEED, 0}, images = {TRAINING_SEED, 0};
    for (int i = 0; i < PIXELS * HIDDEN; i++)
        net->w1[i] = random_within(&weights, 0.1F);
    for (int i = 0; i < HIDDEN * DIGITS; i++)
        net->w2[i] = random_within(&weights, 0.1F);
    for (int i = 0; i < TRAINING_IMAGES; i++) {
        float image[PIXELS];
        draw_digit(&images, i % DIGITS, image);
        learn(net, image, i % DIGITS, 0.02F * (1 - (float)i / TRAINING_IMAGES));
    }
}

static bool save(struct rcc_ctx *ctx, const char *path, enum rcc_dtype dtype, struct rcc_shape shape,
                 const float *values)
{
    int64_t count = rcc_shape_elements(&shape);
    void *data = rcc_alloc(&ctx->arena, (size_t)count, (size_t)rcc_dtypes[dtype].size);
    for (int64_t i = 0; i < count; i++)
        rcc_store_real(dtype, data, i, values[i]);
    return rcc_write_npy(ctx, path, &(struct rcc_tensor){.dtype = dtype, .shape = shape, .data = data});
}

static bool save_network(struct rcc_ctx *ctx, const struct network *net)
{
    return save(ctx, "w1.npy", RCC_F16, (struct rcc_shape){2, {PIXELS, HIDDEN}}, net->w1) &&
           save(ctx, "b1.npy", RCC_F16, (struct rcc_shape){1, {HIDDEN}}, net->b1) &&
           save(ctx, "w2.npy", RCC_F16, (struct rcc_shape){2, {HIDDEN, DIGITS}}, net->w2) &&
           save(ctx, "b2.npy", RCC_F16, (struct rcc_shape){1, {DIGITS}}, net->b2);
}

static bool save_held_out(struct rcc_ctx *ctx)
{
    struct random random = {HELD_OUT_SEED, 0};
    float *images = RCC_NEW_ARRAY(&ctx->arena, float, HELD_OUT_IMAGES *PIXELS), labels[HELD_OUT_IMAGES];
    for (int i = 0; i < HELD_OUT_IMAGES; i++) {
        labels[i] = (float)(i % DIGITS);
        draw_digit(&random, i % DIGITS, &images[i * PIXELS]);
    }
    return save(ctx, "images.npy", RCC_F16, (struct rcc_shape){2, {HELD_OUT_IMAGES, PIXELS}}, images) &&
           save(ctx, "labels.npy", RCC_I8, (struct rcc_shape){1, {HELD_OUT_IMAGES}}, labels);
}

int main(void)
{
    struct rcc_ctx ctx = {0};
    struct network *net = RCC_NEW(&ctx.arena, struct network);
    train(net);
    bool saved = save_network(&ctx, net) && save_held_out(&ctx);
    if (saved)
        printf("Trained a %d-%d-%d network on %d synthetic digits, and drew %d more to test it on.\n", PIXELS,
               HIDDEN, DIGITS, TRAINING_IMAGES, HELD_OUT_IMAGES);
    rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
