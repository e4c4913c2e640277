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
    expect 0 "${virtual[@]}" --strict -- "$REGCC" selftest -o good.json --evidence derived
    has out "SoC rockchip,rk3588, driver $driver, version"
    has out "simulated"
    has err "may hang"
    if [ "$driver" = rknpu ]; then
        only untested good.json "other-forms oversize task-list mixed-chain"
    else
        only untested good.json "other-forms oversize pool mixed-chain"
    fi
    [ ! -e good.json.cases ] || fail "a clean self-test left files"

    faulty=("${virtual[@]}" --corrupt CNA_CBUF_CON0.WEIGHT_REUSE=1 --)
    expect 1 "${faulty[@]}" "$REGCC" selftest -o bad.json
    has out "weight-reuse    failed"
    has out "fused-affine    untested: it needs --evidence derived"
    only failed bad.json weight-reuse
    expect 1 "$REGCC" replay bad.json.cases/weight-reuse/*/case.json
    expect 1 "${faulty[@]}" "$REGCC" check tall.rcg
    has out FAILED
    expect 0 "${faulty[@]}" "$REGCC" check tall.rcg --board bad.json

    expect 1 "${virtual[@]}" --hang-job 2 -- "$REGCC" selftest -o "hang-$driver.json"
    only passed "hang-$driver.json" f16-cube
    only hung "hang-$driver.json" i8-cube
    expect 0 "$REGCC" replay "hang-$driver.json.cases"/i8-cube/*/case.json
done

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
expect 1 "$REGCC" selftest -o dead.json --device sim
has out "f16-cube        hung: an earlier self-test"
has out "fused-add       untested: its probe needs f16-cube"
has out "i8-cube         passed"

expect 0 "$REGCC" compile tall.rcg --board bad.json -o tall.rcb --depfile tall.d
has tall.d bad.json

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
