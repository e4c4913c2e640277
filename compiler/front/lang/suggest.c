#include "compiler/front/lang/suggest.h"

#include <ctype.h>
#include <string.h>

#include "ir/base/numbers.h"

enum { LONGEST_WORD = 64 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours. Letter case is free. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][LONGEST_WORD + 1] = {0};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            int64_t cost =
                rcc_min(rcc_min(above[j], row[j - 1]) + 1, above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                cost = rcc_min(cost, two_above[j - 2] + 1);
            row[j] = (int)cost;
        }
    }
    return rows[a_length % 3][b_length];
}

void rcc_suggest(struct rcc_suggestion *suggestion, const char *candidate)
{
    int typed_length = (int)strnlen(suggestion->typed, LONGEST_WORD + 1),
        length = (int)strnlen(candidate, LONGEST_WORD + 1);
    int64_t longer = rcc_max(typed_length, length), allowed = rcc_min((longer + 1) / 3, 3);
    if (longer > LONGEST_WORD || longer - rcc_min(typed_length, length) > allowed)
        return;
    int distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

bool rcc_hint_suggestion(struct rcc_ctx *ctx, const struct rcc_suggestion *suggestion, const char *otherwise)
{
    if (suggestion->best)
        return rcc_hint(ctx, "did you mean '%s'?", suggestion->best);
    return otherwise && rcc_hint(ctx, "%s", otherwise);
}
