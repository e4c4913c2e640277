/* The safetensors format: a 64-bit length, a JSON table of that many bytes, and the tensors. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/files/stored_tensor.h"
#include "compiler/files/text_file.h"
#include "ir/base/numbers.h"

/* The limit is the one that the format's own library sets. */
enum { LENGTH_BYTES = 8, HEADER_LIMIT = 100000000, NAMES_SHOWN = 4 };

struct rcc_safetensors {
    const char *path;
    json_t *table;
    struct rcc_extent data;
};

bool rcc_is_safetensors(struct rcc_bytes start)
{
    return start.size > LENGTH_BYTES && start.data[LENGTH_BYTES] == '{';
}

static bool report_damage(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, const char *detail)
{
    rcc_error(ctx, blame, "'%s' is damaged or cut short: %s", path, detail);
    return rcc_hint(ctx, "copy or save the file again");
}

struct rcc_safetensors *rcc_parse_safetensors(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                              struct rcc_extent whole)
{
    uint64_t length;
    rcc_read_bytes(&whole, 0, sizeof length, &length);
    if (length > whole.size - LENGTH_BYTES || length > HEADER_LIMIT) {
        report_damage(
            ctx, blame, path,
            rcc_format(&ctx->arena, "its header claims %" PRIu64 " bytes, more than %s", length,
                       length > whole.size - LENGTH_BYTES ? "the file has" : "the format's 100 MB"));
        return NULL;
    }
    json_error_t error;
    struct rcc_bytes header =
        rcc_read_start(&ctx->arena, rcc_extent_part(whole, LENGTH_BYTES, length), length);
    json_t *table = rcc_load_json(&ctx->arena, header, &error);
    if (!table) {
        report_damage(ctx, blame, path, rcc_format(&ctx->arena, "in its header, %s", error.text));
        return NULL;
    }
    json_object_del(table, "__metadata__");
    struct rcc_safetensors file = {
        path, table, rcc_extent_part(whole, LENGTH_BYTES + length, whole.size - LENGTH_BYTES - length)};
    return rcc_copy(&ctx->arena, &file, 1, sizeof file);
}

size_t rcc_safetensors_count(const struct rcc_safetensors *file)
{
    return json_object_size(file->table);
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Keys are long dotted paths, and a wrong one mostly lacks a prefix or differs in one part. So likeness is
 * the length of what two share at their starts and their ends. */
static size_t likeness(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b), shorter = a_length < b_length ? a_length : b_length;
    size_t start = 0, end = 0;
    while (start < shorter && same_letter(a[start], b[start]))
        start++;
    while (start + end < shorter && same_letter(a[a_length - 1 - end], b[b_length - 1 - end]))
        end++;
    return start + end;
}

static bool hint_near_keys(struct rcc_ctx *ctx, const struct rcc_safetensors *file, const char *wanted)
{
    const char *nearest[NAMES_SHOWN + 1], *key, *list = "";
    size_t count = 0, total = rcc_safetensors_count(file);
    json_t *entry;
    json_object_foreach(file->table, key, entry)
    {
        size_t place = count;
        for (; place && likeness(key, wanted) > likeness(nearest[place - 1], wanted); place--)
            nearest[place] = nearest[place - 1];
        nearest[place] = key;
        count += count < NAMES_SHOWN;
    }
    for (size_t i = 0; i < count; i++)
        list = rcc_format(&ctx->arena, "%s%s'%s'", list, i ? ", " : "", nearest[i]);
    if (total > count)
        return rcc_hint(ctx, "it has %s and %zu more", list, total - count);
    return rcc_hint(ctx, "it has %s", total ? list : "no tensors");
}

static bool parse_dtype(const char *name, struct rcc_stored_tensor *stored)
{
    static const struct {
        const char *name;
        enum rcc_stored_kind kind;
        int size;
    } types[] = {
        {"F64", RCC_STORED_FLOAT, 8},    {"F32", RCC_STORED_FLOAT, 4},    {"F16", RCC_STORED_FLOAT, 2},
        {"BF16", RCC_STORED_BFLOAT, 2},  {"I64", RCC_STORED_SIGNED, 8},   {"I32", RCC_STORED_SIGNED, 4},
        {"I16", RCC_STORED_SIGNED, 2},   {"I8", RCC_STORED_SIGNED, 1},    {"U64", RCC_STORED_UNSIGNED, 8},
        {"U32", RCC_STORED_UNSIGNED, 4}, {"U16", RCC_STORED_UNSIGNED, 2}, {"U8", RCC_STORED_UNSIGNED, 1},
        {"BOOL", RCC_STORED_BOOL, 1},
    };
    for (size_t i = 0; i < RCC_COUNT(types); i++) {
        if (!strcmp(name, types[i].name)) {
            stored->kind = types[i].kind;
            stored->size = types[i].size;
            return true;
        }
    }
    return false;
}

static bool parse_shape(const json_t *dims, struct rcc_shape *shape)
{
    if (!json_is_array(dims) || json_array_size(dims) > RCC_MAX_RANK)
        return false;
    shape->rank = (int)json_array_size(dims);
    for (int i = 0; i < shape->rank; i++) {
        const json_t *dim = json_array_get(dims, (size_t)i);
        shape->dims[i] = json_integer_value(dim);
        if (!json_is_integer(dim) || shape->dims[i] < 0)
            return false;
    }
    return true;
}

static bool parse_entry(struct rcc_ctx *ctx, struct rcc_loc blame, const struct rcc_safetensors *file,
                        const char *key, struct rcc_stored_tensor *stored)
{
    const char *dtype;
    json_t *dims;
    json_int_t begin, end;
    *stored = (struct rcc_stored_tensor){.path = file->path, .key = key};
    if (json_unpack(json_object_get(file->table, key), "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &dims,
                    "data_offsets", &begin, &end) != 0 ||
        !parse_shape(dims, &stored->shape))
        return report_damage(
            ctx, blame, file->path,
            rcc_format(&ctx->arena, "'%s' needs a dtype, a shape of up to 8 sizes and two offsets", key));
    if (!parse_dtype(dtype, stored)) {
        rcc_error(ctx, blame, "'%s' in '%s' has the type %s, which regcc cannot read", key, file->path,
                  dtype);
        return rcc_hint(ctx, "save it as F32, F16, BF16 or an integer type");
    }
    int64_t bytes;
    if (begin < 0 || end < begin || (uint64_t)end > file->data.size || !rcc_stored_bytes(stored, &bytes) ||
        bytes != end - begin)
        return report_damage(ctx, blame, file->path,
                             rcc_format(&ctx->arena,
                                        "'%s' is %s, but lies from byte %lld to %lld of %" PRIu64, key,
                                        rcc_stored_text(&ctx->arena, stored), (long long)begin,
                                        (long long)end, file->data.size));
    stored->elements = rcc_extent_part(file->data, (uint64_t)begin, (uint64_t)bytes);
    return true;
}

bool rcc_safetensors_find(struct rcc_ctx *ctx, struct rcc_loc blame, const struct rcc_safetensors *file,
                          const char *key, struct rcc_stored_tensor *out_stored)
{
    size_t count = rcc_safetensors_count(file);
    if (!key && count != 1) {
        rcc_error(ctx, blame, "'%s' holds %zu tensors, so a key must name one", file->path, count);
        return hint_near_keys(ctx, file, "");
    }
    if (!key)
        key = json_object_iter_key(json_object_iter(file->table));
    if (!json_object_get(file->table, key)) {
        rcc_error(ctx, blame, "'%s' has no tensor '%s'", file->path, key);
        return hint_near_keys(ctx, file, key);
    }
    return parse_entry(ctx, blame, file, key, out_stored);
}
