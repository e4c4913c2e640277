#!/usr/bin/env bash
# No name can steer a terminal or break a line, and each can be given on the command line.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# Escape, line feed, the C1 form of escape, and the mark that reverses text.
json='\u001b[1m\n\u009b\u202e' raw=$'\e[1m\n\xc2\x9b\xe2\x80\xae' shown='\x1b[1m\x0a\xc2\x9b\xe2\x80\xae'
cat >net.json <<END
{"format": 1, "outputs": ["y$json", "漢字"],
 "inputs": [{"name": "x=$json", "dtype": "f16", "shape": [4, 64]}],
 "weights": [{"name": "w$json", "dtype": "f16", "shape": [64, 64], "random": {"seed": 1, "scale": 0.1}}],
 "nodes": [{"op": "matmul", "inputs": ["x=$json", "w$json"], "output": "漢字"},
           {"op": "softmax", "inputs": ["漢字"], "output": "y$json"}]}
END
printf 'weight r: f16[4, 64] = random(1)\noutput x = r * 2\n' >make.rcg
expect 0 "$REGCC" eval make.rcg -o x=seed=1.npy
input=(-i "x\\=$raw=seed=1.npy")

# tame STATUS TEXT ARGUMENT..
tame() {
    expect "$1" "$REGCC" "${@:3}"
    cat out err >both
    has both "$2"
    ! LC_ALL=C grep -qP '\x1b|\xc2\x9b|\xe2\x80\xae' both || fail "raw control characters from: $3 ${*: -1}"
}

tame 0 "y$shown" compile net.json -o net.rcb
tame 0 "matches 'w\\x1b*'" compile net.json -o int8.rcb --quantize w8a8 --keep-fp16 $'w\e*'
tame 0 "y?[1m?" compile net.json --emit kernels
tame 0 "y$shown" compile net.json --emit graph
mv out again.rcg
expect 0 "$REGCC" compile again.rcg -o again.rcb
cmp net.rcb again.rcb || fail "the printed graph has other names"

tame 0 "y$shown: f16[4, 64]" eval net.json "${input[@]}"
tame 0 "y$shown: f16[4, 64]" run net.rcb "${input[@]}" --record "cases$raw"
tame 0 "ok   cases$shown/" replay cases*/*/case.json
tame 0 "cases$shown/" verify cases*/*/case.json
tame 1 "is written \\=" run net.rcb -i "x=$raw=seed=1.npy"
tame 0 'y\x1b[1m' inspect net.rcb --regs
tame 0 'y\x1b[1m' inspect net.rcb --explain
tame 0 'y\\x1b[1m' inspect net.rcb --dot

# Each of these two characters takes two columns.
tame 0 "y$shown  softmax" check net.json "${input[@]}"
printf -v spaces '%*s' $((1 + ${#shown} - 4 + 2)) ''
has out "漢字${spaces}matmul"
