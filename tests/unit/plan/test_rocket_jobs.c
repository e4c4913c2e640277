/* What the runtime adds to a bundle for rocket: marker tasks, and cuts that keep jobs within the time limit.
 */
#include "ir/schedule/recipes.h"
#include "runtime/backend/marker.h"
#include "runtime/commands.h"
#include "tests/support/hand_task.h"
#include "tests/support/silicon_words.h"
#include "tests/support/support.h"

static void the_marker_is_a_measured_task(void **state)
{
    (void)state;
    static const uint32_t addresses[] = {[TEST_A] = 0x1000, [TEST_W] = 0x1000, [TEST_C] = 0xffffff00};
    struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_F16, RCC_MARKER_M, RCC_MARKER_K, RCC_MARKER_N);
    assert_false(rcc_task_recipes(&task) & ~rcc_allowed_recipes(RCC_MEASURED, RCC_TARGET_ROCKET));
    struct rcc_task_words emitted;
    test_emit_at(&task, addresses, &emitted);
    assert_int_equal(emitted.word_count + RCC_TRAILER_WORDS, RCC_MARKER_WORDS);
    for (uint32_t i = 0; i < emitted.relocation_count; i++) {
        const struct rcc_relocation *relocation = &emitted.relocations[i];
        assert_true(relocation->buffer == TEST_C ? relocation->extent == RCC_MARKER_WRITTEN_BYTES
                                                 : relocation->extent <= RCC_MARKER_READ_BYTES);
    }
    rcc_trailer(emitted.words + emitted.word_count, emitted.enable, 0, 0);
    uint64_t words[RCC_MARKER_WORDS];
    rcc_write_marker_task(words, addresses[TEST_A], addresses[TEST_C]);
    assert_memory_equal(words, emitted.words, sizeof words);
}

/* Each letter is a task of 9 ms at 1 GHz: 't' plain, 'r' reusing the one before, 'p' pooling. `lengths` has a
 * digit for each job that they become, or is NULL if they are refused. */
static void assert_jobs(const char *letters, const char *lengths)
{
    struct rcc_task_record tasks[16];
    struct rcc_job_record job = {0};
    for (; *letters; letters++)
        tasks[job.tasks.count++] =
            (struct rcc_task_record){.enable = *letters == 'p' ? RCC_ENABLE_PPU : RCC_ENABLE_DPU,
                                     .flags = *letters == 'r' ? RCC_TASK_NEEDS_PREVIOUS : 0,
                                     .modelled_us = 9000};
    struct rcc_bundle bundle = {.tasks = {.items = tasks, .count = job.tasks.count},
                                .jobs = {.items = &job, .count = 1}};
    struct rcc_commands commands;
    assert_int_equal(rcc_place_commands(&bundle, false, &commands, NULL),
                     lengths ? REGCC_OK : REGCC_WRONG_TARGET);
    char found[17] = "";
    for (size_t i = 0; i < commands.chain_count; i++)
        found[i] = (char)('0' + commands.chains[i].task_count);
    if (lengths)
        assert_string_equal(found, lengths);
    rcc_commands_free(&commands);
}

static void jobs_are_cut_where_no_state_crosses(void **state)
{
    (void)state;
    assert_jobs("ttttt", "221");
    assert_jobs("ttrt", "121");
    assert_jobs("ttrrrrrtt", "162");
}

static void what_would_time_out_is_refused(void **state)
{
    (void)state;
    assert_jobs("ttrrrrrr", NULL);
    assert_jobs("tp", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_marker_is_a_measured_task),
        cmocka_unit_test(jobs_are_cut_where_no_state_crosses),
        cmocka_unit_test(what_would_time_out_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
