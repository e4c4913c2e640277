#include "vocabulary.h"

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "fail.h"

enum { BYTES = 256 };

static json_t *read_json(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    json_error_t error;
    json_t *root = json_load_file(path, 0, &error);
    if (!root)
        fail(path, error.text);
    return root;
}

static int32_t id_of(const struct vocabulary *vocabulary, const json_t *value, const char *what)
{
    if (!json_is_integer(value) || json_integer_value(value) < 0 ||
        (size_t)json_integer_value(value) >= vocabulary->count)
        fail(what, "the checkpoint gives it no id that the model has");
    return (int32_t)json_integer_value(value);
}

/* GPT-2's vocabulary writes a printable byte as the character of that number, and the others, in order, as
 * the characters from 256 on. */
static unsigned byte_of(unsigned character)
{
    unsigned next = BYTES;
    for (unsigned byte = 0; character >= BYTES && byte < BYTES; byte++) {
        bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
        if (!is_printable && next++ == character)
            return byte;
    }
    return character;
}

/* Those characters take one or two bytes of UTF-8. */
static char *text_of(const char *spelling)
{
    char *text = calloc(strlen(spelling) + 1, 1), *end = text;
    if (!text)
        fail("cannot read the vocabulary", "out of memory");
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at++) {
        unsigned character = *at;
        if (character >= 0xc0 && at[1])
            character = (character & 0x1f) << 6 | (*++at & 0x3f);
        *end++ = (char)byte_of(character);
    }
    return text;
}

static void flag_all(struct vocabulary *vocabulary, const json_t *config, const char *key, unsigned flag)
{
    const json_t *ids = json_object_get(config, key);
    for (size_t i = 0; i < json_array_size(ids); i++)
        vocabulary->tokens[id_of(vocabulary, json_array_get(ids, i), key)].flags |= flag;
}

static void read_languages(struct vocabulary *vocabulary, const json_t *config, const char *language)
{
    char wanted[16];
    snprintf(wanted, sizeof wanted, "<|%s|>", language ? language : "");
    const char *name;
    json_t *id, *languages = json_object_get(config, "lang_to_id");
    json_object_foreach(languages, name, id)
    {
        vocabulary->tokens[id_of(vocabulary, id, name)].flags |= IS_LANGUAGE;
        if (!strcasecmp(name, wanted))
            vocabulary->language = id_of(vocabulary, id, name);
    }
    if (language && vocabulary->language < 0)
        fail(language, "the model has no such language; give a code such as en, de or zh");
}

static void read_rules(struct vocabulary *v, json_t *config, const char *language)
{
    v->start = id_of(v, json_object_get(config, "decoder_start_token_id"), "the start of a text");
    v->end = id_of(v, json_object_get(config, "eos_token_id"), "the end of a text");
    v->no_timestamps = id_of(v, json_object_get(config, "no_timestamps_token_id"), "notimestamps");
    v->transcribe =
        id_of(v, json_object_get(json_object_get(config, "task_to_id"), "transcribe"), "transcribe");
    v->longest_text = id_of(v, json_object_get(config, "max_length"), "max_length");
    flag_all(v, config, "suppress_tokens", IS_SUPPRESSED);
    flag_all(v, config, "begin_suppress_tokens", CANNOT_BE_FIRST);
    read_languages(v, config, language);
}

struct vocabulary vocabulary_read(const char *folder, size_t count, const char *language)
{
    struct vocabulary vocabulary = {
        .tokens = calloc(count, sizeof(struct token)), .count = count, .language = -1};
    if (!vocabulary.tokens)
        fail("cannot read the vocabulary", "out of memory");
    json_t *config = read_json(folder, "generation_config.json"),
           *spellings = read_json(folder, "vocab.json"), *id;
    read_rules(&vocabulary, config, language);
    const char *spelling;
    json_object_foreach(spellings, spelling, id)
    {
        int32_t token = id_of(&vocabulary, id, spelling);
        if (token < vocabulary.end && !vocabulary.tokens[token].text)
            vocabulary.tokens[token].text = text_of(spelling);
    }
    json_decref(config);
    json_decref(spellings);
    return vocabulary;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    for (size_t i = 0; i < vocabulary->count; i++)
        free(vocabulary->tokens[i].text);
    free(vocabulary->tokens);
}
