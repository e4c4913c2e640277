#include "tests/support/silicon_words.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "compiler/cli/regs_file.h"
#include "tests/support/support.h"

bool test_program_apply(struct test_program *program, uint64_t word)
{
    if (rcc_word_target(word) == rcc_block_targets[RCC_BLOCK_ENABLE]) {
        program->enable = rcc_word_value(word);
        return true;
    }
    if (word == RCC_WORD_NOP || word == RCC_WORD_NO_BLOCK || word == RCC_WORD_SYNC ||
        rcc_word_target(word) == rcc_block_targets[RCC_BLOCK_PC])
        return false;
    enum rcc_reg reg = rcc_word_reg(word);
    assert_int_not_equal(reg, RCC_REG_COUNT);
    program->values[reg] = rcc_word_value(word);
    program->written[reg] = true;
    return false;
}

struct test_program test_case_program(struct rcc_ctx *ctx, const char *case_name, int index)
{
    const char *path = rcc_format(&ctx->arena, "%s/cases/%s/regcmd.regs", test_silicon_dir(), case_name);
    struct rcc_word_list words;
    assert_true(rcc_read_words(ctx, RCC_NOWHERE, path, &words));
    struct test_program program = {0};
    for (size_t i = 0; i < words.count; i++) {
        if (!test_program_apply(&program, words.items[i]))
            continue;
        if (index-- == 0)
            return program;
        program = (struct test_program){0};
    }
    fail_msg("%s has too few tasks", path);
    return program;
}

static struct test_program emit(struct rcc_ctx *ctx, const char *label, const struct rcc_task *task,
                                const uint32_t *addresses)
{
    struct rcc_task_words words;
    if (!rcc_emit_task(ctx, task, &words))
        fail_msg("%s: %s", label, ctx->diagnostics.items[0].message);
    for (uint32_t i = 0; i < words.relocation_count; i++) {
        const struct rcc_relocation *relocation = &words.relocations[i];
        words.words[relocation->word] |= (uint64_t)(addresses[relocation->buffer] + relocation->offset) << 16;
    }
    struct test_program program = {.enable = words.enable};
    for (uint32_t i = 0; i < words.word_count; i++)
        test_program_apply(&program, words.words[i]);
    return program;
}

RCC_PRINTF(2) static void differ(struct test_comparison *comparison, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *line = rcc_vformat(&comparison->ctx.arena, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < comparison->deliberate_count; i++)
        if (fnmatch(comparison->deliberate[i].pattern, line, 0) == 0) {
            comparison->deliberate[i].uses++;
            return;
        }
    print_error("%s\n", line);
    comparison->unlisted++;
}

static void compare_fields(struct test_comparison *comparison, const char *label, enum rcc_reg reg,
                           uint32_t ours, uint32_t theirs)
{
    for (enum rcc_field field = 0; field < RCC_FIELD_COUNT; field++) {
        if (rcc_fields[field].reg != reg)
            continue;
        if (rcc_field_get(field, ours) != rcc_field_get(field, theirs))
            differ(comparison, "%s: %s.%s %" PRId64 " for %" PRId64, label, rcc_reg_name(reg),
                   rcc_field_name(field), rcc_field_get(field, ours), rcc_field_get(field, theirs));
        ours &= ~rcc_field_mask(field);
        theirs &= ~rcc_field_mask(field);
    }
    if (ours != theirs)
        differ(comparison, "%s: %s.unnamed %" PRIu32 " for %" PRIu32, label, rcc_reg_name(reg), ours, theirs);
}

void test_compare_task(struct test_comparison *comparison, const char *label, const struct rcc_task *task,
                       const uint32_t *addresses, const struct test_program *theirs)
{
    struct test_program ours = emit(&comparison->ctx, label, task, addresses);
    for (enum rcc_reg reg = 0; reg < RCC_REG_COUNT; reg++) {
        if (ours.written[reg] != theirs->written[reg])
            differ(comparison, "%s: %s only %s 0x%" PRIx32, label, rcc_reg_name(reg),
                   ours.written[reg] ? "ours" : "theirs", ours.values[reg] | theirs->values[reg]);
        else if (ours.values[reg] != theirs->values[reg])
            compare_fields(comparison, label, reg, ours.values[reg], theirs->values[reg]);
    }
    if (ours.enable != theirs->enable)
        differ(comparison, "%s: enable 0x%" PRIx32 " for 0x%" PRIx32, label, ours.enable, theirs->enable);
    comparison->compared++;
}

void test_end_comparison(struct test_comparison *comparison, int task_count)
{
    int unused = 0;
    for (size_t i = 0; i < comparison->deliberate_count; i++) {
        const struct test_difference *difference = &comparison->deliberate[i];
        if (!difference->uses) {
            print_error("listed but not found: %s (%s)\n", difference->pattern, difference->reason);
            unused++;
        }
    }
    rcc_arena_free(&comparison->ctx.arena);
    assert_int_equal(comparison->unlisted, 0);
    assert_int_equal(unused, 0);
    assert_int_equal(comparison->compared, task_count);
}
