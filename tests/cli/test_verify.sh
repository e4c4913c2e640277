#!/usr/bin/env bash
# regcc verify on a bundle, on a recording of it, and on bare words.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=16 -o ffn.rcb
expect 0 "$REGCC" verify ffn.rcb
has out "0 errors, 0 warnings"

cat >sum.rcg <<'GRAPH'
weight a: f16[40, 96] = random(1, 1)
input x: f16[96, 96]
output y = relu(a @ x)
GRAPH
echo 'weight x: f16[96, 96] = random(2, 1)
output x' >x.rcg
expect 0 "$REGCC" eval x.rcg -o x=x.npy
expect 0 "$REGCC" compile sum.rcg -o sum.rcb
expect 0 "$REGCC" run sum.rcb --device sim -i x=x.npy --record cases
expect 0 "$REGCC" verify cases/*/case.json
has out "0 errors, 0 warnings"

"$REGCC" disasm sum.rcb >sum.regs
expect 0 "$REGCC" verify sum.regs
has err "skipped the rules that need buffers"
sed -E 's/^(0201000000)b1(1040)/\1b8\2/' sum.regs >bad.regs
expect 1 "$REGCC" verify bad.regs
has err "8 data and 11 weight banks"
has err "[bank-split]"

expect 1 "$REGCC" verify --rules bad.regs
has out "weight-banks"

expect 1 "$REGCC" verify sum.rcg
expect 1 "$REGCC" verify "$REGCC_SOURCE/examples/ffn.json"
has err "this is a graph"
expect 2 "$REGCC" verify
