#include "compiler/files/tensor_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/files/onnx_file.h"
#include "compiler/files/text_file.h"
#include "ir/base/numbers.h"

/* With neither table, it is a file of one tensor. */
struct tensor_file {
    bool is_open;
    struct rcc_safetensors *safetensors;
    struct rcc_onnx_weights *model;
    struct rcc_stored_tensor only;
};

static bool report_unknown_format(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                  struct rcc_bytes bytes)
{
    rcc_error(ctx, blame, "'%s' is %s", path, bytes.size ? "neither a .npy nor a safetensors file" : "empty");
    if (rcc_starts_with(bytes, "PK"))
        return rcc_hint(ctx, "it is a zip archive, as .npz and PyTorch files are; unzip a .npz file, or save "
                             "the tensors as safetensors");
    return rcc_hint_unknown_format(ctx, bytes, "write it with numpy.save or safetensors' save_file");
}

static bool open_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct tensor_file *file)
{
    struct rcc_extent whole;
    *file = (struct tensor_file){0};
    path = rcc_format(&ctx->arena, "%s", path);
    if (!rcc_open_file(ctx, blame, path, &whole))
        return false;
    struct rcc_bytes bytes = rcc_read_start(&ctx->arena, whole, RCC_SIGNATURE_BYTES);
    if (rcc_is_npy(bytes))
        return rcc_parse_npy(ctx, blame, path, whole, &file->only);
    if (rcc_path_ends_in(path, ".pb"))
        return rcc_parse_onnx_tensor(ctx, blame, path, whole, &file->only);
    if (rcc_path_ends_in(path, ".onnx")) {
        file->model = rcc_parse_onnx_weights(ctx, blame, path, whole);
        return file->model;
    }
    if (!rcc_is_safetensors(bytes))
        return report_unknown_format(ctx, blame, path, bytes);
    file->safetensors = rcc_parse_safetensors(ctx, blame, path, whole);
    return file->safetensors;
}

static bool find_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const struct tensor_file *file,
                        const char *key, struct rcc_stored_tensor *out_stored)
{
    if (file->safetensors)
        return rcc_safetensors_find(ctx, blame, file->safetensors, key, out_stored);
    if (file->model)
        return rcc_onnx_find_weight(ctx, blame, file->model, key, out_stored);
    *out_stored = file->only;
    if (!key)
        return true;
    rcc_error(ctx, blame, "'%s' is a %s file, which holds one tensor and no keys", file->only.path,
              rcc_path_ends_in(file->only.path, ".pb") ? ".pb" : ".npy");
    return rcc_hint(ctx, "leave out the key '%s'", key);
}

static bool is_first_time(struct rcc_ctx *ctx, struct rcc_map *seen, const char *path)
{
    size_t before = seen->count;
    rcc_map_put(&ctx->arena, seen, path, strlen(path), seen);
    return seen->count > before;
}

static void list_path(struct rcc_ctx *ctx, struct rcc_tensor_files *files, const char *path)
{
    if (is_first_time(ctx, &files->listed, path))
        RCC_PUSH(&ctx->arena, &files->paths, path);
}

static const struct tensor_file *open_once(struct rcc_ctx *ctx, struct rcc_tensor_files *files,
                                           struct rcc_loc blame, const char *path)
{
    struct tensor_file *file = rcc_map_get(&files->by_path, path, strlen(path));
    if (!file) {
        file = RCC_NEW(&ctx->arena, struct tensor_file);
        rcc_map_put(&ctx->arena, &files->by_path, path, strlen(path), file);
        file->is_open = open_file(ctx, blame, path, file);
        list_path(ctx, files, path);
    }
    return file->is_open ? file : NULL;
}

static const char *checkpoint_in_folder(struct rcc_ctx *ctx, struct rcc_tensor_files *files,
                                        struct rcc_loc blame, const char *folder)
{
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json"};
    for (size_t i = 0; i < RCC_COUNT(names); i++) {
        const char *path = rcc_format(&ctx->arena, "%s/%s", folder, names[i]);
        if (!access(path, F_OK))
            return path;
    }
    if (!is_first_time(ctx, &files->tried, folder))
        return NULL;
    rcc_error(ctx, blame, "the folder '%s' has neither %s nor %s", folder, names[0], names[1]);
    rcc_hint(ctx, "name the file itself, or save the checkpoint as safetensors");
    return NULL;
}

/* The object that maps each key to the name of its shard. */
static const json_t *open_index(struct rcc_ctx *ctx, struct rcc_tensor_files *files, struct rcc_loc blame,
                                const char *path)
{
    struct rcc_extent whole;
    if (!is_first_time(ctx, &files->tried, path) || !rcc_open_file(ctx, blame, path, &whole))
        return rcc_map_get(&files->indexes, path, strlen(path));
    json_error_t error;
    json_t *index = rcc_load_json(&ctx->arena, rcc_read_start(&ctx->arena, whole, whole.size), &error);
    json_t *shards = json_object_get(index, "weight_map");
    if (!json_is_object(shards)) {
        rcc_error(ctx, blame, "'%s' is not an index of shards: %s", path,
                  index ? "it has no \"weight_map\"" : error.text);
        rcc_hint(ctx, "name the checkpoint's folder, or its model.safetensors.index.json");
        return NULL;
    }
    rcc_map_put(&ctx->arena, &files->indexes, path, strlen(path), shards);
    list_path(ctx, files, path);
    return shards;
}

/* The file that holds `key`, where `path` may be a folder or an index. NULL after reporting. */
static const char *find_shard(struct rcc_ctx *ctx, struct rcc_tensor_files *files, struct rcc_loc blame,
                              const char *path, const char *key)
{
    struct stat status;
    if (key && !stat(path, &status) && S_ISDIR(status.st_mode))
        path = checkpoint_in_folder(ctx, files, blame, path);
    if (!path || !key || !rcc_path_ends_in(path, ".json"))
        return path;
    const json_t *shards = open_index(ctx, files, blame, path);
    const char *shard = json_string_value(json_object_get(shards, key));
    if (shards && !shard) {
        rcc_error(ctx, blame, "'%s' names no shard for the tensor '%s'", path, key);
        rcc_hint(ctx, "its \"weight_map\" lists the keys");
    }
    return shard ? rcc_path_beside(&ctx->arena, path, rcc_format(&ctx->arena, "%s", shard)) : NULL;
}

static bool matches_declaration(struct rcc_ctx *ctx, struct rcc_loc blame, const char *name,
                                const struct rcc_stored_tensor *stored, enum rcc_dtype dtype,
                                const struct rcc_shape *shape)
{
    bool same_shape = rcc_shape_equal(&stored->shape, shape);
    if (same_shape && rcc_stored_is_float(stored) == rcc_dtypes[dtype].is_float)
        return true;
    rcc_error(ctx, blame, "weight '%s' is declared %s, but '%s' holds %s", name,
              rcc_type_text(dtype, shape).text, stored->path, rcc_stored_text(&ctx->arena, stored));
    if (same_shape)
        return rcc_hint(ctx, "declare it with %s type, then convert it with %s(%s, ..) or cast(%s, to=%s)",
                        rcc_stored_is_float(stored) ? "a float" : "an integer",
                        rcc_stored_is_float(stored) ? "quantize" : "dequantize", name, name,
                        rcc_dtypes[dtype].name);
    struct rcc_shape swapped = {2, {shape->dims[1], shape->dims[0]}};
    if (shape->rank == 2 && rcc_shape_equal(&stored->shape, &swapped))
        return rcc_hint(ctx, "declare it with the stored shape and use transpose(%s)", name);
    return rcc_hint(ctx, "declare it with the stored shape");
}

/* Converting reads every element and may copy it, so a weight that a loop names again is not converted again.
 */
static struct rcc_constant *convert_once(struct rcc_ctx *ctx, struct rcc_tensor_files *files,
                                         struct rcc_loc blame, const char *name,
                                         const struct rcc_stored_tensor *stored, enum rcc_dtype dtype)
{
    const char *origin = rcc_format(&ctx->arena, "%d %zu %s%s", dtype, strlen(stored->path), stored->path,
                                    stored->key ? stored->key : "");
    struct rcc_constant *constant = rcc_map_get(&files->constants, origin, strlen(origin));
    if (constant)
        return constant;
    const char *subject = rcc_format(&ctx->arena, "weight '%s'", name);
    constant = rcc_stored_to_constant(ctx, blame, subject, stored, dtype);
    if (!constant)
        return NULL;
    rcc_warn_if_all_vanish(ctx, blame, subject, stored, dtype);
    constant->path = stored->path;
    constant->key = stored->key;
    rcc_map_put(&ctx->arena, &files->constants, origin, strlen(origin), constant);
    return constant;
}

struct rcc_constant *rcc_load_weight(struct rcc_ctx *ctx, struct rcc_tensor_files *files,
                                     struct rcc_loc blame, const char *name, const char *path,
                                     const char *key, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    path = find_shard(ctx, files, blame, path, key);
    const struct tensor_file *file = path ? open_once(ctx, files, blame, path) : NULL;
    struct rcc_stored_tensor stored;
    if (!file || !find_tensor(ctx, blame, file, key, &stored) ||
        !matches_declaration(ctx, blame, name, &stored, dtype, shape))
        return NULL;
    if (stored.side_path)
        list_path(ctx, files, stored.side_path);
    return convert_once(ctx, files, blame, name, &stored, dtype);
}

bool rcc_open_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, const char *key,
                     struct rcc_stored_tensor *out_stored)
{
    struct tensor_file file;
    if (!open_file(ctx, blame, path, &file))
        return false;
    bool holds_one = file.safetensors ? rcc_safetensors_count(file.safetensors) == 1 : !file.model;
    return find_tensor(ctx, blame, &file, holds_one ? NULL : key, out_stored);
}

bool rcc_read_npy(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_tensor *out_tensor)
{
    struct rcc_stored_tensor stored;
    if (!rcc_open_tensor(ctx, blame, path, NULL, &stored))
        return false;
    struct rcc_constant *values =
        rcc_stored_to_constant(ctx, blame, "reading a tensor", &stored, rcc_stored_nearest_dtype(&stored));
    if (!values)
        return false;
    rcc_constant_hold(&ctx->arena, values);
    *out_tensor = (struct rcc_tensor){values->dtype, values->shape, (void *)values->data};
    return rcc_check_file_unchanged(ctx, stored.elements.file);
}
