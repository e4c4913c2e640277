#!/usr/bin/env bash
# The oldest compilers that the README names build the quick start without a warning, run it, and get the same
# bundle from it. The other tiers use the system's compiler.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

compilers=(gcc-11 clang-14)
need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${compilers[@]}" jq

for compiler in "${compilers[@]}"; do
    build=$PWD/build-$compiler
    # Ubuntu's compilers fortify by default, which gives warnings of its own.
    cmake -S . -B "$build" -DCMAKE_C_COMPILER="$compiler" -DCMAKE_C_FLAGS=-D_FORTIFY_SOURCE=2 -DREGCC_WERROR=ON >/dev/null
    REGCC_BUILD=$build examples/quickstart.sh >/dev/null
    # To parse the tests takes a fraction of the time that it takes to build them.
    jq -r --arg tests "$PWD/tests/" '.[] | select(.file | startswith($tests)) | .command + " -fsyntax-only"' \
        "$build/compile_commands.json" | xargs -d '\n' -n 1 -P "$(nproc)" sh -c
    "$build/regcc" check examples/ffn.rcg -D M=4 --device sim >/dev/null
    "$build/regcc" compile examples/ffn.rcg -o "$build/ffn.rcb" >/dev/null
done
cmp build-{gcc-11,clang-14}/ffn.rcb
