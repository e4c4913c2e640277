#!/usr/bin/env bash
# On rocket a run makes the syncs that the cost model counts, over as many bytes, though the addresses have holes.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# syncs_of GRAPH RUNS: the driver's count of calls and of bytes. The model's for one run is left in `out`.
syncs_of() {
    REGCC_TEST_DEVICE=driver expect 0 "$REGCC" virtual --driver rocket --strict --report -- \
        "$REGCC_BUILD/tests/rocket_counts" "$@"
    sed -nE 's/.*syncs=([0-9]+) sync_bytes=([0-9]+).*/\1 \2/p' err
}

sed -E 's/^dim HEADS = [0-9]+/dim HEADS = 6/' "$REGCC_SOURCE/examples/encoder_layer.rcg" >layer.rcg
cat >maps.rcg <<GRAPH
input h0: f16[1, 64, 40, 40]
weight w1: f16[64, 64, 3, 3] = random(1, 0.03)
weight w2: f16[64, 64, 3, 3] = random(2, 0.03)
weight w3: f16[64, 64, 3, 3] = random(3, 0.03)
h1 = relu(conv(h0, w1, pad=[1, 1, 1, 1]))
h2 = softmax(conv(h1, w2, pad=[1, 1, 1, 1]))
output y = conv(h2, w3, pad=[1, 1, 1, 1]) + h1
GRAPH

for graph in layer.rcg maps.rcg; do
    syncs_of $graph 1 >before
    syncs_of $graph 2 >after
    read -r calls bytes <before
    read -r all_calls all_bytes <after
    made="$((all_calls - calls)) $((all_bytes - bytes))"
    [ "$made" = "$(cat out)" ] || fail "a run of $graph syncs $made (calls, bytes), and the model counts $(cat out)"
done
