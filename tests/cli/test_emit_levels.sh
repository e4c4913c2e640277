#!/usr/bin/env bash
# --emit prints each level, and the graph and JSON forms compile again to the same bundle.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"
graph=$REGCC_SOURCE/tests/golden/block.rcg

expect 0 "$REGCC" compile "$graph" -o first.rcb
for level in graph:rcg json:json; do
    expect 0 "$REGCC" compile "$graph" --emit "${level%:*}"
    mv out "again.${level#*:}"
    expect 0 "$REGCC" compile "again.${level#*:}" -o again.rcb
    cmp first.rcb again.rcb || fail "--emit ${level%:*} does not compile to the same bundle"
done

expect 0 "$REGCC" compile "$graph" --emit kernels
has out matmul
has out softmax

expect 0 "$REGCC" compile "$graph" --emit schedule
"$REGCC" inspect first.rcb | diff - out || fail "--emit schedule differs from inspect"

expect 2 "$REGCC" compile "$graph" --emit words

expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=16 -o rcg.rcb
expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.json" -D M=16 -o json.rcb
cmp rcg.rcb json.rcb || fail "the two forms of the example differ"
