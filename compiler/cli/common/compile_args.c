#include "compiler/cli/common/compile_args.h"

#include "compiler/cli/common/cli.h"

bool rcc_compile_args_take(struct rcc_ctx *ctx, struct rcc_request *request, int option, char **argv)
{
    const char *name = option == 'D'                       ? "dim"
                       : option == 'O'                     ? "optimise"
                       : option == RCC_OPTION_CORES        ? "cores"
                       : option == RCC_OPTION_TARGET       ? "target"
                       : option == RCC_OPTION_EVIDENCE     ? "evidence"
                       : option == RCC_OPTION_BOARD        ? "board"
                       : option == RCC_OPTION_OVERFLOW     ? "overflow"
                       : option == RCC_OPTION_BIND         ? "bind"
                       : option == RCC_OPTION_QUANTIZE     ? "quantize"
                       : option == RCC_OPTION_KEEP_FP16    ? "keep-fp16"
                       : option == RCC_OPTION_CALIBRATE    ? "calibrate"
                       : option == RCC_OPTION_ERROR_BUDGET ? "error-budget"
                                                           : NULL;
    if (!name) {
        rcc_cli_bad_option(ctx, option, argv);
        return false;
    }
    return rcc_request_set(ctx, request, name, optarg) || rcc_hint(ctx, "see 'regcc %s --help'", argv[0]);
}
