#!/usr/bin/env bash
# Derives the cost model's cycles for host steps from the runtime's aarch64 code. Run it after tuning or
# adding a routine, and commit the two tables that it rewrites. QEMU lists the instructions that each probe
# executes, and llvm-mca times that list on a Neoverse N1, the Cortex-A76's sibling.
# It ends with the cycles of whole steps, and fails if one misses its target.
# Usage: tests/bench/host_cycles.sh [PATTERN]     REGCC_CROSS_BUILD names the build folder.
# With a PATTERN such as 'softmax|EXP', it renews only the opcodes, row passes and whole steps that match.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${REGCC_CROSS_BUILD:-$root/build-aarch64}
pattern=${1:-}
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

need_packages "${CROSS_PACKAGES[@]}" qemu-user llvm-19
cmake -S "$root" -B "$build" -DCMAKE_TOOLCHAIN_FILE="$root/runtime/aarch64.cmake" -DREGCC_RUNTIME_ONLY=ON \
    --no-warn-unused-cli >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target regcc-runtime >/dev/null

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
aarch64-linux-gnu-gcc -O2 -static -D_GNU_SOURCE -I"$root" -o probes "$root/tests/bench/host_cycles/probes.c" \
    "$build/runtime/libregcc-runtime.a" "$build/ir/librcc-core.a" -lm
llvm-objdump-19 --disassemble --no-show-raw-insn probes >code

# Each probe becomes a file of straight code, in which every branch and address names one label.
QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 qemu-aarch64 -cpu cortex-a76 -d exec,nochain probes run "$pattern" 2>&1 >/dev/null |
    awk -F/ '
        FILENAME == "code" {
            if (/<trace_mark>:/) { mark = substr($0, 1, 16) }
            if (match($0, /^ +[0-9a-f]+:/)) {
                address = substr($0, 1, RLENGTH - 1)
                gsub(/ /, "", address)
                $0 = substr($0, RLENGTH + 1)
                sub(/0x[0-9a-f]+ <.*/, "label")
                text[substr("0000000000000000", length(address) + 1) address] = $0
            }
            next
        }
        $2 "" == mark {
            if (file) { close(file); file = "" } else { file = sprintf("%04d.s", count++); print "label:" >file }
        }
        file { print text[$2] >file }' code -

# cycles FILE: a long trace is scalar code that repeats, and is timed by evenly spaced samples.
cycles() {
    local lines
    lines=$(wc -l <"$1")
    awk -v every=$((lines < 400000 ? 1 : lines / 10000)) 'int((NR - 1) / 1000) % every == 0' "$1" |
        llvm-mca-19 -mtriple=aarch64 -mcpu=neoverse-n1 -iterations=1 -call-latency=1 -all-views=false \
            -summary-view 2>"$1.log" |
        awk -v lines="$lines" '/^Instructions:/ { timed = $2 } /^Total Cycles:/ { print $3 * (lines - 1) / timed }' |
        grep . || { cat "$1.log" >&2 && return 1; }
}
export -f cycles

# Many probes share their baseline, which is timed once.
sha1sum ./*.s >sums
# shellcheck disable=SC2016
sort -u -k1,1 sums | xargs -P "$(nproc)" -L1 bash -c 'cycles "$1" >"$0"'
cut -d' ' -f1 sums | xargs cat | qemu-aarch64 probes read "$pattern" >tables

verdicts() {
    awk -F'"' '/^TYPICAL/ {
        cycles = substr($3, 3) + 0
        most = $2 ~ /^(masked )?softmax$/ ? 2.5 : $2 ~ /^(layernorm|residual layernorm)/ ? 2 : 0
        missed += most && cycles > most
        printf "%-42s %6.2f cycles an element%s\n", $2, cycles,
            most ? sprintf(", at most %.1f: %s", most, cycles > most ? "MISSED" : "met") : ""
    } END { exit missed > 0 }' tables
}

if [[ $pattern ]]; then
    for table in "$root/compiler/cost/host_cycles.def" "$root/tests/support/typical_cycles.def"; do
        awk '{ name = $0; sub(/, [0-9][0-9., ]*\)$/, "", name) }
            FILENAME == "tables" { rows[name] = $0; next }
            { print (name in rows) ? rows[name] : $0 }' tables "$table" >renewed
        cp renewed "$table"
    done
    verdicts
    exit
fi

{
    cat <<'END'
/* Written by tests/bench/host_cycles.sh. Cortex-A76 cycles for each element, with no cache misses.
 * LOAD, STORE and COPY(type, along rows, across rows, scattered)
 * OPCODE(id, on f32, on i32, on i64, more for each row, on f32 where an f16 store takes it over)
 * ROW_PASS(function, the members of its struct in compiler/cost/host_cost.c)
 * CASE(a fusion or a special case that compiler/cost/host_cost.c names, its cycles) */
END
    grep -v ^TYPICAL tables
} >"$root/compiler/cost/host_cycles.def"
{
    echo '/* Written by tests/bench/host_cycles.sh. Cortex-A76 cycles for each element of a whole step. */'
    grep ^TYPICAL tables
} >"$root/tests/support/typical_cycles.def"
verdicts
