/* The search example's tokeniser. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "examples/search/wordpiece.h"
#include "tests/support/support.h"

enum { UNK = 1, CLS, SEP, CAFE, PLAY, PLAYER, S, COMMA, EAST };

static struct vocabulary *read_text(const char *text, const char **out_cause)
{
    char path[512];
    snprintf(path, sizeof path, "%s/vocab.txt", test_temp_dir());
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    return vocabulary_read(path, out_cause);
}

static int set_up(void **state)
{
    const char *cause;
    setlocale(LC_CTYPE, "C.UTF-8");
    *state = read_text("[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ncafe\nplay\nplayer\n##s\n,\n東\n##er", &cause);
    return !*state;
}

static int tear_down(void **state)
{
    vocabulary_free(*state);
    return 0;
}

#define ASSERT_TOKENS(text, ...)                                                          \
    do {                                                                                  \
        int64_t ids[16], expected[] = {CLS, __VA_ARGS__};                                 \
        assert_int_equal(tokenise(*state, text, ids, 16), sizeof expected / sizeof *ids); \
        assert_memory_equal(ids, expected, sizeof expected);                              \
    } while (0)

static void words_split_into_their_longest_pieces(void **state)
{
    ASSERT_TOKENS("players,plays東", PLAYER, S, COMMA, PLAY, S, EAST, SEP);
    ASSERT_TOKENS("playsx cafe", UNK, CAFE, SEP);
    ASSERT_TOKENS("", SEP);
}

static void case_accents_and_spacing_do_not_matter(void **state)
{
    ASSERT_TOKENS("\ufeffCAFÉ\u00a0cafe\u0301\t Play\r\n", CAFE, CAFE, PLAY, SEP);
}

static void long_text_is_cut_and_still_ends(void **state)
{
    int64_t few[4] = {0}, cut[] = {CLS, PLAY, SEP, 0};
    assert_int_equal(tokenise(*state, "play cafe play", few, 3), 5);
    assert_memory_equal(few, cut, sizeof few);

    char word[300] = "play";
    memset(word + 4, 's', 200);
    ASSERT_TOKENS(word, UNK, SEP);
}

static void bad_input_is_refused(void **state)
{
    int64_t ids[8];
    const char *cause;
    assert_int_equal(tokenise(*state, "caf\xe9", ids, 8), 0);
    assert_null(read_text("<html>\n", &cause));
    assert_non_null(strstr(cause, "[CLS]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(words_split_into_their_longest_pieces),
                                       cmocka_unit_test(case_accents_and_spacing_do_not_matter),
                                       cmocka_unit_test(long_text_is_cut_and_still_ends),
                                       cmocka_unit_test(bad_input_is_refused)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
