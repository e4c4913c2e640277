/* Continues a prompt with the likeliest token each time, until it has printed STOP or COUNT ids:
 *
 *     llm-generate llama.rcb COUNT STOP ID..
 */
#include <stdio.h>
#include <stdlib.h>

#include "decoder.h"

int main(int argc, char **argv)
{
    if (argc < 5) {
        fputs("Usage: llm-generate BUNDLE.rcb COUNT STOP ID..\n", stderr);
        return 2;
    }
    int32_t count = parse_number(argv[2]), stop = parse_number(argv[3]);
    size_t length = (size_t)argc - 4;
    int32_t *prompt = parse_tokens(argv + 4, length);
    struct decoder decoder = decoder_open(argv[1]);

    size_t runs = 0;
    for (size_t done = 0; done < length; runs++)
        done += decoder_step(&decoder, prompt + done, length - done);
    fprintf(stderr, "Tokens in the prompt: %zu; runs to read them: %zu\n", length, runs);

    for (int32_t token = -1, i = 0; i < count && token != stop; i++) {
        if (i > 0)
            decoder_step(&decoder, &token, 1);
        token = decoder_likeliest(&decoder, decoder.rows - 1);
        printf("%d\n", token);
        fflush(stdout);
    }

    decoder_close(&decoder);
    free(prompt);
    return 0;
}
