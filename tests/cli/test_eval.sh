#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
source "$REGCC_SOURCE/tests/cli/lib.sh"

cat >make.rcg <<'END'
weight x: f32[2] = [1.5, -2]
output x
output half = cast(x, to=f16)
output small = cast(x, to=i8)
output large = small * 9
END
expect 0 "$REGCC" eval make.rcg -o x=x.npy -o half=half.npy -o small=small.npy -o large=large.npy

printf 'dim N = 2\ninput x: f32[N]\noutput y = x * x\n' >square.rcg
expect 0 "$REGCC" eval square.rcg -i x=x.npy
has out "y: f32[2] = 2.25 4"
expect 0 "$REGCC" eval square.rcg -D N=1,2,3 -i x=x.npy -o y=y.npy
expect 0 "$REGCC" eval square.rcg -i x=y.npy
has out "y: f32[2] = 5.0625 16"

expect 1 "$REGCC" eval square.rcg -i x=half.npy
has err "input 'x' is f32[2], but 'half.npy' holds f16[2]"
has err "astype('float32')"
expect 1 "$REGCC" eval square.rcg -D N=1 -i x=x.npy
has err "is f32[1], but 'x.npy' holds f32[2]"
expect 1 "$REGCC" eval square.rcg -i z=x.npy -o w=w.npy
has err "no input 'z'"
has err "no output 'w'"
has err "input 'x' is missing"
expect 2 "$REGCC" eval square.rcg -i =x.npy
expect 2 "$REGCC" eval

printf 'input n: i4[2]\ninput b: bf16[2]\noutput y = dequantize(n, b)\n' >narrow.rcg
expect 0 "$REGCC" eval narrow.rcg -i n=small.npy -i b=x.npy
has out "y: bf16[2] = 1.5 4"
expect 1 "$REGCC" eval narrow.rcg -i n=large.npy -i b=x.npy
has err "input 'n'"

# A folder's name may look like a number.
mkdir 007
cp x.npy 007
printf 'param FILE = ""\nfn load() {\n weight w: f32[2] = file("{FILE}/x.npy")\n return w\n}\noutput y = load()\n' >folder.rcg
expect 0 "$REGCC" eval folder.rcg -D FILE=007
has out "y: f32[2] = 1.5 -2"

# Bytes are a u8, whose arithmetic saturates, and also fit an i16.
printf '\x93NUMPY\x01\x00\x76\x00%-117s\n\xff\x01' "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }" >bytes.npy
printf 'input x: i16[2]\noutput y = x + x\n' >wide.rcg
expect 0 "$REGCC" eval wide.rcg -i x=bytes.npy
has out "y: i16[2] = 510 2"
printf 'input x: u8[2]\noutput y = x + x\n' >bytes.rcg
expect 0 "$REGCC" eval bytes.rcg -i x=bytes.npy
has out "y: u8[2] = 255 2"
