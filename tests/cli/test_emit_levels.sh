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

cat >layer.rcg <<'END'
input  x: f16[64, 256]
weight w: f16[256, 256] = random(1, 0.1)
unused = tanh(x)
h = x @ w * 0.5
output y = h * sigmoid(h)
END
expect 0 "$REGCC" compile layer.rcg --emit rewritten
has out "= silu("
has out "f16[256, 256] = scaled(random(1, 0.1))"
! grep -E 'tanh|sigmoid|i8' out || fail "the rewritten graph has a node that it should not"
mv out rewritten
"$REGCC" compile layer.rcg --emit rewritten --quantize w8a8 | cmp - rewritten
expect 0 "$REGCC" compile layer.rcg --emit rewritten -O0
has out "= mul("

expect 0 "$REGCC" compile layer.rcg --emit quantized --quantize w8a8 -o quantized
has quantized "i8[256, 256] = quantized("
has quantized "# i32[64, 256]"
[ "$(wc -c <quantized)" -lt 4000 ] || fail "the weights' values are printed"
expect 0 "$REGCC" compile layer.rcg --emit quantized --quantize w8a8 --keep-fp16 w
cmp out rewritten || fail "a layer that stays in fp16 has changed"
expect 2 "$REGCC" compile layer.rcg --emit quantized
has err "needs --quantize"
expect 2 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=1,2 --emit rewritten

expect 0 "$REGCC" compile "$graph" --emit kernels
has out matmul
has out softmax

expect 0 "$REGCC" compile "$graph" --emit schedule
"$REGCC" inspect first.rcb | diff - out || fail "--emit schedule differs from inspect"

expect 2 "$REGCC" compile "$graph" --emit words

expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=16 -o rcg.rcb
expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.json" -D M=16 -o json.rcb
cmp rcg.rcb json.rcb || fail "the two forms of the example differ"
