#!/usr/bin/env bash
# Builds and runs benchmarks. Each prints its ratios, and fails if it misses its target.
# Usage: tests/bench/run.sh [NAME]..     as in: tests/bench/run.sh compile. With no name, all of them.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${REGCC_BUILD:-$root/build}
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

known=("$root"/tests/bench/bench_*.c)
known=("${known[@]##*/bench_}")
known=("${known[@]%.c}")
[ $# -gt 0 ] || set -- "${known[@]}"
for name; do
    if [ ! -f "$root/tests/bench/bench_$name.c" ]; then
        echo "error: there is no benchmark '$name'; choose from: ${known[*]}" >&2
        exit 2
    fi
done

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BENCH_PACKAGES[@]}"
cmake -S "$root" -B "$build" -DREGCC_BENCHMARKS=ON >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target "${@/#/bench_}" >&2

status=0
for name; do
    echo "== $name"
    "$build/tests/bench/bench_$name" || status=1
done
exit $status
