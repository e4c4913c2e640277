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

# run DRIVER_OPTION..: the bundle under $driver, with the options in $run_options.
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

# refused TEXT DRIVER_OPTION..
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
        [ "$driver" = rocket ] || has err "--reset"
    done
    refused "this SoC is 'rockchip,rk3576'" --soc rk3576
    works --soc rk3583
    refused "join the group" --deny
    refused "out of device memory" --memory 1M
    ! grep -q reboot err || fail "a reboot gives no more memory"
    needed=$(sed -nE 's/.*the whole model needs ([0-9]+) bytes.*/\1/p' err)
    works --memory "$needed"
    refused "the whole model needs $needed bytes" --memory $((needed - 1))
    # The weights are 2.1 MiB, so on rocket this also shows that the three files do not each get them all.
    works --memory 3M

    # In a container.
    refused REGCC_SOC=rk3588 --mask-device-tree
    has err systempaths=unconfined
    has err apparmor=unconfined
    REGCC_SOC='' refused REGCC_SOC=rk3588 --mask-device-tree
    REGCC_SOC=rk3588 works --mask-device-tree
    REGCC_SOC=RK3583 works --mask-device-tree --soc rk3583
    REGCC_SOC=rk3576 refused "REGCC_SOC is 'rk3576'" --mask-device-tree
    REGCC_SOC=rk3588 refused "this SoC is 'rockchip,rk3576'" --soc rk3576
    refused "no permission to open" --mask-device-tree --deny
    grep -qE "renderD129|accel0" err || fail "the node named is not the NPU's: $(cat err)"
    refused "this SoC is 'rockchip,rk3576'" --soc rk3576 --deny
    # A PC whose graphics card is closed to the user.
    expect 0 run --mask-device-tree --deny --no-npu
    has err "device: sim"

    bundle=$other.rcb refused "compile it again with --target any"
    bundle=$driver.rcb works
    run_options=(--device "$other")
    expect 1 run
    has err "belongs to the $other driver"
    run_options=(--reset --no-ping-pong --warm-up --repeat 2)
    works
    rm -rf recording
    run_options=(--record recording)
    works
    expect 0 "$REGCC" replay recording/*/case.json
    run_options=()
done

driver=rknpu
refused "/dev/rknpu" --dma-heap
! grep -q "load the driver" err || fail "the driver is loaded"
refused "/dev/rknpu" --dma-heap --mask-device-tree

# Only a chain of row-major matmuls has run with ping-pong.
cat >flat.rcg <<'END'
input x: f16[16, 256]
weight a: f16[256, 256] = random(1, 0.1)
weight b: f16[256, 256] = random(2, 0.1)
output y = matmul(x, a, out=f32)
output z = matmul(x, b, out=f32)
END
expect 0 "$REGCC" compile flat.rcg --cores 1 -o flat.rcb
expect 0 "$REGCC" run flat.rcb --device sim -i x=x.npy -o y=expected.npy
bundle=flat.rcb run_options=(--record with-ping-pong)
works
grep -rq '"flags": *5' with-ping-pong || fail "no job uses ping-pong"
run_options=(--record without-ping-pong --no-ping-pong)
works
! grep -rq '"flags": *5' without-ping-pong || fail "a recorded job uses ping-pong"

# When cores take rows of their own, each reads every weight, and rocket's three files share no memory.
printf 'dim M = 1\ninput x: f16[M, 256]\nweight w: f16[256, 768] = random(1, 0.1)\noutput y = x @ w\n' >rows.rcg
expect 0 "$REGCC" compile rows.rcg -D M=1,4096 -o rows.rcb
has out "rocket will hold the weights three times"
for options in "-D M=1" "-D M=1,4096 --target rknpu" "-D M=1,4096 --cores 1"; do
    # shellcheck disable=SC2086
    expect 0 "$REGCC" compile rows.rcg $options -o rows.rcb
    ! grep -q "will hold the weights" out || fail "with $options: $(cat out)"
done
