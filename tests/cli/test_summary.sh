#!/usr/bin/env bash
# The compile summary names what runs on the host, slowest first, and each node once.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >net.rcg <<'END'
dim M = 1
input index: i32[M]
input x: f16[512, 1024]
input gain: f16[1024]
weight table: f16[8, 8] = random(1, 1)
output picked = gather(table, index)
output normed = rmsnorm(x, gain)
END
expect 0 "$REGCC" compile net.rcg -D M=1,2 -o net.rcb
has out "on the host: 2 steps"
has out "because it masks the filler"
[ "$(grep '^    ' out | xargs)" = "normed picked picked (part 3), picked (part 5)" ] || fail "wrong nodes or order: $(cat out)"
