#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

expect 0 "$REGCC" compile "$REGCC_SOURCE/tests/golden/block.rcg" -o block.rcb
expect 0 "$REGCC" inspect --explain block.rcb
for text in "every time is modelled" "runner-up" "on 3 cores" "softmax" "bound by" "waits"; do
    has out "$text"
done
expect 0 "$REGCC" inspect --explain --json block.rcb
has out '"too_close_to_rank"'
has out '"npu_us"'

expect 0 "$REGCC" inspect --trace block.rcb -o trace.json
expect 0 "$REGCC" inspect --trace block.rcb
has out '"core 2 (modelled)"'
cmp out trace.json || fail "-o writes another trace than standard output gets"

expect 2 "$REGCC" inspect --trace --explain block.rcb
expect 1 "$REGCC" inspect --trace block.rcb -o absent/trace.json
