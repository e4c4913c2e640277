/* For each token but the last, prints the model's choice of the next, and the loss of the real one in nats.
 * The perplexity is e to the mean loss. The bundle must have OUT at least M.
 *
 *     llm-score llama.rcb ID..
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "decoder.h"

static void print_score(const struct decoder *decoder, size_t row, int32_t next)
{
    if ((size_t)next >= decoder->vocabulary)
        fail("cannot score", "a token id is outside the vocabulary");
    const float *logits = decoder->logits + row * decoder->vocabulary;
    int32_t choice = decoder_likeliest(decoder, row);
    double sum = 0;
    for (size_t token = 0; token < decoder->vocabulary; token++)
        sum += expf(logits[token] - logits[choice]);
    printf("%d %.6f\n", choice, log(sum) + logits[choice] - logits[next]);
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("Usage: llm-score BUNDLE.rcb ID ID..\n", stderr);
        return 2;
    }
    size_t length = (size_t)argc - 2;
    int32_t *tokens = parse_tokens(argv + 2, length);
    struct decoder decoder = decoder_open(argv[1]);

    for (size_t done = 0; done < length;) {
        size_t step = decoder_step(&decoder, tokens + done, length - done);
        if (decoder.rows != step)
            fail(argv[1], "it gives logits for only some tokens; compile it with OUT at least M");
        for (size_t row = 0; row < step; row++)
            if (++done < length)
                print_score(&decoder, row, tokens[done]);
    }

    decoder_close(&decoder);
    free(tokens);
    return 0;
}
