#include "tests/support/sim_rig.h"

#include <stdlib.h>

#include "ir/base/dtype.h"

static const enum rcc_dtype dtypes[] = {
    [TEST_I8] = RCC_I8,   [TEST_I16] = RCC_I16, [TEST_F16] = RCC_F16, [TEST_BF16] = RCC_BF16,
    [TEST_I32] = RCC_I32, [TEST_F32] = RCC_F32, [TEST_TF32] = RCC_F32};

int rig_set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->sim = rcc_sim_create(NULL);
    rig->space = rcc_sim_space_create();
    rig->memory = calloc(RIG_END - RIG_COMMANDS, 1);
    return !rcc_sim_map(rig->space, RIG_COMMANDS, rig->memory, RIG_END - RIG_COMMANDS, true);
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;
    rcc_sim_destroy(rig->sim);
    rcc_sim_space_destroy(rig->space);
    free(rig->memory);
    free(rig);
    return 0;
}

void *rig_at(const struct rig *rig, uint32_t address)
{
    return rig->memory + (address - RIG_COMMANDS);
}

void rig_put(const struct rig *rig, uint32_t address, int type, int64_t index, double value)
{
    if (type == TEST_I4) {
        uint8_t *byte = rig_at(rig, address + index / 2);
        int shift = index % 2 ? 4 : 0;
        *byte = (uint8_t)((*byte & ~(15 << shift)) | ((int)value & 15) << shift);
    } else {
        rcc_store_real(dtypes[type], rig_at(rig, address), index, value);
    }
}

double rig_get(const struct rig *rig, uint32_t address, int type, int64_t index)
{
    return rcc_load_real(dtypes[type], rig_at(rig, address), index);
}

void rig_link(struct rig *rig, const struct test_task *tasks, int count)
{
    uint32_t address = 0, words = 0;
    for (int i = count - 1; i >= 0; i--) {
        uint32_t here = address ? address + 16 * TEST_TASK_WORDS : RIG_COMMANDS + 0x4000U * rig->core;
        uint64_t *at = rig_at(rig, here);
        uint32_t body = test_task_body(&tasks[i], at);
        rcc_trailer(at + body, tasks[i].enable, address, words);
        at[body + RCC_TRAILER_WORDS] = RCC_WORD_NOP;
        address = here;
        words = body + RCC_TRAILER_WORDS;
    }
    rig->start = (struct rcc_sim_start){address, rcc_fetch_amount(words), count, true, RCC_INTERRUPT_DPU};
}

enum rcc_sim_reason rig_start(struct rig *rig)
{
    rcc_sim_run(rig->sim, rig->core, rig->space, &rig->start, &rig->result);
    return rig->result.stop.reason;
}

void rig_run(struct rig *rig, const struct test_task *tasks, int count)
{
    rig_link(rig, tasks, count);
    if (rig_start(rig) != RCC_SIM_DONE)
        fail_msg("%s", rig->result.stop.text);
    assert_int_equal(rig->result.tasks_done, count);
}

void rig_expect_stop(struct rig *rig, const struct test_task *tasks, int count, enum rcc_sim_reason reason,
                     enum rcc_reg reg)
{
    rig_link(rig, tasks, count);
    if (rig_start(rig) != reason || rig->result.stop.reg != reg)
        fail_msg("expected stop %d at %s, but got '%s'", reason, rcc_reg_name(reg), rig->result.stop.text);
    assert_int_equal(rig->result.stop.task, count - 1);
}
