#include "tests/support/json_schema.h"

#include <jansson.h>
#include <string.h>

#include "tests/support/support.h"

static bool meets(json_t *definitions, json_t *schema, json_t *value);

static bool has_type(json_t *types, const json_t *value)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",   [JSON_NULL] = "null"};
    for (size_t i = 0; i < json_array_size(types); i++)
        if (has_type(json_array_get(types, i), value))
            return true;
    const char *type = json_string_value(types);
    return type &&
           (!strcmp(type, names[json_typeof(value)]) || (!strcmp(type, "number") && json_is_integer(value)));
}

static bool has_keys(const json_t *keys, const json_t *value)
{
    for (size_t i = 0; json_is_object(value) && i < json_array_size(keys); i++)
        if (!json_object_get(value, json_string_value(json_array_get(keys, i))))
            return false;
    return true;
}

/* The keywords that apply to each member of an object. */
static bool members_meet(json_t *definitions, json_t *schema, json_t *value)
{
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        json_t *rule = json_object_get(json_object_get(schema, "properties"), key);
        if (!meets(definitions, rule ? rule : json_object_get(schema, "additionalProperties"),
                   json_object_iter_value(at)) ||
            !has_keys(json_object_get(json_object_get(schema, "dependentRequired"), key), value))
            return false;
    }
    return true;
}

static bool meets_keyword(json_t *definitions, const char *keyword, json_t *rule, json_t *value)
{
    size_t matches = 0, length = json_array_size(value);
    double bound = json_number_value(rule);
    if (!strcmp(keyword, "$ref")) {
        json_t *target = json_object_get(definitions, json_string_value(rule) + strlen("#/$defs/"));
        assert_non_null(target);
        return meets(definitions, target, value);
    }
    if (!strcmp(keyword, "type"))
        return has_type(rule, value);
    if (!strcmp(keyword, "required"))
        return has_keys(rule, value);
    if (!strcmp(keyword, "minimum"))
        return !json_is_number(value) || json_number_value(value) >= bound;
    if (!strcmp(keyword, "minLength"))
        return !json_is_string(value) || (double)json_string_length(value) >= bound;
    if (!strcmp(keyword, "minItems"))
        return !json_is_array(value) || (double)length >= bound;
    if (!strcmp(keyword, "maxItems"))
        return (double)length <= bound;
    if (!strcmp(keyword, "items")) {
        for (size_t i = 0; i < length; i++)
            matches += meets(definitions, rule, json_array_get(value, i));
        return matches == length;
    }
    if (!strcmp(keyword, "enum") || !strcmp(keyword, "oneOf")) {
        for (size_t i = 0; i < json_array_size(rule); i++)
            matches += strcmp(keyword, "enum") ? meets(definitions, json_array_get(rule, i), value)
                                               : json_equal(json_array_get(rule, i), value);
        return matches == 1;
    }
    if (!strstr("$schema $defs title description properties additionalProperties dependentRequired", keyword))
        fail_msg("the schema uses '%s', which this checker does not know", keyword);
    return true;
}

static bool meets(json_t *definitions, json_t *schema, json_t *value)
{
    for (void *at = json_object_iter(schema); at; at = json_object_iter_next(schema, at))
        if (!meets_keyword(definitions, json_object_iter_key(at), json_object_iter_value(at), value))
            return false;
    return !schema || (!json_is_false(schema) && members_meet(definitions, schema, value));
}

bool test_meets_graph_schema(const char *json_text)
{
    json_t *schema = json_load_file(REGCC_SOURCE_DIR "/docs/graph.schema.json", JSON_REJECT_DUPLICATES, NULL);
    json_t *value = json_loads(json_text, 0, NULL);
    assert_non_null(schema);
    assert_non_null(value);
    bool result = meets(json_object_get(schema, "$defs"), schema, value);
    json_decref(schema);
    json_decref(value);
    return result;
}
