/* Builds the program of a host kernel. Values are the indices of instructions. */
#pragma once

#include "compiler/lower/lowering.h"

struct rcc_host_builder {
    struct rcc_lowering *l;
    struct rcc_host_program *host;
    enum rcc_dtype dtype; /* of the instructions that follow */
};

/* `reason` is NULL for a layout change. */
struct rcc_host_builder rcc_host_begin(struct rcc_lowering *l, const struct rcc_shape *shape,
                                       enum rcc_dtype dtype, const char *reason);
/* Broadcasts the view to the program's shape and converts it to the builder's domain. */
int rcc_host_load(struct rcc_host_builder *b, const struct rcc_view *view);
/* The same, but the view's guard passes over the elements at which `is_needed` is 0. */
int rcc_host_load_where(struct rcc_host_builder *b, const struct rcc_view *view, int is_needed);
int rcc_host_load_at(struct rcc_host_builder *b, const struct rcc_host_access *access, int index);
void rcc_host_store(struct rcc_host_builder *b, int value, const struct rcc_view *view);
void rcc_host_store_at(struct rcc_host_builder *b, int value, const struct rcc_host_access *access,
                       int index);
int rcc_host_emit(struct rcc_host_builder *b, struct rcc_instruction instruction);
int rcc_host_emit_on(struct rcc_host_builder *b, struct rcc_instruction instruction,
                     const struct rcc_host_access *access);
int rcc_host_number(struct rcc_host_builder *b, double value);
int rcc_host_unary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a);
int rcc_host_binary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a, int other);
int rcc_host_select(struct rcc_host_builder *b, int condition, int if_true, int if_false);
/* 1 or 0, in the builder's domain. */
int rcc_host_is_nan(struct rcc_host_builder *b, int value);
int rcc_host_cast(struct rcc_host_builder *b, int value, enum rcc_dtype dtype);
/* Stores into a new dense array of `shape`: f32 for floats, so that a pass over memory costs no accuracy. */
struct rcc_view rcc_host_result(struct rcc_host_builder *b, int value, const struct rcc_shape *shape);
void rcc_host_copy(struct rcc_lowering *l, const struct rcc_view *from, const struct rcc_view *to);
struct rcc_view rcc_host_scaled(struct rcc_lowering *l, const struct rcc_view *view, double factor);
/* Copies only if no view can express it. */
struct rcc_view rcc_reshaped(struct rcc_lowering *l, const struct rcc_view *view,
                             const struct rcc_shape *shape);
