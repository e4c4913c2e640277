/* Text in aligned columns, with free lines between the rows. */
#pragma once

#include "ir/base/diag.h"

enum { RCC_TABLE_COLUMNS = 12 };

enum rcc_ink { RCC_PLAIN, RCC_BOLD, RCC_FAINT, RCC_YELLOW, RCC_CYAN };

struct rcc_table_row {
    int indent;
    enum rcc_ink ink;
    const char *line; /* in place of cells */
    const char *cells[RCC_TABLE_COLUMNS];
    /* If set, prints more under the row. */
    void (*print_detail)(const void *context, const void *item, FILE *out);
    const void *item;
};

struct rcc_table {
    const char *alignment; /* 'l' or 'r' for each column */
    const void *context;   /* for print_detail */
    RCC_VEC(struct rcc_table_row) rows;
};

/* A column whose cells are all NULL takes no room. */
void rcc_table_print(const struct rcc_table *table, bool colour, FILE *out);

/* Text from a file or an argument, with \xNN for each byte that is malformed or would steer a terminal. */
const char *rcc_printable(struct rcc_arena *arena, const char *text);

/* The same, within `most_columns`. A wider name first loses the "_output_0" that PyTorch's exporter puts on
 * every name, and then its middle. */
const char *rcc_table_name(struct rcc_arena *arena, const char *name, int most_columns);
