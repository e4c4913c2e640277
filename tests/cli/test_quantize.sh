#!/usr/bin/env bash
# The options of --quantize, its summary and its errors.
# shellcheck source=tests/cli/lib.sh
. "$REGCC_SOURCE/tests/cli/lib.sh"

cat >layers.rcg <<'END'
dim M = 4
input x: f16[M, 64]
weight up: f16[96, 64] = random(1, 0.2)
weight down: f16[96, 32] = random(2, 0.2)
hidden = x @ transpose(up)
output y = silu(hidden) @ down
END
# samples FILE SHAPE [FACTOR]
samples() {
    echo "weight w: f32[$2] = random(3, 1)"$'\n'"output y = w * ${3:-1}" >samples.rcg
    expect 0 "$REGCC" eval samples.rcg -o "y=$1"
}
w8a8() {
    expect "$1" "$REGCC" compile layers.rcg -o layers.rcb --quantize W8A8 "${@:2}"
}

w8a8 0
has out "int8: 100.0% of the layers' weights, in 2 of 2 layers"
has out "on made-up inputs"
has out "with an outlier in any channel"
for name in 'u?' 'hid*'; do
    w8a8 0 --keep-fp16 "$name"
    has out "int8: 33.3%"
    has out "in fp16: up, because it matches '$name'"
done
w8a8 1 --keep-fp16 up --keep-fp16 'gate*'
has err "'gate*' matches no layer"
w8a8 0 --error-budget 0.001
has out "is over the budget of 0.001"
for budget in 0 5% nan 3 ''; do
    w8a8 2 --error-budget "$budget"
done
for scheme in w4a8 W8A16 w4a16; do
    w8a8 2 --quantize $scheme
    has err "no mixed-width matmul"
done
w8a8 2 --quantize int7
has err "use none, w8a8 or int8"
expect 1 "$REGCC" compile layers.rcg -o layers.rcb --keep-fp16 up
has err "add --quantize w8a8"

samples several.npy "3, 4, 64"
w8a8 0 -D M=4,1 --calibrate x=several.npy --depfile layers.d
has out "on the samples"
has layers.d several.npy
w8a8 1 --calibrate x=several.npy -o several.npy
w8a8 1 -D M=5 --calibrate x=several.npy
has err "input 'x' is f16[5, 64], but 'several.npy' holds f32[3, 4, 64]"
w8a8 1 --calibrate z=several.npy
has err "the graph has no such input"
has err "input 'x' has no samples"
samples wild.npy "4, 64" "log(w)"
w8a8 1 --calibrate x=wild.npy
has err "of sample 0 in 'wild.npy' is NaN"
samples wild.npy "4, 64" "exp(1e9 * w)"
w8a8 1 --calibrate x=wild.npy
has err "the result of 'hidden' is not finite"

w8a8 0 -D M=512
has out "fp16 would be faster: "
cat >tall.rcg <<'END'
dim M = 1
input x: f16[M, 256]
weight w: f16[256, 8192] = random(1, 0.1)
output y = x @ w
END
expect 0 "$REGCC" compile tall.rcg -o tall.rcb --quantize w8a8 -D M=1,256
has out "fp16 would be faster at M=256: "
[ "$(grep -c 'fp16 would be faster' out)" = 1 ] || fail "one row gains from int8: $(cat out)"
