#include "runtime/refusal.h"

#include "ir/bundle/hangs.h"
#include "runtime/error.h"

struct body {
    const uint64_t *words;
    uint32_t count;
};

/* A compiled task writes every register that it uses. */
static int64_t read_field(const void *task, enum rcc_field field)
{
    const struct body *body = task;
    uint16_t offset = rcc_regs[rcc_fields[field].reg].offset;
    for (uint32_t i = body->count; i-- > 0;)
        if (rcc_word_offset(body->words[i]) == offset)
            return rcc_field_get(field, rcc_word_value(body->words[i]));
    return 0;
}

regcc_status rcc_refuse_known_hangs(const regcc_model *model, regcc_error *error)
{
    const struct rcc_bundle *bundle = model->bundle;
    if (model->device->backend->driver == REGCC_DRIVER_SIMULATOR)
        return REGCC_OK;
    for (size_t i = 0; i < bundle->tasks.count; i++) {
        const struct rcc_task_record *task = &bundle->tasks.items[i];
        struct body body = {bundle->words.items + task->body.first, task->body.count};
        enum rcc_hang hang = rcc_known_hang(task->enable, read_field, &body);
        if (hang)
            return RCC_FAIL(
                error, REGCC_BAD_BUNDLE,
                "task %zu is known to hang the NPU, as %s; compile the bundle again with this release", i,
                rcc_hang_cause(hang));
    }
    return REGCC_OK;
}
