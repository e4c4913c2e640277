#!/usr/bin/env bash
# What check, the summary and a bundle say of each layer's error and of saturation.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

check() {
    "$REGCC" check --device sim "$@"
}

# layer BUNDLE NAME "BASIS INT8" LEAST MOST: the layer has a note, with an error between those two.
layer() {
    "$REGCC" inspect "$1" --json | tr -d ' \n"' >facts
    grep -oE "\{name:$2,basis:[^}]*" facts | sed -E 's/[{,][a-z0-9]*:/ /g' >note || fail "$1 has no note of $2"
    awk -v kind="$3" -v least="$4" -v most="$5" '{ exit !($2 " " $3 == kind && $4 > least && $4 < most) }' note ||
        fail "$1 has the note $(cat note)"
}

cat >net.rcg <<'END'
input x: f32[1, 32, 16, 16]
weight a: f32[32, 32, 3, 3] = random(1, 0.1)
weight b: f32[32, 32, 1, 1] = random(2, 0.3)
first = conv(x, a, pad=[1, 1, 1, 1])
output second = conv(relu(first), b)
END
expect 0 check net.rcg --layers -o fp16.rcb
grep -qE '^first +[0-9.]+e-04 +\|#{8,16}$' out || fail "the first layer has no bar:"$'\n'"$(cat out)"
layer fp16.rcb first "check false" 0.0001 0.001
layer fp16.rcb second "check false" 0.0001 0.001
has facts int8_macs:0,
expect 0 "$REGCC" verify fp16.rcb
expect 2 check net.rcg -o unchecked.rcb
expect 1 check net.rcg --layers -o net.rcg

expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=4 --quantize w8a8 -o w8a8.rcb
layer w8a8.rcb y.1 "estimate true" 0.002 0.05
expect 0 check net.rcg --quantize w8a8 --tolerance 0.05 --layers -o w8a8.rcb
layer w8a8.rcb first "check true" 0.002 0.05

# Of values from -1 to 1, half lie beyond 0.5. What a ReLU's range cuts off does not count.
cat >given.rcg <<'END'
input x: f32[64, 256]
weight w: i8[256, 32] = random(1, 127)
weight lowest: i8[] = -128
product = dequantize(quantize(x, 0.00392), 0.00392) @ dequantize(w, 0.001)
output y = dequantize(quantize(product, 0.02, lowest), 0.02, lowest)
END
expect 0 check given.rcg --layers -o given.rcb
grep -qE '^  (49|50)[0-9.]*% in x$' out || fail "half of x should saturate:"$'\n'"$(cat out)"
layer given.rcb product "rounding true" 0.002 0.05
grep -qE '^product +0% ' out || fail "the product should not saturate:"$'\n'"$(cat out)"

printf 'weight r: f32[8, 1, 32, 16, 16] = random(3)\noutput v = r\n' >make.rcg
expect 0 "$REGCC" eval make.rcg -o v=samples.npy
int8=(--quantize int8 --calibrate x=samples.npy)
expect 0 "$REGCC" compile net.rcg "${int8[@]}" -o int8.rcb
has out "int8: 100.0% of the MACs, in 2 of 2 layers"
has out "error on 8 samples"
layer int8.rcb second "samples true" 0.002 0.05
expect 0 "$REGCC" compile net.rcg "${int8[@]}" --keep-fp16 second -o mixed.rcb
has out "in fp16: second, because"
layer mixed.rcb second "samples false" 0.002 0.05
has facts "int8_macs:$((16 * 16 * 32 * 32 * 9)),"

expect 0 check net.rcg "${int8[@]}" --seed 3 --layers -o checked.rcb
has out "on sample 3 of 8"
has out "saturated: "
layer checked.rcb second "check true" 0.002 0.05
expect 1 check net.rcg "${int8[@]}" --tolerance 0.001
has err "in int8, second has an error of"

# Within the samples' range, but with every sign that of a filter's weights, so that inner values saturate.
cat >make.rcg <<'END'
weight a: f32[32, 32, 3, 3] = random(1, 0.1)
filter = slice(a, axis=0, start=0, end=1)
signs = filter / abs(filter)
tiles = reshape(expand(reshape(signs, shape=[32, 1, 3, 1, 3]), shape=[32, 6, 3, 6, 3]), shape=[1, 32, 18, 18])
output v = slice(slice(tiles, axis=2, start=0, end=16), axis=3, start=0, end=16) * 0.99
END
expect 0 "$REGCC" eval make.rcg -o v=pattern.npy
expect 1 check net.rcg "${int8[@]}" -i x=pattern.npy
has out "% in first"
has err "in int8, second has an error of"

# A hundred layers in fp16 take a line.
{
    printf 'input h0: f16[4, 32]\n'
    for i in {1..100}; do printf 'weight w%d: f16[32, 32] = random(%d, 0.3)\nh%d = h%d @ w%d\n' "$i" "$i" "$i" $((i - 1)) "$i"; done
    printf 'output y = h100\n'
} >deep.rcg
expect 0 "$REGCC" compile deep.rcg --quantize w8a8 --keep-fp16 'w*' -o deep.rcb
has out "in fp16: w1, w2, w3 and 97 more, because it matches 'w*'"
