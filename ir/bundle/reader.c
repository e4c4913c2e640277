/* The framing and the hashes. What the records say is checked in check.c. */
#include "ir/bundle/reader.h"

#include <inttypes.h>
#include <string.h>

#include "ir/base/hash.h"
#include "ir/base/read_at.h"
#include "ir/bundle/fault.h"

/* In the same way as data is hashed, so that the runtime's library holds one form of XXH3. */
static uint64_t hash_of(const void *bytes, size_t size)
{
    struct rcc_hasher hasher;
    rcc_hasher_start(&hasher);
    rcc_hasher_add(&hasher, bytes, size);
    return rcc_hasher_result(&hasher);
}

static bool read_into(const struct rcc_bundle_file *file, uint64_t offset, size_t size, const uint8_t *out,
                      struct rcc_bundle_fault *fault)
{
    int failure = file->is_loaded ? rcc_read_at(file->descriptor, offset, size, (void *)out) : 0;
    if (failure == RCC_ENDED_EARLY)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_CUT_SHORT, "it shrank while it was being read");
    return !failure || rcc_bundle_refuse_errno(fault, failure);
}

/* Brings bytes of a file into its image. Each is fetched once, before it is checked, so a file that changes
 * meanwhile fails a checksum. */
static bool fetch(const struct rcc_bundle_file *file, uint64_t offset, size_t size,
                  struct rcc_bundle_fault *fault)
{
    return !size || read_into(file, offset, size, file->bytes + offset, fault);
}

static bool header_hash_matches(const struct rcc_file_header *header)
{
    return header->hash == hash_of(header, offsetof(struct rcc_file_header, hash));
}

static bool check_magic(const struct rcc_file_header *header, size_t size, struct rcc_bundle_fault *fault)
{
    if (!memcmp(header->magic, RCC_BUNDLE_MAGIC, size < sizeof header->magic ? size : sizeof header->magic))
        return true;
    struct rcc_file_header mended = *header;
    memcpy(mended.magic, RCC_BUNDLE_MAGIC, sizeof mended.magic);
    if (header_hash_matches(&mended))
        return rcc_bundle_refuse(fault, RCC_BUNDLE_DAMAGED, "its signature has changed");
    return rcc_bundle_refuse(fault, RCC_BUNDLE_NOT_A_BUNDLE, "it does not start with a bundle's signature");
}

static bool read_header(const void *bytes, size_t size, struct rcc_file_header *header,
                        struct rcc_bundle_fault *fault)
{
    if (!size)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_CUT_SHORT, "it is empty");
    memcpy(header, bytes, size < sizeof *header ? size : sizeof *header);
    if (!check_magic(header, size, fault))
        return false;
    if (size < sizeof *header)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_CUT_SHORT, "it ends inside its header");
    /* Before the hash, which a later format may compute in another way. */
    if (header->format > RCC_BUNDLE_FORMAT)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_TOO_NEW,
                                 "it has format version %" PRIu32 ", and this regcc reads up to version %d",
                                 header->format, RCC_BUNDLE_FORMAT);
    if (!header_hash_matches(header))
        return rcc_bundle_refuse(fault, RCC_BUNDLE_DAMAGED, "its header does not match its checksum");
    if (size != header->size)
        return rcc_bundle_refuse(fault, size < header->size ? RCC_BUNDLE_CUT_SHORT : RCC_BUNDLE_DAMAGED,
                                 "it has %zu bytes, but %" PRIu64 " were written", size, header->size);
    if (!header->format || header->reserved)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "its header has an unknown value");
    return true;
}

static bool read_directory(struct rcc_bundle_file *file, const struct rcc_file_header *header,
                           struct rcc_bundle_fault *fault)
{
    uint64_t hash, directory_size = (uint64_t)header->section_count * sizeof(struct rcc_section);
    if (header->size % RCC_TABLE_ALIGNMENT || directory_size + sizeof hash > header->size - sizeof *header)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "its directory does not fit");
    if (!fetch(file, header->size - sizeof hash - directory_size, directory_size + sizeof hash, fault))
        return false;
    const uint8_t *end = file->bytes + header->size - sizeof hash;
    memcpy(&hash, end, sizeof hash);
    file->sections = (const void *)(end - directory_size);
    file->section_count = header->section_count;
    if (hash != hash_of(file->sections, directory_size))
        return rcc_bundle_refuse(fault, RCC_BUNDLE_DAMAGED, "its directory does not match its checksum");
    return true;
}

static bool check_gap(const struct rcc_bundle_file *file, uint64_t from, uint64_t to,
                      struct rcc_bundle_fault *fault)
{
    if (!fetch(file, from, to - from, fault))
        return false;
    for (uint64_t at = from; at < to; at++)
        if (file->bytes[at])
            return rcc_bundle_refuse(fault, RCC_BUNDLE_DAMAGED, "byte %" PRIu64 " should be 0", at);
    return true;
}

/* Every byte between the header and the directory is in one section, or is zero. */
static bool check_placement(const struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    uint64_t at = sizeof(struct rcc_file_header);
    uint64_t end = (uint64_t)((const uint8_t *)file->sections - file->bytes);
    for (size_t i = 0; i < file->section_count; i++) {
        const struct rcc_section *section = &file->sections[i];
        bool is_paged = section->kind == RCC_SECTION_DATA && section->size;
        if (section->offset < at || section->offset > end || section->size > end - section->offset ||
            section->offset % (is_paged ? RCC_DATA_ALIGNMENT : RCC_TABLE_ALIGNMENT))
            return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "section %zu is out of place", i);
        if (!check_gap(file, at, section->offset, fault))
            return false;
        at = section->offset + section->size;
    }
    return check_gap(file, at, end, fault);
}

static bool check_section(const struct rcc_bundle_file *file, const struct rcc_section *section,
                          uint8_t *destination, struct rcc_bundle_fault *fault)
{
    uint8_t passing[RCC_BUNDLE_PIECE_BYTES];
    struct rcc_hasher hasher;
    rcc_hasher_start(&hasher);
    for (uint64_t at = section->offset, end = at + section->size, count; at < end; at += count) {
        count = sizeof passing - at % sizeof passing;
        count = count < end - at ? count : end - at;
        bool stays = !file->is_loaded || section->kind != RCC_SECTION_DATA ||
                     (file->kept_pieces && file->kept_pieces[at / sizeof passing]);
        const uint8_t *piece = stays ? file->bytes + at : passing;
        if (!read_into(file, at, count, piece, fault))
            return false;
        if (destination)
            memcpy(destination + (at - section->offset), piece, count);
        rcc_hasher_add(&hasher, piece, count);
    }
    return rcc_hasher_result(&hasher) == section->hash ||
           rcc_bundle_refuse(fault, RCC_BUNDLE_DAMAGED,
                             "the %" PRIu64 " bytes from offset %" PRIu64 " do not match their checksum",
                             section->size, section->offset);
}

static bool is_known_kind(uint32_t kind)
{
    static const uint32_t kinds[] = {
#define RCC_TABLE(section, type, name, required) section,
#include "ir/bundle/tables.def"
#undef RCC_TABLE
        RCC_SECTION_DATA};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (kinds[i] == kind)
            return true;
    return false;
}

static bool check_sections(const struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct rcc_section *section = &file->sections[i];
        if (section->kind != RCC_SECTION_DATA && !check_section(file, section, NULL, fault))
            return false;
        if (section->flags & RCC_SECTION_REQUIRED && !is_known_kind(section->kind))
            return rcc_bundle_refuse(fault, RCC_BUNDLE_TOO_NEW,
                                     "it needs a section of kind %" PRIu32 ", which this regcc does not know",
                                     section->kind);
    }
    return true;
}

/* After a fault, or for an optional table that is absent, this gives NULL and leaves the count at 0. */
static void *find_table(const struct rcc_bundle_file *file, uint32_t kind, const char *name,
                        size_t record_size, bool required, size_t *out_count, struct rcc_bundle_fault *fault)
{
    const struct rcc_section *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].kind == kind && !matches++)
            found = &file->sections[i];
    if (matches > 1 || (required && !found)) {
        rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "it has %zu tables of %s", matches, name);
        return NULL;
    }
    if (!found)
        return NULL;
    if (found->size % record_size) {
        rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "its table of %s ends inside a record", name);
        return NULL;
    }
    *out_count = found->size / record_size;
    return (void *)(file->bytes + found->offset);
}

static bool find_tables(struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
#define RCC_TABLE(section, type, name, required) \
    file->bundle.name.items =                    \
        find_table(file, section, #name, sizeof(type), required, &file->bundle.name.count, fault);
#include "ir/bundle/tables.def"
#undef RCC_TABLE
    return fault->kind == RCC_BUNDLE_OK;
}

static bool match_data_sections(const struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    const struct rcc_buffer_record *buffers = file->bundle.buffers.items;
    bool has_data[RCC_MAX_BUFFERS] = {0};
    for (size_t i = 0; i < file->section_count; i++) {
        const struct rcc_section *section = &file->sections[i];
        if (section->kind != RCC_SECTION_DATA)
            continue;
        uint32_t buffer = section->buffer;
        if (buffer >= file->bundle.buffers.count || has_data[buffer] ||
            !rcc_buffer_is_stored(buffers[buffer].kind) || section->size != (uint64_t)buffers[buffer].size)
            return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "section %zu fits no buffer", i);
        has_data[buffer] = true;
    }
    for (size_t i = 0; i < file->bundle.buffers.count; i++)
        if (rcc_buffer_is_stored(buffers[i].kind) && !has_data[i])
            return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "buffer %zu has no data", i);
    return true;
}

bool rcc_bundle_read_tables(struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    *fault = (struct rcc_bundle_fault){0};
    struct rcc_file_header header = {0};
    if (!fetch(file, 0, file->size < sizeof header ? file->size : sizeof header, fault) ||
        !read_header(file->bytes, file->size, &header, fault))
        return false;
    if ((uintptr_t)file->bytes % RCC_TABLE_ALIGNMENT) {
        *fault = (struct rcc_bundle_fault){RCC_BUNDLE_MALFORMED,
                                           "the bundle's bytes are not at a multiple of 8 in memory; "
                                           "put them in memory from malloc or mmap"};
        return false;
    }
    file->bundle.target = (enum rcc_target)header.target;
    return read_directory(file, &header, fault) && check_placement(file, fault) &&
           check_sections(file, fault) && find_tables(file, fault) &&
           rcc_bundle_check_records(&file->bundle, fault) && match_data_sections(file, fault);
}

bool rcc_bundle_open(const void *bytes, size_t size, struct rcc_bundle_file *out_file,
                     struct rcc_bundle_fault *fault)
{
    *out_file = (struct rcc_bundle_file){.bytes = bytes, .size = size};
    return rcc_bundle_read_tables(out_file, fault);
}

static const struct rcc_section *data_section(const struct rcc_bundle_file *file, uint32_t buffer)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].kind == RCC_SECTION_DATA && file->sections[i].buffer == buffer)
            return &file->sections[i];
    return NULL;
}

const void *rcc_bundle_data(const struct rcc_bundle_file *file, uint32_t buffer)
{
    const struct rcc_section *section = data_section(file, buffer);
    return section ? file->bytes + section->offset : NULL;
}

bool rcc_bundle_copy_data(const struct rcc_bundle_file *file, uint32_t buffer, void *destination,
                          struct rcc_bundle_fault *fault)
{
    const struct rcc_section *section = data_section(file, buffer);
    return !section || check_section(file, section, destination, fault);
}

bool rcc_bundle_check_all_data(const struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    for (uint32_t buffer = 0; buffer < file->bundle.buffers.count; buffer++)
        if (!rcc_bundle_copy_data(file, buffer, NULL, fault))
            return false;
    return true;
}
