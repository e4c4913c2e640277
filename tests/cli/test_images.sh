#!/usr/bin/env bash
# --image, --fit, picture files, and -i and -o without a name.
# shellcheck source=tests/cli/lib.sh
source "$REGCC_SOURCE/tests/cli/lib.sh"

# Two pixels side by side: (255, 0, 51) and (0, 102, 204).
base64 -d >Two.PNG <<END
iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAD0lEQVR4nGP4z2DMkHYGAAhlAmWG
1QdMAAAAAElFTkSuQmCC
END
printf 'dim H = 1\ndim W = 2\ninput x: f32[1, 3, H, W]\noutput y = x\n' >planes.rcg

# The same values from the reference and from a bundle.
gives() {
    local wanted=$1
    shift
    expect 0 "$REGCC" eval planes.rcg "$@" -i Two.PNG
    has out "= $wanted"
    expect 0 "$REGCC" compile planes.rcg "$@" -o planes.rcb
    expect 0 "$REGCC" run planes.rcb --device sim -i Two.PNG
    has out "= $wanted"
}
gives "1 0 0 0.4 0.2 0.8" --image x
gives "0.2 0.8 0 0.4 1 0" --image x:bgr
gives "1 -1 -0.5 0.3 -0.4 2" --image x:mean=0.5,0.25,0.3:std=0.5,0.5,0.25
gives "-0.4 2 -0.5 0.3 1 -1" --image x:BGR:std=0.5,0.5,0.25:mean=0.5,0.25,0.3
gives "0.447059 0.447059 1 0 0.447059 0.447059" --image x -D H=3 --fit letterbox
expect 0 "$REGCC" run planes.rcb --device sim -i x=Two.PNG --fit stretch -o y.npy
expect 0 "$REGCC" eval planes.rcg -D H=3 -i y.npy
has out "= 1 0 1 0 1 0"
expect 0 "$REGCC" check planes.rcg --device sim --image x:mean=0.5 -i Two.PNG

# A picture goes to the entry point that is nearest in size.
gives "1 0 0 0.4 0.2 0.8" --image x -D W=1,2,8

expect 1 "$REGCC" run planes.rcb --device sim -i y.npy
has err "holds f32"
expect 1 "$REGCC" eval planes.rcg -i Two.PNG
has err "compile with --image x"
head -c 50 Two.PNG >short.png
expect 1 "$REGCC" eval planes.rcg --image x -i short.png
has err "cannot read the picture 'short.png': the file is cut short"
expect 1 "$REGCC" eval planes.rcg --image image -i Two.PNG
has err "it has 'x'"
for wrong in x:mean=1,2 x:std=0 x:std=1,1,1,1 x:mean=123.7 x:scale=2 :bgr; do
    expect 2 "$REGCC" compile planes.rcg --image "$wrong" -o wrong.rcb
    has err "image cannot be '$wrong'"
done
expect 2 "$REGCC" run planes.rcb --fit zoom

# However the first layer is fed, the frame reaches it in one pass, and the border is 0 after normalising.
for layer in "3, 3, 1, 1" "3, 3, 2, 1" "7, 7, 2, 3"; do
    IFS=', ' read -r height width stride pad <<<"$layer"
    cat >first.rcg <<END
input x: f32[1, 3, 96, 128]
weight w: f32[32, 3, $height, $width] = random(1, 0.1)
output y = conv(x, w, stride=[$stride, $stride], pad=[$pad, $pad, $pad, $pad])
END
    expect 0 "$REGCC" check first.rcg --device sim --image x:mean=0.4,0.5,0.6:std=0.2,0.3,0.4:bgr
    expect 0 "$REGCC" compile first.rcg --image x:mean=0.4,0.5,0.6:bgr --emit kernels
    [ "$(sed '/^  npu/,$d' out | grep -c '^  host')" = 1 ] || fail "more than one pass for $layer: $(cat out)"
done

printf 'input a: f32[2]\ninput b: f32[2]\noutput y = a + b\n' >two.rcg
expect 1 "$REGCC" eval two.rcg --image a
has err "1 or 3 channels"
expect 1 "$REGCC" eval two.rcg -i y.npy
has err "the graph has 2 inputs, so write -i NAME=y.npy"
expect 2 "$REGCC" eval two.rcg -i y.npy -i b=y.npy
