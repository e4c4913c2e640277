/* The kernel validator, on a lowered program that is broken in one way at a time. */
#include <string.h>

#include "compiler/lower/lower.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

struct subject {
    struct rcc_ctx *ctx;
    struct rcc_program *program;
    struct rcc_kernel *copy_in, *conv, *copy_out;
};

static struct subject lowered(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    struct rcc_search search = rcc_search_new(&ctx->arena, &RCC_DEFAULT_OPTIONS, RCC_CORES);
    struct subject s = {
        .ctx = ctx,
        .program = rcc_lower(ctx, &(struct rcc_named_graph){.name = "main", .graph = graph}, 1, &search)};
    assert_true(rcc_kernels_validate(ctx, s.program, "lowering"));
    const rcc_kernel_list *kernels = &s.program->kernels;
    s.copy_in = kernels->items[0];
    s.copy_out = kernels->items[kernels->count - 1];
    s.conv = kernels->items[kernels->count - 2];
    assert_int_equal(s.conv->kind, RCC_KIND_CONV);
    return s;
}

static void assert_caught(const struct subject *s, const char *fault)
{
    assert_false(rcc_kernels_validate(s->ctx, s->program, "the test"));
    const char *message = s->ctx->diagnostics.items[s->ctx->diagnostics.count - 1].message;
    if (!strstr(message, fault) || !strstr(message, "after the test"))
        fail_msg("'%s' does not say '%s'", message, fault);
}

static void relink(const struct subject *s)
{
    rcc_link_kernels(s->ctx, s->program);
}

static void run_too_early(const struct subject *s)
{
    s->program->kernels.items[s->conv->id] = s->copy_out;
    s->program->kernels.items[s->copy_out->id] = s->conv;
    relink(s);
}

#define CAUGHT(fault, ...)                         \
    do {                                           \
        struct subject s = lowered(*state, graph); \
        __VA_ARGS__;                               \
        assert_caught(&s, fault);                  \
    } while (0)

static const struct rcc_graph *product(struct rcc_ctx *ctx)
{
    return test_build_text(ctx, "input a: f16[8, 64]\ninput b: f16[64, 32]\noutput y = matmul(a, b)\n",
                           RCC_DEFAULT_OPTIONS)
        .graph;
}

static void broken_order_and_links_are_caught(void **state)
{
    const struct rcc_graph *graph = product(*state);
    CAUGHT("before all of that is written", run_too_early(&s));
    CAUGHT("before all of that is written", s.copy_in->is_removed = true, relink(&s));
    CAUGHT("nothing writes this output", s.copy_out->is_removed = true, relink(&s));
    CAUGHT("removed", s.conv->is_removed = true);
    CAUGHT("not linked", s.conv->c.storage->writers.count = 0);
    CAUGHT("out of date", s.conv->a.storage->reader_count++);
    CAUGHT("writes an input", s.conv->c.storage->home = RCC_HOME_INPUT);
}

static void broken_npu_kernels_are_caught(void **state)
{
    const struct rcc_graph *graph = product(*state);
    CAUGHT("leaves its storage", s.conv->a.first.col = 1);
    CAUGHT("leaves its storage", s.conv->c.step[0].row = -1);
    CAUGHT("not those of its kind", s.conv->epilogue.combine = RCC_PLUS_X);
    CAUGHT("not those of its kind", s.conv->kind = RCC_KIND_STREAM);
    CAUGHT("does not suit its kind", s.conv->geometry.depthwise = true);
    CAUGHT("that its geometry gives", s.conv->geometry.window.size[RCC_Y] = 3);
    CAUGHT("that its geometry gives", s.conv->a.storage->width = 2);
    CAUGHT("that its geometry gives", s.conv->weights.storage->arrangement = RCC_TILED);
    CAUGHT("differ in type", s.conv->weights.storage->dtype = RCC_I8);
    CAUGHT("only the host", s.conv->a.held.exponent = 3);
}

static void broken_host_kernels_are_caught(void **state)
{
    const struct rcc_graph *graph = product(*state);
    CAUGHT("no storage", s.copy_in->host.operands.items[0].view.storage = NULL);
    CAUGHT("program's shape", s.copy_in->host.shape.dims[0]++);
    CAUGHT("later value", s.copy_in->host.instructions.items[1].sources[0] = 1);
    CAUGHT("no operand that allows it", s.copy_in->host.instructions.items[1].operand = 0);
    CAUGHT("leaves its storage", s.copy_in->host.operands.items[0].index_step.col = 1,
           s.copy_in->host.operands.items[0].index_count = 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(broken_order_and_links_are_caught),
                                       TEST_WITH_CTX(broken_npu_kernels_are_caught),
                                       TEST_WITH_CTX(broken_host_kernels_are_caught)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
