/* The kernel IR: what runs on the NPU and what on the host, with fused epilogues and explicit
 * conversions. Everything that can change a result is decided here, before the number of cores is known. */
#pragma once

#include "ir/host/step.h"
#include "ir/kernel/view.h"

/* An operand of a host program. Its view has the program's shape. */
struct rcc_host_access {
    struct rcc_view view;
    bool is_written;
    struct rcc_position index_step; /* 0 for LOAD and STORE */
    int64_t index_count;
};

/* A node that a host program computes, and why it is not on the NPU. */
struct rcc_fallback {
    const struct rcc_node *node;
    const char *reason;
};

/* As struct rcc_host_step, but over views. With no fallbacks it is a layout change. */
struct rcc_host_program {
    struct rcc_shape shape;
    RCC_VEC(struct rcc_host_access) operands;
    RCC_VEC(struct rcc_instruction) instructions;
    RCC_VEC(struct rcc_fallback) fallbacks;
    const struct rcc_node *finite_node; /* what its RCC_GUARD_ROUNDING checks, or NULL */
    bool keeps_its_stage; /* it must not wait for its reader: it runs beside NPU work, or reads state before
                             an update */
    bool fills_tile; /* it writes the one row of a storage that repeats rows, to be run for each row of a tile
                      */
};

struct rcc_kernel {
    size_t id; /* its index in the program, set by rcc_link_kernels */
    enum rcc_kind kind;
    const struct rcc_node *node;
    bool is_removed;
    struct rcc_kernel *after; /* a matmul whose stage must end before this one starts, to bound scratch */

    /* On the NPU. Each view is [.., rows, cols] with the same leading dimensions, and takes all the rows of
     * its storage; the weights are [.., n, k]. A view that is not used has no storage.
     * On maps, a, x and c are all map pixels, and the weights are the whole of a storage with taps. A kernel
     * that convolves overwrites whole filter groups; the others, whole surfaces. The spare lanes of a surface
     * that a convolution reads are finite. With x_per_channel, x is a map of one pixel. */
    struct rcc_view a, weights, x, c;
    struct rcc_geometry geometry; /* of one batch, without spare rows or channels */
    struct rcc_epilogue epilogue;
    struct rcc_view columns; /* a dense i8 constant: the table of epilogue.requant, spare columns included */
    struct rcc_view bias;    /* a dense constant of an f32 or an i32 for each filter, in whole groups */
    bool takes_max;          /* a pool; otherwise the average */
    bool x_per_channel;      /* set by the planner, but on maps by the lowering */
    bool is_bounded;         /* a stream whose result provably fits, whatever order it is summed in */
    int64_t first_k, first_col;       /* where it starts in its node's product */
    struct rcc_kernel *earlier_slice; /* the matmul whose result this one accumulates */

    struct rcc_host_program host;
};

static inline bool rcc_kernel_is_on_maps(const struct rcc_kernel *kernel)
{
    return kernel->kind != RCC_KIND_HOST && kernel->c.storage->is_map;
}

struct rcc_program_tensor {
    const char *name;
    struct rcc_shape shape;
    struct rcc_storage *storage;
};

typedef RCC_VEC(struct rcc_kernel *) rcc_kernel_list;

/* One entry point. */
struct rcc_program {
    const char *name;
    struct rcc_program *next;
    RCC_VEC(struct rcc_program_tensor) inputs, outputs;
    RCC_VEC(struct rcc_length)
    lengths;                    /* if it reads any, they are the elements of one more input */
    size_t steady_length_count; /* the first so many are also in one more input, which is steady */
    RCC_VEC(struct rcc_storage *) storages;
    rcc_kernel_list kernels;           /* writers come before readers */
    rcc_kernel_list setup;             /* host kernels that fill PREPARED storages */
    int64_t macs, npu_macs, int8_macs; /* each is a part of the one before */
    struct rcc_tap *taps;              /* one for each of the graph's tapped values; see taps.h */
    size_t tap_count;
};

/* The index-th view of a kernel, and whether it is written; NULL past the last. */
const struct rcc_view *rcc_kernel_view(const struct rcc_kernel *kernel, size_t index, bool *out_is_written);

/* Drops removed kernels, numbers the rest, and notes each storage's writers and readers. */
void rcc_link_kernels(struct rcc_ctx *ctx, struct rcc_program *program);

/* Reports an internal error, which names `last_pass`, unless the program is linked, each view lies in its
 * storage, writers come before readers, and each kernel's operands suit its kind and geometry. */
bool rcc_kernels_validate(struct rcc_ctx *ctx, const struct rcc_program *program, const char *last_pass);

void rcc_kernels_print(const struct rcc_program *kernels, FILE *out);

/* A new host kernel for that range of one dimension. */
struct rcc_kernel *rcc_host_kernel_slice(struct rcc_arena *arena, const struct rcc_kernel *kernel, int dim,
                                         struct rcc_range range);

/* A DENSE storage in scratch. */
struct rcc_storage *rcc_add_array(struct rcc_arena *arena, struct rcc_program *program, const char *name,
                                  enum rcc_dtype dtype, const struct rcc_shape *shape);

bool rcc_has_maps(const struct rcc_program *program);

/* The node whose values the program checks, or NULL. */
const struct rcc_node *rcc_guarded_node(const struct rcc_host_program *host);

/* True if the program has an instruction that depends on where a row starts and ends. */
bool rcc_host_needs_rows(const struct rcc_host_program *host);
