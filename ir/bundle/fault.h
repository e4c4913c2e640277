/* How the reader's files word a fault. */
#pragma once

#include "ir/bundle/reader.h"

/* For a system call that failed. Always returns false. */
bool rcc_bundle_refuse_errno(struct rcc_bundle_fault *fault, int number);

/* Puts the kind's own opening and way out around the detail. Always returns false. */
bool rcc_bundle_refuse(struct rcc_bundle_fault *fault, enum rcc_bundle_fault_kind kind, const char *format,
                       ...) __attribute__((format(printf, 3, 4)));
