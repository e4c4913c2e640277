/* Follows tasks with their trailers, as a driver submits them or as they stand in a list. */
#include <inttypes.h>
#include <string.h>

#include "ir/verify/verifier.h"

enum { LONGEST_CHAIN = 4095 };

struct trailer {
    size_t words; /* of the task, up to its enable word; 0 if it has none */
    uint32_t enable, next_address, next_amount;
    bool is_linked;
};

static bool is_trailer_word(uint64_t word)
{
    enum rcc_reg reg = rcc_word_reg(word);
    return word == RCC_WORD_SYNC || reg == PC_BASE_ADDRESS || reg == PC_REGISTER_AMOUNTS;
}

static size_t words_to_enable(const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (rcc_word_reg(words[i]) == ENABLE_OPERATION_ENABLE)
            return i + 1;
    return 0;
}

/* Applies the words up to the first enable word. */
static struct trailer apply_task(struct rcc_verifier *v, const uint64_t *words, size_t count)
{
    struct trailer trailer = {.words = words_to_enable(words, count)};
    if (!rcc_require(v, trailer.words, RCC_RULE_TRAILER,
                     "%zu words are fetched with no enable word after them", count))
        return trailer;
    bool has_amount = false;
    v->core->loads_lut = false;
    for (size_t i = 0; i + 1 < trailer.words; i++) {
        enum rcc_reg reg = rcc_word_reg(words[i]);
        if (i + RCC_TRAILER_WORDS < trailer.words || !is_trailer_word(words[i]))
            rcc_apply_word(v, words[i], NULL);
        if (reg == PC_BASE_ADDRESS)
            trailer.next_address = rcc_word_value(words[i]);
        if (reg == PC_REGISTER_AMOUNTS)
            trailer.next_amount =
                (uint32_t)rcc_field_get(PC_REGISTER_AMOUNTS_PC_DATA_AMOUNT, rcc_word_value(words[i]));
        has_amount |= reg == PC_REGISTER_AMOUNTS;
        trailer.is_linked |= reg == PC_BASE_ADDRESS;
    }
    trailer.is_linked &= trailer.next_address || trailer.next_amount;
    trailer.enable = rcc_word_value(words[trailer.words - 1]);
    rcc_require(v, trailer.words > 1 && words[trailer.words - 2] == RCC_WORD_SYNC, RCC_RULE_TRAILER,
                "the word 0x0041 does not come just before its enable word");
    rcc_require(v, has_amount, RCC_RULE_TRAILER, "its trailer does not write PC_REGISTER_AMOUNTS");
    return trailer;
}

static void check_amount(struct rcc_verifier *v, uint32_t amount, size_t words)
{
    rcc_require(v, amount == rcc_fetch_amount((uint32_t)words), RCC_RULE_LINK,
                "the link to it gives an amount of %" PRIu32 ", but its %zu words need %" PRIu32, amount,
                words, rcc_fetch_amount((uint32_t)words));
}

struct rcc_verdict rcc_verify_words(struct rcc_ctx *ctx, struct rcc_loc file, const uint64_t *words,
                                    size_t count)
{
    struct rcc_verifier *v = rcc_verifier_start(ctx, file);
    v->knows_history = false;
    rcc_begin_job(v, 0, false);
    struct trailer before = {0};
    for (size_t at = 0; at < count || !v->index; v->index++) {
        struct trailer trailer = apply_task(v, words + at, count - at);
        if (!trailer.words)
            break;
        if (before.is_linked)
            check_amount(v, before.next_amount, trailer.words);
        rcc_start_task(v, trailer.enable);
        before = trailer;
        at += trailer.words;
        while (at < count && words[at] == RCC_WORD_NOP)
            at++;
    }
    return rcc_verifier_end(v);
}

static struct rcc_binding find_buffer(const struct rcc_case *submits, uint64_t address)
{
    for (size_t i = 0; i < submits->buffer_count; i++) {
        const struct rcc_case_buffer *buffer = &submits->buffers[i];
        if (address >= buffer->iova && address - buffer->iova < buffer->size)
            return (struct rcc_binding){true, i, (int64_t)(address - buffer->iova), 0, (int64_t)buffer->size};
    }
    return (struct rcc_binding){0};
}

/* What the PC fetches, in pairs of words, until the next fetch; NULL after reporting. */
static const uint64_t *fetch(struct rcc_verifier *v, const struct rcc_case *submits,
                             const struct rcc_case_task *task)
{
    struct rcc_binding place = find_buffer(submits, task->address);
    int64_t bytes = rcc_round_up(task->words, 2) * (int64_t)sizeof(uint64_t);
    if (!rcc_require(
            v, place.is_bound && place.offset + bytes <= place.high && task->address % RCC_ATOM_BYTES == 0,
            RCC_RULE_DMA_RANGE, "its words at 0x%" PRIx32 " are not aligned to 16, or not inside a buffer",
            task->address))
        return NULL;
    const struct rcc_bytes *contents = &submits->buffers[place.buffer].contents;
    if (bytes >= v->fetch_room) {
        v->fetch_room = 2 * bytes + 1;
        v->fetched = rcc_alloc(&v->arena, (size_t)v->fetch_room, 1);
    }
    uint64_t *words = memset(v->fetched, 0, (size_t)bytes);
    if ((size_t)place.offset < contents->size)
        memcpy(words, contents->data + place.offset,
               (size_t)rcc_min(bytes, (int64_t)contents->size - place.offset));
    return words;
}

static void check_descriptor(struct rcc_verifier *v, const struct rcc_case *submits,
                             const struct rcc_case_submit *submit, size_t index,
                             const struct trailer *trailer)
{
    const struct rcc_case_task *task = &submit->tasks[index];
    bool pools = trailer->enable & RCC_ENABLE_PPU, is_last = index + 1 == submit->task_count;
    rcc_require(v, rcc_fetch_amount(task->words) == rcc_fetch_amount((uint32_t)trailer->words),
                RCC_RULE_TRAILER,
                "its descriptor counts %" PRIu32 " words, so the fetch runs past the trailer at word %zu",
                task->words, trailer->words);
    if (submits->on_rocket) {
        rcc_require(v, !pools, RCC_RULE_ROCKET_PPU, "it pools");
        rcc_require(v, !trailer->is_linked, RCC_RULE_LINK,
                    "it is linked, which has stalled a stock rocket driver");
        return;
    }
    rcc_require(v, task->enable_mask == trailer->enable, RCC_RULE_DESCRIPTOR,
                "enable_mask is 0x%" PRIx32 " but its enable word is 0x%" PRIx32, task->enable_mask,
                trailer->enable);
    rcc_require(v, !is_last || task->interrupt_mask == (pools ? RCC_INTERRUPT_PPU : RCC_INTERRUPT_DPU),
                RCC_RULE_DESCRIPTOR, "int_mask is 0x%" PRIx32 ", which is not its last block's",
                task->interrupt_mask);
    rcc_require(v, index != LONGEST_CHAIN, RCC_RULE_DESCRIPTOR,
                "older drivers let a count above %d tasks spill into control bits", LONGEST_CHAIN);
    rcc_require(v, is_last || (trailer->is_linked && trailer->next_address == task[1].address), RCC_RULE_LINK,
                "it does not link to the next task's address");
}

static void check_submit(struct rcc_verifier *v, const struct rcc_case *submits,
                         const struct rcc_case_submit *submit)
{
    rcc_begin_job(v, submit->core, !submits->on_rocket && submit->ping_pong && submit->task_count > 1);
    struct trailer trailer = {0};
    for (size_t i = 0; i < submit->task_count; i++, v->index++) {
        const uint64_t *words = fetch(v, submits, &submit->tasks[i]);
        struct trailer before = trailer;
        trailer = words ? apply_task(v, words, (size_t)rcc_round_up(submit->tasks[i].words, 2))
                        : (struct trailer){0};
        if (!trailer.words)
            continue;
        if (before.is_linked && !submits->on_rocket)
            check_amount(v, before.next_amount, trailer.words);
        check_descriptor(v, submits, submit, i, &trailer);
        if (!rcc_start_task(v, trailer.enable))
            continue;
        struct rcc_binding bindings[RCC_REG_COUNT] = {0};
        for (enum rcc_reg reg = 0; reg < RCC_REG_COUNT; reg++)
            if (v->regs[reg].is_address)
                bindings[reg] = find_buffer(submits, v->core->task.values[reg]);
        rcc_check_task_memory(v, bindings);
    }
}

struct rcc_verdict rcc_verify_case(struct rcc_ctx *ctx, struct rcc_loc file, const struct rcc_case *submits)
{
    struct rcc_verifier *v = rcc_verifier_start(ctx, file);
    v->first_stage = 1;
    v->buffers = RCC_NEW_ARRAY(&v->arena, struct rcc_tracked_buffer, submits->buffer_count);
    for (size_t i = 0; i < submits->buffer_count; i++) {
        const struct rcc_case_buffer *buffer = &submits->buffers[i];
        v->buffers[i] = (struct rcc_tracked_buffer){.name = rcc_format(&v->arena, "'%s'", buffer->name),
                                                    .size = (int64_t)buffer->size,
                                                    .starts_written = buffer->contents.size > 0};
    }
    for (size_t i = 0; i < submits->submit_count; i++) {
        const struct rcc_case_submit *submit = &submits->submits[i];
        v->stage += i == 0 || submit->stage < 0 || submit->stage != submit[-1].stage;
        check_submit(v, submits, submit);
    }
    return rcc_verifier_end(v);
}
