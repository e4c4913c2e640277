#!/usr/bin/env bash
# --calibrate with folders of pictures and of .npy files.
# shellcheck source=tests/cli/lib.sh
. "$REGCC_SOURCE/tests/cli/lib.sh"

cat >net.rcg <<'END'
dim N = 1
input x: f32[N, 3, 2, 2]
weight w: f32[12, 32] = random(1, 0.2)
output y = reshape(x, shape=[N, 12]) @ w
END
calibrate() {
    expect "$1" "$REGCC" compile net.rcg -o net.rcb --quantize w8a8 --calibrate "x=$2" "${@:3}"
}
# tensor FILE SHAPE [FACTOR]
tensor() {
    echo "weight w: f32[$2] = random(3, 1)"$'\n'"output y = w * ${3:-1}" >tensor.rcg
    expect 0 "$REGCC" eval tensor.rcg -o "y=$1"
}

mkdir -p 'fotografías/b c' fotografías/.thumbnails
base64 -d >fotografías/Z.PNG <<END
iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAD0lEQVR4nGP4z2DMkHYGAAhlAmWG
1QdMAAAAAElFTkSuQmCC
END
cp fotografías/Z.PNG 'fotografías/b c/a.png'
cp fotografías/Z.PNG fotografías/a.Jpeg
touch fotografías/{._Z.PNG,.thumbnails/a.png,Thumbs.db,labels.txt}
ln -s .. 'fotografías/b c/up'
calibrate 0 fotografías --image x --depfile net.d
[ "$(cat net.d)" = 'net.rcb: net.rcg fotografías fotografías/b\ c fotografías/Z.PNG fotografías/a.Jpeg fotografías/b\ c/a.png' ] ||
    fail "wrong depfile: $(cat net.d)"
calibrate 0 fotografías/ --image x -D N=2
calibrate 0 fotografías/Z.PNG --image x
calibrate 1 fotografías --image x -o fotografías/a.Jpeg
cmp fotografías/a.Jpeg fotografías/Z.PNG
calibrate 1 fotografías
has err "add --image x"
touch fotografías/phone.HEIC
calibrate 0 fotografías --image x
has err "not PNG or JPEG: 1, such as 'fotografías/phone.HEIC'"

head -c 50 fotografías/Z.PNG >fotografías/cut.png
calibrate 1 fotografías --image x
has err "cannot read the picture 'fotografías/cut.png'"
: >fotografías/cut.png
calibrate 1 fotografías --image x
has err "'fotografías/cut.png' is empty"

mkdir tensors
calibrate 1 tensors
has err "the folder 'tensors' has no samples for input 'x'"
calibrate 1 absent
has err "'absent'"
tensor tensors/one.NPY "1, 3, 2, 2"
tensor tensors/bare.npy "3, 2, 2"
tensor tensors/joined.npy "5, 3, 2, 2"
tensor tensors/stacked.npy "4, 1, 3, 2, 2"
calibrate 0 tensors
tensor tensors/wrong.npy "2, 2, 3"
calibrate 1 tensors
has err "'tensors/wrong.npy' holds f32[2, 2, 3]"
tensor tensors/wrong.npy "3, 2, 2" "log(w)"
calibrate 1 tensors
has err "in 'tensors/wrong.npy' is NaN"
