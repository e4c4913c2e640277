#!/usr/bin/env bash
# Uses an installed regcc as a stranger would, away from the checkout.
# Usage: check.sh PREFIX [CMAKE GENERATOR]
set -Eeuo pipefail
here=$(cd "$(dirname "$0")" && pwd)
prefix=$(cd "$1" && pwd)
generator=${2:-Unix Makefiles}
libraries=$(dirname "$(find "$prefix" -name libregcc-runtime.so)")
examples=$prefix/share/doc/regcc/examples
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$libraries/pkgconfig
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "error: $0:$LINENO: $BASH_COMMAND" >&2' ERR
mkdir "$work/outside project"
cd "$work/outside project"

echo "The tool"
regcc compile "$examples/ffn.rcg" -D M=4 -o ffn.rcb >/dev/null
for driver in rknpu rocket; do
    regcc virtual --driver $driver --strict -- regcc check "$examples/ffn.rcg" -D M=4 --device $driver >/dev/null
done

echo "Each library exports just what its header declares"
for name in runtime simulator compiler; do
    grep '^REGCC_API' "$prefix/include/regcc/$name.h" | grep -oE 'regcc_\w+\(' | tr -d '(' | sort >declared
    nm -D --defined-only "$libraries/libregcc-$name.so" | awk '{ print $3 }' | sort | diff declared -
    nm -g --defined-only "$libraries/libregcc-$name.a" | awk 'NF == 3 { print $3 }' | sort | diff declared -
    [[ $(readelf -d "$libraries/libregcc-$name.so") == *"[libregcc-$name.so.0]"* ]]
done

# npy SHAPE BYTES FIRST: an f16 tensor. Any two digits make a positive f16 below 1.
npy() {
    printf "\x93NUMPY\x01\x00\x76\x00%-117s\n" "{'descr': '<f2', 'fortran_order': False, 'shape': ($1), }"
    seq -s '' "$3" 9999 | cut -c "1-$2" | tr -d '\n'
}

cp "$here/CMakeLists.txt" "$here/compile.c" "$examples/run_bundle.c" .
cat >net.rcg <<'END'
dim M = 1
input x: f16[M, 32]
weight w: f16[32, 32] = file("the weights.npy")
output y = x @ w
END
npy "32, 32" 2048 1 >"the weights.npy"
npy "4, 32" 256 500 >x.npy
tail -c 256 x.npy >x.bin
regcc compile net.rcg -D M=4 -o net.rcb >/dev/null
regcc run net.rcb --device sim -i x=x.npy -o y=y.npy >/dev/null
tail -c 256 y.npy >y.bin

# agrees_with_tool COMPILE RUN
agrees_with_tool() {
    rm -f own.rcb
    "$1" net.rcg M=4 own.rcb
    cmp own.rcb net.rcb
    regcc virtual --strict -- "$2" net.rcb <x.bin | cmp - y.bin
    "$2" net.rcb <x.bin 2>said | cmp - y.bin
    grep -q "using the simulator" said
}

echo "pkg-config"
# shellcheck disable=SC2046
{
    cc compile.c -o compile $(pkg-config --cflags --libs regcc-compiler)
    cc run_bundle.c -o run $(pkg-config --cflags --libs regcc-simulator)
    LD_LIBRARY_PATH=$libraries agrees_with_tool ./compile ./run
    cc compile.c -o compile $(pkg-config --cflags --libs --static regcc-compiler | sed -E 's/-l(regcc-\w+)/-l:lib\1.a/g')
    cc run_bundle.c -o run $(pkg-config --cflags --libs --static regcc-simulator | sed -E 's/-l(regcc-\w+)/-l:lib\1.a/g')
    agrees_with_tool ./compile ./run
}

echo "find_package, with $generator"
cmake -S . -B build -G "$generator" -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build build >/dev/null
agrees_with_tool build/compile build/run
agrees_with_tool build/compile-static build/run-static

echo "A bundle is compiled again when its weights change, and only then"
cmp build/bundles/net.rcb net.rcb
[[ $(cmake --build build --target net) != *Generating* ]]
npy "32, 32" 2048 2 >"the weights.npy"
[[ $(cmake --build build --target net) == *Generating* ]]
regcc compile net.rcg -D M=4 -o net.rcb >/dev/null
cmp build/bundles/net.rcb net.rcb

echo "The man page and completion"
groff -man -ww -Tascii -P-cbou "$prefix/share/man/man1/regcc.1" >page 2>warnings
diff /dev/null warnings
grep -qE '^ +--calibrate NAME=FILE\|FOLDER$' page
grep -qF 'regcc virtual [OPTION]..' page
# shellcheck source=packaging/completion.sh
. "$prefix/share/bash-completion/completions/regcc"
completions() {
    COMP_WORDS=(regcc "$@") COMP_CWORD=$#
    _regcc regcc "${*: -1}"
    echo "${COMPREPLY[*]}"
}
[ "$(completions insp)" = inspect ]
[ "$(completions compile net.rcg --dep)" = --depfile ]
[ "$(completions virtual --dr)" = "--driver --driver-version" ]
[ -z "$(completions virtual -- program --dr)" ]
