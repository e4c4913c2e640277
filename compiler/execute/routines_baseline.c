#include "compiler/execute/routines.h"

#ifdef __aarch64__
#include "runtime/host/vector/neon.h"
#define TILE_VECTORS 4
#else
#include "runtime/host/vector/portable.h"
#define TILE_VECTORS 2
#endif

#define ROUTINES rcc_float_routines_baseline
#include "compiler/execute/spans.h"
