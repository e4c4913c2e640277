#include "runtime/commands.h"

#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"

/* rocket resets a core 500 ms into a job, and a stock driver leaves the NPU at a fifth of the model's clock.
 * Jobs are cut at 100 ms of that time, and tasks that cannot be parted may take up to 300. The interrupt and
 * restart after each task get an allowance. */
enum { SLOW_CLOCK = 5, RESTART_US = 50, USUAL_JOB_US = 100000, LONGEST_JOB_US = 300000 };

/* What the 16 bits of PC_REGISTER_AMOUNTS can fetch. */
enum { MAX_TASK_WORDS = 131072 };

enum { FP16_PRECISION = 2 };

/* The PC fetches pairs of words from a 16-byte boundary, so an odd task is followed by a word of 0. */
static uint32_t task_bytes(const struct rcc_placed_task *task)
{
    return (uint32_t)rcc_round_up(task->words, 2) * (uint32_t)sizeof(uint64_t);
}

/* Whether a task reads no weights but those in `*buffer`, which the first task with weights sets. A submit
 * with weights in several buffers has corrupted memory, for no known reason (measured: oRKLLM/ork-driver). */
static bool shares_weight_buffer(const struct rcc_bundle *bundle, const struct rcc_task_record *task,
                                 int64_t *buffer)
{
    for (uint32_t r = 0; r < task->relocations.count; r++) {
        const struct rcc_relocation *relocation = &bundle->relocations.items[task->relocations.first + r];
        if (rcc_word_reg(bundle->words.items[task->body.first + relocation->word]) != CNA_DCOMP_ADDR0)
            continue;
        if (*buffer >= 0 && *buffer != relocation->buffer)
            return false;
        *buffer = relocation->buffer;
    }
    return true;
}

static bool convolves_f16(const struct rcc_bundle *bundle, const struct rcc_task_record *task)
{
    for (uint32_t w = 0; task->enable & RCC_ENABLE_CNA && w < task->body.count; w++) {
        uint64_t word = bundle->words.items[task->body.first + w];
        if (rcc_word_reg(word) == CNA_CONV_CON1)
            return rcc_field_get(CNA_CONV_CON1_IN_PRECISION, rcc_word_value(word)) == FP16_PRECISION;
    }
    return false;
}

static int64_t f16_weights_of(const struct rcc_bundle *bundle, const struct rcc_placed_task *tasks,
                              uint32_t count)
{
    int64_t buffer = -1;
    for (uint32_t i = 0; buffer < 0 && i < count; i++)
        if (convolves_f16(bundle, tasks[i].record))
            shares_weight_buffer(bundle, tasks[i].record, &buffer);
    return buffer;
}

/* How many of the `count` tasks the next linked chain takes; 0 if it could only end in the middle of tasks
 * that share CBUF or LUT contents, which do not survive between submits. */
static uint32_t linked_length(const struct rcc_bundle *bundle, const struct rcc_placed_task *tasks,
                              uint32_t count)
{
    uint32_t length = 0;
    int64_t weights = -1;
    while (length < count && length < RCC_MAX_CHAIN_TASKS &&
           shares_weight_buffer(bundle, tasks[length].record, &weights) &&
           (!length || tasks[length - 1].record->flags & tasks[length].record->flags & RCC_TASK_MAY_CHAIN))
        length++;
    while (length > 0 && length < count && tasks[length].record->flags & RCC_TASK_NEEDS_PREVIOUS)
        length--;
    return length;
}

/* The same for an unlinked chain; 0 if it could not end in time. */
static uint32_t timed_length(const struct rcc_placed_task *tasks, uint32_t count)
{
    uint32_t length = 0;
    double us = 0;
    for (uint32_t i = 0; i < count; i++) {
        us += (double)tasks[i].record->modelled_us * SLOW_CLOCK + RESTART_US;
        if (us > (length ? USUAL_JOB_US : LONGEST_JOB_US))
            break;
        if (i + 1 == count || !(tasks[i + 1].record->flags & RCC_TASK_NEEDS_PREVIOUS))
            length = i + 1;
    }
    return length;
}

/* rocket waits for the DPU after every task, so it would miss the end of any other block. */
static bool driver_can_start(const struct rcc_placed_task *task)
{
    return (task->record->enable & (RCC_ENABLE_DPU | RCC_ENABLE_PPU)) == RCC_ENABLE_DPU &&
           task->words <= MAX_TASK_WORDS;
}

static regcc_status place_job(const struct rcc_bundle *bundle, const struct rcc_job_record *job, bool linked,
                              struct rcc_placed_task *tasks, struct rcc_commands *commands,
                              regcc_error *error)
{
    size_t *bytes = &commands->bytes[job->core];
    for (uint32_t i = 0; i < job->tasks.count; i++) {
        const struct rcc_task_record *record = &bundle->tasks.items[job->tasks.first + i];
        tasks[i] = (struct rcc_placed_task){record, (uint32_t)*bytes, record->body.count + RCC_TRAILER_WORDS};
        *bytes += task_bytes(&tasks[i]);
        if (!linked && !driver_can_start(&tasks[i]))
            return RCC_FAIL(
                error, REGCC_WRONG_TARGET,
                "the rocket driver cannot run task %u; compile the bundle again with --target any",
                job->tasks.first + i);
    }
    if (*bytes > UINT32_MAX)
        return RCC_FAIL(error, REGCC_NO_MEMORY, "the commands pass the NPU's 4 GiB; split the graph");
    for (uint32_t done = 0, length; done < job->tasks.count; done += length) {
        uint32_t left = job->tasks.count - done;
        length = linked ? linked_length(bundle, tasks + done, left) : timed_length(tasks + done, left);
        if (!length && !linked)
            return RCC_FAIL(error, REGCC_WRONG_TARGET,
                            "the tasks from %u on must share a job, which may outlast rocket's 500 ms; "
                            "compile the bundle again with -O0",
                            job->tasks.first + done);
        if (!length)
            return RCC_FAIL(error, REGCC_BAD_BUNDLE,
                            "the tasks from %u on depend on each other but cannot share a submit; "
                            "compile the bundle again",
                            job->tasks.first + done);
        commands->chains[commands->chain_count++] =
            (struct rcc_chain){tasks + done,
                               length,
                               job->core,
                               job->ping_pong,
                               linked,
                               0,
                               linked ? f16_weights_of(bundle, tasks + done, length) : -1};
    }
    return REGCC_OK;
}

regcc_status rcc_place_commands(const struct rcc_bundle *bundle, bool linked,
                                struct rcc_commands *out_commands, regcc_error *error)
{
    size_t task_count = 0;
    for (size_t j = 0; j < bundle->jobs.count; j++)
        task_count += bundle->jobs.items[j].tasks.count;
    *out_commands = (struct rcc_commands){
        .tasks = calloc(task_count + 1, sizeof(struct rcc_placed_task)),
        .chains = calloc(task_count + 1, sizeof(struct rcc_chain)),
        .first_chains = calloc(bundle->jobs.count + 1, sizeof(uint32_t)),
    };
    if (!out_commands->tasks || !out_commands->chains || !out_commands->first_chains)
        return rcc_no_memory(error);
    struct rcc_placed_task *next = out_commands->tasks;
    for (size_t j = 0; j < bundle->jobs.count; j++) {
        regcc_status status = place_job(bundle, &bundle->jobs.items[j], linked, next, out_commands, error);
        if (status)
            return status;
        next += bundle->jobs.items[j].tasks.count;
        out_commands->first_chains[j + 1] = (uint32_t)out_commands->chain_count;
    }
    return REGCC_OK;
}

void rcc_commands_free(struct rcc_commands *commands)
{
    free(commands->tasks);
    free(commands->chains);
    free(commands->first_chains);
}

uint32_t rcc_chain_end(const struct rcc_chain *chain)
{
    const struct rcc_placed_task *last = &chain->tasks[chain->task_count - 1];
    return last->offset + task_bytes(last);
}

void rcc_write_chain(const struct rcc_bundle *bundle, const struct rcc_chain *chain,
                     const struct rcc_addresses *addresses, uint64_t *out_words)
{
    for (uint32_t t = 0; t < chain->task_count; t++) {
        const struct rcc_placed_task *task = &chain->tasks[t];
        const struct rcc_task_record *record = task->record;
        uint64_t *words = out_words + (task->offset - chain->tasks[0].offset) / sizeof *words;
        memcpy(words, bundle->words.items + record->body.first, record->body.count * sizeof *words);
        for (uint32_t r = 0; r < record->relocations.count; r++) {
            const struct rcc_relocation *relocation =
                &bundle->relocations.items[record->relocations.first + r];
            uint32_t address = addresses->locate(addresses->context, chain->core, relocation);
            uint64_t *word = &words[relocation->word];
            *word = rcc_word(rcc_word_reg(*word), address);
        }
        uint64_t *trailer = words + record->body.count;
        if (chain->linked && t + 1 < chain->task_count)
            rcc_trailer(trailer, record->enable, addresses->commands[chain->core] + task[1].offset,
                        task[1].words);
        else
            rcc_trailer(trailer, record->enable, 0, 0);
    }
}
