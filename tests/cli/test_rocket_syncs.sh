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
MAPS
GRAPH

for graph in layer.rcg maps.rcg; do
    syncs_of $graph 1 >before
    syncs_of $graph 2 >after
    read -r calls bytes <before
    read -r all_calls all_bytes <after
    made="$((all_calls - calls)) $((all_bytes - bytes))"
    [ "$made" = "$(cat out)" ] || fail "a run of $graph syncs $made (calls, bytes), and the model counts $(cat out)"
done
