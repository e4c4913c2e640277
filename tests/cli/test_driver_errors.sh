#!/usr/bin/env bash
# What goes wrong on a board is an error that says what to do, with no output and nothing left open.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >net.rcg <<'END'
input x: f16[16, 256]
weight a: f16[256, 3072] = random(1, 0.1)
weight b: f16[3072, 96] = random(2, 0.1)
output y = (x @ a) @ b
END
printf 'weight w: f16[16, 256] = random(3, 1)\noutput x = w + w\n' >x.rcg
expect 0 "$REGCC" eval x.rcg -o x=x.npy
for target in any rknpu rocket; do
    expect 0 "$REGCC" compile net.rcg --target "$target" -o "$target.rcb"
done
expect 0 "$REGCC" run any.rcb --device sim -i x=x.npy -o y=expected.npy

# run KERNEL_OPTION..: the bundle under $driver, with the options in $run_options.
bundle=any.rcb run_options=()
run() {
    rm -f y.npy
    "$REGCC" virtual --strict --report --driver "$driver" "$@" -- \
        "$REGCC" run "$bundle" -i x=x.npy -o y=y.npy "${run_options[@]}"
}

works() {
    expect 0 run "$@"
    has err "device: $driver"
    has err "$nothing_left"
    cmp y.npy expected.npy
}

# refused TEXT KERNEL_OPTION..
refused() {
    expect 1 run "${@:2}"
    has err "$1"
    has err "$nothing_left"
    [ ! -e y.npy ] || fail "a failed run wrote its output"
}

nothing_left="broken=0 left: descriptors=0 buffers=0 mappings=0"
for pair in rknpu:rocket rocket:rknpu; do
    driver=${pair%:*} other=${pair#*:}
    works
    calls=$(sed -nE 's/.*calls=([0-9]+).*/\1/p' err)
    for ((call = 1; call <= calls; call++)); do
        # A node that has a twin, or a buffer that closing the file frees anyway, may fail without harm.
        status=0
        run --fail-call "$call" >out 2>err || status=$?
        if [ "$status" = 0 ]; then cmp y.npy expected.npy; else [[ $status = 1 && ! -e y.npy ]]; fi ||
            fail "call $call on $driver: status $status: $(cat err)"
        [ "$status" = 0 ] || has err "$nothing_left"
    done
    [ "$calls" -gt 30 ] || fail "only $calls calls were made"

    for job in 1 2 3 4; do
        refused "timed out" --hang-job "$job"
    done
    refused "this SoC is 'rockchip,rk3576'" --soc rk3576
    works --soc rk3583
    refused "join the group" --deny
    refused "out of device memory" --memory 1M
    # The weights are 2.1 MiB, so on rocket this also shows that the three files do not each get them all.
    works --memory 3M

    bundle=$other.rcb refused "compile it again with --target any"
    bundle=$driver.rcb works
    run_options=(--device "$other")
    expect 1 run
    has err "belongs to the $other driver"
    run_options=(--reset --warm-up --repeat 2)
    works
    rm -rf recording
    run_options=(--record recording)
    works
    expect 0 "$REGCC" replay recording/*/case.json
    run_options=()
done
