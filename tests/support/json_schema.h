/* Enough of JSON Schema to apply docs/graph.schema.json. A keyword that it does not know fails the test. */
#pragma once

#include <stdbool.h>

bool test_meets_graph_schema(const char *json_text);
