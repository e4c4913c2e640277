#include "compiler/cli/common/progress_bar.h"

#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"

enum { REDRAW_MS = 100, LINE_BYTES = 96 };

struct bar {
    FILE *stream;
    int64_t next_draw_ms;
    enum rcc_phase phase; /* on the screen */
    int columns;          /* on the screen */
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A line that wrapped could not be drawn over. */
static int usable_columns(FILE *stream)
{
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    return size.ws_col ? size.ws_col - 1 : LINE_BYTES;
}

/* Spaces cover the rest of the earlier line, so the terminal needs no escape sequences. */
static void show(struct bar *bar, const char *line, int length)
{
    int usable = usable_columns(bar->stream);
    fprintf(bar->stream, "%-*.*s\r", (int)rcc_min(bar->columns, usable), usable, line);
    fflush(bar->stream);
    bar->columns = length;
}

static void draw(struct bar *bar, uint64_t done, uint64_t total)
{
    static const char *const names[] = {
        [RCC_READING] = "reading",   [RCC_CALIBRATING] = "calibrating", [RCC_LOWERING] = "lowering",
        [RCC_PLANNING] = "planning", [RCC_VERIFYING] = "verifying",     [RCC_PACKING] = "packing"};
    static const char full[] = "##############################";
    int width = sizeof full - 1;
    double share = done < total ? (double)done / (double)total : 1;
    char line[LINE_BYTES];
    int length = snprintf(line, sizeof line, "%-9s %3d%% [%-*.*s]", names[bar->phase], (int)(100 * share),
                          width, (int)(width * share), full);
    if (bar->phase == RCC_PACKING)
        length += snprintf(line + length, sizeof line - (size_t)length, " %.0f of %.0f MB",
                           (double)done / 1e6, (double)total / 1e6);
    show(bar, line, length);
}

static void update(void *listener, enum rcc_phase phase, uint64_t done, uint64_t total)
{
    struct bar *bar = listener;
    if (phase == RCC_FINISHED) {
        if (bar->columns)
            show(bar, "", 0);
        return;
    }
    int64_t now = now_ms();
    if (now < bar->next_draw_ms && !(bar->columns && phase != bar->phase))
        return;
    bar->next_draw_ms = now + REDRAW_MS;
    bar->phase = phase;
    draw(bar, done, total);
}

void rcc_progress_bar_start(struct rcc_ctx *ctx, FILE *stream, int delay_ms)
{
    if (!isatty(fileno(stream)))
        return;
    struct bar *bar = RCC_NEW(&ctx->arena, struct bar);
    *bar = (struct bar){.stream = stream, .next_draw_ms = now_ms() + delay_ms};
    ctx->progress = (struct rcc_progress){update, bar};
}

void rcc_progress_bar_end(struct rcc_ctx *ctx)
{
    rcc_report(&ctx->progress, RCC_FINISHED, 0, 0);
    ctx->progress = (struct rcc_progress){0};
}
