/* Pictures of each kind decode to the colours that were saved, upright, and fit an input as the manual says.
 */
#include <math.h>
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

#include "compiler/files/picture.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { ROOM = 4096 };

struct file {
    uint8_t bytes[ROOM];
    size_t size;
};

static void save_png(struct file *file, uint32_t format, uint32_t height, uint32_t width, const void *pixels,
                     const void *palette)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = width,
                       .height = height,
                       .format = format,
                       .colormap_entries = palette ? 2 : 0};
    file->size = ROOM;
    assert_true(png_image_write_to_memory(&image, file->bytes, &file->size, 0, pixels, 0, palette));
}

/* Blocks of 8 by 8 survive exactly. These are 2 down and 3 across, with greys of 40, 80 and so on. */
static void save_jpeg(struct file *file, uint8_t orientation)
{
    uint8_t greys[16][24], plain[ROOM], *start = plain;
    for (int i = 0; i < 16 * 24; i++)
        greys[i / 24][i % 24] = (uint8_t)(40 * (1 + i / 24 / 8 * 3 + i % 24 / 8));
    unsigned long size = sizeof plain;
    tjhandle jpeg = tjInitCompress();
    assert_false(
        tjCompress2(jpeg, greys[0], 24, 0, 16, TJPF_GRAY, &start, &size, TJSAMP_GRAY, 100, TJFLAG_NOREALLOC));
    tjDestroy(jpeg);
    char head[] = "\xff\xd8\xff\xe1\0\x22"
                  "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0";
    *(char *)memchr(head, '?', sizeof head) = (char)orientation;
    memcpy(mempcpy(file->bytes, head, sizeof head), plain + 2, size - 2);
    file->size = sizeof head + size - 2;
}

static bool decode(struct rcc_ctx *ctx, const struct file *file, struct rcc_picture *out_picture)
{
    return rcc_decode_picture(ctx, "p", (struct rcc_extent){.size = file->size, .data = file->bytes},
                              out_picture);
}

static void assert_fitted(struct rcc_ctx *ctx, const struct file *file, enum rcc_fit fit,
                          struct rcc_shape shape, const uint8_t *wanted)
{
    struct rcc_picture picture;
    assert_true(decode(ctx, file, &picture));
    assert_true(isfinite(rcc_picture_distance(&picture, RCC_U8, &shape)));
    assert_memory_equal(rcc_fit_picture(&ctx->arena, &picture, fit, &shape).data, wanted,
                        (size_t)rcc_shape_elements(&shape));
}

#define BYTES(...) ((const uint8_t[]){__VA_ARGS__})
#define IMAGE(...) ((struct rcc_shape){4, {1, __VA_ARGS__}})

static void each_kind_of_png_gives_its_colours(void **state)
{
    const struct {
        uint32_t format;
        const void *pixels, *palette;
        uint8_t rgba[8];
    } kinds[] = {
        {PNG_FORMAT_RGB, BYTES(1, 2, 3, 250, 251, 252), NULL, {1, 2, 3, 255, 250, 251, 252, 255}},
        {PNG_FORMAT_RGBA, BYTES(1, 2, 3, 0, 5, 6, 7, 99), NULL, {1, 2, 3, 0, 5, 6, 7, 99}},
        {PNG_FORMAT_GRAY, BYTES(9, 200), NULL, {9, 9, 9, 255, 200, 200, 200, 255}},
        {PNG_FORMAT_GA, BYTES(9, 1, 200, 2), NULL, {9, 9, 9, 1, 200, 200, 200, 2}},
        {PNG_FORMAT_RGB_COLORMAP, BYTES(1, 0), BYTES(1, 2, 3, 4, 5, 6), {4, 5, 6, 255, 1, 2, 3, 255}},
        {PNG_FORMAT_LINEAR_Y, (uint16_t[]){257 * 64, 65535}, NULL, {64, 64, 64, 255, 255, 255, 255, 255}},
    };
    for (size_t i = 0; i < RCC_COUNT(kinds); i++) {
        struct file file;
        save_png(&file, kinds[i].format, 1, 2, kinds[i].pixels, kinds[i].palette);
        assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(1, 2, 4), kinds[i].rgba);
    }
}

static void channels_follow_the_input(void **state)
{
    struct file file;
    save_png(&file, PNG_FORMAT_RGBA, 1, 2, BYTES(255, 0, 0, 0, 10, 20, 30, 99), NULL);
    assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(1, 2, 3), BYTES(255, 0, 0, 10, 20, 30));
    assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(3, 1, 2), BYTES(255, 10, 0, 20, 0, 30));
    assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(1, 2, 1), BYTES(76, 18));
    struct rcc_picture picture = {.height = 5, .width = 5};
    assert_true(isinf(rcc_picture_distance(&picture, RCC_U8, &(struct rcc_shape){4, {2, 5, 5, 3}})));
    assert_true(isinf(rcc_picture_distance(&picture, RCC_U8, &IMAGE(5, 5, 2))));
    assert_true(isinf(rcc_picture_distance(&picture, RCC_I8, &IMAGE(5, 5, 3))));
}

static void each_fit_places_the_picture(void **state)
{
    struct file file;
    save_png(&file, PNG_FORMAT_GRAY, 1, 4, BYTES(0, 70, 140, 210), NULL);
    assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(2, 2, 1), BYTES(50, 160, 50, 160));
    assert_fitted(*state, &file, RCC_FIT_CROP, IMAGE(1, 2, 1), BYTES(70, 140));
    assert_fitted(*state, &file, RCC_FIT_LETTERBOX, IMAGE(3, 2, 1), BYTES(114, 114, 50, 160, 114, 114));
    save_png(&file, PNG_FORMAT_GRAY, 1, 2, BYTES(0, 200), NULL);
    assert_fitted(*state, &file, RCC_FIT_STRETCH, IMAGE(1, 4, 1), BYTES(0, 50, 150, 200));
}

static void a_turned_jpeg_comes_upright(void **state)
{
    /* The blocks at the top left and top right, for each orientation. */
    static const int corners[][2] = {{1, 3}, {3, 1}, {6, 4}, {4, 6}, {1, 4}, {4, 1}, {6, 3}, {3, 6}};
    for (size_t i = 0; i < RCC_COUNT(corners); i++) {
        struct file file;
        struct rcc_picture p;
        save_jpeg(&file, (uint8_t)(i + 1));
        assert_true(decode(*state, &file, &p));
        assert_int_equal(p.width, i < 4 ? 24 : 16);
        assert_int_equal(p.first[0], 40 * corners[i][0]);
        assert_int_equal(p.first[(p.width - 1) * p.col_step], 40 * corners[i][1]);
    }
}

static void broken_and_huge_pictures_are_refused(void **state)
{
    struct file files[2];
    struct rcc_picture picture;
    save_png(&files[0], PNG_FORMAT_GRAY, 1, 4, BYTES(0, 70, 140, 210), NULL);
    save_jpeg(&files[1], 1);
    struct file huge = files[1];
    memset((char *)memmem(huge.bytes, huge.size, "\xff\xc0", 2) + 5, 0xee, 4);
    assert_false(decode(*state, &huge, &picture));
    test_assert_reported(*state, "it is 61166 by 61166, and the limit");
    for (size_t i = 0; i < RCC_COUNT(files); i++)
        while (--files[i].size >= 4)
            assert_false(decode(*state, &files[i], &picture));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(each_kind_of_png_gives_its_colours),   TEST_WITH_CTX(channels_follow_the_input),
        TEST_WITH_CTX(each_fit_places_the_picture),          TEST_WITH_CTX(a_turned_jpeg_comes_upright),
        TEST_WITH_CTX(broken_and_huge_pictures_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
