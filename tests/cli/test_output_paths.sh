#!/usr/bin/env bash
# A slip in the name of an output loses nothing, and a write that fails is a failure.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

mkdir -p files/folder
cd files
echo 'weight r: f16[32, 32] = random(1, 0.1)
output w = r * 2' >make.rcg
for name in x w1 w2; do
    "$REGCC" eval make.rcg -o w=$name.npy
done
echo 'dim N = 1
input x: f16[32, 32]
fn layer(x) {
    weight w: f16[32, 32] = file("w{N}.npy")
    return x @ w
}
output y = layer(x)
output p = softmax(y)' >net.rcg
"$REGCC" compile net.rcg -o net.rcb >/dev/null
ln -s net.rcb link.rcb
echo old | tee old.npy old.rcb >old.d
cp -a . ../before
cd ..

in_files() (
    cd files
    exec "$REGCC" "$@"
)

# refused STATUS TEXT ARGUMENT..: and no file is changed or added.
refused() {
    expect "$1" in_files "${@:3}"
    has err "$2"
    diff -r before files || fail "a refused command changed files: ${*:3}"
}

for command in "run net.rcb" "eval net.rcg"; do
    read -ra words <<<"$command -i x=x.npy"
    refused 1 "which this command reads" "${words[@]}" -o "y=./${words[1]}"
    refused 1 "which this command reads" "${words[@]}" -o y=folder/../x.npy
    refused 2 "both be written" "${words[@]}" -o y=new.npy -o p=folder/../new.npy
    refused 2 "both be written" "${words[@]}" -o y=old.npy -o p=./old.npy
    refused 1 "cannot write 'absent/p.npy'" "${words[@]}" -o y=old.npy -o p=absent/p.npy
    refused 1 "Is a directory" "${words[@]}" -o y=old.npy -o p=folder
    refused 1 "No space left" "${words[@]}" -o y=/dev/full
    expect 0 in_files "${words[@]}" -o y=/dev/null -o p=/dev/null
done
refused 1 "which this command reads" eval net.rcg -i x=x.npy -o y=w1.npy
refused 1 "which this command reads" inspect net.rcb -o link.rcb
refused 1 "the graph is read from" compile net.rcg -D N=1,2 -o w2.npy
refused 1 "the graph is read from" compile net.rcg -o old.rcb --depfile net.rcg
refused 2 "both name" compile net.rcg -o new.rcb --depfile ./new.rcb
refused 1 "cannot write 'absent/new.rcb'" compile net.rcg -o absent/new.rcb --depfile old.d
refused 1 "No space left" compile net.rcg -o /dev/full --depfile old.d
refused 1 "from a depfile" compile net.rcg -o 'a;b.rcb' --depfile old.d
refused 1 /dev/stdout compile net.rcg -o -

# Each entry point may read files of its own.
expect 0 in_files compile net.rcg -D N=1,2 -o ../50%.rcb --depfile ../net.d
[ "$(cat net.d)" = '../50\%.rcb: net.rcg w1.npy w2.npy' ] || fail "wrong depfile: $(cat net.d)"

in_files compile net.rcg -o /dev/stdout 2>err | cmp - files/net.rcb || fail "the summary got into the bundle"
has err "entry main"

for command in "inspect net.rcb" "verify net.rcb" "disasm net.rcb" "check net.rcg" "eval make.rcg" --help; do
    read -ra words <<<"$command"
    ! in_files "${words[@]}" >/dev/full 2>err || fail "$command passed with its output lost"
    has err "cannot write to standard output: No space left"
done
