#include "compiler/execute/routines.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#include "runtime/host/vector/avx2.h"

#define TILE_VECTORS 2
#define ROUTINES rcc_float_routines_avx2
#include "compiler/execute/spans.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
