#!/usr/bin/env bash
# The example's requantisation is fused by default, and never at -O0.
# shellcheck source=tests/cli/lib.sh
source "$REGCC_SOURCE/tests/cli/lib.sh"

layer=$REGCC_SOURCE/examples/int8_layer.rcg

expect 0 "$REGCC" compile "$layer" --emit schedule
has out "matmul+requant"
! grep -q round out || fail "the host requantises: $(cat out)"
expect 0 "$REGCC" compile "$layer" --emit schedule -O0
! grep -q "matmul+requant" out || fail "-O0 fuses: $(cat out)"

expect 0 "$REGCC" check "$layer"
expect 0 "$REGCC" check "$layer" --layers
expect 0 "$REGCC" check "$layer" -D M=1,37,1000
