/* Finds the elements of a TensorProto: in raw data, in a typed field or in a side file. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/files/onnx_file.h"
#include "compiler/files/onnx_proto.h"
#include "ir/base/numbers.h"
#include "ir/graph/graph.h"

const struct rcc_onnx_type *rcc_onnx_type(int64_t data_type)
{
    /* In the order of TensorProto.DataType, which has grown since the .proto that some systems ship. */
    static const struct rcc_onnx_type types[] = {
        {.name = "an unknown type"},
        {"float", 4, RCC_STORED_FLOAT, RCC_F32},
        {"uint8", 1, RCC_STORED_UNSIGNED, RCC_U8},
        {"int8", 1, RCC_STORED_SIGNED, RCC_I8},
        {"uint16", 2, RCC_STORED_UNSIGNED, RCC_I32},
        {"int16", 2, RCC_STORED_SIGNED, RCC_I16},
        {"int32", 4, RCC_STORED_SIGNED, RCC_I32},
        {"int64", 8, RCC_STORED_SIGNED, RCC_I64},
        {.name = "string"},
        {"bool", 1, RCC_STORED_BOOL, RCC_BOOL},
        {"float16", 2, RCC_STORED_FLOAT, RCC_F16},
        {"double", 8, RCC_STORED_FLOAT, RCC_F32},
        {"uint32", 4, RCC_STORED_UNSIGNED, RCC_I64},
        {"uint64", 8, RCC_STORED_UNSIGNED, RCC_I64},
        {.name = "complex64"},
        {.name = "complex128"},
        {"bfloat16", 2, RCC_STORED_BFLOAT, RCC_BF16},
        {.name = "float8e4m3fn"},
        {.name = "float8e4m3fnuz"},
        {.name = "float8e5m2"},
        {.name = "float8e5m2fnuz"},
        {.name = "uint4"},
        {.name = "int4"},
        {.name = "float4e2m1"},
        {.name = "float8e8m0"},
        {.name = "uint2"},
        {.name = "int2"},
        {.name = "float6e2m3"},
        {.name = "float6e3m2"},
    };
    return &types[(uint64_t)data_type < RCC_COUNT(types) ? data_type : 0];
}

struct search {
    struct rcc_ctx *ctx;
    struct rcc_loc blame;
    struct rcc_onnx_files *files;
    const char *name;
    const Onnx__TensorProto *tensor;
    uint64_t bytes; /* that its shape needs */
};

struct side_file {
    const char *path;
    struct rcc_extent bytes;
    bool usable; /* cleared by the first fault, so that a file gives one error and not one for each tensor */
};

static bool climbs(const char *location)
{
    for (const char *at = location; (at = strstr(at, "..")); at++)
        if ((at == location || at[-1] == '/') && (!at[2] || at[2] == '/'))
            return true;
    return false;
}

static bool is_inside(const char *real_path, const char *folder)
{
    char real[PATH_MAX];
    if (!realpath(folder, real))
        return false;
    size_t length = real[1] ? strlen(real) : 0;
    return !strncmp(real_path, real, length) && real_path[length] == '/';
}

/* Download caches link a model and its side file into one other folder, which is then the model's too. */
static bool is_with_model(struct rcc_arena *arena, const char *real_path, const char *model)
{
    char real_model[PATH_MAX];
    return is_inside(real_path, rcc_path_beside(arena, model, ".")) ||
           (realpath(model, real_model) && is_inside(real_path, rcc_path_beside(arena, real_model, ".")));
}

static bool open_side_file(const struct search *s, const char *location, struct side_file *file)
{
    struct rcc_arena *arena = &s->ctx->arena;
    char real[PATH_MAX];
    bool is_plain = *location && *location != '/' && !climbs(location);
    file->path = rcc_path_beside(arena, s->files->path, location);
    if (is_plain && !realpath(file->path, real)) {
        rcc_error(s->ctx, s->blame, "cannot read '%s', which holds tensor '%s': %s", file->path, s->name,
                  strerror(errno));
        return rcc_hint(s->ctx, "a model's side files must be copied with it, under the same names");
    }
    if (!is_plain || !is_with_model(arena, real, s->files->path)) {
        rcc_error(s->ctx, s->blame, "tensor '%s' is in '%s', which is no file inside the model's folder",
                  s->name, location);
        return rcc_hint(s->ctx, "keep the data beside the model, with no '..', absolute path or link out");
    }
    RCC_PUSH(arena, &s->files->side_paths, file->path);
    return rcc_open_file(s->ctx, s->blame, file->path, &file->bytes);
}

static const char *external_entry(const Onnx__TensorProto *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (!strcmp(rcc_onnx_text(tensor->external_data[i]->key), key))
            return tensor->external_data[i]->value;
    return NULL;
}

/* Leaves `value` alone if there is no such entry. */
static bool external_number(const struct search *s, const char *key, uint64_t *value)
{
    const char *text = external_entry(s->tensor, key);
    if (!text)
        return true;
    *value = strtoull(text, NULL, 10);
    return (*text && !text[strspn(text, "0123456789")]) ||
           rcc_error(s->ctx, s->blame, "the %s of tensor '%s' is '%s', not a count of bytes", key, s->name,
                     text);
}

static bool has_size(const struct search *s, uint64_t bytes)
{
    return bytes == s->bytes ||
           rcc_error(s->ctx, s->blame,
                     "tensor '%s' holds %" PRIu64 " bytes, but its type and shape need %" PRIu64, s->name,
                     bytes, s->bytes);
}

static bool locate_external(const struct search *s, struct rcc_stored_tensor *stored)
{
    const char *location = rcc_onnx_text(external_entry(s->tensor, "location"));
    uint64_t offset = 0, length = s->bytes;
    if (!external_number(s, "offset", &offset) || !external_number(s, "length", &length) ||
        !has_size(s, length))
        return false;
    struct side_file *file = rcc_map_get(&s->files->by_location, location, strlen(location));
    if (!file) {
        file = RCC_NEW(&s->ctx->arena, struct side_file);
        rcc_map_put(&s->ctx->arena, &s->files->by_location, location, strlen(location), file);
        file->usable = open_side_file(s, location, file);
    }
    if (!file->usable)
        return false;
    if (offset > file->bytes.size || length > file->bytes.size - offset) {
        file->usable = false;
        rcc_error(s->ctx, s->blame,
                  "'%s' is too short: it has %" PRIu64 " bytes, but tensor '%s' is %" PRIu64
                  " bytes at offset %" PRIu64,
                  file->path, file->bytes.size, s->name, length, offset);
        return rcc_hint(s->ctx, "copy or download it again; it must come from the same export as the model");
    }
    stored->elements = rcc_extent_part(file->bytes, offset, length);
    stored->side_path = file->path;
    return true;
}

static bool locate_raw(const struct search *s, struct rcc_stored_tensor *stored)
{
    struct rcc_onnx_payload payload;
    memcpy(&payload, s->tensor->raw_data.data, sizeof payload);
    stored->elements = payload.bytes;
    return has_size(s,
                    payload.only_type && payload.only_type != s->tensor->data_type ? 0 : payload.bytes.size);
}

/* Narrow types, float16 among them, lie in the low bytes of a wider field's items. */
static bool locate_typed(const struct search *s, struct rcc_stored_tensor *stored)
{
    const Onnx__TensorProto *t = s->tensor;
    struct items {
        const void *data;
        size_t count, size;
    } items = {t->int32_data, t->n_int32_data, 4};
    if (stored->kind == RCC_STORED_FLOAT && stored->size == 4)
        items = (struct items){t->float_data, t->n_float_data, 4};
    else if (stored->kind == RCC_STORED_FLOAT && stored->size == 8)
        items = (struct items){t->double_data, t->n_double_data, 8};
    else if (stored->kind == RCC_STORED_UNSIGNED && stored->size >= 4)
        items = (struct items){t->uint64_data, t->n_uint64_data, 8};
    else if (stored->size == 8)
        items = (struct items){t->int64_data, t->n_int64_data, 8};
    size_t size = (size_t)stored->size;
    if (!has_size(s, items.count * size))
        return false;
    uint8_t *data = rcc_alloc(&s->ctx->arena, items.count, size);
    for (size_t i = 0; i < items.count; i++)
        memcpy(data + i * size, (const uint8_t *)items.data + i * items.size, size);
    stored->elements = (struct rcc_extent){.size = s->bytes, .data = data};
    return true;
}

bool rcc_onnx_locate_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, struct rcc_onnx_files *files,
                            const char *name, const Onnx__TensorProto *tensor,
                            struct rcc_stored_tensor *out_stored)
{
    const struct rcc_onnx_type *type = rcc_onnx_type(tensor->data_type);
    if (!type->size)
        return rcc_error(ctx, blame, "tensor '%s' holds %s, which is not supported", name, type->name);
    if (tensor->n_dims > RCC_MAX_RANK)
        return rcc_error(ctx, blame, "tensor '%s' has %zu axes, and the limit is %d", name, tensor->n_dims,
                         RCC_MAX_RANK);
    *out_stored =
        (struct rcc_stored_tensor){.path = files->path, .key = name, .kind = type->kind, .size = type->size};
    int64_t room = RCC_MAX_ELEMENTS;
    for (size_t i = 0; i < tensor->n_dims; i++) {
        if (tensor->dims[i] < 0 || tensor->dims[i] > room)
            return rcc_error(ctx, blame, "tensor '%s' has a negative size or more than 2^40 elements", name);
        room /= rcc_max(tensor->dims[i], 1);
        out_stored->shape.dims[out_stored->shape.rank++] = tensor->dims[i];
    }
    uint64_t bytes = (uint64_t)(rcc_shape_elements(&out_stored->shape) * type->size);
    struct search s = {ctx, blame, files, name, tensor, bytes};
    if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return locate_external(&s, out_stored);
    return (tensor->has_raw_data ? locate_raw : locate_typed)(&s, out_stored);
}

bool rcc_parse_onnx_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                           struct rcc_extent whole, struct rcc_stored_tensor *out_stored)
{
    const char *fault;
    const Onnx__TensorProto *tensor =
        rcc_onnx_unpack(&ctx->arena, &onnx__tensor_proto__descriptor, whole, &fault);
    if (!tensor)
        return rcc_error(ctx, blame, "'%s' is not an ONNX TensorProto: %s", path, fault);
    bool found =
        rcc_onnx_locate_tensor(ctx, blame, &(struct rcc_onnx_files){.path = path}, path, tensor, out_stored);
    out_stored->key = NULL;
    return found;
}
