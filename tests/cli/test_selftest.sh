#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
source "$REGCC_SOURCE/tests/cli/lib.sh"

# recipes VERDICT FILE: their names on one line.
recipes() {
    sed -n "s/^ *\"\(.*\)\": \"$1\".*/\1/p" "$2" | xargs
}

# only VERDICT FILE NAMES
only() {
    [ "$(recipes "$1" "$2")" = "$3" ] || fail "$1 in $2: '$(recipes "$1" "$2")', not '$3'"
}

# board SIMULATED RECIPE VERDICT
board() {
    printf '{"regcc_board": 1, "simulated": %s, "recipes": {"%s": "%s"}}\r\n' "$@" >made.json
}

cat >net.rcg <<'END'
input x: f16[64, 64]
weight w: f16[64, 64] = random(1, 0.2)
h = x @ w
output y = sigmoid(h)
END
cat >tall.rcg <<'END'
input x: f16[4096, 256]
weight w: f16[256, 64] = random(1, 0.1)
output y = x @ w
END

for driver in rknpu rocket; do
    virtual=("$REGCC" virtual --driver "$driver")
    expect 0 "${virtual[@]}" --strict -- "$REGCC" selftest -o good.json --evidence derived --repeat 1
    has out "SoC rockchip,rk3588, driver $driver, version"
    has out "simulated"
    has err "may hang"
    if [ "$driver" = rknpu ]; then
        only untested good.json task-list
    else
        only untested good.json "pool table-reuse cube-ping-pong mixed-ping-pong nan-max"
    fi
    has out "three-cores     passed"
    has out "which are the simulator's"
    has good.json '"submit_us"'
    expect 0 "$REGCC" compile net.rcg --board good.json -o timed.rcb
    has err "its costs are left out"
    [ ! -e good.json.cases ] || fail "a clean self-test left files"

    faulty=("${virtual[@]}" --corrupt CNA_CBUF_CON0.WEIGHT_REUSE=1 --)
    expect 1 "${faulty[@]}" "$REGCC" selftest -o bad.json --repeat 0
    has out "weight-reuse    failed"
    has out "fused-affine    untested: it needs --evidence derived"
    only failed bad.json weight-reuse
    expect 1 "$REGCC" replay bad.json.cases/weight-reuse/*/case.json
    expect 1 "${faulty[@]}" "$REGCC" check tall.rcg
    has out FAILED
    expect 0 "${faulty[@]}" "$REGCC" check tall.rcg --board bad.json

    expect 1 "${virtual[@]}" --hang-job 3 -- "$REGCC" selftest -o "hang-$driver.json" --repeat 1
    only passed "hang-$driver.json" f16-cube
    only hung "hang-$driver.json" i8-cube
    expect 0 "$REGCC" replay "hang-$driver.json.cases"/i8-cube/*/case.json
done

# Only some probes of infinities and NaNs have maps 13 wide. A board that fails one gets no guards.
expect 1 "$REGCC" virtual --corrupt CNA_DATA_SIZE0.DATAIN_WIDTH=13 -- "$REGCC" selftest -o nan.json --repeat 0
only failed nan.json "nan-sums nan-depthwise nan-relu"
has err "could hide an overflow"
convnet=$REGCC_SOURCE/examples/convnet.rcg
expect 0 "$REGCC" compile "$convnet" -o guarded.rcb
expect 0 "$REGCC" compile "$convnet" --board nan.json -o implied.rcb
has err "using --overflow avoid"
expect 0 "$REGCC" compile "$convnet" --overflow avoid -o avoided.rcb
cmp implied.rcb avoided.rcb
! cmp -s implied.rcb guarded.rcb || fail "the bundle kept its guards"

# The process dies while a job hangs, as in a reboot. The next start names the recipe and does the rest.
# The job times out after 200 ms, which a busy machine can miss, so this tries until the kill is in time.
for _ in {1..20}; do
    rm -f dead.json
    "$REGCC" virtual --hang-job 1 -- "$REGCC" selftest -o dead.json >/dev/null 2>&1 &
    pid=$!
    until grep -qs '"running"' dead.json || ! kill -0 "$pid" 2>/dev/null; do :; done
    kill -KILL "$pid" 2>/dev/null || true
    wait "$pid" || true
    [ -z "$(recipes running dead.json)" ] || break
done
only running dead.json f16-cube
expect 1 "$REGCC" selftest -o dead.json --device sim --repeat 0
has out "f16-cube        hung: an earlier self-test"
has out "fused-add       untested: it needs f16-cube"
has out "i8-cube         passed"

expect 0 "$REGCC" compile tall.rcg --board bad.json -o tall.rcb --depfile tall.d
has tall.d bad.json

# A run that stops early keeps the failures and the costs that it did not reach, and a pass clears a failure.
cp bad.json again.json
expect 1 "$REGCC" virtual --hang-job 1 -- "$REGCC" selftest -o again.json --repeat 0
has out "weight-reuse    failed: in an earlier self-test"
only failed again.json weight-reuse
only passed again.json ""
cp bad.json again.json
expect 0 "$REGCC" selftest -o again.json --device sim --repeat 0
has out "weight-reuse    passed"
expect 0 "$REGCC" virtual --driver rocket -- "$REGCC" selftest -o good.json --repeat 0
has good.json '"submit_us"'
expect 0 "$REGCC" virtual --driver rknpu -- "$REGCC" selftest -o good.json --repeat 0
! grep -q '"costs"' good.json || fail "another driver's costs were kept"

# After a reboot with no driver, the simulator does not replace what the board gave.
board false lut failed
cp made.json real.json
expect 1 "$REGCC" selftest -o real.json --device sim
has err "holds a board's results, and this run is simulated"
cmp made.json real.json

# A fault that only a workload meets, and then a reboot in one.
expect 1 "$REGCC" virtual --corrupt CNA_CBUF_CON0.DATA_BANK=8 -- "$REGCC" selftest -o load.json --repeat 1
has out "macs            failed"
has out "reads           untested: another workload did not pass"
has err "the workload 'macs' did not pass"
! grep -q '"costs"' load.json || fail "costs were fitted to some of the workloads"
expect 1 "$REGCC" replay load.json.cases/macs/*/case.json
expect 0 "$REGCC" compile net.rcg --board load.json -o net.rcb
has err "the workload 'macs' did not pass"
expect 1 "$REGCC" selftest -o load.json --device sim --repeat 0
has err "the workload 'macs' did not pass"
cp load.json again.json
expect 0 "$REGCC" selftest -o again.json --device sim --repeat 1
sed -i 's/"verdict": "failed"/"verdict": "running"/' load.json
expect 1 "$REGCC" selftest -o load.json --device sim --repeat 1
has out "macs            hung: an earlier self-test"

# modelled_us [OPTION]..: of tall.rcg, in whole microseconds.
modelled_us() {
    expect 0 "$REGCC" compile tall.rcg -o priced.rcb "$@"
    "$REGCC" inspect priced.rcb --json | sed -n 's/.*"modelled_us": \([0-9]*\).*/\1/p' | head -n 1
}

# The stored sample is of a made-up board with rocket's stock clock.
sample=$REGCC_SOURCE/tests/samples/board1.json
slow=$(modelled_us --board "$sample" --target rocket)
[ "$slow" -gt "$(modelled_us --target rocket)" ] || fail "the fitted clock left the price as it was"
[ "$(modelled_us --board "$sample")" -gt "$(modelled_us --target rocket)" ] || fail "--target any took no costs"
[ "$(modelled_us --board "$sample" --target rknpu)" = "$(modelled_us --target rknpu)" ] || fail "another driver's costs were taken"
expect 0 "$REGCC" check tall.rcg --board "$sample" --target rknpu
has err "they are for rocket and the target is rknpu"
sed 's/"simulated": false/"simulated": true/' "$sample" >made.json
[ "$(modelled_us --board made.json)" = "$(modelled_us)" ] || fail "the simulator's costs were taken"
for fault in 's/"mhz": [0-9.]*/"mhz": 0/' 's/"mhz": [0-9.]*/"mhz": "fast"/' 's/"mhz": [0-9.]*/"mhz": 1e9/'; do
    sed "$fault" "$sample" >made.json
    expect 1 "$REGCC" compile tall.rcg --board made.json -o priced.rcb
    has err "the cost 'mhz' must be a number from 100 to 1500"
done

# One pass does not admit a recipe that stands for many programs.
printf 'input x: bf16[16, 64]\nweight w: bf16[64, 32] = random(1)\noutput y = x @ w\n' >forms.rcg
board false other-forms passed
expect 0 "$REGCC" compile forms.rcg --board made.json --emit schedule
! grep -q derived out || fail "one pass admitted other-forms"

# Only a real board's pass admits a derived recipe.
sed 's/sigmoid/relu/' net.rcg >relu.rcg
for simulated in true false; do
    board "$simulated" fused-affine passed
    expect 0 "$REGCC" compile relu.rcg --board made.json --emit schedule -o "$simulated.txt"
done
has false.txt derived
! grep -q derived true.txt || fail "a simulated pass admitted a derived recipe"

board false f16-cube running
expect 0 "$REGCC" check net.rcg --board made.json
board false lut failed
expect 0 "$REGCC" check net.rcg --board made.json
expect 0 "$REGCC" compile net.rcg --board made.json -o net.rcb
has out "the board file rules out a recipe that it needs"

board false f16-cub failed
expect 1 "$REGCC" compile net.rcg --board made.json -o net.rcb
has err "there is no recipe 'f16-cub'"
board false lut broken
expect 1 "$REGCC" compile net.rcg --board made.json -o net.rcb
has err "the recipe 'lut' must be"
expect 1 "$REGCC" selftest -o net.rcg --device sim
has err "not a board file"
has net.rcg sigmoid
expect 2 "$REGCC" selftest
expect 2 "$REGCC" virtual --corrupt NO.FIELD=1 -- true
