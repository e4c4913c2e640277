#!/usr/bin/env bash
# A long compile draws a bar on a terminal and erases it; elsewhere it draws nothing.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >net.rcg <<'END'
input x: f16[4, 1024]
weight w: f16[1024, 4096] = random(1, 0.05)
output y = x @ w
END
mkfifo slow.rcb
# A failure must not leave the reader waiting for a writer, or CTest would wait too.
trap ': <>slow.rcb; rm -rf "$work"' EXIT

# The compile is long on any machine, because the reader of its output starts late.
read_late() {
    { sleep 0.7 && "$@"; } <slow.rcb >copy.rcb &
}

# on_terminal STATUS SHELL_PREFIX: leaves each drawing of the line as a line of "drawn".
on_terminal() {
    expect "$1" env SHELL=/bin/sh script --quiet --return --command \
        "$2 \"\$REGCC\" compile net.rcg -o slow.rcb" /dev/null </dev/null
    wait
    tr '\r' '\n' <out >drawn
}

# The last bar must be followed by at least as many spaces.
is_erased() {
    awk '/^packing/ { bar = length; erased = 0 } /^ +$/ && length >= bar { erased = 1; next }
         bar && !erased && !/^packing/ { exit 1 } END { exit !(bar && erased) }' drawn ||
        fail "the bar is left on the screen:"$'\n'"$(cat drawn)"
}

read_late cat
on_terminal 0 ""
grep -qE '^packing +[0-9]+% \[#+ *\] [0-9]+ of 8 MB' drawn || fail "no bar in: $(cat drawn)"
is_erased
expect 0 "$REGCC" compile net.rcg -o plain.rcb
cmp copy.rcb plain.rcb

read_late cat
on_terminal 0 "stty cols 20;"
is_erased
! grep -E '^packing.{13}' drawn || fail "the bar is wider than the terminal"

read_late head -c 3000000
on_terminal 1 "trap '' PIPE;"
is_erased
has drawn "cannot write 'slow.rcb'"

read_late cat
expect 0 "$REGCC" compile net.rcg -o slow.rcb
wait
[ ! -s err ] || fail "progress went to a file: $(cat err)"
