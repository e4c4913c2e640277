/* A small task whose only use is to show that it ran: it writes zeros over bytes that the CPU has set. */
#pragma once

#include <stdint.h>

enum {
    RCC_MARKER_M = 4,
    RCC_MARKER_K = 32,
    RCC_MARKER_N = 16,
    RCC_MARKER_WORDS = 126, /* with the trailer */
    RCC_MARKER_READ_BYTES = RCC_MARKER_K * RCC_MARKER_N * 2,
    RCC_MARKER_WRITTEN_BYTES = RCC_MARKER_M * RCC_MARKER_N * 2
};

/* The task reads zeros at the address `zeros`, and writes at `marker`. */
void rcc_write_marker_task(uint64_t out_words[RCC_MARKER_WORDS], uint32_t zeros, uint32_t marker);
