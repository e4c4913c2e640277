/* The memory that a whole model takes. */
#pragma once

#include "runtime/model.h"

/* Adds it to the message of a failed allocation. The model may be loaded only in part. */
void rcc_append_needs(const regcc_model *model, regcc_error *error);
