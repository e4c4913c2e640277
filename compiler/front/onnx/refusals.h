/* Shows the whole gap between a model and what regcc reads. The import goes on past a refused node, or an
 * input of no known size, with a stand-in for the value. Errors that are alike then become one. */
#pragma once

#include "compiler/files/onnx_proto.h"
#include "compiler/front/onnx/importer.h"
#include "ir/base/map.h"

/* How much of a value's type is made up. One with any guess comes only after an error, or in a survey. */
enum rcc_onnx_guess { RCC_ONNX_SURE, RCC_ONNX_GUESSED_SIZES, RCC_ONNX_GUESSED_TYPE };

/* Of one node in the file, however often a loop or a function repeats it. */
struct rcc_onnx_verdict {
    const Onnx__NodeProto *proto;
    const char *op; /* with its domain */
    bool has_failed;
    bool is_refused; /* for a reason of its own */
};

struct rcc_onnx_verdicts {
    RCC_VEC(struct rcc_onnx_verdict *) nodes;
    struct rcc_map by_proto, by_place;
};

struct rcc_onnx_model;

/* Gives each input that has no node, for want of sizes or after an error, a stand-in if it can. */
void rcc_onnx_stand_in_for_inputs(struct rcc_onnx_model *model);
/* The most that is made up about any operand. */
enum rcc_onnx_guess rcc_onnx_guess_in_operands(const struct rcc_onnx_op *op);
/* Gives a failed node's output a stand-in, unless it might have been known when compiling. */
void rcc_onnx_stand_in_for_output(struct rcc_onnx_op *op, int index);

/* After a node's conversion. */
void rcc_onnx_note_verdict(const struct rcc_onnx_op *op);
/* Rewrites the diagnostics from `first` on. Drops errors that a guess may have caused. */
void rcc_onnx_group_refusals(struct rcc_onnx_model *model, size_t first);
