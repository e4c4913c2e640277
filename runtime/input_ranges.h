/* Fixed int8 scales suit only inputs like the samples that chose them; see docs/int8.md. */
#pragma once

#include "runtime/instance.h"

/* Of the selected entry point's inputs, as they lie in the instance. Gives REGCC_OUT_OF_RANGE. */
regcc_status rcc_check_input_ranges(const regcc_instance *instance, regcc_error *error);
