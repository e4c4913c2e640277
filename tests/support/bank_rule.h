/* The rule for weight banks, written from the boards' reports and with nothing of the planner's. */
#pragma once

#include "ir/bundle/bundle.h"

bool test_weight_banks_suffice(enum rcc_dtype dtype, int64_t k, int64_t n, int64_t banks);

/* Fails the test at a matmul that breaks it, going by the task's words. Returns how many matmuls there are.
 */
size_t test_assert_bank_rule(const struct rcc_bundle *bundle);
