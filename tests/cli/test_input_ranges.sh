#!/usr/bin/env bash
# A bundle with calibrated scales refuses float inputs that are unlike its samples.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >net.rcg <<'END'
dim M = 20
input level: i8[1]
input x: f32[M, 64]
weight a: f32[64, 64] = random(1, 0.2)
weight b: f32[64, 32] = random(2, 0.2)
output y = relu(x @ a) @ b
output same = level
END

# save FILE ROWS EXPRESSION: of `u`, which is from 0 to 1, and `last`, which is 1 in one element and 0 elsewhere.
save() {
    cat >make.rcg <<END
weight r: f32[$2, 64] = random(${#3})
u = abs(r)
last = cast(equal(u, reduce_max(reshape(u, shape=[-1]))), to=f32)
output v = $3
END
    expect 0 "$REGCC" eval make.rcg -o "v=$1"
}

printf 'weight r: i8[1] = random(1, 100)\noutput v = r\n' >make.rcg
expect 0 "$REGCC" eval make.rcg -o v=level.npy
save samples.npy '16, 20' u
int8=(--quantize int8 --calibrate x=samples.npy --calibrate level=level.npy)
expect 0 "$REGCC" compile net.rcg -D M=8,20 "${int8[@]}" -o net.rcb

# try STATUS EXPRESSION [MESSAGE]: at both entry points.
try() {
    local rows
    for rows in 8 20; do
        save x.npy $rows "$2"
        rm -f y.npy
        expect "$1" "$REGCC" run net.rcb --device sim -i x=x.npy -i level=level.npy -o y=y.npy
        [ "$1" = 0 ] || has err "input 'x' $3"
        [ "$1" = 0 ] || [ ! -e y.npy ] || fail "a failed run wrote its output"
    done
}

try 0 'u + 0'
try 0 'u * 1.1'
try 0 'u + last * 0.5'
try 0 'u / 4'
try 0 'u * 0'
try 1 'u + last * 100' 'is far outside the samples'
try 1 'u * 1.5' 'is far outside the samples'
try 1 'u * 2 - 1' 'is far outside the samples'
try 1 'u + sqrt(0 - last)' 'has a NaN at element'
try 1 'u / (1 - last)' 'has an infinity at element'
try 1 'u / 255' 'is far smaller than the samples'
try 1 'u * 255' 'is far outside the samples'

# Both ways out work.
expect 0 "$REGCC" check net.rcg --device sim -i x=x.npy
expect 1 "$REGCC" check net.rcg --device sim -i x=x.npy "${int8[@]}"
save samples.npy '16, 20' 'u * 255 + 0'
expect 0 "$REGCC" check net.rcg --device sim -i x=x.npy "${int8[@]}"

sed -i 's/f32/f16/' net.rcg
expect 0 "$REGCC" compile net.rcg "${int8[@]}" -o net.rcb
save x.npy 20 'cast(u * 255, to=f16)'
expect 0 "$REGCC" run net.rcb --device sim -i x=x.npy -i level=level.npy
save x.npy 20 'cast(u * 255 + last * 1000, to=f16)'
expect 1 "$REGCC" run net.rcb --device sim -i x=x.npy -i level=level.npy
has err "input 'x' is far outside"

# One loud sample must not hide that int8 would round all the others to nothing.
sed -i 's/f16/f32/' net.rcg
save loud.npy '1, 20' 'u * 255'
save usual.npy '7, 20' u
printf 'weight a: f32[1, 20, 64] = file("loud.npy")\nweight b: f32[7, 20, 64] = file("usual.npy")\n' >make.rcg
printf 'output v = concat(a, b, axis=0)\n' >>make.rcg
expect 0 "$REGCC" eval make.rcg -o v=samples.npy
expect 0 "$REGCC" check net.rcg --device sim "${int8[@]}" --seed 2 --tolerance 0.14

# Sound in 16 bits is held to its samples too.
sed -i 's/x: f32/x: i16/; s/relu(x /relu(cast(x, to=f32) /' net.rcg
save samples.npy '8, 20' 'cast(r * 1000, to=i16)'
expect 0 "$REGCC" compile net.rcg -D M=8,20 "${int8[@]}" -o net.rcb
try 0 'cast(r * 900, to=i16)'
try 1 'cast(r * 8000, to=i16)' 'is far outside the samples'
try 1 'cast(r * 10, to=i16)' 'is far smaller than the samples'
