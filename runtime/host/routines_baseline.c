#ifdef __aarch64__
#include "runtime/host/vector/neon.h"
#else
#include "runtime/host/vector/portable.h"
#endif

#define ROUTINES rcc_routines_baseline
#include "runtime/host/vector/table.h"
