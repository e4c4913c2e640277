#!/usr/bin/env bash
# The runtime and the simulator for a board's CPU: the library's size, then their tests under QEMU.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${CROSS_PACKAGES[@]}" "${CROSS_TEST_PACKAGES[@]}"
cross=$PWD/build-aarch64
qemu=(qemu-aarch64 -cpu cortex-a76)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

REGCC_CROSS_BUILD=$cross tests/bench/size.sh -DREGCC_WERROR=ON
quiet_apt "$work"
doc_commands aarch64

# Tests of the runtime write their bundles with the compiler, so they need the whole build.
tests=(tests/unit/*/test_{host_*,sim_*,bundle_reader,runtime,threads,no_allocation}.c)
tests=("${tests[@]##*/}")
tests=("${tests[@]%.c}")
cmake -S . -B "$cross" -DREGCC_RUNTIME_ONLY=OFF >/dev/null
cmake --build "$cross" --parallel "$(nproc)" --target "${tests[@]}" >/dev/null
run_tests "$cross" "${tests[@]}"

# Bundles from this machine's tool must give the same bytes there as here.
build_targets regcc run_bundle

# same_bytes GRAPH INPUT_BYTES [OPTION]..
same_bytes() {
    build/regcc compile "$1" "${@:3}" -o "$work/net.rcb" >/dev/null
    # Any two digits make a positive f16 below 1.
    seq -s '' 100000 | cut -c "1-$2" | tr -d '\n' >"$work/input"
    build/examples/run_bundle "$work/net.rcb" <"$work/input" >"$work/here"
    "${qemu[@]}" -d in_asm -D "$work/trace" "$cross/examples/run_bundle" "$work/net.rcb" <"$work/input" >"$work/there"
    cmp "$work/here" "$work/there"
    cat "$work/trace" >>"$work/traces"
}

cat >"$work/rows.rcg" <<'END'
input x: f16[33, 45]
weight up:   f16[45, 200] = random(1, 0.2)
weight down: f16[200, 10] = random(2, 0.2)
output y = sigmoid(softmax(tanh(x @ up), axis=-1) @ down)
END
same_bytes examples/ffn.rcg $((4 * 768 * 2)) -D M=4
same_bytes "$work/rows.rcg" $((33 * 45 * 2))
same_bytes "$work/rows.rcg" $((33 * 45 * 2)) -O0 --cores 1

# ran_neon FUNCTION: QEMU's trace shows it widening a vector of f16, which the portable routines never do.
ran_neon() {
    awk -v name="$1" '/^IN:/ { inside = $2 == name } inside && $3 == "fcvtl" { found = 1 } END { exit !found }' \
        "$work/traces" && return
    echo "error: the NEON form of $1 did not run" >&2
    exit 1
}
ran_neon f16_to_f32_lines # a host routine
ran_neon expand     # one of the simulator's
