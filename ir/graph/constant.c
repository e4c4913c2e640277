#include "ir/graph/constant.h"

#include "ir/base/fp16.h"
#include "ir/base/hash.h"
#include "ir/base/numbers.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Values pass through buffers of this many elements, which stay in the first-level cache. */
enum { CHUNK = 512, LANES = 8 };

/* What may come from a file is fetched in longer runs, as each costs a system call. */
enum { FETCH_BYTES = 32768, SCALED_RUN = 4096 };

/* The vector converters do whole groups of LANES, and return how many elements that was. */
#if defined(__x86_64__)

__attribute__((target("avx,f16c"))) static void narrow_f16c(const float *in, int64_t count, char *out)
{
    for (int64_t i = 0; i < count; i += LANES)
        _mm_storeu_si128((void *)(out + 2 * i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
}

__attribute__((target("avx,f16c"))) static void widen_f16c(const char *in, int64_t count, float *out)
{
    for (int64_t i = 0; i < count; i += LANES)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + 2 * i))));
}

/* clang 14 cannot ask for F16C itself, and every processor with AVX2 has it. */
static int64_t vector_count(int64_t count)
{
    return __builtin_cpu_supports("avx2") ? count - count % LANES : 0;
}

static int64_t narrow_vectors(const float *in, int64_t count, char *out)
{
    count = vector_count(count);
    if (count)
        narrow_f16c(in, count, out);
    return count;
}

static int64_t widen_vectors(const char *in, int64_t count, float *out)
{
    count = vector_count(count);
    if (count)
        widen_f16c(in, count, out);
    return count;
}

#elif defined(__aarch64__)

static int64_t narrow_vectors(const float *in, int64_t count, char *out)
{
    count -= count % LANES;
    for (int64_t i = 0; i < count; i += 4)
        vst1_u8((uint8_t *)out + 2 * i, vreinterpret_u8_f16(vcvt_f16_f32(vld1q_f32(in + i))));
    return count;
}

static int64_t widen_vectors(const char *in, int64_t count, float *out)
{
    count -= count % LANES;
    for (int64_t i = 0; i < count; i += 4)
        vst1q_f32(out + i, vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)in + 2 * i))));
    return count;
}

#else
#define narrow_vectors(in, count, out) 0
#define widen_vectors(in, count, out) 0
#endif

static uint16_t half_at(const char *array, int64_t index)
{
    uint16_t half;
    memcpy(&half, array + 2 * index, sizeof half);
    return half;
}

static void widen(enum rcc_dtype from, const char *restrict in, int64_t count, float *restrict out)
{
    int64_t i = 0;
    if (from == RCC_F32) {
        memcpy(out, in, (size_t)count * sizeof *out);
    } else if (from == RCC_F16) {
        for (i = widen_vectors(in, count, out); i < count; i++)
            out[i] = rcc_f16_to_f32(half_at(in, i));
    } else {
        /* A fixed trip count is what lets gcc vectorise at -O2. */
        for (; i + LANES <= count; i += LANES)
            for (int lane = 0; lane < LANES; lane++)
                out[i + lane] = rcc_bf16_to_f32(half_at(in, i + lane));
        for (; i < count; i++)
            out[i] = rcc_bf16_to_f32(half_at(in, i));
    }
}

static void narrow(const float *in, int64_t count, enum rcc_dtype to, char *out)
{
    if (to == RCC_F32) {
        memcpy(out, in, (size_t)count * sizeof *in);
        return;
    }
    for (int64_t i = to == RCC_F16 ? narrow_vectors(in, count, out) : 0; i < count; i++) {
        uint16_t half = to == RCC_F16 ? rcc_f32_to_f16(in[i]) : rcc_f32_to_bf16(in[i]);
        memcpy(out + 2 * i, &half, sizeof half);
    }
}

/* Any byte but zero is a true bool, so bools are never copied as they are. */
static bool keeps_bytes(enum rcc_dtype from, enum rcc_dtype to)
{
    return (from == to && from != RCC_BOOL) || (from == RCC_I4 && to == RCC_I8);
}

/* For at most CHUNK elements. */
static void convert(enum rcc_dtype from, const void *in, int64_t count, enum rcc_dtype to, void *out)
{
    if (keeps_bytes(from, to)) {
        memcpy(out, in, (size_t)(count * rcc_dtypes[to].size));
    } else if (rcc_dtypes[from].is_float && rcc_dtypes[to].is_float) {
        float wide[CHUNK];
        widen(from, in, count, wide);
        narrow(wide, count, to, out);
    } else if (rcc_dtypes[from].is_float) {
        for (int64_t i = 0; i < count; i++)
            rcc_store_real(to, out, i, rcc_load_real(from, in, i));
    } else if (keeps_bytes(from, RCC_I8) && to == RCC_I64) {
        for (int64_t i = 0; i < count; i++)
            memcpy((char *)out + 8 * i, &(int64_t){((const int8_t *)in)[i]}, 8);
    } else if (from == RCC_U8 && to == RCC_I64) {
        for (int64_t i = 0; i < count; i++)
            memcpy((char *)out + 8 * i, &(int64_t){((const uint8_t *)in)[i]}, 8);
    } else {
        for (int64_t i = 0; i < count; i++)
            rcc_store_integer(to, out, i, rcc_load_integer(from, in, i));
    }
}

/* Inlined for each size, so that every copy is one move. */
static inline void copy_strided(char *out, const char *in, int64_t stride, int64_t count, size_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * (int64_t)size, in + i * stride, size);
}

static void gather(void *out, const void *in, int64_t stride, int64_t count, int size)
{
    if (size == 1)
        copy_strided(out, in, stride, count, 1);
    else if (size == 2)
        copy_strided(out, in, stride, count, 2);
    else if (size == 4)
        copy_strided(out, in, stride, count, 4);
    else
        copy_strided(out, in, stride, count, 8);
}

static void random_floats(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                          void *out)
{
    float values[CHUNK];
    double unit = constant->scale * 0x1p-31;
    for (int64_t i = 0; i < count; i++) {
        int64_t draw = (int64_t)(rcc_random_at(constant->seed, (uint64_t)(first + i * step)) >> 32);
        values[i] = (float)((double)(draw + INT32_MIN) * unit);
    }
    narrow(values, count, constant->dtype, out);
}

static void random_integers(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                            void *out)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[constant->dtype];
    int64_t limit = fabs(constant->scale) < 0x1p63 ? (int64_t)fabs(constant->scale) : INT64_MAX;
    uint64_t low = (uint64_t)rcc_max(-limit, info->min), span = (uint64_t)rcc_min(limit, info->max) - low + 1;
    uint64_t values[CHUNK];
    for (int64_t i = 0; i < count; i++) {
        uint64_t draw = rcc_random_at(constant->seed, (uint64_t)(first + i * step));
        values[i] = low + (uint64_t)((unsigned __int128)draw * span >> 64);
    }
    gather(out, values, sizeof values[0], count, info->size);
}

static const char *stored_at(const struct rcc_constant *constant, int64_t index)
{
    return (const char *)constant->data + index * rcc_dtypes[constant->stored_dtype].size;
}

static void times_one(float *values, int64_t count, double factor)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            values[i + lane] = (float)(values[i + lane] * factor);
    for (; i < count; i++)
        values[i] = (float)(values[i] * factor);
}

static void times_each(float *values, int64_t count, const double *factors)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            values[i + lane] = (float)(values[i + lane] * factors[i + lane]);
    for (; i < count; i++)
        values[i] = (float)(values[i] * factors[i]);
}

static void apply_factors(const struct rcc_factors *factors, int64_t first, int64_t step, int64_t count,
                          float *values)
{
    if (factors->count == 1 || step % (factors->stride * factors->count) == 0) {
        times_one(values, count, factors->values[first / factors->stride % factors->count]);
        return;
    }
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t at = first + done * step, index = at / factors->stride % factors->count;
        if (step == factors->stride) {
            run = rcc_min(count - done, factors->count - index);
            times_each(values + done, run, factors->values + index);
        } else {
            run = step == 1 ? rcc_min(count - done, factors->stride - at % factors->stride) : 1;
            times_one(values + done, run, factors->values[index]);
        }
    }
}

static void scaled_floats(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                          float *out)
{
    if (constant->source->kind == RCC_CONSTANT_SCALED)
        scaled_floats(constant->source, first, step, count, out);
    else
        rcc_constant_read_floats(constant->source, first, step, count, out);
    apply_factors(&constant->factors, first, step, count, out);
}

/* Adding 1.5 * 2^23 rounds half to even, and unlike a call of lrintf it is vectorised. */
static inline int8_t nearest_i8(float value)
{
    int32_t whole = (int32_t)(value + 0x1.8p23F - 0x1.8p23F);
    whole = whole < -INT8_MAX ? -INT8_MAX : whole;
    return (int8_t)(whole > INT8_MAX ? INT8_MAX : whole);
}

static void round_to_i8(const float *restrict in, int64_t count, int8_t *restrict out)
{
    enum { BYTE_LANES = 16 };
    int64_t i = 0;
    for (; i + BYTE_LANES <= count; i += BYTE_LANES)
        for (int lane = 0; lane < BYTE_LANES; lane++)
            out[i + lane] = nearest_i8(in[i + lane]);
    for (; i < count; i++)
        out[i] = nearest_i8(in[i]);
}

static bool has_factors(const struct rcc_constant *constant)
{
    return constant->kind == RCC_CONSTANT_SCALED || constant->kind == RCC_CONSTANT_QUANTIZED;
}

/* At most CHUNK elements, in the declared type. */
static void read_declared(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                          void *out)
{
    if (constant->kind == RCC_CONSTANT_RANDOM) {
        if (rcc_dtypes[constant->dtype].is_float)
            random_floats(constant, first, step, count, out);
        else
            random_integers(constant, first, step, count, out);
        return;
    }
    int64_t gathered[CHUNK];
    const void *stored = stored_at(constant, first);
    if (step != 1) {
        int size = rcc_dtypes[constant->stored_dtype].size;
        gather(gathered, stored, step * size, count, size);
        stored = gathered;
    }
    convert(constant->stored_dtype, stored, count, constant->dtype, out);
}

/* Reads runs that each stay within one part of one line, or within its spare zeros. */
static void read_joined(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                        enum rcc_dtype dtype, char *out)
{
    int64_t size = rcc_dtypes[dtype].size, width = constant->parts[constant->part_count - 1].end;
    bool goes_down = step % width == 0;
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t line = (first + done * step) / width, at = (first + done * step) % width;
        const struct rcc_constant_part *part = constant->parts;
        while (at >= part->end)
            part++;
        int64_t spare = part->first + part->length;
        int64_t low = at < spare ? part->first : spare, high = at < spare ? spare : part->end;
        run = count - done;
        if (!goes_down)
            run = rcc_min(run, 1 + (step > 0 ? high - 1 - at : low - at) / step);
        if (at < spare)
            rcc_constant_read_as(part->source, line * part->length + at - part->first,
                                 goes_down ? step / width * part->length : step, run, dtype,
                                 out + done * size);
        else
            memset(out + done * size, 0, (size_t)(run * size));
    }
}

/* Reads `count` elements that lie in memory as `constant` would store them. */
static void read_fetched(const struct rcc_constant *constant, enum rcc_dtype stored_dtype, const void *stored,
                         int64_t count, enum rcc_dtype dtype, void *out)
{
    struct rcc_constant fetched = {.dtype = constant->dtype, .stored_dtype = stored_dtype, .data = stored};
    rcc_constant_read_as(&fetched, 0, 1, count, dtype, out);
}

__attribute__((noinline)) static void read_scaled(const struct rcc_constant *constant, int64_t first,
                                                  int64_t step, int64_t count, enum rcc_dtype dtype,
                                                  char *out)
{
    for (int64_t done = 0; done < count; done += SCALED_RUN) {
        int64_t length = rcc_min(SCALED_RUN, count - done);
        float scaled[SCALED_RUN];
        int8_t rounded[SCALED_RUN];
        char *target = out + done * rcc_dtypes[dtype].size;
        scaled_floats(constant, first + done * step, step, length, scaled);
        if (constant->kind == RCC_CONSTANT_QUANTIZED) {
            round_to_i8(scaled, length, rounded);
            read_fetched(constant, RCC_I8, rounded, length, dtype, target);
        } else {
            read_fetched(constant, RCC_F32, scaled, length, dtype, target);
        }
    }
}

__attribute__((noinline)) static void read_file(const struct rcc_constant *constant, int64_t first,
                                                int64_t step, int64_t count, enum rcc_dtype dtype, char *out)
{
    int64_t size = rcc_dtypes[constant->stored_dtype].size, run = FETCH_BYTES / size;
    bool is_as_stored =
        keeps_bytes(constant->stored_dtype, constant->dtype) && keeps_bytes(constant->dtype, dtype);
    for (int64_t done = 0; done < count; done += run) {
        int64_t fetched[FETCH_BYTES / sizeof(int64_t)], length = rcc_min(run, count - done);
        uint64_t offset = (uint64_t)((first + done * step) * size);
        void *target = out + done * rcc_dtypes[dtype].size, *stored = is_as_stored ? target : fetched;
        if (step == 1)
            rcc_read_bytes(&constant->in_file, offset, (size_t)(length * size), stored);
        else
            rcc_read_strided(&constant->in_file, offset, step * size, (size_t)length, (size_t)size, stored);
        if (!is_as_stored)
            read_fetched(constant, constant->stored_dtype, stored, length, dtype, target);
    }
}

void rcc_constant_read_as(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                          enum rcc_dtype dtype, void *out)
{
    if (has_factors(constant)) {
        read_scaled(constant, first, step, count, dtype, out);
        return;
    }
    if (constant->kind == RCC_CONSTANT_ARRAY && constant->in_file.file) {
        read_file(constant, first, step, count, dtype, out);
        return;
    }
    if (constant->kind == RCC_CONSTANT_JOINED) {
        read_joined(constant, first, step, count, dtype, out);
        return;
    }
    int size = rcc_dtypes[dtype].size;
    bool is_declared = keeps_bytes(constant->dtype, dtype);
    if (constant->kind == RCC_CONSTANT_ARRAY && step == 1 && is_declared &&
        keeps_bytes(constant->stored_dtype, constant->dtype)) {
        memcpy(out, stored_at(constant, first), (size_t)(count * size));
        return;
    }
    if (constant->kind == RCC_CONSTANT_ARRAY && step == 1 && dtype == RCC_F32 &&
        constant->stored_dtype == constant->dtype && rcc_dtypes[constant->dtype].is_float) {
        widen(constant->dtype, stored_at(constant, first), count, out);
        return;
    }
    for (int64_t done = 0; done < count; done += CHUNK) {
        int64_t declared[CHUNK], length = rcc_min(CHUNK, count - done);
        void *target = (char *)out + done * size;
        read_declared(constant, first + done * step, step, length, is_declared ? target : declared);
        if (!is_declared)
            convert(constant->dtype, declared, length, dtype, target);
    }
}

void rcc_constant_read_floats(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                              float *out)
{
    rcc_constant_read_as(constant, first, step, count, RCC_F32, out);
}

void rcc_constant_read_integers(const struct rcc_constant *constant, int64_t first, int64_t step,
                                int64_t count, int64_t *out)
{
    rcc_constant_read_as(constant, first, step, count, RCC_I64, out);
}

void rcc_start_read_ahead(struct rcc_read_ahead *ahead, const struct rcc_constant *constant)
{
    ahead->constant = constant;
    ahead->next = ahead->first = ahead->end = 0;
}

void rcc_read_ahead_floats(struct rcc_read_ahead *ahead, int64_t first, int64_t count, float *out)
{
    bool is_in_order = first == ahead->next;
    ahead->next = first + count;
    if (!is_in_order) {
        rcc_constant_read_floats(ahead->constant, first, 1, count, out);
        return;
    }
    for (int64_t at = first, run; at < ahead->next; at += run) {
        if (at < ahead->first || at >= ahead->end) {
            ahead->first = at;
            ahead->end =
                rcc_min(at + (int64_t)RCC_COUNT(ahead->values), rcc_shape_elements(&ahead->constant->shape));
            rcc_constant_read_floats(ahead->constant, at, 1, ahead->end - at, ahead->values);
        }
        run = rcc_min(ahead->next, ahead->end) - at;
        memmove(out + (at - first), ahead->values + (at - ahead->first), (size_t)run * sizeof *out);
    }
}

struct rcc_constant *rcc_constant_of_tensor(struct rcc_arena *arena, const struct rcc_tensor *tensor)
{
    struct rcc_constant *constant = RCC_NEW(arena, struct rcc_constant);
    constant->kind = RCC_CONSTANT_ARRAY;
    constant->dtype = constant->stored_dtype = tensor->dtype;
    constant->shape = tensor->shape;
    constant->data = tensor->data;
    return constant;
}

void rcc_constant_hold(struct rcc_arena *arena, struct rcc_constant *constant)
{
    if (constant->in_file.file)
        constant->data = rcc_read_start(arena, constant->in_file, constant->in_file.size).data;
    constant->in_file = (struct rcc_extent){0};
}

struct rcc_constant *rcc_constant_scalar(struct rcc_arena *arena, enum rcc_dtype dtype, double value)
{
    struct rcc_tensor tensor = {.dtype = dtype, .data = RCC_NEW(arena, int64_t)};
    rcc_store_real(dtype, tensor.data, 0, value);
    return rcc_constant_of_tensor(arena, &tensor);
}

struct rcc_constant *rcc_constant_scaled(struct rcc_arena *arena, const struct rcc_constant *source,
                                         struct rcc_factors factors, enum rcc_dtype dtype)
{
    struct rcc_constant scaled = {.kind = RCC_CONSTANT_SCALED,
                                  .dtype = dtype,
                                  .shape = source->shape,
                                  .source = source,
                                  .factors = factors};
    return rcc_copy(arena, &scaled, 1, sizeof scaled);
}

struct rcc_constant *rcc_constant_quantized(struct rcc_arena *arena, const struct rcc_constant *source,
                                            struct rcc_factors factors)
{
    struct rcc_constant *quantized = rcc_constant_scaled(arena, source, factors, RCC_I8);
    quantized->kind = RCC_CONSTANT_QUANTIZED;
    return quantized;
}

struct rcc_constant *rcc_constant_joined(struct rcc_arena *arena, const struct rcc_constant *const *sources,
                                         size_t count, int axis, int64_t multiple)
{
    struct rcc_constant_part *parts = RCC_NEW_ARRAY(arena, struct rcc_constant_part, count);
    struct rcc_constant joined = {.kind = RCC_CONSTANT_JOINED,
                                  .dtype = sources[0]->dtype,
                                  .shape = sources[0]->shape,
                                  .parts = parts,
                                  .part_count = count};
    int64_t inner = 1, total = 0;
    for (int d = axis + 1; d < joined.shape.rank; d++)
        inner *= joined.shape.dims[d];
    for (size_t i = 0; i < count; i++) {
        int64_t size = sources[i]->shape.dims[axis], end = total + rcc_round_up(size, multiple);
        parts[i] = (struct rcc_constant_part){sources[i], total * inner, size * inner, end * inner};
        total = end;
    }
    joined.shape.dims[axis] = total;
    return rcc_copy(arena, &joined, 1, sizeof joined);
}

/* The bytes that tell a constant from others of its origin. */
static const void *content(const struct rcc_constant *constant, size_t *out_bytes)
{
    if (has_factors(constant)) {
        *out_bytes = (size_t)constant->factors.count * sizeof(double);
        return constant->factors.values;
    }
    bool is_literal = constant->kind == RCC_CONSTANT_ARRAY && !constant->path && constant->data;
    *out_bytes =
        is_literal ? (size_t)(rcc_shape_elements(&constant->shape) * rcc_dtypes[constant->stored_dtype].size)
                   : 0;
    return is_literal ? constant->data : "";
}

static const char *origin(struct rcc_arena *arena, struct rcc_map *known, const struct rcc_constant *constant)
{
    if (has_factors(constant))
        return rcc_format(arena, "* %p %lld",
                          (const void *)rcc_constant_intern(arena, known, constant->source),
                          (long long)constant->factors.stride);
    if (constant->kind == RCC_CONSTANT_JOINED) {
        const char *text = "|";
        for (size_t i = 0; i < constant->part_count; i++)
            text = rcc_format(arena, "%s %p %lld", text,
                              (const void *)rcc_constant_intern(arena, known, constant->parts[i].source),
                              (long long)constant->parts[i].end);
        return text;
    }
    if (constant->kind == RCC_CONSTANT_RANDOM)
        return rcc_format(arena, "~ %llx %a", (unsigned long long)constant->seed, constant->scale);
    if (constant->path)
        return rcc_format(arena, "< %zu %s %s", strlen(constant->path), constant->path,
                          constant->key ? constant->key : "");
    if (!constant->data)
        return rcc_format(arena, "@ %p %llu", (const void *)constant->in_file.file,
                          (unsigned long long)constant->in_file.offset);
    return rcc_format(arena, "= %d", constant->stored_dtype);
}

const struct rcc_constant *rcc_constant_intern(struct rcc_arena *arena, struct rcc_map *known,
                                               const struct rcc_constant *constant)
{
    size_t bytes;
    const void *own = content(constant, &bytes);
    const char *key =
        rcc_format(arena, "%s %zu %llx %s", rcc_type_text(constant->dtype, &constant->shape).text, bytes,
                   (unsigned long long)rcc_hash(own, bytes), origin(arena, known, constant));
    const struct rcc_constant *earlier = rcc_map_get(known, key, strlen(key));
    if (earlier && !memcmp(content(earlier, &bytes), own, bytes))
        return earlier;
    rcc_map_put(arena, known, key, strlen(key), (void *)constant);
    return constant;
}
