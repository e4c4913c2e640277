#include "compiler/cli/common/table.h"

#include <string.h>

#include "ir/base/numbers.h"

enum { GUTTER = 2 };

/* The character at the start of a string. A byte that is not printable counts as one, of one column. */
static struct rcc_glyph glyph_at(const char *text)
{
    struct rcc_glyph glyph = rcc_next_glyph(text, strnlen(text, 4));
    return glyph.bytes ? glyph : (struct rcc_glyph){1, 1};
}

static int width_of(const char *text)
{
    int width = 0;
    for (; text && *text; text += glyph_at(text).bytes)
        width += glyph_at(text).columns;
    return width;
}

static const char *skip_columns(const char *text, int columns)
{
    for (; *text && glyph_at(text).columns <= columns; text += glyph_at(text).bytes)
        columns -= glyph_at(text).columns;
    return text;
}

const char *rcc_printable(struct rcc_arena *arena, const char *text)
{
    size_t size = strlen(text);
    char *result = rcc_alloc(arena, size + 1, strlen("\\xff")), *end = result;
    for (size_t i = 0; i < size;) {
        size_t bytes = rcc_next_glyph(text + i, size - i).bytes;
        end = bytes ? mempcpy(end, text + i, bytes) : end + sprintf(end, "\\x%02x", (unsigned char)text[i]);
        i += bytes ? bytes : 1;
    }
    return result;
}

const char *rcc_table_name(struct rcc_arena *arena, const char *name, int most_columns)
{
    static const char ending[] = "_output_0";
    const char *text = rcc_printable(arena, name), *at = strstr(text, ending);
    if (at && width_of(text) > most_columns)
        text = rcc_format(arena, "%.*s%s", (int)(at - text), text, at + strlen(ending));
    int width = width_of(text), head = most_columns / 3, tail = most_columns - head - 2;
    if (width <= most_columns)
        return text;
    return rcc_format(arena, "%.*s..%s", (int)(skip_columns(text, head) - text), text,
                      skip_columns(text, width - tail));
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
