#!/usr/bin/env bash
# Builds the runtime alone for aarch64, and fails unless the stripped shared library is under 256 KB, needs
# only libc, libm and libdrm, and exports just what its header declares.
# Usage: tests/bench/size.sh [-DOPTION=VALUE]..     REGCC_CROSS_BUILD names the build folder.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${REGCC_CROSS_BUILD:-$root/build-aarch64}
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"
limit=256000

fail() {
    echo "error: $*" >&2
    exit 1
}

need_packages "${CROSS_PACKAGES[@]}"
cmake -S "$root" -B "$build" -DCMAKE_TOOLCHAIN_FILE="$root/runtime/aarch64.cmake" -DREGCC_RUNTIME_ONLY=ON \
    --no-warn-unused-cli "$@" >/dev/null
cmake --build "$build" --parallel "$(nproc)" >/dev/null

library=$build/stripped.so
aarch64-linux-gnu-strip -o "$library" "$build/runtime/libregcc-runtime.so"
bytes=$(stat -c %s "$library")
needed=$(aarch64-linux-gnu-objdump -p "$library" | awk '$1 == "NEEDED" { print $2 }')
echo "libregcc-runtime.so for aarch64: $bytes bytes (limit $limit), and needs ${needed//$'\n'/ }"

[ "$bytes" -lt $limit ] || fail "the library is too large"
if grep -vE '^lib(c|m|drm)\.so\.' <<<"$needed"; then
    fail "the library needs more than libc, libm and libdrm"
fi
diff <(grep REGCC_API "$root/runtime/include/regcc/runtime.h" | grep -oP 'regcc_\w+(?=\()' | sort) \
    <(aarch64-linux-gnu-nm --dynamic --defined-only --format=just-symbols "$library" | sort) ||
    fail "the library's exports (>) are not the header's functions (<)"
