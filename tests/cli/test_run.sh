#!/bin/bash
# regcc run, and the C example, on compiled bundles.
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

# make_input FILE ROWS: f16[ROWS, 45]. Any two digits make a positive f16 below 1.
make_input() {
    printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '<f2', 'fortran_order': False, 'shape': ($2, 45), }" >"$1"
    seq -s '' 1000 2000 | cut -c "1-$(($2 * 45 * 2))" | tr -d '\n' >>"$1"
}
make_input x4.npy 4
make_input x33.npy 33
make_input x5.npy 5

cat >net.rcg <<'END'
dim M = 4
input x: f16[M, 45]
weight w1: f16[45, 200] = random(1, 0.2)
weight w2: f16[200, 10] = random(2, 0.2)
output y = softmax(relu(x @ w1), axis=-1) @ w2
END
expect 0 "$REGCC" compile net.rcg -D M=4,33 -o net.rcb

expect 0 "$REGCC" run --help
has out --record
expect 2 "$REGCC" run
expect 2 "$REGCC" run net.rcb --device gpu
expect 2 "$REGCC" run net.rcb --repeat 0

# The entry point follows the inputs.
expect 0 "$REGCC" run net.rcb --device sim -i x=x33.npy
has out 'f16[33, 10]'
expect 0 "$REGCC" run net.rcb --device sim -i x=x4.npy -o y=y.npy --repeat 3
has out "3 runs"
has out "the simulator's time"
has out "modelled"
expect 0 "$REGCC" run net.rcb --device sim -i x=x5.npy
has out 'f16[5, 10]'
expect 1 "$REGCC" run net.rcb --device sim -i x=x5.npy --entry M=33
has err 'f16[33, 45]'
expect 1 "$REGCC" run net.rcb --device sim -i x=x4.npy --entry other
has err "no entry point 'other'"
expect 1 "$REGCC" run net.rcb --device sim
has err "'x'"
expect 1 "$REGCC" run net.rcb --device sim -i x=x4.npy -o z=z.npy
has err "'z'"

expect 0 "$REGCC" run net.rcb --device sim -i x=x33.npy --record cases
expect 0 "$REGCC" replay cases/*/case.json
has out '2 passed, 0 failed'

# A spoilt bundle is refused before any submit, and the old output stays.
# refused FILE TEXT
refused() {
    expect 1 "$REGCC" run "$1" --device sim -i x=x4.npy -o y=y.npy --record nothing
    has err "$1"
    has err "$2"
    [ ! -e nothing ] || fail "$1 reached the device"
    cmp y.npy kept.npy
}
cp y.npy kept.npy
size=$(stat -c %s net.rcb)
head -c $((size / 2)) net.rcb >short.rcb
refused short.rcb 'cut short'
cp net.rcb later.rcb
printf '\3' | dd of=later.rcb bs=1 seek=8 conv=notrunc status=none
refused later.rcb 'version 3, and this regcc reads up to version 2'
cp net.rcb changed.rcb
dd if=net.rcb bs=1 skip=$((size / 2)) count=1 status=none | LC_ALL=C tr '\0-\377' '\1-\377\0' |
    dd of=changed.rcb bs=1 seek=$((size / 2)) conv=notrunc status=none
refused changed.rcb 'damaged'
refused missing.rcb 'No such file'

# The example gives the same bytes as the tool.
tail -c $((4 * 45 * 2)) x4.npy >x.bin
expect 0 "$REGCC_BUILD/examples/run_bundle" net.rcb <x.bin
tail -c $((4 * 10 * 2)) y.npy | cmp - out
expect 1 "$REGCC_BUILD/examples/run_bundle" net.rcb <x4.npy
has err 'size'
printf 'input x: f16[4, 45]\noutput y = x + x\noutput z = x * x\n' >two.rcg
expect 0 "$REGCC" compile two.rcg -o two.rcb
expect 1 "$REGCC_BUILD/examples/run_bundle" two.rcb <x.bin
has err 'one input and one output'
