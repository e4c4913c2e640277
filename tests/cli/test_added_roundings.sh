#!/usr/bin/env bash
# The roundings that regcc adds hide no NaN, are counted, and can be left out.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# save FILE SHAPE TYPE EXPRESSION: of `u`, which is from 0.05 to 1.05, and `last`, which is 1 in one element and else 0.
save() {
    cat >make.rcg <<END
weight r: f32[$2] = random(1)
u = abs(r) + 0.05
last = cast(equal(u, reduce_max(reshape(u, shape=[-1]))), to=f32)
output v = cast($4, to=$3)
END
    expect 0 "$REGCC" eval make.rcg -o "v=$1"
}

# refuses TYPE VALUE STATEMENTS NODE: they make `y` of `x`, which runs, unless one element is that value.
refuses() {
    cat >net.rcg <<END
input x: $1[1, 16, 8, 16]
weight f: $1[16, 16, 3, 3] = random(1, 0.1)
weight g: $1[16, 16, 1, 1] = random(2, 0.3)
weight m: $1[16, 16] = random(3, 0.3)
$3
END
    save usual.npy '1, 16, 8, 16' "$1" u
    save odd.npy '1, 16, 8, 16' "$1" "u * (1 - last) + last * $2"
    local level int8=(--quantize int8 --calibrate x=usual.npy --error-budget 1 "${@:5}")
    for level in 0 1; do
        expect 0 "$REGCC" compile net.rcg "${int8[@]}" -O$level -o net.rcb
        expect 0 "$REGCC" run net.rcb --device sim -i x=usual.npy
        expect 1 "$REGCC" run net.rcb --device sim -i x=odd.npy
        grep -qE "node '$4[^']*' has a NaN or an infinity" err || fail "$3:"$'\n'"$(cat err)"
    done
    expect 0 "$REGCC" check net.rcg --device sim "${int8[@]}"
}

refuses f32 -0.01 $'logs = log(x)\noutput y = conv(relu(conv(logs, f)), g)' logs
refuses f32 0 $'logs = log(x)\noutput y = relu(logs @ m) @ m' logs
refuses f16 0 $'ratio = (x * x) / x\noutput y = conv(ratio, g)' ratio
refuses f32 -0.01 $'first = conv(sqrt(x), f)\noutput y = conv(first, g)' first --keep-fp16 f
refuses f32 -0.01 $'both = concat(sqrt(x), conv(x, g), axis=2)\noutput y = conv(both, g)' '(both|y)'

# A mask has no range to be held to. Any other input has, and so needs no second check.
printf 'input x: f32[1, 16, 8, 16]\nweight g: f32[16, 16, 1, 1] = random(2)\noutput y = conv(sigmoid(x), g)\n' >masked.rcg
save mask.npy '1, 16, 8, 16' f32 'log(1 - last) + u'
save nan.npy '1, 16, 8, 16' f32 'sqrt(0 - last) + u'
expect 0 "$REGCC" compile masked.rcg --quantize int8 --calibrate x=mask.npy -o masked.rcb
expect 0 "$REGCC" run masked.rcb --device sim -i x=mask.npy
expect 1 "$REGCC" run masked.rcb --device sim -i x=nan.npy
has err "has a NaN or an infinity"
expect 0 "$REGCC" compile masked.rcg --quantize int8 --calibrate x=usual.npy --emit quantized -o plain.txt
has plain.txt " = quantize("
! grep -q finite=true plain.txt || fail "an input is checked twice"

# A model's own quantize keeps its meaning.
printf 'input x: f32[1, 16, 8, 16]\noutput y = quantize(log(x), 0.1)\n' >own.rcg
expect 0 "$REGCC" check own.rcg --device sim -i x=odd.npy
sed -i 's/0.1)/0.1, finite=true)/' own.rcg
expect 1 "$REGCC" eval own.rcg -i x=odd.npy -o y=y.npy
has err "has a NaN or an infinity"

# Weights keep their names through what is folded into them.
cat >named.rcg <<'END'
input x: f32[1, 16, 8, 16]
weight stem: f32[16, 16, 3, 3] = random(1, 0.1)
weight head: f32[16, 16, 1, 1] = random(2, 0.3)
weight gain: f32[16, 1, 1] = random(3)
output y = conv(relu(conv(x, stem) * gain + gain), transpose(head, perm=[1, 0, 2, 3]))
END
for scheme in int8 w8a8; do
    for name in stem head; do
        expect 0 "$REGCC" compile named.rcg --quantize $scheme --calibrate x=usual.npy --keep-fp16 $name -o named.rcb
        has out "it matches '$name'"
    done
done

cat >convs.rcg <<'END'
input x: i8[1, 16, 8, 16]
weight f: i8[16, 16, 1, 1] = random(1, 127)
w = dequantize(f, 0.002)
between = silu(conv(dequantize(x, 0.02), w))
output y = quantize(conv(dequantize(quantize(between, 0.03), 0.03), w), 0.03)
END
expect 0 "$REGCC" compile convs.rcg -o convs.rcb
has out "1 rounding added between the model's quantised layers"
expect 0 "$REGCC" compile convs.rcg -O0 -o convs.rcb
! grep -q "rounding added" out || fail "-O0 added a rounding"
expect 0 "$REGCC" check convs.rcg --device sim -O0
! grep -q "roundings that regcc added" out || fail "-O0 was not held to the model itself"
