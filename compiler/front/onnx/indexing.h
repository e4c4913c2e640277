/* How ops that read or write by index number the places that they name. Indices are checked as they run. */
#pragma once

#include "compiler/front/onnx/importer.h"

/* The place among all elements of `x` that each of `indices` names along the node's `axis`. */
struct rcc_node *rcc_onnx_element_places(struct rcc_onnx_op *op, const struct rcc_node *x,
                                         struct rcc_node *indices);
/* Numbers the slices of `x` that the tuples along the last axis of `indices` name, after `first` axes of
 * batches. */
struct rcc_node *rcc_onnx_slice_places(struct rcc_onnx_op *op, const struct rcc_node *x, int first,
                                       struct rcc_node *indices);
/* As GatherElements, for indices whose shape fits. */
struct rcc_node *rcc_onnx_take_along(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *indices,
                                     int axis);
/* How many of the first rows of the node's result the model reads, if a slice says so. Otherwise
 * RCC_MAX_ELEMENTS. */
int64_t rcc_onnx_rows_read(struct rcc_onnx_op *op);
