#include <inttypes.h>
#include <stdlib.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/regs_file.h"
#include "compiler/cli/inspect/bundle_file.h"
#include "ir/hw/regs.h"

static const char help[] =
    "Usage: regcc diff A B [OPTION]..\n\n"
    "Compares the tasks of two bundles, .regs files or raw dumps in order, by register field.\n"
    "The order of registers within a task, no-ops and links between tasks are not compared,\n"
    "nor are a bundle's weights, jobs and host steps. The exit status is 1 if the tasks differ.\n\n"
    "  --ignore-addresses  leave out the data addresses, as between a bundle and a dump\n";

enum { ABSOLUTE = -1 };

struct write {
    uint64_t word;
    int64_t buffer; /* that the word's value is an offset in, or ABSOLUTE */
    size_t order;
};

typedef RCC_VEC(struct write) task;

struct program {
    RCC_VEC(task) tasks;
    bool ignores_addresses;
};

static uint32_t destination(const struct write *write)
{
    return (uint32_t)rcc_word_target(write->word) << 16 | rcc_word_offset(write->word);
}

static int by_destination(const void *left, const void *right)
{
    const struct write *a = left, *b = right;
    if (destination(a) != destination(b))
        return destination(a) < destination(b) ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static bool is_compared(const struct program *program, uint64_t word)
{
    enum rcc_reg reg = rcc_word_reg(word);
    if (reg == RCC_REG_COUNT)
        return word != RCC_WORD_NOP && word != RCC_WORD_NO_BLOCK && word != RCC_WORD_SYNC;
    return rcc_regs[reg].block != RCC_BLOCK_PC && !(program->ignores_addresses && rcc_reg_is_address(reg));
}

static task writes_of(struct rcc_arena *arena, const uint64_t *words, size_t count)
{
    task writes = {0};
    for (size_t i = 0; i < count; i++)
        RCC_PUSH(arena, &writes, ((struct write){words[i], ABSOLUTE, i}));
    return writes;
}

static void add_task(struct rcc_arena *arena, struct program *program, task writes)
{
    size_t kept = 0;
    for (size_t i = 0; i < writes.count; i++)
        if (is_compared(program, writes.items[i].word))
            writes.items[kept++] = writes.items[i];
    writes.count = kept;
    if (!kept)
        return;
    qsort(writes.items, kept, sizeof *writes.items, by_destination);
    RCC_PUSH(arena, &program->tasks, writes);
}

static void add_bundle(struct rcc_arena *arena, struct program *program, const struct rcc_bundle *bundle)
{
    for (size_t t = 0; t < bundle->tasks.count; t++) {
        const struct rcc_task_record *record = &bundle->tasks.items[t];
        task writes = writes_of(arena, bundle->words.items + record->body.first, record->body.count);
        for (uint32_t i = 0; i < record->relocations.count; i++) {
            const struct rcc_relocation *relocation =
                &bundle->relocations.items[record->relocations.first + i];
            writes.items[relocation->word].word |= (uint64_t)relocation->offset << 16;
            writes.items[relocation->word].buffer = relocation->buffer;
        }
        RCC_PUSH(arena, &writes,
                 ((struct write){rcc_word(ENABLE_OPERATION_ENABLE, record->enable), ABSOLUTE, writes.count}));
        add_task(arena, program, writes);
    }
}

static bool read_program(struct rcc_ctx *ctx, const char *path, struct program *program)
{
    if (rcc_cli_is_bundle(path)) {
        const struct rcc_bundle_file *file = rcc_cli_open_bundle(ctx, path);
        if (file)
            add_bundle(&ctx->arena, program, &file->bundle);
        return file != NULL;
    }
    struct rcc_word_list words;
    if (!rcc_read_words(ctx, RCC_NOWHERE, path, &words))
        return false;
    for (size_t first = 0, end = 1; end <= words.count; end++) {
        if (end == words.count || rcc_word_reg(words.items[end - 1]) == ENABLE_OPERATION_ENABLE) {
            add_task(&ctx->arena, program, writes_of(&ctx->arena, words.items + first, end - first));
            first = end;
        }
    }
    return true;
}

static void print_value(const struct write *write)
{
    if (!write)
        fputs("not written", stdout);
    else if (write->buffer != ABSOLUTE)
        printf("buffer%" PRId64 "+%" PRIu32, write->buffer, rcc_word_value(write->word));
    else
        printf("0x%08" PRIx32, rcc_word_value(write->word));
}

static void print_fields(enum rcc_reg reg, uint32_t a, uint32_t b)
{
    uint32_t reserved = UINT32_MAX;
    for (int field = 0; field < RCC_FIELD_COUNT; field++) {
        if (rcc_fields[field].reg != reg)
            continue;
        reserved &= ~rcc_field_mask(field);
        if ((a ^ b) & rcc_field_mask(field))
            printf("  %s %" PRId64 " -> %" PRId64, rcc_field_name(field), rcc_field_get(field, a),
                   rcc_field_get(field, b));
    }
    if ((a ^ b) & reserved)
        printf("  reserved 0x%" PRIx32 " -> 0x%" PRIx32, a & reserved, b & reserved);
}

/* One of the two may be NULL. */
static void print_difference(size_t index, const struct write *a, const struct write *b)
{
    const struct write *either = a ? a : b;
    enum rcc_reg reg = rcc_word_reg(either->word);
    if (reg == RCC_REG_COUNT)
        printf("task %zu: unknown register %08" PRIx32, index, destination(either));
    else
        printf("task %zu: %s", index, rcc_reg_name(reg));
    if (a && b && reg != RCC_REG_COUNT && !rcc_reg_is_address(reg)) {
        print_fields(reg, rcc_word_value(a->word), rcc_word_value(b->word));
    } else {
        fputs("  ", stdout);
        print_value(a);
        fputs(" -> ", stdout);
        print_value(b);
    }
    putchar('\n');
}

/* Writes to one register, such as a table's entries, are paired in their order. */
static bool tasks_differ(size_t index, const task *first, const task *second)
{
    bool differ = false;
    for (size_t i = 0, j = 0; i < first->count || j < second->count;) {
        uint64_t next_first = i < first->count ? destination(&first->items[i]) : UINT64_MAX;
        uint64_t next_second = j < second->count ? destination(&second->items[j]) : UINT64_MAX;
        const struct write *a = next_first <= next_second ? &first->items[i++] : NULL;
        const struct write *b = next_second <= next_first ? &second->items[j++] : NULL;
        if (!a || !b || a->word != b->word || a->buffer != b->buffer) {
            print_difference(index, a, b);
            differ = true;
        }
    }
    return differ;
}

int rcc_cli_diff(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {
        {"ignore-addresses", no_argument, NULL, 'a'}, {"help", no_argument, NULL, 'h'}, {0}};
    struct program a = {0}, b = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'a')
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
        a.ignores_addresses = b.ignores_addresses = true;
    }
    if (argc - optind != 2)
        return rcc_cli_usage_error(ctx, argv[0], "diff takes two files, not %d", argc - optind);
    if (!read_program(ctx, argv[optind], &a) || !read_program(ctx, argv[optind + 1], &b))
        return RCC_EXIT_FAILED;
    bool differ = a.tasks.count != b.tasks.count;
    for (size_t i = 0; i < a.tasks.count && i < b.tasks.count; i++)
        differ |= tasks_differ(i, &a.tasks.items[i], &b.tasks.items[i]);
    if (a.tasks.count != b.tasks.count)
        printf("tasks: %zu -> %zu\n", a.tasks.count, b.tasks.count);
    return differ ? RCC_EXIT_FAILED : RCC_EXIT_OK;
}
