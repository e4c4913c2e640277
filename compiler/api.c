#include "regcc/compiler.h"

#include <stdlib.h>

#include "compiler/emit/emit.h"
#include "compiler/option_table.h"

struct regcc_compiler {
    struct rcc_request request;
    struct rcc_ctx settings;    /* holds the request's dimensions */
    struct rcc_ctx compilation; /* empty between calls */
    char *diagnostics;
    bool is_exhausted;
};

typedef bool action(struct rcc_ctx *ctx, struct rcc_request *request, const char *first, const char *second);

regcc_compiler *regcc_compiler_create(void)
{
    regcc_compiler *compiler = calloc(1, sizeof *compiler);
    if (compiler)
        compiler->request = RCC_DEFAULT_REQUEST;
    return compiler;
}

void regcc_compiler_destroy(regcc_compiler *compiler)
{
    if (!compiler)
        return;
    rcc_arena_free(&compiler->settings.arena);
    free(compiler->diagnostics);
    free(compiler);
}

static bool keep_diagnostics(regcc_compiler *compiler, const struct rcc_ctx *ctx)
{
    size_t size;
    FILE *stream = open_memstream(&compiler->diagnostics, &size);
    if (!stream)
        return false;
    rcc_print_diagnostics(ctx, stream, false);
    return fclose(stream) == 0;
}

static bool attempt(regcc_compiler *compiler, struct rcc_ctx *ctx, action *act, const char *first,
                    const char *second)
{
    jmp_buf on_exhausted;
    if (setjmp(on_exhausted)) {
        ctx->arena.on_exhausted = NULL;
        compiler->is_exhausted = true;
        return false;
    }
    ctx->arena.on_exhausted = &on_exhausted;
    bool succeeded = first && second ? act(ctx, &compiler->request, first, second)
                                     : rcc_error(ctx, RCC_NOWHERE, "an argument is NULL: pass two strings");
    ctx->arena.on_exhausted = NULL;
    compiler->is_exhausted = !keep_diagnostics(compiler, ctx);
    return succeeded;
}

/* The arguments may point into the earlier text, so that is freed last. */
static bool call(regcc_compiler *compiler, struct rcc_ctx *ctx, action *act, const char *first,
                 const char *second)
{
    char *earlier = compiler->diagnostics;
    compiler->diagnostics = NULL;
    ctx->diagnostics.count = ctx->error_count = 0;
    bool succeeded = attempt(compiler, ctx, act, first, second);
    free(earlier);
    return succeeded;
}

bool regcc_compiler_set(regcc_compiler *compiler, const char *name, const char *value)
{
    return compiler && call(compiler, &compiler->settings, rcc_request_set, name, value);
}

static bool compile_file(struct rcc_ctx *ctx, struct rcc_request *request, const char *graph_path,
                         const char *bundle_path)
{
    size_t count;
    struct rcc_compilation compilation;
    const struct rcc_named_graph *graphs = rcc_request_graphs(ctx, request, graph_path, &count);
    bool ok = graphs && !rcc_overwrites_an_input(ctx, graphs[0].graph, bundle_path) &&
              rcc_compile(ctx, graphs, count, &request->options, &compilation) &&
              rcc_write_bundle(ctx, compilation.bundle, compilation.schedule, bundle_path);
    /* A file that changed may be the cause of any other error. */
    if (!ok)
        rcc_check_files_unchanged(ctx);
    return ok;
}

bool regcc_compile_file(regcc_compiler *compiler, const char *graph_path, const char *bundle_path)
{
    if (!compiler)
        return false;
    bool succeeded = call(compiler, &compiler->compilation, compile_file, graph_path, bundle_path);
    rcc_arena_free(&compiler->compilation.arena);
    compiler->compilation = (struct rcc_ctx){0};
    return succeeded;
}

const char *regcc_compiler_diagnostics(const regcc_compiler *compiler)
{
    if (!compiler || compiler->is_exhausted)
        return "error: out of memory: free some, or compile a smaller graph\n";
    return compiler->diagnostics ? compiler->diagnostics : "";
}
