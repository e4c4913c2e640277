#include "tests/support/tsv.h"

#include <stdlib.h>
#include <string.h>

#include "ir/base/file.h"

static struct test_row split(struct rcc_arena *arena, const struct test_row *header, char *line)
{
    struct test_row row = {.header = header};
    while (line) {
        const char *cell = strsep(&line, "\t");
        RCC_PUSH(arena, &row.cells, cell);
    }
    return row;
}

test_rows test_read_table(struct rcc_ctx *ctx, const char *silicon_dir, const char *name)
{
    struct rcc_arena *arena = &ctx->arena;
    test_rows rows = {0};
    struct rcc_bytes file;
    if (!rcc_read_file(ctx, RCC_NOWHERE, rcc_format(arena, "%s/tables/%s", silicon_dir, name), &file))
        return rows;
    char *text = memcpy(RCC_NEW_ARRAY(arena, char, file.size + 1), file.data, file.size);
    struct test_row *header = RCC_NEW_ARRAY(arena, struct test_row, 1);
    *header = split(arena, NULL, strsep(&text, "\n"));
    while (text && *text) {
        struct test_row row = split(arena, header, strsep(&text, "\n"));
        RCC_PUSH(arena, &rows, row);
    }
    return rows;
}

const char *test_cell(const struct test_row *row, const char *column)
{
    for (size_t i = 0; i < row->header->cells.count && i < row->cells.count; i++)
        if (strcmp(row->header->cells.items[i], column) == 0)
            return row->cells.items[i] + (row->cells.items[i][0] == '~');
    fprintf(stderr, "error: the row '%s' has no column '%s'\n", row->cells.items[0], column);
    abort();
}

bool test_cell_is(const struct test_row *row, const char *column, const char *text)
{
    return strcmp(test_cell(row, column), text) == 0;
}

int64_t test_cell_number(const struct test_row *row, const char *column)
{
    return strtoll(test_cell(row, column), NULL, 10);
}

enum rcc_dtype test_cell_dtype(const struct test_row *row, const char *column)
{
    enum rcc_dtype dtype;
    if (rcc_dtype_from_name(test_cell(row, column), &dtype))
        return dtype;
    fprintf(stderr, "error: the row '%s' has no type in column '%s'\n", row->cells.items[0], column);
    abort();
}
