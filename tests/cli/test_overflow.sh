#!/bin/bash
# A guard that trips, and its way out.
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

# The bytes "MMMM" are the f32 215274704.
printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (64, 32), }" >x.npy
head -c $((64 * 32 * 4)) /dev/zero | tr '\0' M >>x.npy

ones=$(printf '1, %.0s' $(seq $((32 * 1056 - 1))))
cat >wide.rcg <<END
input x: f32[64, 32]
weight w: f32[32, 1056] = [$ones 1]
weight v: f32[1056, 1] = random(1)
wide = (clip(x, min=-2e8, max=2e8) + 1) @ w
output y = wide @ v
END

expect 0 "$REGCC" compile wide.rcg -o wide.rcb
expect 1 "$REGCC" run wide.rcb -i x=x.npy -o y=y.npy
has err "node 'wide' overflowed fp16"
has err "--overflow avoid"
[ ! -e y.npy ] || fail "a failed run wrote its output"

expect 1 "$REGCC" check wide.rcg -i x=x.npy
has err "node 'wide' overflowed fp16"
expect 0 "$REGCC" check wide.rcg -i x=x.npy --overflow avoid
# Ordinary inputs pass, and each node is shown at its own scale.
expect 0 "$REGCC" check wide.rcg --layers

# Each half of these channels sums to over 300,000, and the whole to 0.
cat >operands.rcg <<'END'
weight one: f16[1, 1, 1, 1] = [1]
half = expand(one * 30, shape=[1, 1152, 4, 4])
output x = concat(half, -half, axis=1)
output w = expand(one, shape=[16, 2304, 3, 3])
END
expect 0 "$REGCC" eval operands.rcg -o x=deep_x.npy -o w=deep_w.npy
cat >deep.rcg <<'END'
input x: f16[1, 2304, 4, 4]
weight w: f16[16, 2304, 3, 3] = file("deep_w.npy")
output y = conv(x, w)
END
expect 0 "$REGCC" compile deep.rcg -o deep.rcb
expect 0 "$REGCC" run deep.rcb --device sim -i x=deep_x.npy
has out "= 0 0 0 0 0 0 0 0"
