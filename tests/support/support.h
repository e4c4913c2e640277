/* What every unit test includes: cmocka, and the places of test data. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka 1.1 takes NaN and the infinities to equal any number. */
#undef assert_float_equal
#define test_assert_near(got, wanted, gap) test_assert_near_at(got, wanted, gap, __FILE__, __LINE__)
void test_assert_near_at(double got, double wanted, double gap, const char *file, int line);

/* Returns `path`. Where it is absent, this ends the test program with a notice: as a skip, or in CI as a
 * failure. */
const char *test_need_folder(const char *path);

/* The same for the folder of programs that ran on silicon. */
const char *test_silicon_dir(void);

/* A folder of this test program's own, removed at exit. */
const char *test_temp_dir(void);
