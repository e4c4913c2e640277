/* What graphs and host steps agree on about ops that find places, or write to them. */
#pragma once

enum { RCC_BOX_NUMBERS = 4 }; /* two opposite corners, one after the other */

/* How a scattered value meets the one in its place. Integers wrap around, and NaN wins. Bundles store these
 * numbers: only append. */
enum rcc_merge { RCC_MERGE_REPLACE, RCC_MERGE_ADD, RCC_MERGE_MUL, RCC_MERGE_MAX, RCC_MERGE_MIN };
