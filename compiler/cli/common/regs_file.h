/* Command words in files and as text. */
#pragma once

#include "ir/base/file.h"

struct rcc_word_list {
    const uint64_t *items;
    size_t count;
};

/* Whether `path` ends in ".regs", in any letter case. */
bool rcc_is_regs_path(const char *path);

/* A .regs file has one word a line, as 16 hex digits, and '#' starts a comment. Any other file is a raw dump
 * of little-endian words. A file that cannot be opened is reported at `blame`. */
bool rcc_read_words(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                    struct rcc_word_list *out_words);

/* Prints a line for each word, with its register and the fields that are not 0. Each line starts with
 * `indent`. Without an indent the output is a .regs file. */
void rcc_print_words(FILE *out, const char *indent, const uint64_t *words, size_t count);
