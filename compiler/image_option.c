#include "compiler/image_option.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

double rcc_plain_number(const char *text, char **out_end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    double number = strtod_l(text, out_end, plain);
    freelocale(plain);
    return number;
}

/* One number stands for all channels. */
static bool read_channels(const char *text, double *out_values)
{
    char *end;
    int count = 0;
    do {
        out_values[count] = rcc_plain_number(text, &end);
        if (end == text || !isfinite(out_values[count]))
            return false;
        text = end + 1;
    } while (++count < RCC_IMAGE_CHANNELS && *end == ',');
    if (count == 1)
        out_values[1] = out_values[2] = out_values[0];
    return !*end && count != 2;
}

/* Names may hold colons, as in "input:0", so settings are cut off from the end. */
static const char *read_settings(char *text, struct rcc_image_input *image)
{
    for (char *colon; (colon = strrchr(text, ':')); *colon = 0) {
        const char *setting = colon + 1, *equals = strchr(setting, '=');
        bool is_mean = !strncasecmp(setting, "mean=", strlen("mean="));
        if (!strcasecmp(setting, "bgr"))
            image->is_bgr = true;
        else if (!equals)
            break;
        else if (!is_mean && strncasecmp(setting, "std=", strlen("std=")) != 0)
            return "its settings are mean=, std= and bgr";
        else if (!read_channels(equals + 1, is_mean ? image->mean : image->std))
            return "mean and std each take three numbers, or one for all channels";
    }
    for (int c = 0; c < RCC_IMAGE_CHANNELS; c++) {
        if (image->std[c] <= 0 || !isfinite((float)((1 + fabs(image->mean[c])) / image->std[c])))
            return "each std must be above 0, and leave the pixels in the range of f32";
        if (image->mean[c] > 1)
            return "mean and std are for pixels from 0 to 1, so divide both by 255";
    }
    return *text ? NULL : "it names no input";
}

bool rcc_request_add_image(struct rcc_ctx *ctx, struct rcc_request *request, const char *text)
{
    char *name = rcc_copy(&ctx->arena, text, strlen(text) + 1, 1);
    struct rcc_image_input image = {.name = name, .std = {1, 1, 1}};
    const char *fault = read_settings(name, &image);
    if (fault)
        return rcc_error(ctx, RCC_NOWHERE, "image cannot be '%s': %s", text, fault);
    for (size_t i = 0; i < request->images.count; i++) {
        if (!strcmp(request->images.items[i].name, name)) {
            request->images.items[i] = image;
            return true;
        }
    }
    RCC_PUSH(&ctx->arena, &request->images, image);
    return true;
}
