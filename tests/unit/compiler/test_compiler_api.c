#include <string.h>
#include <unistd.h>

#include "ir/base/file.h"
#include "ir/bundle/reader.h"
#include "regcc/compiler.h"
#include "regcc/runtime.h" /* the two headers go together */
#include "tests/support/support.h"

static const char graph[] = "dim M = 4\n"
                            "input x: f16[M, 64]\n"
                            "weight w: f16[64, 32] = random(1, 0.1)\n"
                            "output y = x @ w\n";

static void save(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int set_up(void **state)
{
    assert_int_equal(chdir(test_temp_dir()), 0);
    save("net.rcg", graph);
    *state = regcc_compiler_create();
    return *state == NULL;
}

static int tear_down(void **state)
{
    regcc_compiler_destroy(*state);
    return 0;
}

static void assert_says(const regcc_compiler *compiler, const char *part)
{
    if (!strstr(regcc_compiler_diagnostics(compiler), part))
        fail_msg("'%s' is not in: %s", part, regcc_compiler_diagnostics(compiler));
}

static void assert_bundle(size_t entries, const char *last_entry, enum rcc_target target)
{
    struct rcc_ctx ctx = {0};
    struct rcc_bytes bytes;
    struct rcc_bundle_file file;
    struct rcc_bundle_fault fault;
    assert_true(rcc_read_file(&ctx, RCC_NOWHERE, "net.rcb", &bytes));
    assert_true(rcc_bundle_open(bytes.data, bytes.size, &file, &fault));
    assert_true(rcc_bundle_check_all_data(&file, &fault));
    assert_int_equal(file.bundle.entries.count, entries);
    assert_string_equal(rcc_bundle_name(&file.bundle, file.bundle.entries.items[entries - 1].name),
                        last_entry);
    assert_int_equal(file.bundle.target, target);
    rcc_arena_free(&ctx.arena);
}

static void options_last_over_compiles(void **state)
{
    assert_true(regcc_compile_file(*state, "net.rcg", "net.rcb"));
    assert_string_equal(regcc_compiler_diagnostics(*state), "");
    assert_bundle(1, "main", RCC_TARGET_ANY);

    char dim[] = "M=1,32";
    assert_true(regcc_compiler_set(*state, "dim", dim));
    memset(dim, 'x', strlen(dim));
    assert_true(regcc_compile_file(*state, "net.rcg", "net.rcb"));
    assert_true(regcc_compiler_set(*state, "target", "rocket"));
    assert_true(regcc_compile_file(*state, "net.rcg", "net.rcb"));
    assert_bundle(2, "M=32", RCC_TARGET_ROCKET);
}

static void a_bad_option_changes_nothing(void **state)
{
    assert_false(regcc_compiler_set(*state, "colour", "red"));
    assert_says(*state, "'colour'");
    assert_false(regcc_compiler_set(*state, "dim", NULL));
    assert_says(*state, "NULL");
    assert_false(regcc_compiler_set(*state, "dim", "M=2,3,3"));
    assert_says(*state, "twice");
    assert_true(regcc_compiler_set(*state, "cores", "1"));
    assert_string_equal(regcc_compiler_diagnostics(*state), "");
    assert_true(regcc_compile_file(*state, "net.rcg", "net.rcb"));
    assert_bundle(1, "main", RCC_TARGET_ANY);
}

static void a_failed_compile_loses_nothing(void **state)
{
    assert_false(regcc_compile_file(*state, "net.rcg", "./net.rcg"));
    assert_says(*state, "write to another file");
    assert_true(regcc_compile_file(*state, "net.rcg", "net.rcb"));
    save("bad.rcg", "input x: f16[4]\noutput y = x + missing\n");
    assert_false(regcc_compile_file(*state, "bad.rcg", "net.rcb"));
    assert_says(*state, "bad.rcg:2:16");
    assert_false(regcc_compile_file(*state, "absent.rcg", "net.rcb"));
    assert_says(*state, "absent.rcg");
    assert_bundle(1, "main", RCC_TARGET_ANY);
}

static void no_compiler_is_out_of_memory(void **state)
{
    (void)state;
    assert_false(regcc_compiler_set(NULL, "cores", "1"));
    assert_false(regcc_compile_file(NULL, "net.rcg", "net.rcb"));
    assert_says(NULL, "out of memory");
    regcc_compiler_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(options_last_over_compiles, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_bad_option_changes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failed_compile_loses_nothing, set_up, tear_down),
        cmocka_unit_test(no_compiler_is_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
