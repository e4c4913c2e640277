/* The options that `compile`, `check` and `eval` share.
 *
 *     static const struct option options[] = {RCC_COMPILE_LONG_OPTIONS, {"help", no_argument, NULL, 'h'},
 * {0}}; struct rcc_request request = RCC_DEFAULT_REQUEST; while ((option = getopt_long(argc, argv, ":h"
 * RCC_COMPILE_SHORT_OPTIONS, options, NULL)) != -1) if (option == 'h') .. else if
 * (!rcc_compile_args_take(ctx, &request, option, argv)) return RCC_EXIT_USAGE; graphs =
 * rcc_request_graphs(ctx, &request, argv[optind], &count);
 */
#pragma once

#include <getopt.h>

#include "compiler/request.h"

enum { RCC_OPTION_CORES = 0x1000, RCC_OPTION_TARGET, RCC_OPTION_EVIDENCE, RCC_OPTION_BIND };

#define RCC_COMPILE_SHORT_OPTIONS "D:O:"

/* clang-format off */
#define RCC_BIND_OPTION {"bind", required_argument, NULL, RCC_OPTION_BIND}
#define RCC_COMPILE_LONG_OPTIONS                                \
    RCC_BIND_OPTION,                                            \
    {"cores", required_argument, NULL, RCC_OPTION_CORES},       \
    {"target", required_argument, NULL, RCC_OPTION_TARGET},     \
    {"evidence", required_argument, NULL, RCC_OPTION_EVIDENCE}
/* clang-format on */

#define RCC_DIM_HELP                                                                         \
    "  -D NAME=N[,N..]       bind a dimension; a list makes an entry point for each value\n" \
    "  --bind NAME=FILE      make an ONNX model's input a constant, from a .npy or .pb file\n"

#define RCC_COMPILE_HELP                                                                        \
    RCC_DIM_HELP                                                                                \
    "  --cores 1|2|3         NPU cores to use (3)\n"                                            \
    "  --target DRIVER       any, rknpu or rocket: the kernel drivers that must run it (any)\n" \
    "  --evidence GRADE      measured, or derived to allow recipes that no board has run\n"     \
    "  -O0                   no fusion, reuse or chaining\n"

/* Takes what getopt_long returned, with `optarg`. Returns false after reporting wrong usage, which includes
 * any option that is not one of these. */
bool rcc_compile_args_take(struct rcc_ctx *ctx, struct rcc_request *request, int option, char **argv);
