#include "tests/support/generated_text.h"

#include <string.h>

#include "ir/base/file.h"
#include "tests/support/campaign.h"
#include "tests/support/support.h"

void test_generated_text(struct rcc_ctx *ctx, const char *path, const char *start, const char *text)
{
    struct rcc_bytes file;
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, path, &file));
    const char *page = rcc_strndup(&ctx->arena, (const char *)file.data, file.size);
    const char *old = strstr(page, start);
    assert_non_null(old);
    if (test_setting("REGCC_WRITE_DOCS", 0)) {
        FILE *out = fopen(path, "w");
        assert_non_null(out);
        fprintf(out, "%.*s%s", (int)(old - page), page, text);
        assert_int_equal(fclose(out), 0);
    } else if (strcmp(old, text) != 0) {
        fputs(text, stderr);
        fail_msg("%s is out of date; run this test with REGCC_WRITE_DOCS=1", path);
    }
}
