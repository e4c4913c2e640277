#!/usr/bin/env bash
# A run makes the few sync calls that `inspect` counts, and is right however wide the driver makes them.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# key NAME: of the first entry point.
key() {
    sed -nE "s/.*\"$1\": *([0-9]+).*/\1/p;T;q" facts.json
}

# header DESCR SHAPE
header() {
    printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '$1', 'fortran_order': False, 'shape': ($2), }"
}

# halves SHAPE COUNT: any two digits make a positive f16 below 1.
halves() {
    header '<f2' "$1"
    seq -s '' 10000 40000 | cut -c "1-$(($2 * 2))" | tr -d '\n'
}

# syncs_of VERSION REPEATS BUNDLE OPTION..
syncs_of() {
    expect 0 "$REGCC" virtual --strict --report --driver-version "$1" -- \
        "$REGCC" run --device rknpu -o y=got.npy --repeat "${@:2}"
    sed -nE 's/.*syncs=([0-9]+).*/\1/p' err
}

# runs_as_counted RESETS BUNDLE OPTION..: RESETS is 1 if a repeat also syncs the state that it has cleared.
runs_as_counted() {
    local resets=$1 version before after
    shift
    "$REGCC" inspect "$1" --json >facts.json
    expect 0 "$REGCC" run --device sim -o y=expected.npy "$@"
    for version in 0.9.8 0.8.3; do
        before=$(syncs_of $version 1 "$@")
        after=$(syncs_of $version 2 "$@")
        # 0.8 goes by the stages, whose syncs join more often than the items' can.
        test $((after - before - resets)) "$([ $version = 0.8.3 ] && echo -le || echo -eq)" "$(key sync_calls)" ||
            fail "a run of $1 on $version makes $((after - before - resets)) syncs, not $(key sync_calls)"
        cmp got.npy expected.npy || fail "$1 is wrong on $version"
    done
    [ "$(key sync_calls)" -le $((4 * $(key stages))) ] || fail "$(key sync_calls) syncs in $(key stages) stages"
}

halves '16, 64' $((16 * 64)) >x.npy
{ header '<i4' '1,' && head -c 4 /dev/zero; } >at.npy
runs_as_counted 1 "$REGCC_SOURCE/tests/samples/format1.rcb" -i x=x.npy -i at=at.npy

# Here host steps run beside jobs, and results come back as strided tiles.
halves '128, 512' $((128 * 512)) >x.npy
halves '128,' 128 >mask.npy
for quantize in none w8a8; do
    expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/encoder_layer.rcg" -D HEADS=8 --quantize $quantize -o layer.rcb
    runs_as_counted 0 layer.rcb -i x=x.npy -i mask=mask.npy
done
