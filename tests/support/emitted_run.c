#include "tests/support/emitted_run.h"

#include <string.h>

#include "tests/support/random_sizes.h"
#include "tests/support/silicon_words.h"

void rig_run_emitted(struct rig *rig, const struct rcc_task *task)
{
    static const uint32_t addresses[] = {
        [TEST_A] = RIG_A, [TEST_W] = RIG_W, [TEST_C] = RIG_C, [TEST_X] = RIG_X, [TEST_COLUMNS] = RIG_X};
    struct rcc_task_words body;
    test_emit_at(task, addresses, &body);
    uint64_t *words = rig_at(rig, RIG_COMMANDS);
    uint32_t count = body.word_count + RCC_TRAILER_WORDS;
    memcpy(words, body.words, body.word_count * sizeof *words);
    rcc_trailer(words + body.word_count, body.enable, 0, 0);
    words[count] = RCC_WORD_NOP;

    struct rcc_ctx ctx = {0};
    if (rcc_verify_words(&ctx, RCC_NOWHERE, words, count).broken)
        fail_msg("%s", ctx.diagnostics.items[0].message);
    rcc_arena_free(&ctx.arena);

    rig->start = (struct rcc_sim_start){RIG_COMMANDS, rcc_fetch_amount(count), 1, false,
                                        task->kind == RCC_KIND_POOL ? RCC_INTERRUPT_PPU : RCC_INTERRUPT_DPU};
    if (rig_start(rig) != RCC_SIM_DONE)
        fail_msg("%s", rig->result.stop.text);
    assert_true(rig->result.interrupt_status);
}

void rig_fill(const struct rig *rig, uint32_t address, int type, int64_t count, double step)
{
    struct test_dice dice = {.seed = address};
    for (int64_t i = 0; i < count; i++)
        rig_put(rig, address, type, i, (double)(test_below(&dice, 256) - 128) * step);
}
