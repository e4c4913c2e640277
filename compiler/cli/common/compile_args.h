/* The options that `compile`, `check` and `eval` share, as pieces of getopt_long's tables and of --help. */
#pragma once

#include <getopt.h>

#include "compiler/request.h"

enum {
    RCC_OPTION_CORES = 0x1000,
    RCC_OPTION_TARGET,
    RCC_OPTION_EVIDENCE,
    RCC_OPTION_BOARD,
    RCC_OPTION_OVERFLOW,
    RCC_OPTION_BIND,
    RCC_OPTION_QUANTIZE,
    RCC_OPTION_KEEP_FP16,
    RCC_OPTION_CALIBRATE,
    RCC_OPTION_ERROR_BUDGET
};

#define RCC_COMPILE_SHORT_OPTIONS "D:O:"

/* clang-format off */
#define RCC_BIND_OPTION {"bind", required_argument, NULL, RCC_OPTION_BIND}
#define RCC_COMPILE_LONG_OPTIONS                                    \
    RCC_BIND_OPTION,                                                \
    {"board", required_argument, NULL, RCC_OPTION_BOARD},           \
    {"cores", required_argument, NULL, RCC_OPTION_CORES},           \
    {"target", required_argument, NULL, RCC_OPTION_TARGET},         \
    {"evidence", required_argument, NULL, RCC_OPTION_EVIDENCE},     \
    {"overflow", required_argument, NULL, RCC_OPTION_OVERFLOW},     \
    {"quantize", required_argument, NULL, RCC_OPTION_QUANTIZE},     \
    {"keep-fp16", required_argument, NULL, RCC_OPTION_KEEP_FP16},   \
    {"calibrate", required_argument, NULL, RCC_OPTION_CALIBRATE},   \
    {"error-budget", required_argument, NULL, RCC_OPTION_ERROR_BUDGET}
/* clang-format on */

#define RCC_DIM_HELP                                                                         \
    "  -D NAME=N[,N..]       bind a dimension; a list makes an entry point for each value\n" \
    "  -D NAME=TEXT          set a param of the graph, such as a checkpoint's folder\n"      \
    "  --bind NAME=FILE      make an ONNX model's input a constant, from a .npy or .pb file\n"

#define RCC_COMPILE_HELP                                                                     \
    RCC_DIM_HELP                                                                             \
    "  --cores 1|2|3         NPU cores to use (3)\n"                                         \
    "  --target any|rknpu|rocket\n"                                                          \
    "                        the kernel drivers that must run it (any)\n"                    \
    "  --evidence measured|derived\n"                                                        \
    "                        derived also allows recipes that no board has run (measured)\n" \
    "  --board FILE          take the recipes and costs that 'regcc selftest' found\n"       \
    "  --overflow catch|avoid\n"                                                             \
    "                        avoid keeps in fp32 what a run would have to check (catch)\n"   \
    "  -O0                   no fusion, reuse or chaining\n"                                 \
    "  --quantize none|w8a8  w8a8 multiplies by constant weights in int8 (none)\n"           \
    "  --keep-fp16 GLOB      but not in the layers whose node or weights have such a name\n" \
    "  --calibrate NAME=FILE samples of an input, in a .npy file, to judge layers by\n"      \
    "  --error-budget X      the relative error above which a layer stays in fp16 (0.05)\n"

/* Takes what getopt_long returned, with `optarg`. Returns false after reporting wrong usage, as for any
 * option that is not one of these. */
bool rcc_compile_args_take(struct rcc_ctx *ctx, struct rcc_request *request, int option, char **argv);
