#include "ir/bundle/loader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "ir/base/read_at.h"
#include "ir/bundle/fault.h"

bool rcc_bundle_load(const char *path, struct rcc_bundle_file *out_file, struct rcc_bundle_fault *fault)
{
    *out_file = (struct rcc_bundle_file){.is_loaded = true, .descriptor = rcc_open_to_read(path)};
    struct stat facts;
    if (out_file->descriptor < 0 || fstat(out_file->descriptor, &facts))
        return rcc_bundle_refuse_errno(fault, errno);
    if (!S_ISREG(facts.st_mode)) {
        *fault = (struct rcc_bundle_fault){
            RCC_BUNDLE_UNREADABLE, "not a regular file; name the .rcb file that 'regcc compile' wrote"};
        return false;
    }
    /* An empty file has no image, and is left for the reader to refuse. */
    if (facts.st_size) {
        void *image = mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (image == MAP_FAILED)
            return rcc_bundle_refuse_errno(fault, errno);
        /* Huge pages would fill the holes. */
        madvise(image, (size_t)facts.st_size, MADV_NOHUGEPAGE);
        out_file->bytes = image;
        out_file->size = (size_t)facts.st_size;
    }
    return rcc_bundle_read_tables(out_file, fault);
}

static void keep_operands(struct rcc_bundle_file *file, const uint8_t *const *data,
                          const struct rcc_step_record *records, size_t count)
{
    for (size_t s = 0; s < count; s++) {
        struct rcc_host_step step = rcc_bundle_step(&file->bundle, &records[s]);
        for (size_t i = 0; i < step.operand_count; i++) {
            struct rcc_region extent = rcc_operand_extent(&step, &step.operands[i]);
            if (!data[extent.buffer] || !extent.length)
                continue;
            size_t start = (size_t)(data[extent.buffer] - file->bytes + extent.offset);
            size_t first = start / RCC_BUNDLE_PIECE_BYTES;
            size_t last = (start + (size_t)extent.length - 1) / RCC_BUNDLE_PIECE_BYTES;
            memset(file->kept_pieces + first, true, last - first + 1);
        }
    }
}

bool rcc_bundle_keep_host_data(struct rcc_bundle_file *file, struct rcc_bundle_fault *fault)
{
    const struct rcc_bundle *bundle = &file->bundle;
    file->kept_pieces = calloc(file->size / RCC_BUNDLE_PIECE_BYTES + 1, sizeof *file->kept_pieces);
    if (!file->kept_pieces)
        return rcc_bundle_refuse_errno(fault, ENOMEM);
    const uint8_t *data[RCC_MAX_BUFFERS] = {0};
    for (uint32_t buffer = 0; buffer < bundle->buffers.count; buffer++)
        data[buffer] = rcc_bundle_data(file, buffer);
    keep_operands(file, data, bundle->steps.items, bundle->steps.count);
    keep_operands(file, data, bundle->setup_steps.items, bundle->setup_steps.count);
    return true;
}

void rcc_bundle_end_reading(struct rcc_bundle_file *file)
{
    if (file->is_loaded && file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    free(file->kept_pieces);
    file->kept_pieces = NULL;
}

void rcc_bundle_unload(struct rcc_bundle_file *file)
{
    rcc_bundle_end_reading(file);
    if (file->is_loaded && file->size)
        munmap((void *)file->bytes, file->size);
}
