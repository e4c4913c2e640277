/* Prints what is said in each recording, on a line each, with the likeliest token each time:
 *
 *     transcribe [-l LANGUAGE] FOLDER RECORDING..
 *
 * The folder holds encoder.rcb and decoder.rcb, beside the checkpoint's vocab.json and
 * generation_config.json. */
#include <limits.h>
#include <stdbool.h>
#include <unistd.h>

#include "../npu.h"
#include "fail.h"
#include "recording.h"
#include "vocabulary.h"

struct whisper {
    struct npu encoder, decoder;
    struct vocabulary vocabulary;
    int32_t position; /* how many tokens the decoder's cache holds */
    const float *logits;
    bool line_is_empty;
};

static void load(struct npu *npu, const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    regcc_error error;
    if (npu_load(npu, path, &error))
        fail("cannot load the model", error.message);
}

/* Runs the model, and returns its result as an input for the next. */
static regcc_input run(const struct npu *npu, const regcc_input *inputs, size_t count)
{
    regcc_error error;
    if (regcc_set_inputs(npu->instance, inputs, count, &error) || regcc_run(npu->instance, &error))
        fail("cannot run the model", error.message);
    const regcc_tensor_info *output = regcc_instance_output(npu->instance, 0);
    regcc_input result = {output->name, output->dtype, output->rank, output->dims, NULL};
    if (regcc_map_output(npu->instance, output->name, output->dtype, output->bytes, &result.data, &error))
        fail("cannot read the result", error.message);
    return result;
}

/* The sound is given with a text's first token. The decoder keeps it, with its keys and values. */
static void read_token(struct whisper *w, int32_t token, const regcc_input *sound)
{
    regcc_input inputs[] = {{"token", REGCC_I32, 1, (int64_t[]){1}, &token},
                            {"position", REGCC_I32, 0, NULL, &w->position},
                            sound ? *sound : (regcc_input){0}};
    w->logits = run(&w->decoder, inputs, sound ? 3 : 2).data;
    w->position++;
}

static int32_t likeliest(const struct whisper *w, unsigned needed_flags, unsigned barred_flags)
{
    int32_t best = -1;
    for (size_t id = 0; id < w->vocabulary.count; id++) {
        unsigned flags = w->vocabulary.tokens[id].flags;
        if ((flags & needed_flags) == needed_flags && !(flags & barred_flags) &&
            (best < 0 || w->logits[id] > w->logits[best]))
            best = (int32_t)id;
    }
    return best;
}

static void print_token(struct whisper *w, int32_t token)
{
    const char *text = w->vocabulary.tokens[token].text;
    if (!text)
        return;
    fputs(text + (w->line_is_empty && *text == ' '), stdout);
    fflush(stdout);
    w->line_is_empty = false;
}

/* A `language` of -1 is detected, and the one that was used is returned. */
static int32_t transcribe_window(struct whisper *w, const float *samples, int32_t language)
{
    const struct vocabulary *vocabulary = &w->vocabulary;
    regcc_input sound =
        run(&w->encoder, &(regcc_input){"samples", REGCC_F32, 1, (int64_t[]){WINDOW_SAMPLES}, samples}, 1);
    regcc_error error;
    if (regcc_reset_state(w->decoder.instance, &error))
        fail("cannot start a text", error.message);
    w->position = 0;
    read_token(w, vocabulary->start, &sound);
    language = language < 0 ? likeliest(w, IS_LANGUAGE, 0) : language;
    read_token(w, language, NULL);
    read_token(w, vocabulary->transcribe, NULL);
    int32_t token = vocabulary->no_timestamps;
    for (unsigned barred = IS_SUPPRESSED | CANNOT_BE_FIRST; token != vocabulary->end;
         barred = IS_SUPPRESSED) {
        if (w->position + 1 >= vocabulary->longest_text) {
            fputs("transcribe: the text of 30 seconds is longer than the model holds, so its end is lost\n",
                  stderr);
            break;
        }
        read_token(w, token, NULL);
        token = likeliest(w, 0, barred);
        print_token(w, token);
    }
    return language;
}

/* Whisper makes words up for a window that holds nothing at all. */
static bool is_silent(const float *samples, size_t count)
{
    while (count && samples[count - 1] == 0)
        count--;
    return !count;
}

static void transcribe(struct whisper *w, const char *path)
{
    static float samples[WINDOW_SAMPLES];
    struct recording *recording = recording_open(path);
    int32_t language = w->vocabulary.language;
    w->line_is_empty = true;
    for (size_t count; (count = recording_read_window(recording, samples));)
        if (!is_silent(samples, count))
            language = transcribe_window(w, samples, language);
    putchar('\n');
    recording_close(recording);
}

int main(int argc, char **argv)
{
    const char *language = NULL;
    int option;
    while ((option = getopt(argc, argv, "l:")) == 'l')
        language = optarg;
    if (option != -1 || argc - optind < 2) {
        fputs("Usage: transcribe [-l LANGUAGE] FOLDER RECORDING..\n", stderr);
        return 2;
    }
    const char *folder = argv[optind];
    struct whisper w = {0};
    load(&w.encoder, folder, "encoder.rcb");
    load(&w.decoder, folder, "decoder.rcb");
    w.vocabulary =
        vocabulary_read(folder, regcc_model_output(w.decoder.model, 0, 0)->bytes / sizeof(float), language);
    for (int i = optind + 1; i < argc; i++)
        transcribe(&w, argv[i]);

    vocabulary_free(&w.vocabulary);
    npu_unload(&w.decoder);
    npu_unload(&w.encoder);
    if (fflush(stdout) || ferror(stdout))
        fail("standard output", "cannot write it");
    return 0;
}
