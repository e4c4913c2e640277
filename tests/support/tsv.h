/* Tables of tab-separated values whose first line names the columns. */
#pragma once

#include "ir/base/diag.h"
#include "ir/base/dtype.h"

struct test_row {
    const struct test_row *header;
    RCC_VEC(const char *) cells;
};

typedef RCC_VEC(struct test_row) test_rows;

/* Reads tables/NAME in the silicon folder. Returns no rows after reporting. */
test_rows test_read_table(struct rcc_ctx *ctx, const char *silicon_dir, const char *name);

/* The cell without the "~" that marks an inferred value. Aborts if there is no such column. */
const char *test_cell(const struct test_row *row, const char *column);
bool test_cell_is(const struct test_row *row, const char *column, const char *text);
/* 0 for "-" and "?". */
int64_t test_cell_number(const struct test_row *row, const char *column);
enum rcc_dtype test_cell_dtype(const struct test_row *row, const char *column);
