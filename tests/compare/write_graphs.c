/* Writes the seeded graphs of the property tests into the current folder, for run.sh.
 * REGCC_FIRST_SEED and REGCC_SEEDS choose them, as they do in those tests. */
#include <inttypes.h>

#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/mixed_graph.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"
#include "tests/support/wide_graph.h"

static FILE *create(struct rcc_ctx *ctx, const char *kind, uint64_t seed)
{
    FILE *out = fopen(rcc_format(&ctx->arena, "%s-%" PRIu64 ".rcg", kind, seed), "w");
    assert_non_null(out);
    return out;
}

int main(void)
{
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", 20);
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct rcc_ctx ctx = {0};
        FILE *files[] = {create(&ctx, "random", seed), create(&ctx, "mixed", seed),
                         create(&ctx, "wide", seed)};
        fputs(test_random_case(&ctx.arena, seed).text, files[0]);
        fputs(test_mixed_graph(&ctx, seed), files[1]);
        rcc_graph_print(&ctx, test_wide_case(&ctx, seed).graph, files[2]); /* its text lacks the weights */
        for (size_t i = 0; i < RCC_COUNT(files); i++)
            assert_int_equal(fclose(files[i]), 0);
        rcc_arena_free(&ctx.arena);
    }
    return 0;
}
