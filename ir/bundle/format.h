/* The framing of a bundle file (docs/bundle.md): a header, the sections with zeros between them, the
 * directory, and the directory's hash. The directory is last so that a writer never seeks. */
#pragma once

#include "ir/bundle/records.h"

#define RCC_BUNDLE_MAGIC "\x89RCB\r\n\x1a\n"

enum {
    RCC_BUNDLE_FORMAT = 2, /* each format only adds to the one before, so one reader serves all */
    RCC_TABLE_ALIGNMENT = 8,
    RCC_DATA_ALIGNMENT = 4096,
    RCC_MAX_BUFFERS = 1024,
};

/* `magic` and `format` keep their places in every later format. */
struct rcc_file_header {
    char magic[8];
    uint32_t format, target;
    uint64_t size; /* of the whole file */
    uint32_t section_count, reserved;
    uint64_t hash; /* of the fields above */
};

/* The bytes of one WEIGHTS or TABLES buffer. The other kinds are in tables.def. */
enum { RCC_SECTION_DATA = 32 };

enum { RCC_SECTION_REQUIRED = 1 };

/* The directory lists sections by rising offset. */
struct rcc_section {
    uint32_t kind, flags;
    uint32_t buffer, reserved; /* `buffer` is 0 except in a data section */
    uint64_t offset, size, hash;
};

static inline bool rcc_buffer_is_stored(enum rcc_buffer_kind kind)
{
    return kind == RCC_BUFFER_WEIGHTS || kind == RCC_BUFFER_TABLES;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are read and written in place");

#define RCC_STORED_SIZE(name, size) _Static_assert(sizeof(struct name) == (size), "this size is format 1's")
RCC_STORED_SIZE(rcc_file_header, 40);
RCC_STORED_SIZE(rcc_section, 40);
RCC_STORED_SIZE(rcc_buffer_record, 16);
RCC_STORED_SIZE(rcc_entry_record, 32);
RCC_STORED_SIZE(rcc_tensor_record, 88);
RCC_STORED_SIZE(rcc_stage_record, 24);
RCC_STORED_SIZE(rcc_transfer, 48);
RCC_STORED_SIZE(rcc_job_record, 16);
RCC_STORED_SIZE(rcc_task_record, 24);
RCC_STORED_SIZE(rcc_relocation, 16);
RCC_STORED_SIZE(rcc_step_record, 112);
RCC_STORED_SIZE(rcc_region, 40);
RCC_STORED_SIZE(rcc_operand, 256);
RCC_STORED_SIZE(rcc_instruction, 24);
RCC_STORED_SIZE(rcc_bucket_record, 72);
RCC_STORED_SIZE(rcc_task_note, 72);
RCC_STORED_SIZE(rcc_step_note, 16);
RCC_STORED_SIZE(rcc_stage_note, 24);
RCC_STORED_SIZE(rcc_entry_note, 56);
RCC_STORED_SIZE(rcc_node_note, 96);
#undef RCC_STORED_SIZE
