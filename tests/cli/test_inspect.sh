#!/usr/bin/env bash
# After a deliberate change to the planner or to the text, refresh the golden file with:
#     REGCC_UPDATE_GOLDEN=1 tests/run.sh -R cli_test_inspect
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"
golden=$REGCC_SOURCE/tests/golden

matches() {
    grep -qE -- "$1" out || fail "no line matches '$1' in:"$'\n'"$(cat out)"
}

expect 0 "$REGCC" compile "$golden/block.rcg" -o block.rcb
expect 0 "$REGCC" inspect block.rcb

# These come first, so that no refresh can lose what the golden file is there to show.
for core in 0 1 2; do
    matches "^  core $core: "
done
matches ' tasks chained, ping-pong off$'
matches ' ([2-9]|1[01])d\+[0-9]+w '
matches 'w  (data|weights) '
matches '^ +why: '
[ "$(wc -L <out)" -le 110 ] || fail "a line is wider than 110 characters"

[ -z "${REGCC_UPDATE_GOLDEN:-}" ] || cp out "$golden/block.txt"
diff -u "$golden/block.txt" out || fail "the schedule has changed; the top of $0 says how to accept it"

expect 0 "$REGCC" inspect --regs block.rcb
matches 'CNA_FEATURE_DATA_ADDR +buffer[0-9]+\+[0-9]+, reads'
matches 'CNA_CBUF_CON0 .*DATA_BANK='
grep -E '^ +[0-9a-f]{16}  #' out | cut -c9-24 >inspected

expect 0 "$REGCC" disasm block.rcb
mv out block.regs
expect 0 "$REGCC" disasm block.regs
cut -c1-16 out | cmp - inspected || fail "disasm and inspect --regs show different words"

expect 0 "$REGCC" inspect block.rcb --json
has out "\"command_bytes\": $(($(wc -l <inspected) * 8)),"

cat >conv.rcg <<END
input x: f16[1, 32, 12, 20]
weight a: f16[48, 32, 3, 3] = random(1, 0.1)
weight b: f16[48] = random(2)
weight c: f16[48, 1, 5, 5] = random(3, 0.1)
h = relu(conv(x, a, b, stride=[2, 2], pad=[1, 1, 1, 1]))
output y = conv(h, c, pad=[2, 2, 2, 2], groups=48)
END
expect 0 "$REGCC" compile conv.rcg --cores 1 -o conv.rcb
expect 0 "$REGCC" inspect conv.rcb
matches ' conv3x3/2\+bias\+relu +12x20x32>6x10x48 .* map>map '
matches ' conv_dw5x5[a-z+]* +6x10x[0-9]+>6x10x'
expect 0 "$REGCC" inspect conv.rcb --json
tr -d ' \n' <out >squeezed
has squeezed '"conv":{"input":[12,20,32],"output":[6,10,48],"kernel":[3,3],"stride":[2,2],"dilation":[1,1],"pad":[1,1]}'
expect 0 "$REGCC" inspect conv.rcb --dot
has out 'conv3x3/2+bias+relu'

expect 2 "$REGCC" inspect
expect 2 "$REGCC" inspect --json --regs block.rcb
expect 1 "$REGCC" inspect missing.rcb
has err missing.rcb
expect 1 "$REGCC" inspect "$golden/block.rcg"
has err block.rcg
head -c 5000 block.rcb >short.rcb
expect 1 "$REGCC" inspect short.rcb
[ ! -s out ] || fail "a bundle that is cut short was shown"
