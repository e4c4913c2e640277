#include "compiler/cli/cases/case_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compiler/cli/common/regs_file.h"
#include "compiler/files/text_file.h"
#include "ir/base/map.h"
#include "ir/hw/regs.h"

enum { RKNPU_PING_PONG = 4, MAX_WORDS = 1 << 17 };

struct reader {
    struct rcc_ctx *ctx;
    const char *path;
    struct rcc_case *result;
    struct rcc_map buffers; /* by name */
};

/* An object, and its JSON path up to a key. */
struct node {
    json_t *json;
    const char *prefix;
};

static struct rcc_loc place(struct reader *reader, struct node node, const char *key)
{
    struct rcc_loc loc = rcc_file_loc(reader->ctx, reader->path);
    loc.where = rcc_format(&reader->ctx->arena, "%s%s", node.prefix, key);
    return loc;
}

static bool has(struct node node, const char *key)
{
    return json_object_get(node.json, key) != NULL;
}

static bool expected(struct reader *reader, struct node node, const char *key, const char *what)
{
    return rcc_error(reader->ctx, place(reader, node, key), "%sexpected %s",
                     has(node, key) ? "" : "missing: ", what);
}

static bool get_string(struct reader *reader, struct node node, const char *key, const char **out_text)
{
    *out_text = json_string_value(json_object_get(node.json, key));
    return *out_text || expected(reader, node, key, "a string");
}

/* A number, or a string such as "0x1000". */
static bool get_integer(struct reader *reader, struct node node, const char *key, int64_t min, int64_t max,
                        int64_t *out_value)
{
    json_t *json = json_object_get(node.json, key);
    const char *text = json_string_value(json);
    bool valid = json_is_integer(json);
    *out_value = json_integer_value(json);
    if (text && !strncasecmp(text, "0x", 2) && isxdigit((unsigned char)text[2])) {
        char *end;
        *out_value = strtoll(text, &end, 16);
        valid = !*end;
    }
    return (valid && *out_value >= min && *out_value <= max) ||
           expected(reader, node, key,
                    rcc_format(&reader->ctx->arena, "an integer from %" PRId64 " to %" PRId64, min, max));
}

static bool get_tolerance(struct reader *reader, struct node node, const char *key, double *out_value)
{
    json_t *json = json_object_get(node.json, key);
    *out_value = json_number_value(json);
    return !json || (json_is_number(json) && *out_value >= 0) ||
           expected(reader, node, key, "a number from 0 up");
}

static bool get_count(struct reader *reader, struct node node, const char *key, size_t *out_count)
{
    *out_count = json_array_size(json_object_get(node.json, key));
    return *out_count || expected(reader, node, key, "a list that is not empty");
}

static struct node item(struct reader *reader, struct node node, const char *key, size_t index)
{
    return (struct node){json_array_get(json_object_get(node.json, key), index),
                         rcc_format(&reader->ctx->arena, "%s%s[%zu].", node.prefix, key, index)};
}

static bool get_file(struct reader *reader, struct node node, const char *key, struct rcc_bytes *out_bytes)
{
    const char *name;
    if (!get_string(reader, node, key, &name))
        return false;
    const char *path = rcc_path_beside(&reader->ctx->arena, reader->path, name);
    if (!rcc_is_regs_path(path))
        return rcc_read_file(reader->ctx, place(reader, node, key), path, out_bytes);
    struct rcc_word_list words;
    if (!rcc_read_words(reader->ctx, place(reader, node, key), path, &words))
        return false;
    *out_bytes = (struct rcc_bytes){(const uint8_t *)words.items, words.count * sizeof *words.items};
    return true;
}

static bool read_buffer(struct reader *reader, struct node node, struct rcc_case_buffer *buffer)
{
    int64_t iova, size;
    if (!get_string(reader, node, "name", &buffer->name) ||
        !get_integer(reader, node, "iova", 0, UINT32_MAX, &iova) ||
        !get_integer(reader, node, "size", 1, (INT64_C(1) << 32) - iova, &size) ||
        (has(node, "file") && !get_file(reader, node, "file", &buffer->contents)))
        return false;
    buffer->iova = (uint32_t)iova;
    buffer->size = (size_t)size;
    if (buffer->contents.size > buffer->size)
        return rcc_error(reader->ctx, place(reader, node, "file"),
                         "its %zu bytes do not fit in a buffer of %zu", buffer->contents.size, buffer->size);
    if (rcc_map_get(&reader->buffers, buffer->name, strlen(buffer->name)))
        return rcc_error(reader->ctx, place(reader, node, "name"), "two buffers are named '%s'",
                         buffer->name);
    rcc_map_put(&reader->ctx->arena, &reader->buffers, buffer->name, strlen(buffer->name), buffer);
    return true;
}

static int by_address(const void *a, const void *b)
{
    uint32_t left = ((const struct rcc_case_buffer *)a)->iova,
             right = ((const struct rcc_case_buffer *)b)->iova;
    return (left > right) - (left < right);
}

static bool check_disjoint(struct reader *reader, struct node root)
{
    size_t count = reader->result->buffer_count;
    struct rcc_case_buffer *sorted =
        rcc_copy(&reader->ctx->arena, reader->result->buffers, count, sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_address);
    for (size_t i = 1; i < count; i++)
        if (sorted[i].iova - sorted[i - 1].iova < sorted[i - 1].size)
            return rcc_error(reader->ctx, place(reader, root, "buffers"), "'%s' and '%s' overlap",
                             sorted[i - 1].name, sorted[i].name);
    return true;
}

static bool read_task(struct reader *reader, struct node node, struct rcc_case_task *task)
{
    bool on_rocket = reader->result->on_rocket;
    int64_t address, words, enable = 0, mask = RCC_INTERRUPT_DPU,
                            uncounted = on_rocket ? 0 : RCC_TRAILER_WORDS;
    if (!get_integer(reader, node, "regcmd_addr", 0, UINT32_MAX, &address) ||
        !get_integer(reader, node, on_rocket ? "regcmd_count" : "regcfg_amount", on_rocket,
                     MAX_WORDS - uncounted, &words) ||
        (!on_rocket && !get_integer(reader, node, "int_mask", 0, UINT32_MAX, &mask)) ||
        (has(node, "enable_mask") && !get_integer(reader, node, "enable_mask", 0, UINT32_MAX, &enable)))
        return false;
    *task = (struct rcc_case_task){(uint32_t)address, (uint32_t)(words + uncounted), (uint32_t)mask,
                                   (uint32_t)enable};
    return true;
}

static bool read_submit(struct reader *reader, struct node node, struct rcc_case_submit *submit)
{
    int64_t flags = 0, core_mask = 1;
    submit->stage = -1;
    if ((!reader->result->on_rocket && !get_integer(reader, node, "flags", 0, UINT32_MAX, &flags)) ||
        (has(node, "core_mask") && !get_integer(reader, node, "core_mask", 0, UINT32_MAX, &core_mask)) ||
        (has(node, "stage") && !get_integer(reader, node, "stage", 0, INT32_MAX, &submit->stage)) ||
        !get_count(reader, node, "tasks", &submit->task_count))
        return false;
    if (core_mask != 1 && core_mask != 2 && core_mask != 4)
        return expected(reader, node, "core_mask", "one core: 1, 2 or 4");
    submit->core = (int)core_mask / 2;
    submit->ping_pong = reader->result->on_rocket || flags & RKNPU_PING_PONG;
    submit->tasks = RCC_NEW_ARRAY(&reader->ctx->arena, struct rcc_case_task, submit->task_count);
    for (size_t i = 0; i < submit->task_count; i++)
        if (!read_task(reader, item(reader, node, "tasks", i), &submit->tasks[i]))
            return false;
    return true;
}

static bool read_dtype(struct reader *reader, struct node node, struct rcc_case_expect *expect)
{
    const char *name;
    if (!get_string(reader, node, "dtype", &name))
        return false;
    if (rcc_dtype_from_name(name, &expect->dtype) && expect->dtype != RCC_I4 && expect->dtype != RCC_I64 &&
        expect->dtype != RCC_BOOL)
        return true;
    return expected(reader, node, "dtype", "one of i8, u8, i16, i32, f16, bf16 and f32");
}

static bool read_expect(struct reader *reader, struct node node, struct rcc_case_expect *expect)
{
    const char *name;
    if (!get_string(reader, node, "buffer", &name))
        return false;
    const struct rcc_case_buffer *buffer = rcc_map_get(&reader->buffers, name, strlen(name));
    if (!buffer)
        return rcc_error(reader->ctx, place(reader, node, "buffer"), "no buffer is named '%s'", name);
    int64_t offset = 0;
    struct rcc_bytes values, mask = {0};
    if ((has(node, "offset") && !get_integer(reader, node, "offset", 0, (int64_t)buffer->size, &offset)) ||
        !read_dtype(reader, node, expect) || !get_file(reader, node, "file", &values) ||
        (has(node, "mask") && !get_file(reader, node, "mask", &mask)) ||
        !get_tolerance(reader, node, "atol", &expect->atol) ||
        !get_tolerance(reader, node, "rtol", &expect->rtol))
        return false;
    size_t size = (size_t)rcc_dtypes[expect->dtype].size;
    expect->buffer = (size_t)(buffer - reader->result->buffers);
    expect->offset = (size_t)offset;
    expect->count = values.size / size;
    expect->values = values.data;
    expect->mask = mask.data;
    if (!values.size || values.size % size || values.size > buffer->size - expect->offset)
        return rcc_error(
            reader->ctx, place(reader, node, "file"),
            "expected %zu-byte elements within the %zu bytes left in '%s', but this has %zu bytes", size,
            buffer->size - expect->offset, name, values.size);
    if (has(node, "mask") && mask.size != expect->count)
        return rcc_error(reader->ctx, place(reader, node, "mask"), "it has %zu bytes for %zu elements",
                         mask.size, expect->count);
    return true;
}

static bool read_root(struct reader *reader, struct node root)
{
    struct rcc_case *result = reader->result;
    struct rcc_arena *arena = &reader->ctx->arena;
    const char *driver;
    if (json_integer_value(json_object_get(root.json, "format")) != 1)
        return expected(reader, root, "format", "1, the only format of replay case that this version reads");
    if (has(root, "nodes") && !has(root, "submits")) {
        rcc_error(reader->ctx, rcc_file_loc(reader->ctx, reader->path), "this is a graph, not a replay case");
        return rcc_hint(reader->ctx,
                        "'regcc compile' makes a bundle of it, and 'regcc run --record' makes cases");
    }
    if (!get_string(reader, root, "driver", &driver) ||
        !get_count(reader, root, "buffers", &result->buffer_count) ||
        !get_count(reader, root, "submits", &result->submit_count) ||
        !get_count(reader, root, "expect", &result->expect_count))
        return false;
    result->on_rocket = !strcasecmp(driver, "rocket");
    if (!result->on_rocket && strcasecmp(driver, "rknpu") != 0)
        return expected(reader, root, "driver", "rknpu or rocket");
    result->buffers = RCC_NEW_ARRAY(arena, struct rcc_case_buffer, result->buffer_count);
    result->submits = RCC_NEW_ARRAY(arena, struct rcc_case_submit, result->submit_count);
    result->expects = RCC_NEW_ARRAY(arena, struct rcc_case_expect, result->expect_count);
    bool good = true;
    for (size_t i = 0; good && i < result->buffer_count; i++)
        good = read_buffer(reader, item(reader, root, "buffers", i), &result->buffers[i]);
    for (size_t i = 0; good && i < result->submit_count; i++)
        good = read_submit(reader, item(reader, root, "submits", i), &result->submits[i]);
    for (size_t i = 0; good && i < result->expect_count; i++)
        good = read_expect(reader, item(reader, root, "expect", i), &result->expects[i]);
    return good && check_disjoint(reader, root);
}

bool rcc_read_case(struct rcc_ctx *ctx, const char *path, struct rcc_case *out_case)
{
    struct rcc_bytes bytes;
    if (!rcc_read_file(ctx, RCC_NOWHERE, path, &bytes))
        return false;
    json_error_t error;
    json_t *json = rcc_load_json(&ctx->arena, bytes, &error);
    if (!json)
        return rcc_error(ctx, rcc_file_loc(ctx, path), "not JSON in UTF-8: line %d, column %d: %s",
                         error.line, error.column, error.text);
    *out_case = (struct rcc_case){0};
    struct reader reader = {.ctx = ctx, .path = path, .result = out_case};
    return read_root(&reader, (struct node){json, ""});
}
