#include "compiler/front/onnx/importer.h"

const struct rcc_onnx_converter rcc_onnx_layer_ops[] = {{0}};
