/* Feeds token ids to a bundle of llama.rcg. A failure prints its cause and ends the program. */
#pragma once

#include "../npu.h"

struct decoder {
    struct npu npu;
    size_t longest_step;
    int32_t position; /* how many tokens the cache holds */
    /* After a step: a row of logits for each of its last `rows` tokens. */
    float *logits;
    size_t rows, vocabulary;
};

_Noreturn void fail(const char *subject, const char *cause);
int32_t parse_number(const char *text);
/* The caller frees the result. */
int32_t *parse_tokens(char **texts, size_t count);

struct decoder decoder_open(const char *bundle);
/* Fails if any of the standard output was lost. */
void decoder_close(struct decoder *decoder);
/* Runs as many of the tokens as one run can take, and returns how many. */
size_t decoder_step(struct decoder *decoder, const int32_t *tokens, size_t count);
int32_t decoder_likeliest(const struct decoder *decoder, size_t row);
