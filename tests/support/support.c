#include "tests/support/support.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_SKIP = 77 };

void test_assert_near_at(double got, double wanted, double gap, const char *file, int line)
{
    if (got != wanted && !(fabs(got - wanted) <= gap))
        fail_msg("%s:%d: %.9g is not within %g of %.9g", file, line, got, gap, wanted);
}

const char *test_need_folder(const char *path)
{
    if (access(path, R_OK) != 0) {
        fprintf(stderr, "notice: %s is absent, so this test cannot run\n", path);
        exit(getenv("CI") ? EXIT_FAILURE : EXIT_SKIP);
    }
    return path;
}

const char *test_silicon_dir(void)
{
    return test_need_folder(REGCC_SOURCE_DIR "/../shared/silicon");
}

static char temp_dir[] = "/tmp/regcc-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_temp_dir(void)
{
    nftw(temp_dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *test_temp_dir(void)
{
    static int made;
    if (!made++) {
        assert_non_null(mkdtemp(temp_dir));
        atexit(remove_temp_dir);
    }
    return temp_dir;
}
