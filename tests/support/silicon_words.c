#include "tests/support/silicon_words.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/cli/common/regs_file.h"
#include "tests/support/support.h"

static void store_lut_entry(struct test_program *program, uint32_t value)
{
    int64_t table = rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_TABLE_ID, program->lut_access);
    int64_t entry = rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ADDR, program->lut_access++);
    assert_true(entry < RCC_LUT_POINTS);
    program->lut_entries[table][entry] = value;
}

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
    if (reg == DPU_LUT_ACCESS_CFG)
        program->lut_access = rcc_word_value(word);
    if (reg == DPU_LUT_ACCESS_DATA && rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ACCESS_TYPE, program->lut_access))
        store_lut_entry(program, rcc_word_value(word));
    return false;
}

struct test_program test_case_program(struct rcc_ctx *ctx, const char *case_name, int index)
{
    const char *path = rcc_format(&ctx->arena, "%s/%s/%s/regcmd.regs", test_silicon_dir(),
                                  strncmp(case_name, "conv-", 5) ? "cases" : "conv-cases", case_name);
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

void test_emit_at(const struct rcc_task *task, const uint32_t *addresses, struct rcc_task_words *out)
{
    struct rcc_ctx ctx = {0};
    if (!rcc_emit_task(&ctx, task, out))
        fail_msg("%s", ctx.diagnostics.items[0].message);
    for (uint32_t i = 0; i < out->relocation_count; i++) {
        const struct rcc_relocation *relocation = &out->relocations[i];
        out->words[relocation->word] |= (uint64_t)(addresses[relocation->buffer] + relocation->offset) << 16;
    }
    rcc_arena_free(&ctx.arena);
}

static struct test_program emit(const struct rcc_task *task, const uint32_t *addresses)
{
    struct rcc_task_words words;
    test_emit_at(task, addresses, &words);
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
    struct test_program ours = emit(task, addresses);
    for (enum rcc_reg reg = 0; reg < RCC_REG_COUNT; reg++) {
        if (ours.written[reg] != theirs->written[reg])
            differ(comparison, "%s: %s only %s 0x%" PRIx32, label, rcc_reg_name(reg),
                   ours.written[reg] ? "ours" : "theirs", ours.values[reg] | theirs->values[reg]);
        else if (ours.values[reg] != theirs->values[reg])
            compare_fields(comparison, label, reg, ours.values[reg], theirs->values[reg]);
    }
    if (memcmp(ours.lut_entries, theirs->lut_entries, sizeof ours.lut_entries) != 0)
        differ(comparison, "%s: LUT entries differ", label);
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
