/* The tables of steps that are half curves (ir/host/half_curve.h). A step's own instructions fill its table,
 * so it gives the same bytes with one as without. */
#pragma once

#include "runtime/host/host.h"

/* Before any of the plans runs. Those with one curve share a table, so destroy them together. Where memory
 * runs out, or there are very many curves, a plan stays as it was. */
void rcc_host_tabulate(struct rcc_host_plan *const *plans, size_t count);
