#include "compiler/cli/common/regs_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ir/hw/regs.h"

enum { WORD_DIGITS = 16 };

bool rcc_is_regs_path(const char *path)
{
    return rcc_path_ends_in(path, ".regs");
}

/* `text` ends in a NUL. Takes an optional "0x". */
static bool parse_word(const char *text, size_t length, uint64_t *out_word)
{
    if (length > 2 && !strncasecmp(text, "0x", 2)) {
        text += 2;
        length -= 2;
    }
    if (length != WORD_DIGITS || strspn(text, "0123456789abcdefABCDEF") != WORD_DIGITS)
        return false;
    *out_word = strtoull(text, NULL, 16);
    return true;
}

static bool parse_text(struct rcc_ctx *ctx, const char *path, struct rcc_bytes bytes,
                       struct rcc_word_list *out_words)
{
    if (bytes.size > UINT32_MAX || (bytes.size && memchr(bytes.data, 0, bytes.size))) {
        rcc_error(ctx, rcc_file_loc(ctx, path), "this is not UTF-8 text of under 4 GiB");
        return rcc_hint(ctx, "save it as UTF-8, or give a raw dump a name that does not end in .regs");
    }
    const char *text = bytes.size ? rcc_strndup(&ctx->arena, (const char *)bytes.data, bytes.size) : "";
    text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    struct rcc_source *source = RCC_NEW(&ctx->arena, struct rcc_source);
    *source = (struct rcc_source){path, text, strlen(text)};
    RCC_VEC(uint64_t) words = {0};
    for (const char *at = text; *(at += strspn(at, " \t\r\n")); at += strcspn(at, "\r\n")) {
        size_t length = strcspn(at, "#\r\n");
        while (length && isspace((unsigned char)at[length - 1]))
            length--;
        if (!length)
            continue;
        uint64_t word;
        if (!parse_word(at, length, &word)) {
            rcc_error(ctx, (struct rcc_loc){source, (uint32_t)(at - text), (uint32_t)length, NULL},
                      "expected a word of 16 hex digits");
            return rcc_hint(ctx, "write one word a line, as in 0201000000b11040; '#' starts a comment");
        }
        RCC_PUSH(&ctx->arena, &words, word);
    }
    *out_words = (struct rcc_word_list){words.items, words.count};
    return true;
}

static bool read_dump(struct rcc_ctx *ctx, const char *path, struct rcc_bytes bytes,
                      struct rcc_word_list *out_words)
{
    static const char way_out[] =
        "words as text need a name that ends in .regs, and a graph must be compiled first";
    if (bytes.size % sizeof(uint64_t)) {
        rcc_error(ctx, rcc_file_loc(ctx, path), "a raw dump is made of 8-byte words, but this has %zu bytes",
                  bytes.size);
        return rcc_hint(ctx, way_out);
    }
    *out_words =
        (struct rcc_word_list){(const uint64_t *)(const void *)bytes.data, bytes.size / sizeof(uint64_t)};
    for (size_t i = 0; i < out_words->count; i++)
        if (rcc_word_reg(out_words->items[i]) != RCC_REG_COUNT)
            return true;
    rcc_warning(ctx, rcc_file_loc(ctx, path), "read as a raw dump, but none of its words writes a register");
    rcc_hint(ctx, way_out);
    return true;
}

bool rcc_read_words(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                    struct rcc_word_list *out_words)
{
    struct rcc_bytes bytes;
    return rcc_read_file(ctx, blame, path, &bytes) &&
           (rcc_is_regs_path(path) ? parse_text : read_dump)(ctx, path, bytes, out_words);
}

static void print_fields(FILE *out, enum rcc_reg reg, uint32_t value)
{
    uint32_t reserved = value;
    for (int field = 0; field < RCC_FIELD_COUNT; field++) {
        if (rcc_fields[field].reg != reg || !(value & rcc_field_mask(field)))
            continue;
        reserved &= ~rcc_field_mask(field);
        bool is_address = rcc_fields[field].kind == RCC_ADDR || field == PC_BASE_ADDRESS_PC_SOURCE_ADDR;
        if (is_address ||
            (rcc_fields[field].width == 32 && rcc_fields[field].kind == RCC_UINT && value >> 24))
            fprintf(out, " %s=0x%08" PRIx32, rcc_field_name(field), value & rcc_field_mask(field));
        else
            fprintf(out, " %s=%" PRId64, rcc_field_name(field), rcc_field_get(field, value));
    }
    if (reserved)
        fprintf(out, " reserved=0x%" PRIx32, reserved);
    if (!value)
        fputs(" 0", out);
}

void rcc_print_words(FILE *out, const char *indent, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum rcc_reg reg = rcc_word_reg(words[i]);
        fprintf(out, "%s%016" PRIx64 "  # ", indent, words[i]);
        if (reg != RCC_REG_COUNT) {
            fprintf(out, "%-26s", rcc_reg_name(reg));
            print_fields(out, reg, rcc_word_value(words[i]));
        } else if (words[i] == RCC_WORD_SYNC) {
            fputs("sync", out);
        } else {
            fputs(words[i] == RCC_WORD_NOP || words[i] == RCC_WORD_NO_BLOCK ? "no-op" : "unknown register",
                  out);
        }
        fputc('\n', out);
    }
}
