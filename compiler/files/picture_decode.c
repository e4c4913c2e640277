/* Decodes pictures with libpng and TurboJPEG, and turns them upright as libexif says. */
#include <inttypes.h>
#include <libexif/exif-data.h>
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

#include "compiler/files/picture.h"
#include "compiler/files/text_file.h"

enum { MOST_PIXELS = 1 << 27, MOST_FILE_BYTES = 1 << 30, MESSAGE_BYTES = 200 };

struct decoding {
    struct rcc_arena *arena;
    struct rcc_bytes rest;
    uint8_t *pixels;
    int64_t height, width;
    struct rcc_bytes exif; /* a JPEG file, or the block that one would hold */
    char fault[MESSAGE_BYTES];
};

static bool is_png(struct rcc_bytes bytes)
{
    return rcc_starts_with(bytes, "\x89PNG");
}

bool rcc_is_picture(struct rcc_bytes bytes)
{
    return is_png(bytes) || rcc_starts_with(bytes, "\xff\xd8\xff");
}

static bool fail(struct decoding *d, const char *why)
{
    snprintf(d->fault, sizeof d->fault, "%s", why);
    return false;
}

static bool make_room(struct decoding *d, int64_t height, int64_t width)
{
    d->height = height;
    d->width = width;
    if (height * width > MOST_PIXELS)
        snprintf(d->fault, sizeof d->fault,
                 "it is %" PRId64 " by %" PRId64 ", and the limit is %d pixels in all", width, height,
                 MOST_PIXELS);
    else if (height < 1 || width < 1)
        fail(d, "it has no pixels");
    else
        d->pixels = rcc_alloc(d->arena, (size_t)(height * width), RCC_PICTURE_CHANNELS);
    return d->pixels;
}

static void on_png_error(png_structp png, const char *why)
{
    fail(png_get_error_ptr(png), why);
    png_longjmp(png, 1);
}

static void on_png_warning(png_structp png, const char *why)
{
    (void)png, (void)why;
}

static void take_png_bytes(png_structp png, png_bytep out, size_t count)
{
    struct decoding *d = png_get_io_ptr(png);
    if (count > d->rest.size)
        png_error(png, "the file is cut short");
    memcpy(out, d->rest.data, count);
    d->rest = (struct rcc_bytes){d->rest.data + count, d->rest.size - count};
}

static void keep_png_exif(struct decoding *d, png_structp png, png_infop info)
{
    static const char header[] = "Exif\0";
    png_uint_32 size;
    png_bytep block;
    if (!png_get_eXIf_1(png, info, &size, &block))
        return;
    uint8_t *whole = rcc_alloc(d->arena, sizeof header + size, 1);
    memcpy(mempcpy(whole, header, sizeof header), block, size);
    d->exif = (struct rcc_bytes){whole, sizeof header + size};
}

/* Gamma and colour profiles are left alone, as they are where networks are trained. */
static bool read_png(struct decoding *d, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_read_fn(png, d, take_png_bytes);
    png_read_info(png, info);
    if (!make_room(d, png_get_image_height(png, info), png_get_image_width(png, info)))
        return false;
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT8_MAX, PNG_FILLER_AFTER);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int64_t y = 0; y < d->height; y++)
            png_read_row(png, d->pixels + y * d->width * RCC_PICTURE_CHANNELS, NULL);
    png_read_end(png, info);
    keep_png_exif(d, png, info);
    return true;
}

static bool decode_png(struct decoding *d)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, d, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    bool ok = info ? read_png(d, png, info) : fail(d, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

/* A JPEG file holds each ink inverted. */
static void inks_to_colours(const struct decoding *d)
{
    uint8_t *end = d->pixels + d->height * d->width * RCC_PICTURE_CHANNELS;
    for (uint8_t *pixel = d->pixels; pixel < end; pixel += RCC_PICTURE_CHANNELS) {
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * pixel[3] + UINT8_MAX / 2) / UINT8_MAX);
        pixel[3] = UINT8_MAX;
    }
}

/* The library only warns of a file that is cut short, and fills the rest with grey. */
static bool read_jpeg(struct decoding *d, tjhandle jpeg)
{
    int width = 0, height = 0, sampling, colours = TJCS_RGB;
    if (tjDecompressHeader3(jpeg, d->rest.data, d->rest.size, &width, &height, &sampling, &colours))
        return fail(d, tjGetErrorStr2(jpeg));
    if (!make_room(d, height, width))
        return false;
    bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
    if (tjDecompress2(jpeg, d->rest.data, d->rest.size, d->pixels, width, 0, height,
                      has_inks ? TJPF_CMYK : TJPF_RGBA,
                      TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS))
        return fail(d, tjGetErrorStr2(jpeg));
    if (has_inks)
        inks_to_colours(d);
    d->exif = d->rest;
    return true;
}

static bool decode_jpeg(struct decoding *d)
{
    tjhandle jpeg = tjInitDecompress();
    if (!jpeg)
        return fail(d, "out of memory");
    bool ok = read_jpeg(d, jpeg);
    tjDestroy(jpeg);
    return ok;
}

/* From 1, which is upright, to 8. */
static int orientation_in(struct rcc_bytes exif)
{
    ExifData *data = exif.size ? exif_data_new_from_data(exif.data, (unsigned)exif.size) : NULL;
    const ExifEntry *entry =
        data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(data))
                          : 1;
    exif_data_unref(data);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

static struct rcc_picture upright(const struct decoding *d)
{
    static const struct {
        bool reverses_rows, reverses_cols, transposes;
    } turns[] = {{0, 0, 0}, {0, 1, 0}, {1, 1, 0}, {1, 0, 0}, {0, 0, 1}, {1, 0, 1}, {1, 1, 1}, {0, 1, 1}};
    int turn = orientation_in(d->exif) - 1;
    struct rcc_picture p = {d->pixels, d->height, d->width, d->width * RCC_PICTURE_CHANNELS,
                            RCC_PICTURE_CHANNELS};
    if (turns[turn].reverses_rows) {
        p.first += (p.height - 1) * p.row_step;
        p.row_step = -p.row_step;
    }
    if (turns[turn].reverses_cols) {
        p.first += (p.width - 1) * p.col_step;
        p.col_step = -p.col_step;
    }
    return turns[turn].transposes ? (struct rcc_picture){p.first, p.width, p.height, p.col_step, p.row_step}
                                  : p;
}

bool rcc_decode_picture(struct rcc_ctx *ctx, const char *path, struct rcc_extent whole,
                        struct rcc_picture *out_picture)
{
    struct decoding d = {
        .arena = &ctx->arena,
        .rest = rcc_read_start(&ctx->arena, whole, whole.size > MOST_FILE_BYTES ? 0 : whole.size)};
    if (!rcc_check_file_unchanged(ctx, whole.file))
        return false;
    bool ok = whole.size > MOST_FILE_BYTES ? fail(&d, "the file is larger than 1 GiB")
                                           : (is_png(d.rest) ? decode_png : decode_jpeg)(&d);
    if (!ok) {
        rcc_error(ctx, RCC_NOWHERE, "cannot read the picture '%s': %s", path, d.fault);
        return rcc_hint(ctx, "open it in an image editor, and save it again as PNG or JPEG");
    }
    *out_picture = upright(&d);
    return true;
}
