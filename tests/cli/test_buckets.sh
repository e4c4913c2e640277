#!/bin/bash
# Entry points share their weights, and run, eval and check take any size that they hold.
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

# weight_bytes GRAPH OPTION..
weight_bytes() {
    expect 0 "$REGCC" compile "$@" -o net.rcb
    expect 0 "$REGCC" inspect net.rcb --json
    sed -n 's/.*"weight_bytes": *\([0-9]*\).*/\1/p' out
}

for graph in encoder_layer ffn; do
    for quantize in "" w8a8; do
        options=("$REGCC_SOURCE/examples/$graph.rcg" ${quantize:+--quantize "$quantize"})
        one=$(weight_bytes "${options[@]}" -D M=128)
        three=$(weight_bytes "${options[@]}" -D M=1,32,128)
        echo "$graph $quantize: $one bytes with one bucket, $three with three"
        [ $((three * 100)) -lt $((one * 105)) ] || fail "three buckets add 5% or more"
    done
done

echo 'weight w: f16[5, 16] = random(1, 1)
output x = w * 2' >rows.rcg
expect 0 "$REGCC" eval rows.rcg -o x=x.npy
echo 'dim M = 1
input x: f16[M, 16]
output y = softmax(x, axis=0)' >columns.rcg
expect 0 "$REGCC" compile columns.rcg -D M=1,8 -o columns.rcb
has out 'M may be 1 to 8'
expect 0 "$REGCC" run columns.rcb --device sim -i x=x.npy
has out 'y: f16[5, 16]'
expect 0 "$REGCC" eval columns.rcg -D M=1,8 -i x=x.npy
has out 'y: f16[5, 16]'
expect 0 "$REGCC" check columns.rcg -D M=1,8 --device sim -i x=x.npy
has out 'entry M=8, with filler'
has out passed

expect 0 "$REGCC" compile columns.rcg -D M=4 -o short.rcb
expect 1 "$REGCC" run short.rcb --device sim -i x=x.npy
has err "axis 0 of 'x' holds at most 4"

echo 'dim M = 1
input x: f16[M, 16]
output y = resize(reshape(x, shape=[1, 1, M, 16]), size=[4, 4])' >stretched.rcg
expect 0 "$REGCC" compile stretched.rcg -D M=2,8 -o stretched.rcb
has out "M must be exactly 2 or 8, because resize 'y'"
expect 1 "$REGCC" run stretched.rcb --device sim -i x=x.npy
has err "M must be exact: resize 'y'"
has err 'x[2, 16], or x[8, 16]'

# Entry points with and without masks share one calibration.
echo 'weight s: f32[4, 1, 32, 1, 64] = random(4, 1)
weight t: f32[1, 32, 1, 21] = random(5, 1)
output samples = s
output x = t' >sound.rcg
expect 0 "$REGCC" eval sound.rcg -o samples=samples.npy -o x=x.npy
echo 'dim T = 8
input x: f32[1, 32, 1, T]
weight w: f32[32, 32, 1, 3] = random(1, 0.2)
weight b: f32[32] = random(2, 0.2)
h = relu(conv(x, w, b, pad=[0, 1, 0, 1]))
output y = conv(h, w, b, pad=[0, 1, 0, 1])' >timed.rcg
options=(timed.rcg -D 'T=32,64' --quantize int8 --calibrate x=samples.npy)
expect 0 "$REGCC" compile "${options[@]}" -o timed.rcb
[ "$(grep -c '100% in int8' out)" = 4 ] || fail "an entry point is not in int8: $(cat out)"
expect 0 "$REGCC" check "${options[@]}" --device sim -i x=x.npy
has out 'entry below T=32, with filler'
