#include "decoder.h"

#include <stdio.h>
#include <stdlib.h>

void fail(const char *subject, const char *cause)
{
    fprintf(stderr, "error: %s: %s\n", subject, cause);
    exit(1);
}

int32_t parse_number(const char *text)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0 || number > INT32_MAX)
        fail(text, "expected a whole number, such as a token id");
    return (int32_t)number;
}

int32_t *parse_tokens(char **texts, size_t count)
{
    int32_t *tokens = calloc(count, sizeof *tokens);
    if (!tokens)
        fail("cannot read the tokens", "out of memory");
    for (size_t i = 0; i < count; i++)
        tokens[i] = parse_number(texts[i]);
    return tokens;
}

struct decoder decoder_open(const char *bundle)
{
    struct decoder decoder = {0};
    regcc_error error;
    if (npu_load(&decoder.npu, bundle, &error))
        fail("cannot load the model", error.message);
    const regcc_tensor_info *tokens;
    for (size_t entry = 0; (tokens = regcc_model_input(decoder.npu.model, entry, 0)); entry++)
        if (tokens->rank == 1 && (size_t)tokens->dims[0] > decoder.longest_step)
            decoder.longest_step = (size_t)tokens->dims[0];
    return decoder;
}

void decoder_close(struct decoder *decoder)
{
    npu_unload(&decoder->npu);
    free(decoder->logits);
    if (fflush(stdout) || ferror(stdout))
        fail("standard output", "cannot write it");
}

size_t decoder_step(struct decoder *decoder, const int32_t *tokens, size_t count)
{
    int64_t step = (int64_t)(count < decoder->longest_step ? count : decoder->longest_step);
    const regcc_input inputs[] = {{"tokens", REGCC_I32, 1, &step, tokens},
                                  {"position", REGCC_I32, 0, NULL, &decoder->position}};
    regcc_error error;
    if (regcc_set_inputs(decoder->npu.instance, inputs, 2, &error) ||
        regcc_run(decoder->npu.instance, &error))
        fail("cannot run the model", error.message);

    const regcc_tensor_info *output = regcc_instance_output(decoder->npu.instance, 0);
    if (output->rank != 2)
        fail(output->name, "expected rows of logits");
    free(decoder->logits);
    decoder->logits = malloc(output->bytes);
    if (!decoder->logits)
        fail("cannot read the logits", "out of memory");
    if (regcc_get_output(decoder->npu.instance, output->name, REGCC_F32, decoder->logits, output->bytes,
                         &error))
        fail("cannot read the logits", error.message);
    decoder->rows = (size_t)output->dims[0];
    decoder->vocabulary = (size_t)output->dims[1];
    decoder->position += (int32_t)step;
    return (size_t)step;
}

int32_t decoder_likeliest(const struct decoder *decoder, size_t row)
{
    const float *logits = decoder->logits + row * decoder->vocabulary;
    size_t best = 0;
    for (size_t token = 1; token < decoder->vocabulary; token++)
        if (logits[token] > logits[best])
            best = token;
    return (int32_t)best;
}
