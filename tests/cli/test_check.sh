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
has err "element 0 is 409.5 in place of 409.6"
expect 1 check tenths.rcg -i a=b.npy
has err "input 'a' is f32[1, 4096]"

printf 'input x: f32[4, 32]\nweight w: f32[32, 32] = random(1)\noutput y = sqrt(-abs(x) - 1) @ w\n' >nan.rcg
expect 1 check nan.rcg
has err "nothing in 'y' could be compared"
[ "$(cell y 4) $(cell y 1)" = "- FAILED" ] || fail "a row of NaN has figures: $(cat out)"

printf 'weight ids: i32[5] = [0, 1, 2, 3, 7]\noutput y = ids + 0\n' >ids.rcg
expect 0 "$REGCC" eval ids.rcg -o y=ids.npy
expect 1 check net.rcg -i ids=ids.npy --layers
has out "FAILED: the run ended with an error"
has err "'h.1'"

# A mask value beside a product hides neither fp16's error nor int8's.
cat >masked.rcg <<'END'
input x: f32[8, 64]
weight w: f32[64, 64] = random(1)
weight mask: f32[8, 1] = [-1e9, -1e9, -1e9, -1e9, -1e9, -1e9, -1e9, -1e9]
product = x @ w
output y = concat(product, mask, axis=1)
END
expect 0 check masked.rcg --tolerance 0.002
expect 1 check masked.rcg --tolerance 0.002 --quantize w8a8 --layers
has err "matmul 'product' is the first node that is wrong"

# The bias goes into the matmul's epilogue, and the scale into its weights.
cat >fused.rcg <<'END'
input x: f16[64, 256]
weight w: f16[256, 256] = random(1)
weight b: f16[256] = random(2)
product = x @ w
biased = product + b
again = biased @ w
output y = again * 0.25
END
expect 0 check fused.rcg --layers
[ "$(cell product 1) $(cell biased 1) $(cell again 1) $(cell y 1)" = "away ok away ok" ] ||
    fail "--layers does not show the bundle that compile makes: $(cat out)"
expect 0 check fused.rcg --layers -O0
[ "$(cell product 1)" = ok ] || fail "-O0 fuses: $(cat out)"

# Only the second matmul is in int8, and the softmax does no more than pass its error on.
cat >blame.rcg <<'END'
input x: f16[8, 64]
weight w: f16[64, 64] = random(1)
weight v: f16[64, 64] = random(2)
first = x @ w
second = (first @ v) * 0.1
output y = softmax(second)
END
expect 1 check blame.rcg --layers --tolerance 0.002 --quantize w8a8 --keep-fp16 w
has err "'second' is the first node that is wrong"
[ "$(cell first 1)" = ok ] || fail "a right node is marked: $(cat out)"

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

echo '{"regcc_board": 1, "simulated": true, "recipes": {}, "costs": {"mhz": 1000}}' >board.json
expect 0 check net.rcg --layers --board board.json
[ "$(grep -c "its costs are left out" err)" = 1 ] || fail "the board's note is not there once: $(cat err)"

expect 1 check net.rcg --board absent.json
expect 2 check net.rcg --tolerance nan
expect 2 check net.rcg --seed x
expect 2 check
rmdir temporary || fail "a temporary bundle was left behind"
