/* libFuzzer targets for the file readers. REGCC_FUZZ_TARGET picks one, so that they share one link. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/board.h"
#include "compiler/cli/cases/case_file.h"
#include "compiler/cli/common/regs_file.h"
#include "compiler/files/tensor_file.h"
#include "compiler/front/front.h"
#include "ir/base/hash.h"
#include "ir/base/numbers.h"
#include "ir/bundle/reader.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
bool __wrap_rcc_read_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                          struct rcc_bytes *out_bytes);
bool __wrap_rcc_open_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                          struct rcc_extent *out_whole);

struct target {
    const char *name, *path;
    bool (*read)(struct rcc_ctx *ctx, const char *path);
};

static const struct target *target;
static struct rcc_bytes input;
static FILE *sink;

/* What any other file holds: a safetensors file of one tensor, "w", whose 96 bytes also serve as raw data. */
static const uint8_t side_file[96] =
    "\x4c\0\0\0\0\0\0\0"
    "{\"w\": {\"dtype\": \"F16\", \"shape\": [2, 3], \"data_offsets\": [0, 12]}}           "
    "0123456789ab";

/* No file is opened. The bytes stay where they are, so that ASan sees a read past their end. */
bool __wrap_rcc_read_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                          struct rcc_bytes *out_bytes)
{
    *out_bytes = strcmp(path, target->path) ? (struct rcc_bytes){side_file, sizeof side_file} : input;
    return !strstr(path, "absent") || rcc_error(ctx, blame, "cannot read '%s'", path);
}

bool __wrap_rcc_open_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                          struct rcc_extent *out_whole)
{
    struct rcc_bytes bytes;
    bool ok = __wrap_rcc_read_file(ctx, blame, path, &bytes);
    *out_whole = (struct rcc_extent){.size = bytes.size, .data = bytes.data};
    return ok;
}

static _Noreturn void fail(const struct rcc_ctx *ctx, const char *fault)
{
    rcc_print_diagnostics(ctx, stderr, false);
    fprintf(stderr, "error: %s\n", fault);
    abort();
}

static bool read_graph(struct rcc_ctx *ctx, const char *path)
{
    const struct rcc_graph *graph = rcc_read_graph(ctx, path, NULL, 0);
    if (graph && !rcc_graph_validate(ctx, graph, "reading"))
        fail(ctx, "the input was read as a broken graph");
    return graph;
}

/* The input is an index of shards, or a model whose tensors may lie in a side file. */
static bool read_weight(struct rcc_ctx *ctx, const char *path)
{
    const struct rcc_constant *weight = rcc_load_weight(ctx, &(struct rcc_tensor_files){0}, RCC_NOWHERE, "w",
                                                        path, "w", RCC_F16, &(struct rcc_shape){2, {2, 3}});
    if (weight)
        rcc_constant_read_floats(weight, 0, 1, 6, (float[6]){0});
    return weight;
}

static bool read_case(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_case replay;
    return rcc_read_case(ctx, path, &replay);
}

static bool read_board(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_board board;
    return rcc_board_read(ctx, path, &board);
}

static bool read_tensor(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_tensor tensor;
    if (!rcc_read_npy(ctx, RCC_NOWHERE, path, &tensor))
        return false;
    /* Reads every element that the header promised. */
    rcc_copy(&ctx->arena, tensor.data, (size_t)rcc_shape_elements(&tensor.shape),
             (size_t)rcc_dtypes[tensor.dtype].size);
    return true;
}

static bool read_words(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_word_list words;
    if (!rcc_read_words(ctx, RCC_NOWHERE, path, &words))
        return false;
    rcc_print_words(sink, "", words.items, words.count);
    return true;
}

/* Makes the size and hashes right, or no changed bundle would reach the checks of its records. */
static void reseal(uint8_t *bytes, size_t size)
{
    struct rcc_file_header *header = (void *)bytes;
    if (size < sizeof *header + sizeof(uint64_t) || size % RCC_TABLE_ALIGNMENT)
        return;
    header->size = size;
    header->hash = rcc_hash(header, offsetof(struct rcc_file_header, hash));
    size_t end = size - sizeof(uint64_t), count = header->section_count;
    if (count > (end - sizeof *header) / sizeof(struct rcc_section))
        return;
    struct rcc_section *sections = (struct rcc_section *)(void *)(bytes + end) - count;
    for (size_t i = 0; i < count; i++)
        if (sections[i].offset <= size && sections[i].size <= size - sections[i].offset)
            sections[i].hash = rcc_hash(bytes + sections[i].offset, sections[i].size);
    uint64_t hash = rcc_hash(sections, count * sizeof *sections);
    memcpy(bytes + end, &hash, sizeof hash);
}

static bool open_bundle(struct rcc_ctx *ctx, const char *path, const uint8_t *bytes)
{
    struct rcc_bundle_file file;
    struct rcc_bundle_fault fault;
    return (rcc_bundle_open(bytes, input.size, &file, &fault) && rcc_bundle_check_all_data(&file, &fault)) ||
           rcc_error(ctx, rcc_file_loc(ctx, path), "%s", fault.message);
}

static bool read_bundle(struct rcc_ctx *ctx, const char *path)
{
    if (open_bundle(ctx, path, input.data))
        return true;
    uint8_t *copy = rcc_copy(&ctx->arena, input.data, input.size, 1);
    reseal(copy, input.size);
    return open_bundle(ctx, path, copy);
}

static const struct target targets[] = {
    {"dsl", "input.rcg", read_graph},
    {"json", "input.json", read_graph},
    {"onnx", "input.onnx", read_graph},
    {"npy", "input.npy", read_tensor},
    {"safetensors", "input.safetensors", read_tensor},
    {"bundle", "input.rcb", read_bundle},
    {"regcmd", "input.regs", read_words},
    {"dump", "input.bin", read_words},
    {"pb", "input.pb", read_tensor},
    {"shards", "input.json", read_weight},
    {"onnx-weights", "input.onnx", read_weight},
    {"case", "input.json", read_case},
    {"board", "input.json", read_board},
};

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("REGCC_FUZZ_TARGET");
    for (size_t i = 0; name && i < RCC_COUNT(targets); i++)
        if (!strcmp(name, targets[i].name))
            target = &targets[i];
    if (!target) {
        fputs("error: REGCC_FUZZ_TARGET names no target; use tests/fuzz/run.sh\n", stderr);
        exit(2);
    }
    sink = fopen("/dev/null", "we");
    json_object_seed(1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Static, so that it keeps its value across the jump. */
    static struct rcc_ctx ctx;
    jmp_buf exhausted;
    ctx = (struct rcc_ctx){.arena.on_exhausted = &exhausted};
    input = (struct rcc_bytes){data, size};
    if (!setjmp(exhausted)) {
        if (!target->read(&ctx, target->path) && !ctx.error_count)
            fail(&ctx, "the input was refused without a message");
        rcc_print_diagnostics(&ctx, sink, false);
    }
    rcc_arena_free(&ctx.arena);
    return 0;
}
