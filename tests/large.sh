#!/usr/bin/env bash
# A graph with 5 GiB of weights compiles in little anonymous memory, and gives the simulator's bytes on both
# drivers without breaking a rule. It needs 6 GiB of disk and 12 GiB of memory.
# Usage: tests/large.sh BUILD_FOLDER
REGCC=$(realpath "${1:?name the build folder}")/regcc
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/cli/lib.sh"

# Each layer has 128 MiB. The scale keeps the values' variance, so that none vanishes or overflows.
layers=40
{
    echo "input h0: f16[1, 8192]"
    for ((i = 1; i <= layers; i++)); do
        echo "weight w$i: f16[8192, 8192] = random($i, 0.0191)"
        echo "h$i = h$((i - 1)) @ w$i"
    done
    echo "output y = h$layers + h1"
} >large.rcg
# Any two digits make a positive f16 below 1.
printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '<f2', 'fortran_order': False, 'shape': (1, 8192), }" >x.npy
seq -s '' 1000 5095 | tr -d '\n' >>x.npy

# On one core, one of rocket's files gets the whole of each buffer.
# The limit counts private writable mappings, and not the bundle's pages in the file cache.
(ulimit -d $((512 * 1024)) && "$REGCC" compile large.rcg --cores 1 -o large.rcb)
[ "$(stat -c %s large.rcb)" -gt $((5 << 30)) ] || fail "the bundle has under 5 GiB"
echo "compiled after $SECONDS s"

"$REGCC" run large.rcb --device sim -i h0=x.npy -o y=sim.npy
[ "$(od -An -v -j128 -w2 -tx2 sim.npy | sort -u | wc -l)" -gt 1000 ] || fail "the result has collapsed"
echo "ran on the simulator after $SECONDS s"
for kernel in --driver-version=0.9.6 --driver-version=0.9.8 --driver=rocket; do
    "$REGCC" virtual --strict $kernel -- "$REGCC" run large.rcb -i h0=x.npy -o y=y.npy
    cmp sim.npy y.npy
    rm y.npy
    echo "ran with $kernel after $SECONDS s"
done
