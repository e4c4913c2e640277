/* Ranks sentences by their nearness in meaning to a query, with a compiled all-MiniLM-L6-v2:
 *
 *     search minilm.rcb vocab.txt QUERY SENTENCE..
 */
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../npu.h"
#include "wordpiece.h"

enum { TOKENS = 128, WIDTH = 384 };

struct match {
    const char *sentence;
    double cosine;
};

static _Noreturn void fail(const char *subject, const char *cause)
{
    fprintf(stderr, "search: %s: %s\n", subject, cause);
    exit(1);
}

/* The mean of the text's token vectors, scaled to length 1. */
static void embed(regcc_instance *instance, const struct vocabulary *vocabulary, const char *text,
                  double embedding[WIDTH])
{
    int64_t ids[TOKENS] = {0}, mask[TOKENS], types[TOKENS] = {0};
    size_t count = tokenise(vocabulary, text, ids, TOKENS);
    if (!count)
        fail(text, "it is not UTF-8");
    if (count > TOKENS) {
        fprintf(stderr, "search: only %d of a text's %zu tokens are read\n", TOKENS, count);
        count = TOKENS;
    }
    for (size_t t = 0; t < TOKENS; t++)
        mask[t] = t < count;

    regcc_error error;
    float hidden[TOKENS][WIDTH];
    if (regcc_set_input(instance, "input_ids", REGCC_I64, ids, sizeof ids, &error) ||
        regcc_set_input(instance, "attention_mask", REGCC_I64, mask, sizeof mask, &error) ||
        regcc_set_input(instance, "token_type_ids", REGCC_I64, types, sizeof types, &error) ||
        regcc_run(instance, &error) ||
        regcc_get_output(instance, "last_hidden_state", REGCC_F32, hidden, sizeof hidden, &error))
        fail("cannot run the model", error.message);

    double squares = 0;
    for (int i = 0; i < WIDTH; i++) {
        embedding[i] = 0;
        for (size_t t = 0; t < count; t++)
            embedding[i] += hidden[t][i];
        squares += embedding[i] * embedding[i];
    }
    for (int i = 0; i < WIDTH; i++)
        embedding[i] /= sqrt(squares);
}

static int nearest_first(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    return (a->cosine < b->cosine) - (a->cosine > b->cosine);
}

static void rank(regcc_instance *instance, const struct vocabulary *vocabulary, const char *query,
                 char **sentences, size_t count)
{
    struct match *matches = calloc(count, sizeof *matches);
    if (!matches)
        fail("cannot rank", "out of memory");
    double wanted[WIDTH], embedding[WIDTH];
    embed(instance, vocabulary, query, wanted);
    for (size_t s = 0; s < count; s++) {
        embed(instance, vocabulary, sentences[s], embedding);
        matches[s].sentence = sentences[s];
        for (int i = 0; i < WIDTH; i++)
            matches[s].cosine += wanted[i] * embedding[i];
    }
    qsort(matches, count, sizeof *matches, nearest_first);
    for (size_t s = 0; s < count; s++)
        printf("%6.3f  %s\n", matches[s].cosine, matches[s].sentence);
    free(matches);
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fputs("Usage: search BUNDLE.rcb VOCAB.txt QUERY SENTENCE..\n", stderr);
        return 2;
    }
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        fail("C.UTF-8", "this locale is not installed");
    const char *cause;
    struct vocabulary *vocabulary = vocabulary_read(argv[2], &cause);
    if (!vocabulary)
        fail(argv[2], cause);

    regcc_error error;
    struct npu npu;
    if (npu_load(&npu, argv[1], &error))
        fail("cannot load the model", error.message);

    rank(npu.instance, vocabulary, argv[3], argv + 4, (size_t)argc - 4);
    if (fflush(stdout) || ferror(stdout))
        fail("standard output", "cannot write it");

    npu_unload(&npu);
    vocabulary_free(vocabulary);
    return 0;
}
