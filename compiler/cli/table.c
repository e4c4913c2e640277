#include "compiler/cli/table.h"

#include <string.h>

#include "ir/base/numbers.h"

enum { GUTTER = 2 };

/* In UTF-8 every byte starts a character but those of the form 10xxxxxx. */
static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static int width_of(const char *text)
{
    int width = 0;
    for (; text && *text; text++)
        width += starts_character(*text);
    return width;
}

static const char *skip_characters(const char *text, int count)
{
    for (; *text; text++)
        if (starts_character(*text) && count-- == 0)
            break;
    return text;
}

const char *rcc_table_name(struct rcc_arena *arena, const char *name, int most_characters)
{
    char *text = rcc_alloc(arena, strlen(name) + 1, 4), *end = text;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        bool is_c1_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        c += is_c1_control;
        if (is_c1_control || *c < ' ' || *c == 0x7f)
            end += sprintf(end, "\\x%02x", *c);
        else
            *end++ = (char)*c;
    }
    int width = width_of(text), head = most_characters / 3, tail = most_characters - head - 2;
    if (width <= most_characters)
        return text;
    return rcc_format(arena, "%.*s..%s", (int)(skip_characters(text, head) - text), text,
                      skip_characters(text, width - tail));
}

static void print_cells(const struct rcc_table *table, const struct rcc_table_row *row, const int *widths,
                        FILE *out)
{
    int blanks = 0;
    for (int c = 0; table->alignment[c]; c++) {
        const char *cell = row->cells[c];
        int slack = widths[c] - width_of(cell), before = table->alignment[c] == 'r' ? slack : 0;
        blanks += before;
        if (cell && *cell) {
            fprintf(out, "%*s%s", blanks, "", cell);
            blanks = 0;
        }
        blanks += slack - before + (widths[c] ? GUTTER : 0);
    }
}

void rcc_table_print(const struct rcc_table *table, bool colour, FILE *out)
{
    static const char *const inks[] = {
        [RCC_BOLD] = "\033[1m", [RCC_FAINT] = "\033[2m", [RCC_YELLOW] = "\033[33m", [RCC_CYAN] = "\033[36m"};
    int widths[RCC_TABLE_COLUMNS] = {0};
    for (size_t r = 0; r < table->rows.count; r++)
        for (int c = 0; c < RCC_TABLE_COLUMNS; c++)
            widths[c] = (int)rcc_max(widths[c], width_of(table->rows.items[r].cells[c]));
    for (size_t r = 0; r < table->rows.count; r++) {
        const struct rcc_table_row *row = &table->rows.items[r];
        bool is_inked = colour && row->ink != RCC_PLAIN;
        fprintf(out, "%*s%s", row->indent, "", is_inked ? inks[row->ink] : "");
        if (row->line)
            fputs(row->line, out);
        else
            print_cells(table, row, widths, out);
        fputs(is_inked ? "\033[0m\n" : "\n", out);
        if (row->print_detail)
            row->print_detail(table->context, row->item, out);
    }
}
