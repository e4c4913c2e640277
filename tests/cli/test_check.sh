#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
source "$REGCC_SOURCE/tests/cli/lib.sh"

mkdir temporary
check() {
    TMPDIR=temporary "$REGCC" check --device sim "$@"
}

# cell ROW N: the Nth field from the end of a row of the table.
cell() {
    awk -v row="$1" -v back="$2" '$1 == row { print $(NF + 1 - back); exit }' out
}

cat >net.rcg <<'END'
dim M = 5
input ids: i32[M]
weight table: f16[7, 64] = random(1)
weight w: f16[64, 48] = random(2)
weight v: i8[48, 32] = random(3, 127)
h = gather(table, ids) @ w
output p = softmax(h)
output sums = quantize(tanh(h), 0.008) @ v
END
expect 0 check net.rcg -D M=5,40 --layers
has out "entry M=40"
has out "passed"
[ "$(cell h 1)" = ok ] || fail "--layers has no row for h"
expect 0 check net.rcg --seed 2
mv out seed2
expect 0 check net.rcg --seed 2
cmp out seed2
expect 1 check net.rcg --tolerance 1e-7
has err "'p' is off by"
[ "$(cell p 1)" = FAILED ] || fail "the row of p is not marked"

# 4096 tenths are 409.6, and 409.5 once a tenth is rounded to fp16. The sum itself is exact.
printf 'weight r: f32[1, 4096] = random(1)\noutput a = r * 0 + 0.1\noutput b = transpose(r) * 0 + 1\n' >make.rcg
expect 0 "$REGCC" eval make.rcg -o a=a.npy -o b=b.npy
printf 'input a: f32[1, 4096]\ninput b: f32[4096, 1]\noutput y = a @ b\n' >tenths.rcg
expect 0 check tenths.rcg -i a=a.npy -i b=b.npy
[ "$(cell y 3) $(cell y 2)" = "2.44e-04 0" ] || fail "rounding and arithmetic are not apart: $(cat out)"
expect 1 check tenths.rcg -i a=a.npy -i b=b.npy --tolerance 1e-5
has err "rounding the f32 inputs and weights to fp16 explains it"
expect 1 check tenths.rcg -i a=b.npy
has err "input 'a' is f32[1, 4096]"

cat >overflow.rcg <<'END'
input x: f16[4, 32]
weight w: f16[32, 32] = random(1, 60000)
weight v: f16[32, 16] = random(2, 0.001)
big = x @ w
output y = big @ v
END
expect 1 check overflow.rcg --layers
has err "'y' differs from the reference by an infinity or a NaN"
has err "matmul 'big' is the first node that does not fit fp16: a value reaches"
has err "divide one operand by"

printf 'input x: f16[1, 1]\nweight w: f16[4, 1] = [60000, 60000, -60000, -50000]\n' >partial.rcg
echo 'output y = (concat(x, x, x, x, axis=1) * 0 + 1) @ w' >>partial.rcg
expect 0 check partial.rcg --layers
has err "a partial sum along K reaches 120000"

# The second entry point reads the row that the first one wrote.
cat >state.rcg <<'END'
dim M = 1
input x: f16[M, 16]
state rows: f16[2, 16]
weight first: i32[] = [0]
output y = update(rows, x, first, axis=0)
END
expect 0 check state.rcg -D M=2,1

expect 0 check net.rcg --tolerance 0.002
expect 1 check net.rcg --tolerance 0.002 --quantize w8a8
has out "in 1 of 1 layers"
has err "includes the error of int8"
expect 0 check net.rcg --tolerance 0.002 --quantize w8a8 --keep-fp16 w
expect 0 check net.rcg --tolerance 0.05 --quantize w8a8 --layers

expect 1 check net.rcg --board absent.json
expect 2 check net.rcg --tolerance nan
expect 2 check net.rcg --seed x
expect 2 check
rmdir temporary || fail "a temporary bundle was left behind"
