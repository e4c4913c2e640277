#include <stdlib.h>
#include <string.h>

#include "ir/base/diag.h"
#include "ir/base/numbers.h"

enum {
    WINDOW_BYTES = 160, /* of a long line, around the caret */
    MARK_BYTES = 256,   /* between remembered positions */
    TAB_COLUMNS = 4,
};

/* Counted from 0. Columns are characters. */
struct position {
    size_t line, column;
};

/* Remembers the position of every MARK_BYTES-th byte, so that errors in any order take linear time. */
struct line_index {
    const struct rcc_source *source;
    struct position *marks; /* NULL if memory ran out, which may be the error being printed */
    size_t mark_count;
};

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static struct position position_of(struct line_index *index, const struct rcc_source *source, size_t offset)
{
    if (index->source != source) {
        free(index->marks);
        *index = (struct line_index){source, calloc(source->size / MARK_BYTES + 1, sizeof *index->marks), 1};
    }
    size_t mark = (size_t)rcc_min((int64_t)(offset / MARK_BYTES), (int64_t)index->mark_count - 1);
    struct position position = index->marks ? index->marks[mark] : (struct position){0};
    for (size_t i = mark * MARK_BYTES; i < offset; i++) {
        const char *at = source->text + i;
        if (is_line_end(*at))
            position = (struct position){position.line + (*at == '\r' || !i || at[-1] != '\r'), 0};
        else
            position.column += !is_continuation(*at);
        if (index->marks && i + 1 == index->mark_count * MARK_BYTES)
            index->marks[index->mark_count++] = position;
    }
    return position;
}

/* The bytes of the character at `text`, or 0 if it is malformed or would steer a terminal. */
static size_t printable_length(const unsigned char *text, size_t size, uint32_t *out_code)
{
    size_t length = *text < 0x80   ? 1
                    : *text < 0xc2 ? 0
                    : *text < 0xe0 ? 2
                    : *text < 0xf0 ? 3
                    : *text < 0xf5 ? 4
                                   : 0;
    if (!length || length > size)
        return 0;
    uint32_t code = length == 1 ? *text : *text & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation((char)text[i]))
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    *out_code = code;
    bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool turns_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return is_control || turns_text ? 0 : length;
}

/* wcwidth() would need the program to have set a locale. This knows accents and East Asian scripts. */
static int columns_of(uint32_t code)
{
    if ((code >= 0x300 && code <= 0x36f) || code == 0x200b || code == 0xfeff)
        return 0;
    bool is_wide =
        (code >= 0x2e80 && code <= 0xd7a3) || (code >= 0xff01 && code <= 0xff60) || code >= 0x1f300;
    return is_wide ? 2 : 1;
}

struct rcc_glyph rcc_next_glyph(const char *text, size_t size)
{
    uint32_t code;
    size_t length = printable_length((const unsigned char *)text, size, &code);
    return (struct rcc_glyph){length, length ? columns_of(code) : 0};
}

/* Returns the columns taken. */
static int write_escaped(FILE *out, const char *text, size_t size)
{
    int columns = 0;
    size_t plain = 0; /* the start of what is not yet written */
    for (size_t i = 0; i < size;) {
        struct rcc_glyph glyph = rcc_next_glyph(text + i, size - i);
        if (glyph.bytes) {
            columns += glyph.columns;
            i += glyph.bytes;
            continue;
        }
        fwrite(text + plain, 1, i - plain, out);
        columns += text[i] == '\t' ? fprintf(out, "%*s", TAB_COLUMNS, "")
                                   : fprintf(out, "\\x%02x", (unsigned char)text[i]);
        plain = ++i;
    }
    fwrite(text + plain, 1, size - plain, out);
    return columns;
}

static void write_text(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    write_escaped(out, text, strlen(text));
    fputs(after, out);
}

static void write_excerpt(FILE *out, struct rcc_loc loc, bool colour)
{
    const char *text = loc.source->text;
    size_t size = loc.source->size, start = loc.offset, end = loc.offset;
    while (start && !is_line_end(text[start - 1]) && (loc.offset - start < WINDOW_BYTES / 2 + 20))
        start--;
    while (end < size && !is_line_end(text[end]) && end - start < WINDOW_BYTES)
        end++;
    bool cut_before = start && !is_line_end(text[start - 1]),
         cut_after = end < size && !is_line_end(text[end]);
    while (cut_before && start < loc.offset && is_continuation(text[start]))
        start++;
    while (cut_after && end > loc.offset && is_continuation(text[end]))
        end--;

    size_t marked_end = (size_t)rcc_min((int64_t)loc.offset + loc.length, (int64_t)end);
    int indent = fprintf(out, "    %s", cut_before ? "..." : "");
    indent += write_escaped(out, text + start, loc.offset - start);
    int width = write_escaped(out, text + loc.offset, marked_end - loc.offset);
    write_escaped(out, text + marked_end, end - marked_end);
    char tildes[WINDOW_BYTES + 1] = {0};
    memset(tildes, '~', (size_t)rcc_min(rcc_max(width - 1, 0), WINDOW_BYTES));
    fprintf(out, "%s\n%*s%s^%s%s\n", cut_after ? "..." : "", indent, "", colour ? "\033[1;32m" : "", tildes,
            colour ? "\033[0m" : "");
}

static void write_diagnostic(FILE *out, struct line_index *index, const struct rcc_diagnostic *d, bool colour)
{
    static const char *const names[] = {
        [RCC_ERROR] = "error", [RCC_WARNING] = "warning", [RCC_NOTE] = "note"};
    static const char *const colours[] = {
        [RCC_ERROR] = "\033[31m", [RCC_WARNING] = "\033[35m", [RCC_NOTE] = "\033[36m"};
    const struct rcc_source *source = d->loc.source;
    bool has_line = source && source->text && d->loc.length && d->loc.offset <= source->size;

    write_text(out, colour ? "\033[1m" : "", source ? source->path : "regcc", "");
    if (has_line) {
        struct position position = position_of(index, source, d->loc.offset);
        fprintf(out, ":%zu:%zu", position.line + 1, position.column + 1);
    }
    if (d->loc.where)
        write_text(out, ": ", d->loc.where, "");
    fprintf(out, ": %s%s:%s", colour ? colours[d->severity] : "", names[d->severity],
            colour ? "\033[0m" : "");
    write_text(out, " ", d->message, "\n");
    if (has_line)
        write_excerpt(out, d->loc, colour);
    if (d->hint)
        write_text(out, colour ? "  \033[1;36mhint:\033[0m " : "  hint: ", d->hint, "\n");
}

void rcc_print_diagnostics(const struct rcc_ctx *ctx, FILE *out, bool colour)
{
    struct line_index index = {0};
    for (size_t i = 0; i < ctx->diagnostics.count; i++)
        write_diagnostic(out, &index, &ctx->diagnostics.items[i], colour);
    free(index.marks);
}
