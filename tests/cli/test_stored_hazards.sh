#!/usr/bin/env bash
# A stored bundle with a known hang opens and is reported, but never reaches an NPU. Other old bundles still run.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"
samples=$REGCC_SOURCE/tests/samples/hazards

# make_inputs NAME: writes a file for each input of that sample, and sets `inputs` to the options that pass them.
make_inputs() {
    local name outputs=()
    inputs=()
    sed -nE 's/^input (\w+): (.*)/weight \1: \2 = random(1, 1)\noutput \1/p' "$samples/$1.rcg" >inputs.rcg
    while read -r name; do
        outputs+=(-o "$name=$name.npy") inputs+=(-i "$name=$name.npy")
    done < <(sed -n 's/^output //p' inputs.rcg)
    expect 0 "$REGCC" eval inputs.rcg "${outputs[@]}"
}

# hangs NAME RULE DRIVER..
hangs() {
    local bundle=$samples/$1.rcb driver
    make_inputs "$1"
    expect 0 "$REGCC" inspect "$bundle"
    expect 1 "$REGCC" verify "$bundle"
    has err "[$2]"
    expect 1 "$REGCC" run "$bundle" --device sim "${inputs[@]}"
    has err "hang"
    expect 0 "$REGCC" compile "$samples/$1.rcg" --target "$3" -o again.rcb
    for driver in "${@:3}"; do
        expect 1 "$REGCC" virtual --report --driver "$driver" -- "$REGCC" run "$bundle" --warm-up "${inputs[@]}"
        has err "compile the bundle again"
        has err " jobs=0 "
    done
    expect 0 "$REGCC" virtual --strict --driver "$3" -- "$REGCC" run again.rcb "${inputs[@]}"
}

hangs few_banks weight-banks rknpu rocket
hangs wide_pool pool-hang rknpu
hangs unread_row pool-hang rknpu

for sample in tables two_sources; do
    make_inputs "$sample"
    expect 0 "$REGCC" verify "$samples/$sample.rcb"
    has err "warning:"
    expect 0 "$REGCC" run "$samples/$sample.rcb" --device sim "${inputs[@]}" -o y=expected.npy
    for driver in rknpu rocket; do
        expect 0 "$REGCC" virtual --driver "$driver" -- "$REGCC" run "$samples/$sample.rcb" "${inputs[@]}" -o y=y.npy
        cmp y.npy expected.npy
    done
done
expect 0 "$REGCC" verify "$REGCC_SOURCE/tests/samples/format1.rcb"
