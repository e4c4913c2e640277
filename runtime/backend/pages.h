/* Device memory is counted in pages. The tool reads this too, to say what a bundle will take. */
#pragma once

#include "ir/base/numbers.h"
#include "ir/bundle/bundle.h"
#include "ir/bundle/pieces.h"

static inline int64_t rcc_whole_pages(int64_t bytes)
{
    return rcc_round_up(bytes, RCC_PAGE_BYTES);
}

/* What rocket's three files hold of a buffer, together. */
int64_t rcc_rocket_buffer_bytes(const struct rcc_bundle *bundle, uint32_t buffer);
