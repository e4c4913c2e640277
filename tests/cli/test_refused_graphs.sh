#!/usr/bin/env bash
# One compile lists every node that it refuses, and writes no bundle.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

cat >unknown.rcg <<'END'
input x: f16[4, 45]
a = fourier(x)
output y = cumsum(a)
END
cat >unknown.json <<'END'
{"format": 1, "inputs": [{"name": "x", "dtype": "f16", "shape": [4, 45]}], "outputs": ["y"],
 "nodes": [{"op": "fourier", "inputs": ["x"], "output": "a"}, {"op": "cumsum", "inputs": ["a"], "output": "y"}]}
END
cat >long.rcg <<'END'
input x: i16[4, 2048]
weight w: i16[2048, 32] = random(1, 9)
weight v: i16[2048, 64] = random(2, 9)
output first = x @ w
output second = x @ v
END

# refuses GRAPH TEXT TEXT
refuses() {
    expect 1 "$REGCC" compile "$1" -o new.rcb
    has err "$2"
    has err "$3"
    [ "$(grep -c 'error:' err)" = 2 ] || fail "$1 does not give two errors:"$'\n'"$(cat err)"
    [ ! -e new.rcb ] || fail "$1 left a bundle"

    echo old >old.rcb
    expect 1 "$REGCC" compile "$1" -o old.rcb
    [ "$(cat old.rcb)" = old ] || fail "$1 overwrote a bundle"
}

refuses unknown.rcg "'fourier'" "'cumsum'"
refuses unknown.json "'fourier'" "'cumsum'"
refuses long.rcg "'first': no allowed recipe" "'second': no allowed recipe"
