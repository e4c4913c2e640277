/* Whisper's tokens, from a checkpoint's vocab.json and generation_config.json. A failure ends the program. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum token_flags { IS_LANGUAGE = 1, IS_SUPPRESSED = 2, CANNOT_BE_FIRST = 4 };

struct token {
    char *text; /* bytes of UTF-8, which may end inside a character; NULL for a special token */
    unsigned flags;
};

struct vocabulary {
    struct token *tokens;
    size_t count;
    int32_t start, end, transcribe, no_timestamps, longest_text;
    int32_t language; /* or -1 to have it detected */
};

/* `language` is a code such as "en", or NULL. */
struct vocabulary vocabulary_read(const char *folder, size_t count, const char *language);
void vocabulary_free(struct vocabulary *vocabulary);
