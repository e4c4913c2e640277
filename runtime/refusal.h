/* Keeps stored bundles that are known to hang away from a real NPU, where repeated timeouts can disable a
 * core until the power is cycled. */
#pragma once

#include "runtime/model.h"

regcc_status rcc_refuse_known_hangs(const regcc_model *model, regcc_error *error);
