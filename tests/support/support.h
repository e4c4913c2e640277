/* What every unit test includes: cmocka, and the places of test data. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Returns `path`. Where it is absent, this ends the test program with a notice: as a skip, or in CI as a
 * failure. */
const char *test_need_folder(const char *path);

/* The same for the folder of programs that ran on silicon. */
const char *test_silicon_dir(void);

/* A folder of this test program's own, removed at exit. */
const char *test_temp_dir(void);
