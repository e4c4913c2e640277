/* NumPy's .npy format: a magic string, a version, a Python dictionary and the elements. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/files/stored_tensor.h"
#include "compiler/files/tensor_file.h"
#include "ir/base/numbers.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, VERSION_END = 8, HEADER_LIMIT = 1 << 20, DATA_ALIGNMENT = 64 };

bool rcc_is_npy(struct rcc_bytes start)
{
    return start.size >= MAGIC_BYTES && !memcmp(start.data, MAGIC, MAGIC_BYTES);
}

struct header {
    char *next;
    const char *descr;
    bool has_order, has_shape;
    const char *refusal; /* why a well-formed header cannot be used */
};

static bool take(struct header *header, const char *token)
{
    header->next += strspn(header->next, " \t\r\n");
    if (strncmp(header->next, token, strlen(token)) != 0)
        return false;
    header->next += strlen(token);
    return true;
}

static const char *take_string(struct header *header)
{
    if (!take(header, "'") && !take(header, "\""))
        return NULL;
    char *start = header->next, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    header->next = end + 1;
    return start;
}

static bool take_shape(struct header *header, struct rcc_shape *shape)
{
    if (!take(header, "("))
        return false;
    for (shape->rank = 0; !take(header, ")"); take(header, ",")) {
        if (!isdigit((unsigned char)*header->next))
            return false;
        if (shape->rank == RCC_MAX_RANK) {
            header->refusal = "it has more than 8 dimensions";
            return false;
        }
        errno = 0;
        shape->dims[shape->rank++] = strtoll(header->next, &header->next, 10);
        if (errno)
            return false;
        take(header, "L"); /* Python 2 wrote long integers so */
    }
    return true;
}

static bool take_entry(struct header *header, struct rcc_stored_tensor *stored)
{
    const char *key = take_string(header);
    if (!key || !take(header, ":"))
        return false;
    if (!strcmp(key, "descr")) {
        if (take(header, "["))
            header->refusal = "it holds records, not plain numbers";
        header->descr = take_string(header);
        return header->descr && !header->refusal;
    }
    if (!strcmp(key, "fortran_order")) {
        stored->column_major = take(header, "True");
        header->has_order = stored->column_major || take(header, "False");
        return header->has_order;
    }
    header->has_shape = !strcmp(key, "shape") && take_shape(header, &stored->shape);
    return header->has_shape;
}

static bool take_dictionary(struct header *header, struct rcc_stored_tensor *stored)
{
    if (!take(header, "{"))
        return false;
    for (; !take(header, "}"); take(header, ","))
        if (!take_entry(header, stored))
            return false;
    return header->descr && header->has_order && header->has_shape;
}

static bool parse_descr(const char *descr, struct rcc_stored_tensor *stored)
{
    bool big_endian = descr[0] == '>';
    if (descr[0] && strchr("<>|=", descr[0]))
        descr++;
    if (strlen(descr) != 2 || !strchr("1248", descr[1]))
        return false;
    stored->size = descr[1] - '0';
    stored->big_endian = big_endian && stored->size > 1;
    switch (descr[0]) {
    case 'f':
        stored->kind = RCC_STORED_FLOAT;
        return stored->size > 1;
    case 'b':
        stored->kind = RCC_STORED_BOOL;
        return stored->size == 1;
    case 'i':
        stored->kind = RCC_STORED_SIGNED;
        return true;
    case 'u':
        stored->kind = RCC_STORED_UNSIGNED;
        return true;
    default:
        return false;
    }
}

static bool parse_header(struct rcc_ctx *ctx, struct rcc_loc blame, char *text,
                         struct rcc_stored_tensor *stored)
{
    struct header header = {.next = text};
    if (!take_dictionary(&header, stored)) {
        rcc_error(ctx, blame, "cannot use '%s': %s", stored->path,
                  header.refusal ? header.refusal : "its .npy header is damaged");
        return rcc_hint(ctx, "write an array of numbers with numpy.save");
    }
    if (!parse_descr(header.descr, stored)) {
        rcc_error(ctx, blame, "cannot use '%s': its elements have the NumPy type '%.20s'", stored->path,
                  header.descr);
        return rcc_hint(ctx, "regcc reads bools, integers and real floats of up to 64 bits; convert the "
                             "array, as with array.astype('float32')");
    }
    return true;
}

static bool report_cut_short(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, const char *detail)
{
    rcc_error(ctx, blame, "'%s' is cut short: %s", path, detail);
    return rcc_hint(ctx, "copy or save the file again");
}

bool rcc_parse_npy(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_extent whole,
                   struct rcc_stored_tensor *out_stored)
{
    uint32_t length = 0;
    struct rcc_bytes bytes = rcc_read_start(&ctx->arena, whole, VERSION_END + sizeof length);
    if (bytes.size < VERSION_END + sizeof length)
        return report_cut_short(ctx, blame, path, "it ends inside its header");
    int version = bytes.data[MAGIC_BYTES];
    if (version < 1 || version > 3) {
        rcc_error(ctx, blame, "'%s' has .npy version %d, but regcc reads versions 1 to 3", path, version);
        return rcc_hint(ctx, "write it with numpy.lib.format.write_array(file, array, version=(1, 0))");
    }
    size_t start = VERSION_END + (version == 1 ? 2 : 4);
    memcpy(&length, bytes.data + VERSION_END, start - VERSION_END);
    if (length > whole.size - start)
        return report_cut_short(ctx, blame, path, "it ends inside its header");
    *out_stored = (struct rcc_stored_tensor){.path = path};
    size_t text_bytes = (size_t)rcc_min(length, HEADER_LIMIT);
    char *text = rcc_alloc(&ctx->arena, text_bytes + 1, 1);
    rcc_read_bytes(&whole, start, text_bytes, text);
    if (!parse_header(ctx, blame, text, out_stored))
        return false;
    int64_t needed, present = (int64_t)(whole.size - start - length);
    if (!rcc_stored_bytes(out_stored, &needed) || needed > present)
        return report_cut_short(ctx, blame, path,
                                rcc_format(&ctx->arena, "%" PRId64 " bytes of data are too few for %s",
                                           present, rcc_stored_text(&ctx->arena, out_stored)));
    out_stored->elements = rcc_extent_part(whole, start + length, (uint64_t)needed);
    return true;
}

static void write_header(struct rcc_arena *arena, FILE *out, enum rcc_dtype dtype,
                         const struct rcc_shape *shape)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    const char *dims = "";
    for (int i = 0; i < shape->rank; i++)
        dims = rcc_format(arena, "%s%s%" PRId64, dims, i ? ", " : "", shape->dims[i]);
    const char *kind = dtype == RCC_BOOL ? "|b"
                       : dtype == RCC_U8 ? "|u"
                       : info->is_float  ? "<f"
                       : info->size == 1 ? "|i"
                                         : "<i";
    const char *text = rcc_format(arena, "{'descr': '%s%d', 'fortran_order': False, 'shape': (%s%s), }", kind,
                                  info->size, dims, shape->rank == 1 ? "," : "");
    int start = VERSION_END + 2;
    int length = (int)rcc_round_up(start + (int64_t)strlen(text) + 1, DATA_ALIGNMENT) - start;
    fprintf(out, MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, text);
}

bool rcc_write_npy(struct rcc_ctx *ctx, const char *path, const struct rcc_tensor *tensor)
{
    struct rcc_output *output = rcc_output_open(ctx, path);
    if (!output)
        return false;
    enum rcc_dtype dtype = rcc_npy_dtype(tensor->dtype);
    write_header(&ctx->arena, output->stream, dtype, &tensor->shape);
    const struct rcc_constant *values = rcc_constant_of_tensor(&ctx->arena, tensor);
    int64_t buffer[4096], count = rcc_shape_elements(&tensor->shape), chunk = RCC_COUNT(buffer);
    for (int64_t done = 0; done < count; done += chunk) {
        int64_t length = rcc_min(chunk, count - done);
        rcc_constant_read_as(values, done, 1, length, dtype, buffer);
        fwrite(buffer, (size_t)rcc_dtypes[dtype].size, (size_t)length, output->stream);
    }
    return rcc_output_commit(ctx, output);
}

enum rcc_dtype rcc_npy_dtype(enum rcc_dtype dtype)
{
    return dtype == RCC_I4 ? RCC_I8 : dtype == RCC_BF16 ? RCC_F32 : dtype;
}
