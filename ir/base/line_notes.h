/* A small note for each 64-byte line of a buffer. Neighbouring lines with equal notes share one, so time and
 * memory follow the number of ranges that were touched, not their bytes. */
#pragma once

#include <stdint.h>

#include "ir/base/arena.h"

/* Notes are compared as bytes, so their type must have no gaps between fields. They start as zeros. */
enum { RCC_NOTE_BYTES = 32 };

struct rcc_line_notes;

struct rcc_line_notes *rcc_line_notes_new(struct rcc_arena *arena, int64_t buffer_bytes);

/* Bytes [begin, end) are either whole lines or a part of one line. The note is theirs alone, to be changed in
 * place. A visitor may not start another visit of the same notes. */
typedef void rcc_note_visitor(void *context, int64_t begin, int64_t end, void *note);

/* Visits bytes [begin, end), which lie in the buffer, in rising order. */
void rcc_visit_notes(struct rcc_line_notes *notes, int64_t begin, int64_t end, rcc_note_visitor *visit,
                     void *context);
