/* Every way to cut a small bundle short or to change one of its bytes is refused, with the right cause. */
#include <stdlib.h>
#include <string.h>

#include "ir/base/file.h"
#include "ir/base/hash.h"
#include "ir/bundle/reader.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

struct sample {
    uint8_t *bytes;
    size_t size;
    struct rcc_bundle_file file;
    struct rcc_bundle_fault fault;
};

static enum rcc_bundle_fault_kind load(struct sample *s, const uint8_t *bytes, size_t size)
{
    bool loaded =
        rcc_bundle_open(bytes, size, &s->file, &s->fault) && rcc_bundle_check_all_data(&s->file, &s->fault);
    assert_int_equal(loaded, s->fault.kind == RCC_BUNDLE_OK);
    return s->fault.kind;
}

static int set_up(void **state)
{
    struct rcc_ctx ctx = {0};
    struct rcc_bytes bytes;
    const char *path = shift_bundle_write(&ctx, shift_schedule(&ctx, 0), "shift.rcb", NULL);
    assert_true(rcc_read_file(&ctx, RCC_NOWHERE, path, &bytes));
    struct sample *s = *state = calloc(1, sizeof *s);
    s->size = bytes.size;
    s->bytes = memcpy(malloc(bytes.size), bytes.data, bytes.size);
    rcc_arena_free(&ctx.arena);
    return (int)load(s, s->bytes, s->size);
}

static int tear_down(void **state)
{
    struct sample *s = *state;
    free(s->bytes);
    free(s);
    return 0;
}

static void assert_says(const struct sample *s, const char *cause, const char *way_out)
{
    if (!strstr(s->fault.message, cause) || !strstr(s->fault.message, way_out))
        fail_msg("expected '%s' and '%s' in: %s", cause, way_out, s->fault.message);
}

static struct rcc_section *directory(const struct sample *s)
{
    return (struct rcc_section *)s->file.sections;
}

static void rehash_directory(const struct sample *s)
{
    uint64_t hash = rcc_hash(directory(s), s->file.section_count * sizeof(struct rcc_section));
    memcpy(s->bytes + s->size - sizeof hash, &hash, sizeof hash);
}

static void a_later_format_gives_both_versions(void **state)
{
    struct sample *s = *state;
    ((struct rcc_file_header *)s->bytes)->format = 3;
    assert_int_equal(load(s, s->bytes, s->size), RCC_BUNDLE_TOO_NEW);
    assert_says(s, "format version 3, and this regcc reads up to version 2", "update regcc");
}

/* Each prefix has an allocation of its own size, so that a sanitizer sees a read past it. */
static void every_truncation_is_cut_short(void **state)
{
    struct sample *s = *state;
    for (size_t size = 0; size < s->size; size++) {
        uint8_t *prefix = memcpy(malloc(size ? size : 1), s->bytes, size);
        assert_int_equal(load(s, prefix, size), RCC_BUNDLE_CUT_SHORT);
        assert_says(s, "cut short", "compile it again");
        free(prefix);
    }
}

static void every_changed_byte_is_found(void **state)
{
    struct sample *s = *state;
    for (size_t at = 0; at < s->size; at++) {
        uint8_t flip = (uint8_t)(1U << at % 8);
        s->bytes[at] ^= flip;
        bool reads_as_later = ((struct rcc_file_header *)s->bytes)->format > RCC_BUNDLE_FORMAT;
        if (load(s, s->bytes, s->size) != (reads_as_later ? RCC_BUNDLE_TOO_NEW : RCC_BUNDLE_DAMAGED))
            fail_msg("byte %zu: '%s'", at, s->fault.message);
        assert_says(s, reads_as_later ? "later regcc" : "damaged", "again");
        s->bytes[at] ^= flip;
    }
}

static void a_copy_checks_its_data(void **state)
{
    struct sample *s = *state;
    uint32_t buffer = 0;
    while (s->file.bundle.buffers.items[buffer].kind != RCC_BUFFER_WEIGHTS)
        buffer++;
    size_t size = (size_t)s->file.bundle.buffers.items[buffer].size;
    uint8_t *data = (uint8_t *)rcc_bundle_data(&s->file, buffer), *copy = malloc(size);
    assert_true(rcc_bundle_copy_data(&s->file, buffer, copy, &s->fault));
    assert_memory_equal(copy, data, size);
    data[size - 1] ^= 1;
    assert_false(rcc_bundle_copy_data(&s->file, buffer, copy, &s->fault));
    assert_int_equal(s->fault.kind, RCC_BUNDLE_DAMAGED);
    free(copy);
}

static void other_files_are_told_apart(void **state)
{
    struct sample *s = *state;
    static const _Alignas(8) uint8_t graph[] = "input x: f16[4]\n";
    assert_int_equal(load(s, graph, sizeof graph), RCC_BUNDLE_NOT_A_BUNDLE);
    assert_says(s, "not a regcc bundle", "regcc compile");
    uint8_t *longer = memcpy(calloc(s->size + 8, 1), s->bytes, s->size);
    assert_int_equal(load(s, longer, s->size + 8), RCC_BUNDLE_DAMAGED);
    free(longer);
}

static void an_unknown_section_matters_only_if_required(void **state)
{
    struct sample *s = *state;
    struct rcc_section *note = directory(s);
    while (note->flags & RCC_SECTION_REQUIRED)
        note++;
    note->kind = 999;
    rehash_directory(s);
    assert_int_equal(load(s, s->bytes, s->size), RCC_BUNDLE_OK);
    note->flags = RCC_SECTION_REQUIRED;
    rehash_directory(s);
    assert_int_equal(load(s, s->bytes, s->size), RCC_BUNDLE_TOO_NEW);
    assert_says(s, "kind 999", "update regcc");
}

/* As a faulty writer would leave it: with good checksums. */
static void assert_malformed(struct sample *s, uint32_t *field, uint32_t value, const char *cause)
{
    uint32_t values[] = {value, *field};
    for (int pass = 0; pass < 2; pass++) {
        *field = values[pass];
        for (size_t i = 0; i < s->file.section_count; i++)
            directory(s)[i].hash = rcc_hash(s->bytes + directory(s)[i].offset, directory(s)[i].size);
        rehash_directory(s);
        assert_int_equal(load(s, s->bytes, s->size), pass ? RCC_BUNDLE_OK : RCC_BUNDLE_MALFORMED);
        if (!pass)
            assert_says(s, cause, "report this");
    }
}

static void records_stay_inside_their_tables_and_buffers(void **state)
{
    struct sample *s = *state;
    struct rcc_bundle b = s->file.bundle;
    assert_malformed(s, &b.buffers.items[0].kind, RCC_BUFFER_KIND_COUNT, "buffer 0");
    assert_malformed(s, &b.entries.items[1].name, (uint32_t)b.strings.count, "entry point 1");
    assert_malformed(s, &b.tensors.items[0].rank, RCC_MAX_RANK + 1, "tensor 0");
    assert_malformed(s, &b.stages.items[0].jobs.count, UINT32_MAX, "stage 0");
    assert_malformed(s, &b.jobs.items[0].core, RCC_CORES, "job 0");
    assert_malformed(s, &b.tasks.items[0].body.first, UINT32_MAX, "task 0");
    assert_malformed(s, &b.relocations.items[0].extent, UINT32_MAX, "leaves its buffer");
    assert_malformed(s, &b.relocations.items[0].offset, 8, "not aligned");
    assert_malformed(s, &b.steps.items[0].rank, 0, "host step 0");
}

int main(void)
{
#define SAMPLE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(a_later_format_gives_both_versions),
        SAMPLE_TEST(every_truncation_is_cut_short),
        SAMPLE_TEST(every_changed_byte_is_found),
        SAMPLE_TEST(a_copy_checks_its_data),
        SAMPLE_TEST(other_files_are_told_apart),
        SAMPLE_TEST(an_unknown_section_matters_only_if_required),
        SAMPLE_TEST(records_stay_inside_their_tables_and_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
