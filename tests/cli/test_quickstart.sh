#!/usr/bin/env bash
# The quick start's classifier is trained, small and repeatable, and the simulator scores as the reference does.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

expect 0 bash "$REGCC_SOURCE/examples/classifier/run.sh" "$REGCC_BUILD" "a folder"
has out "100% on the NPU"
has out "ping-pong"

right_answers() {
    sed -nE "s/^$1.npy: accuracy .*\(([0-9]+) of 400\)$/\1/p" out
}
simulator=$(right_answers simulator)
reference=$(right_answers reference)
[ "$reference" -ge 360 ] || fail "the model gets only $reference of 400"
((simulator - reference <= 1 && reference - simulator <= 1)) || fail "simulator $simulator, reference $reference"

mkdir again
(cd again && "$REGCC_BUILD/examples/classifier/classifier-train")
[ "$(cat again/* | wc -c)" -lt 300000 ] || fail "the model and its data pass 300 KB"
for file in again/*; do
    cmp "$file" "a folder/${file#*/}" || fail "training is not repeatable"
done
