#include "wordpiece.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { LONGEST_WORD = 100, LONGEST_PIECE = 31, MOST_PIECES = 1 << 16 };

struct piece {
    wchar_t text[LONGEST_PIECE + 1]; /* first, so that a piece compares as its text */
    int64_t id;
};

struct vocabulary {
    int64_t start, end, unknown;
    size_t count;
    struct piece pieces[MOST_PIECES]; /* sorted */
};

struct tokens {
    int64_t *ids;
    size_t count, capacity;
};

static int compare_text(const void *a, const void *b)
{
    return wcscmp(a, b);
}

static int64_t find(const struct vocabulary *v, const wchar_t *text)
{
    const struct piece *piece = bsearch(text, v->pieces, v->count, sizeof *piece, compare_text);
    return piece ? piece->id : -1;
}

/* Returns the fault, or NULL. */
static const char *read_pieces(struct vocabulary *v, FILE *file)
{
    for (char line[256]; fgets(line, sizeof line, file); v->count++) {
        line[strcspn(line, "\r\n")] = 0;
        if (v->count == MOST_PIECES ||
            mbstowcs(v->pieces[v->count].text, line, LONGEST_PIECE + 1) > LONGEST_PIECE)
            return "it must be UTF-8, with at most 65536 lines of at most 31 characters";
        v->pieces[v->count].id = (int64_t)v->count;
    }
    qsort(v->pieces, v->count, sizeof *v->pieces, compare_text);
    v->start = find(v, L"[CLS]");
    v->end = find(v, L"[SEP]");
    v->unknown = find(v, L"[UNK]");
    return v->start < 0 || v->end < 0 || v->unknown < 0 ? "it lacks [CLS], [SEP] or [UNK]" : NULL;
}

struct vocabulary *vocabulary_read(const char *path, const char **out_cause)
{
    FILE *file = fopen(path, "r");
    struct vocabulary *v = file ? calloc(1, sizeof *v) : NULL;
    const char *cause = v ? read_pieces(v, file) : strerror(errno);
    if (file)
        fclose(file);
    if (!cause)
        return v;
    *out_cause = cause;
    free(v);
    return NULL;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    free(vocabulary);
}

static void add(struct tokens *tokens, int64_t id)
{
    if (tokens->count < tokens->capacity)
        tokens->ids[tokens->count] = id;
    tokens->count++;
}

/* Takes the longest known piece each time. A word with any unknown part is one [UNK]. */
static void add_word(const struct vocabulary *v, struct tokens *tokens, const wchar_t *word, size_t length)
{
    size_t count_before = tokens->count;
    for (size_t begin = 0, end; begin < length; begin = end) {
        int64_t id = -1;
        for (end = length; length <= LONGEST_WORD && end > begin; end--) {
            wchar_t text[LONGEST_WORD + 3] = L"##";
            wmemcpy(text + 2, word + begin, end - begin);
            id = find(v, begin ? text : text + 2);
            if (id >= 0)
                break;
        }
        if (id < 0) {
            tokens->count = count_before;
            add(tokens, v->unknown);
            return;
        }
        add(tokens, id);
    }
}

/* The lower-case letter without its accent, or 0 for a character that is dropped. */
static wint_t fold(wint_t c)
{
    /* From U+00E0. A dot is a letter with no accent to lose. */
    static const char plain[] = "aaaaaa.ceeeeiiii.nooooo..uuuuy.yaaaaaaccccccccdd..eeeeeeeeeegggg"
                                "gggghh..iiiiiiiii...jjkk.llllll....nnnnnn...oooooo..rrrrrrssssss"
                                "sstttt..uuuuuuuuuuuuwwyyyzzzzzz.";
    if (iswspace(c) || c == 0xa0 || c == 0x202f)
        return L' ';
    bool is_accent = c >= 0x300 && c <= 0x36f;
    bool is_invisible = iswcntrl(c) || c == 0xad || (c >= 0x200b && c <= 0x200f) || c == 0xfeff;
    if (is_accent || is_invisible)
        return 0;
    c = towlower(c);
    return c >= 0xe0 && c - 0xe0 < sizeof plain - 1 && plain[c - 0xe0] != '.' ? (wint_t)plain[c - 0xe0] : c;
}

static bool stands_alone(wint_t c)
{
    bool is_ideograph = c >= 0x3400 && c <= 0x9fff;
    return is_ideograph || iswpunct(c);
}

size_t tokenise(const struct vocabulary *vocabulary, const char *text, int64_t *ids, size_t capacity)
{
    struct tokens tokens = {ids, 0, capacity - 1};
    wchar_t word[LONGEST_WORD + 1], next;
    size_t length = 0;
    mbstate_t state = {0};
    add(&tokens, vocabulary->start);
    for (size_t left = strlen(text), used; left; text += used, left -= used) {
        used = mbrtowc(&next, text, left, &state);
        if (used > left)
            return 0;
        wint_t c = fold((wint_t)next);
        if (c == L' ' || stands_alone(c)) {
            add_word(vocabulary, &tokens, word, length);
            add_word(vocabulary, &tokens, &(wchar_t){(wchar_t)c}, c != L' ');
            length = 0;
        } else if (c && length <= LONGEST_WORD) {
            word[length++] = (wchar_t)c;
        }
    }
    add_word(vocabulary, &tokens, word, length);
    ids[tokens.count < capacity ? tokens.count : capacity - 1] = vocabulary->end;
    return tokens.count + 1;
}
