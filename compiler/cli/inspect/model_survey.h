/* What `inspect` says about an ONNX model. */
#pragma once

#include "compiler/front/onnx/survey.h"

void rcc_survey_print(struct rcc_arena *arena, const struct rcc_onnx_survey *survey, bool colour, FILE *out);
bool rcc_survey_print_json(struct rcc_ctx *ctx, const struct rcc_onnx_survey *survey, FILE *out);
