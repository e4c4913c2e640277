/* A small tokeniser for uncased BERT vocabularies. It needs LC_CTYPE set to a UTF-8 locale.
 *
 * It differs from BERT's own in three ways. Only Latin-1 and Latin Extended-A letters are decomposed, so
 * words with other accented letters, and Hangul, become [UNK]. Symbols such as the euro sign split a word, as
 * punctuation does. A name such as [MASK] in the text is plain text. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct vocabulary;

/* Reads a vocab.txt. Returns NULL and points `out_cause` at the reason if it cannot. */
struct vocabulary *vocabulary_read(const char *path, const char **out_cause);
void vocabulary_free(struct vocabulary *vocabulary);

/* Writes [CLS], the pieces that fit and [SEP] to `ids`, which holds at least two. Returns the number of ids
 * that the whole text needs, or 0 if it is not UTF-8. */
size_t tokenise(const struct vocabulary *vocabulary, const char *text, int64_t *ids, size_t capacity);
