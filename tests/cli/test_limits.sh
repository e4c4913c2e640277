#!/usr/bin/env bash
# Input past a limit is refused in little memory, and a compile that cannot finish keeps the old output.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# The sanitizers reserve terabytes of address space.
cap_kib=$((1 << 20))
! grep -q '^REGCC_SANITIZE:STRING=.' "$REGCC_BUILD/CMakeCache.txt" || cap_kib=$(ulimit -v)

capped() (
    ulimit -v "$cap_kib"
    exec "$REGCC" "$@"
)

# refused TEXT ARGUMENT..
refused() {
    expect 1 capped "${@:2}"
    has err "$1"
}

# refused_graph TEXT ENDING: the graph is on standard input.
refused_graph() {
    cat >"graph.$2"
    refused "$1" compile "graph.$2" -o refused.rcb
    [ ! -e refused.rcb ] || fail "a refused graph left a bundle"
}

# refused_weight TEXT FILE
refused_weight() {
    refused_graph "$1" rcg <<<"weight w: f16[4] = file(\"$2\")"$'\ninput x: f16[4]\noutput y = x + w'
}

repeat() {
    head -c "$2" /dev/zero | tr '\0' "$1"
}

npy() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n12345678' "{'descr': '<f2', 'fortran_order': False, 'shape': ($1), }"
}

safetensors() {
    printf '\x80\0\0\0\0\0\0\0%-128s12345678' "{\"w\":{\"dtype\":\"F16\",\"shape\":[$1],\"data_offsets\":[0,$2]}}"
}

# Huge shapes and counts
refused_graph "more than 2^40 elements" rcg <<<$'input x: f16[4000000000, 4000000000, 4000000000]\noutput y = relu(x)'
refused_graph "9 axes, and the limit is 8" rcg <<<$'input x: f16[1, 1, 1, 1, 1, 1, 1, 1, 1]\noutput y = relu(x)'
refused_graph "addresses only 4 GiB" rcg <<<$'input x: f16[1000000, 1000000]\noutput y = relu(x)'
refused_graph "addresses only 4 GiB" rcg <<<$'input x: f16[1, 500000]\nweight w: f16[500000, 500000] = random(1, 0.1)\noutput y = x @ w'
refused_graph "more than 65536 times" rcg <<<$'input x: f16[4]\nh = x\nfor i in 0..4000000000 { h = relu(h) }\noutput y = h'
refused_graph "more than 250000 nodes" rcg <<<$'input x: f16[4]\nh = x\nfor i in 0..62500 { h = (h + x) * x - x + x }\noutput y = h'
refused_graph "computed in parts" rcg <<<$'input q: f16[1, 1000000, 8]\noutput y = attention(q, q, q)'
printf 'dim M = 1\ninput x: f16[M]\nh = x\nfor i in 0..50000 { h = (h + x) * x }\noutput y = h' >entries.rcg
refused "together have more than 250000 nodes" compile entries.rcg -D M=1,2,3 -o refused.rcb
sed 's/768/4000000000000/g' "$REGCC_SOURCE/examples/ffn.json" | refused_graph "more than 2^40 elements" json
npy '4000000000, 4000000000, 4000000000' >huge.npy
refused_weight "8 bytes of data are too few" huge.npy
safetensors 4000000000,4000000000,4000000000 8 >huge.safetensors
refused_weight "lies from byte 0 to 8 of 8" huge.safetensors

# Deep nesting
{ printf 'input x: f16[4]\noutput y = '; repeat '(' 1000000; } | refused_graph "nest more than 100 deep" rcg
{ printf '{"format": 1, "nodes": '; repeat '[' 1000000; } | refused_graph "maximum parsing depth" json
{ printf '\0\0\x01\0\0\0\0\0{"w":'; repeat '[' 65536; } >deep.safetensors
refused_weight "maximum parsing depth" deep.safetensors
# A graph, and in it 200 times a node whose attribute is a graph. Each length takes two bytes.
nested='' tags=(32 2a 0a)
for ((level = 0; level <= 600; level++)); do
    ((level < 600)) && tag=${tags[level % 3]} || tag=3a
    printf -v nested '\\x%s\\x%02x\\x%02x%s' "$tag" \
        $((level * 3 & 127 | 128)) $((level * 3 >> 7)) "$nested"
done
printf '\x08\x08%b' "$nested" | refused_graph "nest more than 100 deep" onnx

# Lengths that the file does not have
npy '1000000000,' >short.npy
refused_weight "8 bytes of data are too few" short.npy
printf '\x93NUMPY\x02\x00\xff\xff\xff\xff{' >header.npy
refused_weight "it ends inside its header" header.npy
safetensors 4000000000 8000000000 >short.safetensors
refused_weight "lies from byte 0 to 8000000000 of 8" short.safetensors
printf '\xff\xff\xff\xff\xff\xff\xff\x7f{}' >header.safetensors
refused_weight "more than the file has" header.safetensors
printf '\x08\x08\x3a\xff\xff\xff\xff\xff\x7f' | refused_graph "a field runs past its end" onnx
bundle=$REGCC_SOURCE/tests/samples/format1.rcb
head -c 4096 "$bundle" >short.rcb
refused "the bundle is cut short" inspect short.rcb
{ head -c 16 "$bundle"; repeat '\177' 12; tail -c +29 "$bundle"; } >long.rcb
refused "the bundle is damaged" inspect long.rcb

# compile_within KIB ACTION: the limit on a file's size stops the write part way. If its signal is ignored the
# write fails, as on a full disk; by default it kills the compile there, as Ctrl-C would.
compile_within() (
    ulimit -c 0 -f "$1"
    # shellcheck disable=SC2064
    trap "$2" XFSZ
    exec "$REGCC" compile new.rcg -o folder/model.rcb
)

printf 'input x: f16[4, 256]\nweight w: f16[256, 256] = random(1, 0.1)\noutput y = x @ w\n' >new.rcg
mkdir folder
cat "$bundle" >folder/model.rcb
for kib in 1 64; do
    expect 1 compile_within $kib ''
    has err "cannot write 'folder/model.rcb'"
    cmp "$bundle" folder/model.rcb || fail "a failed write changed the old bundle"
    [ "$(ls -A folder)" = model.rcb ] || fail "a failed write left: $(ls -A folder)"
done
for kib in 1 64; do
    expect $((128 + $(kill -l XFSZ))) compile_within $kib -
    cmp "$bundle" folder/model.rcb || fail "a killed compile changed the old bundle"
    [ "$(ls -A folder)" = model.rcb ] || fail "a killed compile left: $(ls -A folder)"
done
expect 0 compile_within 4096 -
! cmp -s "$bundle" folder/model.rcb || fail "a compile that finished kept the old bundle"
expect 0 "$REGCC" inspect folder/model.rcb

# A quarter of the nodes that 4 GB must hold, in a quarter of that memory.
awk 'BEGIN {
    print "input h0: f16[4, 32]"
    for (i = 0; i < 62500; i++) printf "h%d = h%d %s h0\n", i + 1, i, i % 2 ? "*" : "+"
    print "output h62500"
}' >long.rcg
expect 0 capped compile long.rcg -o /dev/null
