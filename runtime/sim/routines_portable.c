#include "ir/base/fp16.h"
#include "runtime/sim/routines.h"

#define TARGET
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 4, ROWS = 2 };

typedef float floats __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));
typedef int16_t shorts __attribute__((vector_size(16)));

INLINE floats from_f16(const uint8_t *bytes)
{
    uint16_t halves[LANES];
    memcpy(halves, bytes, sizeof halves);
    return (floats){rcc_f16_to_f32(halves[0]), rcc_f16_to_f32(halves[1]), rcc_f16_to_f32(halves[2]),
                    rcc_f16_to_f32(halves[3])};
}

INLINE ints from_i8(const uint8_t *bytes)
{
    int8_t __attribute__((vector_size(8))) values;
    memcpy(&values, bytes, sizeof values);
    return (ints) __builtin_convertvector(values, shorts);
}

INLINE void to_f16(uint8_t *bytes, floats values)
{
    uint16_t halves[LANES];
    for (int i = 0; i < LANES; i++)
        halves[i] = rcc_f32_to_f16(values[i]);
    memcpy(bytes, halves, sizeof halves);
}

INLINE floats fused_multiply_add(floats sum, floats a, floats b)
{
    return sum + a * b;
}

/* The values came from int8, so each product fits in 16 bits. */
INLINE ints add_pair_products(ints sum, ints a, ints b)
{
    ints products = (ints)((shorts)a * (shorts)b);
    return sum + (products >> 16) + (((products & 0xffff) ^ 0x8000) - 0x8000);
}

INLINE void transpose(ints square[LANES])
{
    ints a = square[0], b = square[1], c = square[2], d = square[3];
    for (int i = 0; i < LANES; i++)
        square[i] = (ints){a[i], b[i], c[i], d[i]};
}

#include "runtime/sim/routines.inc"

const struct rcc_sim_routines *rcc_sim_portable_routines(void)
{
    return &routines;
}
