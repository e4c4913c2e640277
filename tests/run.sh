#!/usr/bin/env bash
# Installs what is missing, builds regcc and runs its tests.
# Usage: tests/run.sh [-DOPTION=VALUE].. [CTEST OPTION]..     as in: tests/run.sh -R inspect
#        tests/run.sh [-DOPTION=VALUE].. --models [NAME]..  checks published models instead; see docs/models.md
# REGCC_BUILD names the build folder. With CI set, a skipped test is a failure.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${REGCC_BUILD:-$root/build}
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

cmake_options=()
while [[ ${1:-} == -D* ]]; do
    cmake_options+=("$1")
    shift
done

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
cmake -S "$root" -B "$build" -DREGCC_TESTS=ON "${cmake_options[@]}"
if [ "${1:-}" = --models ]; then
    cmake --build "$build" --parallel "$(nproc)" --target regcc llm-generate llm-score test_onnx_nodes simulated-api
    exec "$root/tests/models/run.sh" "$build/regcc" "${@:2}"
fi
cmake --build "$build" --parallel "$(nproc)"

cd "$build"
ctest --output-on-failure --no-tests=error --parallel "$(nproc)" --output-log ctest.log "$@"
if [ -n "${CI:-}" ] && grep -hE '\*\*\*Skipped|\[ +SKIPPED +\]' ctest.log Testing/Temporary/LastTest.log; then
    echo "error: a test was skipped, which CI does not allow" >&2
    exit 1
fi
