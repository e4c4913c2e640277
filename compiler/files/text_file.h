/* The bytes of a file as UTF-8 text or as JSON. */
#pragma once

#include <jansson.h>

#include "ir/base/file.h"

bool rcc_starts_with(struct rcc_bytes bytes, const char *prefix);

struct rcc_bytes rcc_without_byte_order_mark(struct rcc_bytes bytes);

/* An object or an array that lasts as long as the arena. A byte-order mark is skipped, and a repeated key is
 * a fault. Returns NULL with the cause in `out_error`. */
json_t *rcc_load_json(struct rcc_arena *arena, struct rcc_bytes bytes, json_error_t *out_error);

/* The way out for a file of an unknown format: `otherwise`, unless Git left a pointer in its place. Returns
 * false. */
bool rcc_hint_unknown_format(struct rcc_ctx *ctx, struct rcc_bytes bytes, const char *otherwise);

/* Enough of the start of a file to tell its format. */
enum { RCC_SIGNATURE_BYTES = 32 };
