/* The checked reader of bundle files. It allocates nothing: every table points into the caller's bytes. */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/bundle/format.h"

enum rcc_bundle_fault_kind {
    RCC_BUNDLE_OK,
    RCC_BUNDLE_NOT_A_BUNDLE,
    RCC_BUNDLE_TOO_NEW,   /* a later format, or a required section that this reader does not know */
    RCC_BUNDLE_CUT_SHORT, /* it has fewer bytes than were written */
    RCC_BUNDLE_DAMAGED,   /* its bytes are not those that were written */
    RCC_BUNDLE_MALFORMED, /* it is as it was written, but breaks a rule of the format */
    RCC_BUNDLE_UNREADABLE,
    RCC_BUNDLE_NO_MEMORY,
};

/* The message gives the cause and a way out. It reads well after "FILE: ". */
struct rcc_bundle_fault {
    enum rcc_bundle_fault_kind kind;
    char message[256];
};

struct rcc_bundle_file {
    struct rcc_bundle bundle;
    const uint8_t *bytes;
    size_t size;
    const struct rcc_section *sections;
    size_t section_count;

    bool is_loaded; /* from a file, whose bytes are read as they are needed (loader.h) */
    int descriptor;
    bool *kept_pieces; /* of the file: whether data that passes through the piece stays in `bytes` */
};

/* Small enough that a hash reads what a copy has just brought into the first-level cache. */
enum { RCC_BUNDLE_PIECE_BYTES = 16384 };

/* Checks the framing, every hash but those of the data sections, and every record. `bytes` must be aligned to
 * 8 and outlive `out_file`. Before a buffer's data is used, pass it through one of the next two. */
bool rcc_bundle_open(const void *bytes, size_t size, struct rcc_bundle_file *out_file,
                     struct rcc_bundle_fault *fault);

/* The same for a `file` whose bytes and size are set. */
bool rcc_bundle_read_tables(struct rcc_bundle_file *file, struct rcc_bundle_fault *fault);

/* Copies a WEIGHTS or TABLES buffer and checks its hash in the same pass over memory. It never reads
 * `destination`, which may be uncached. With NULL it only checks. */
bool rcc_bundle_copy_data(const struct rcc_bundle_file *file, uint32_t buffer, void *destination,
                          struct rcc_bundle_fault *fault);
bool rcc_bundle_check_all_data(const struct rcc_bundle_file *file, struct rcc_bundle_fault *fault);

/* The bytes of a WEIGHTS or TABLES buffer within the file; NULL for another kind. */
const void *rcc_bundle_data(const struct rcc_bundle_file *file, uint32_t buffer);

/* The part of rcc_bundle_open that checks records, for a bundle made in memory. */
bool rcc_bundle_check_records(const struct rcc_bundle *bundle, struct rcc_bundle_fault *fault);
