#pragma once

#include "compiler/board.h"
#include "compiler/cost/cost_fit.h"

/* Fits the costs of the board's driver to at least one timing, and prints them beside the defaults. */
const struct rcc_machine *rcc_report_fitted_costs(struct rcc_ctx *ctx, const struct rcc_board *board,
                                                  const struct rcc_timing *timings, size_t count);
