#include <pty.h>
#include <unistd.h>

#include "compiler/cli/common/progress_bar.h"
#include "tests/support/support.h"

enum { HOUR_MS = 3600 * 1000 };

/* What a terminal receives for two phases, up to a closing '!'. */
static void capture(int delay_ms, char *text)
{
    int screen, program;
    assert_int_equal(openpty(&screen, &program, NULL, NULL, NULL), 0);
    FILE *stream = fdopen(program, "w");
    struct rcc_ctx ctx = {0};
    rcc_progress_bar_start(&ctx, stream, delay_ms);
    rcc_report(&ctx.progress, RCC_READING, 0, 1);
    rcc_report(&ctx.progress, RCC_PLANNING, 1, 2);
    rcc_progress_bar_end(&ctx);
    rcc_report(&ctx.progress, RCC_PACKING, 1, 2);
    fputc('!', stream);
    fflush(stream);
    while (read(screen, text, 1) == 1 && *text != '!')
        text++;
    *text = 0;
    fclose(stream);
    close(screen);
    rcc_arena_free(&ctx.arena);
}

static void a_short_compile_draws_nothing(void **state)
{
    (void)state;
    char text[512];
    capture(HOUR_MS, text);
    assert_string_equal(text, "");
}

static void each_phase_is_drawn_and_the_last_erased(void **state)
{
    (void)state;
    char text[512];
    capture(0, text);
    assert_string_equal(text, "reading     0% [                              ]\r"
                              "planning   50% [###############               ]\r"
                              "                                               \r");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_short_compile_draws_nothing),
                                       cmocka_unit_test(each_phase_is_drawn_and_the_last_erased)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
