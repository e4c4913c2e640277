/* Compiles through the installed library: compile GRAPH NAME=N BUNDLE */
#include <stdio.h>

#include <regcc/compiler.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    regcc_compiler *compiler = regcc_compiler_create();
    bool ok = regcc_compiler_set(compiler, "dim", argv[2]) && regcc_compile_file(compiler, argv[1], argv[3]);
    fputs(regcc_compiler_diagnostics(compiler), stderr);
    regcc_compiler_destroy(compiler);
    return !ok;
}
