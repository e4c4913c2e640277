#include "compiler/front/onnx/importer.h"

const struct rcc_onnx_converter rcc_onnx_math_ops[] = {{0}};
