/* Writes a bundle file from front to back (ir/bundle/format.h). */
#include "compiler/emit/emit.h"

#include <string.h>
#include <sys/stat.h>

#include "compiler/emit/data_section.h"
#include "ir/base/hash.h"
#include "ir/base/numbers.h"
#include "ir/bundle/format.h"

struct layout {
    RCC_VEC(struct rcc_section) sections;
    RCC_VEC(const void *) contents; /* of each section; NULL for data */
    uint64_t end;                   /* of the last section */
};

static uint64_t align(uint64_t offset, int alignment)
{
    return (uint64_t)rcc_round_up((int64_t)offset, alignment);
}

static void place(struct rcc_arena *arena, struct layout *layout, struct rcc_section section,
                  const void *contents)
{
    bool is_paged = section.kind == RCC_SECTION_DATA && section.size;
    section.offset = align(layout->end, is_paged ? RCC_DATA_ALIGNMENT : RCC_TABLE_ALIGNMENT);
    layout->end = section.offset + section.size;
    RCC_PUSH(arena, &layout->sections, section);
    RCC_PUSH(arena, &layout->contents, contents);
}

static void place_table(struct rcc_arena *arena, struct layout *layout, uint32_t kind, bool required,
                        const void *records, size_t size)
{
    struct rcc_section section = {.kind = kind, .flags = required ? RCC_SECTION_REQUIRED : 0, .size = size};
    place(arena, layout, section, size ? records : "");
}

static struct layout lay_out(struct rcc_arena *arena, const struct rcc_bundle *bundle)
{
    struct layout layout = {.end = sizeof(struct rcc_file_header)};
#define RCC_TABLE(section, type, name, required) \
    place_table(arena, &layout, section, required, bundle->name.items, bundle->name.count * sizeof(type));
#include "ir/bundle/tables.def"
#undef RCC_TABLE
    for (uint32_t i = 0; i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        struct rcc_section section = {.kind = RCC_SECTION_DATA,
                                      .flags = RCC_SECTION_REQUIRED,
                                      .buffer = i,
                                      .size = (uint64_t)buffer->size};
        if (rcc_buffer_is_stored(buffer->kind))
            place(arena, &layout, section, NULL);
    }
    return layout;
}

static void write_header(const struct layout *layout, enum rcc_target target, FILE *stream)
{
    struct rcc_file_header header = {
        .format = RCC_BUNDLE_FORMAT,
        .target = target,
        .size = align(layout->end, RCC_TABLE_ALIGNMENT) +
                layout->sections.count * sizeof(struct rcc_section) + sizeof(uint64_t),
        .section_count = (uint32_t)layout->sections.count,
    };
    memcpy(header.magic, RCC_BUNDLE_MAGIC, sizeof header.magic);
    header.hash = rcc_hash(&header, offsetof(struct rcc_file_header, hash));
    fwrite(&header, sizeof header, 1, stream);
}

static void write_zeros(uint64_t count, FILE *stream)
{
    while (count--)
        putc(0, stream);
}

static void write_directory(const struct layout *layout, FILE *stream)
{
    size_t size = layout->sections.count * sizeof(struct rcc_section);
    uint64_t hash = rcc_hash(layout->sections.items, size);
    write_zeros(align(layout->end, RCC_TABLE_ALIGNMENT) - layout->end, stream);
    fwrite(layout->sections.items, 1, size, stream);
    fwrite(&hash, sizeof hash, 1, stream);
}

bool rcc_overwrites_an_input(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *path)
{
    struct stat written, read;
    if (!path || stat(path, &written) != 0)
        return false;
    for (size_t i = 0; i < graph->files.count; i++) {
        if (stat(graph->files.items[i], &read) == 0 && read.st_dev == written.st_dev &&
            read.st_ino == written.st_ino) {
            rcc_error(ctx, RCC_NOWHERE, "'%s' is one of the files that the graph is read from", path);
            rcc_hint(ctx, "write to another file");
            return true;
        }
    }
    return false;
}

bool rcc_write_bundle(struct rcc_ctx *ctx, const struct rcc_bundle *bundle,
                      const struct rcc_schedule *schedule, const char *path)
{
    struct rcc_output *output = rcc_output_open(ctx, path);
    if (!output)
        return false;
    struct layout layout = lay_out(&ctx->arena, bundle);
    write_header(&layout, bundle->target, output->stream);
    uint64_t written = sizeof(struct rcc_file_header);
    for (size_t i = 0; i < layout.sections.count; i++) {
        struct rcc_section *section = &layout.sections.items[i];
        write_zeros(section->offset - written, output->stream);
        written = section->offset + section->size;
        if (section->kind != RCC_SECTION_DATA) {
            section->hash = rcc_hash(layout.contents.items[i], section->size);
            fwrite(layout.contents.items[i], 1, section->size, output->stream);
        } else if (!rcc_write_data_section(ctx, schedule, section->buffer, output, &section->hash)) {
            return false;
        }
    }
    /* Before the directory, so that not even a pipe gets a whole bundle of mixed weights. */
    if (!rcc_check_files_unchanged(ctx))
        return false;
    write_directory(&layout, output->stream);
    return rcc_output_commit(ctx, output);
}
