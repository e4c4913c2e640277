/* A decoder's pairs of past inputs and present outputs, which --state turns into state.
 *
 * The model is read as it is, with a past whose length is a dimension of its own. Each concat of the past and
 * the new entries then becomes an update, and that dimension's value comes from the input `position`. */
#pragma once

#include "compiler/front/onnx/model.h"
#include "ir/graph/axes.h"

/* Before the inputs are read: pairs them, and sets model->past. Without --state it does nothing. */
void rcc_onnx_find_past(struct rcc_onnx_model *model);

/* For an input whose declared `sizes` are -1 where no -D sets them: fills in those that --state decides. */
void rcc_onnx_size_past_input(struct rcc_onnx_model *model, const char *name, struct rcc_sizes *sizes);
/* The value of an input that the caller no longer gives, or NULL for any other. */
struct rcc_node *rcc_onnx_past_input(struct rcc_onnx_model *model, const char *name, enum rcc_dtype dtype,
                                     const struct rcc_sizes *sizes);

/* In place of rcc_onnx_import_nodes. */
void rcc_onnx_import_decoder(struct rcc_onnx_model *model);

/* Once the graph is whole. It leaves the nodes out of order. */
bool rcc_onnx_keep_past(struct rcc_onnx_model *model);
