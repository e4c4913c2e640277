/* Compiles graph files to bundles, as `regcc compile` does.
 *
 *     regcc_compiler *compiler = regcc_compiler_create();
 *     if (!regcc_compiler_set(compiler, "dim", "M=1,32") ||
 *         !regcc_compile_file(compiler, "net.rcg", "net.rcb"))
 *         fputs(regcc_compiler_diagnostics(compiler), stderr);
 *     regcc_compiler_destroy(compiler);
 *
 * A compiler serves one thread at a time, and compilers share nothing. */
#ifndef REGCC_COMPILER_H
#define REGCC_COMPILER_H

#include <stdbool.h>

#define REGCC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct regcc_compiler regcc_compiler;

/* NULL if memory ran out. The calls below take NULL as a compiler that is out of memory. */
REGCC_API regcc_compiler *regcc_compiler_create(void);
REGCC_API void regcc_compiler_destroy(regcc_compiler *compiler);

/* Sets an option for every later compile, with a value as the tool takes it: "dim" (-D), "optimise" (-O),
 * "bind", "image", "fit", "cores", "target", "evidence", "board", "quantize", "keep-fp16", "calibrate" or
 * "error-budget". The strings are not kept. A failure changes nothing. */
REGCC_API bool regcc_compiler_set(regcc_compiler *compiler, const char *name, const char *value);

/* The bundle appears whole or not at all, and a failure leaves an earlier one in place. */
REGCC_API bool regcc_compile_file(regcc_compiler *compiler, const char *graph_path, const char *bundle_path);

/* The errors and warnings of the latest of those two calls, or "". The text lives until the next. */
REGCC_API const char *regcc_compiler_diagnostics(const regcc_compiler *compiler);

#ifdef __cplusplus
}
#endif

#endif
