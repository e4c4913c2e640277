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

expect 2 "$REGCC" inspect
expect 2 "$REGCC" inspect --json --regs block.rcb
expect 1 "$REGCC" inspect missing.rcb
has err missing.rcb
expect 1 "$REGCC" inspect "$golden/block.rcg"
has err block.rcg
head -c 5000 block.rcb >short.rcb
expect 1 "$REGCC" inspect short.rcb
[ ! -s out ] || fail "a bundle that is cut short was shown"
