#!/bin/bash
# Entry points share their weights, and 'regcc run' says why it cannot fill an input up.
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
expect 1 "$REGCC" run columns.rcb --device sim -i x=x.npy
has err "M cannot be padded: softmax 'y' reduces over it"
has err 'x[1, 16], or x[8, 16]'
