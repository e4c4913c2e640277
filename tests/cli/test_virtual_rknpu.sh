#!/usr/bin/env bash
# `regcc virtual` runs a correct program for rknpu, and catches one that breaks each rule.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

wrong_data=3 call_failed=4 broken_rule=86

# client STATUS SCENARIO OPTION..
client() {
    expect "$1" "$REGCC" virtual "${@:3}" -- "$REGCC_BUILD/tests/rknpu_client" "$2"
}

for version in 0.8.3 0.9.6 0.9.8; do
    for scenario in clean render short-struct threads two-cores store-again domain import; do
        client 0 $scenario --strict --report --driver-version $version
        has err "broken=0 left: descriptors=0 buffers=0 mappings=0"
        has out "first buffer ends at 0xffffffff"
    done
done
client 1 misspelt
client 0 leak --report
has err "left: descriptors=1 buffers=1 mappings=1"

for scenario in 1 2 3 3-tasks 4 5 5-line 6 6-sign 7 8 8-mask 8-trailer 9 11 12 13 14 15 16 17 18 19; do
    client $broken_rule $scenario --strict
    has err "rknpu rule ${scenario%-*} ("
    has err "on a board: "
done
client $broken_rule 10 --strict --driver-version 0.8.3
has err "rknpu rule 10 (block-signals)"
client $broken_rule 11-entry --strict --hang-job 1
has err "rknpu rule 11 ("
client $broken_rule 20 --strict --hang-job 1
has err "rknpu rule 20 ("
client $broken_rule 21 --strict --timed 1000000
has err "rknpu rule 21 ("
client 0 same-weights --strict --timed 1000000
client $broken_rule store-beside --strict --timed 1 --driver-version 0.8.3
has err "discards what the CPU wrote"
client 0 store-beside --strict --timed 1
client $call_failed 16-retry
has err "rknpu rule 16 ("

# Without --strict a program gets what a board might give it. Large buffers are kept another way.
missed_syncs() {
    for scenario in 4 5 5-line no-invalidate; do
        client $wrong_data $scenario
    done
    client 0 store-again --strict
}
missed_syncs
LARGE=1 missed_syncs
client 0 4 --driver-version 0.9.6
client 0 12
client $call_failed 15
has out "submit: ETIMEDOUT"
has err "core 0 stopped: task 0: CNA_S_POINTER"

# Two cores write the same bytes, so the result tells which was last.
for seed in 1 2 3 4 5 6 7 8 1 2 3 4 5 6 7 8; do
    "$REGCC" virtual --seed $seed -- "$REGCC_BUILD/tests/rknpu_client" order >out 2>err && echo 0 || echo $?
done >results
[ "$(head -8 results)" = "$(tail -8 results)" ] || fail "one seed gives two orders"
[ "$(sort -u results | xargs)" = "0 $wrong_data" ] || fail "the seed does not change the order"

# The versions differ.
client 0 wide-sync --strict
client $broken_rule wide-sync --strict --driver-version 0.8.3
has err "discards what the CPU wrote at byte 4096"
client 0 three-pages
has out "three pages start at 0xffff0000"
client 0 three-pages --driver-version 0.9.6
has out "three pages start at 0xffff8000"
client 0 long --strict
client $wrong_data long --driver-version 0.8.3
client $call_failed mask-5
has out "submit: EINVAL"
client 0 mask-5 --driver-version 0.8.3
client $call_failed alarm --hang-job 1 --driver-version 0.8.3
has out "submit: EINTR"
client $call_failed alarm --hang-job 1
has out "submit: ETIMEDOUT"

# Faults on demand.
client 0 clean --report
calls=$(sed -n 's/.*calls=\([0-9]*\).*/\1/p' err)
for call in $(seq "$calls"); do
    client $call_failed clean --fail-call "$call:ENOSPC"
    has out ENOSPC
done
client 0 clean --fail-call $((calls + 1))
client $call_failed clean --deny
has out "open: EACCES"
client $call_failed clean --memory 16K
has out "create: ENOMEM"

# What a probe sees.
expect 0 "$REGCC" virtual -- ls /dev/dri
[ "$(xargs <out)" = "card0 card1 renderD128 renderD129" ] || fail "/dev/dri lists $(cat out)"
for path in /dev/accel/accel0 /dev/rknpu /dev/dma_heap/system /dev//dri/./card2; do
    expect 1 "$REGCC" virtual -- cat $path
    has err "No such file"
done
expect 0 "$REGCC" virtual --soc rk3576 -- cat /proc/device-tree/compatible
has out "rockchip,rk3576"

expect 7 "$REGCC" virtual -- sh -c 'exit 7'
expect 127 "$REGCC" virtual -- ./absent
expect 2 "$REGCC" virtual --strict
for option in --driver=panfrost --driver-version=1 --fail-call=0 --fail-call=1:EWHAT --memory=1X; do
    expect 2 "$REGCC" virtual $option -- true
    has err "${option%=*} takes"
done
