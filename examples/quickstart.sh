#!/usr/bin/env bash
# Installs what is missing, builds regcc, then compiles a small classifier and runs it on the simulator.
# REGCC_BUILD names the build folder.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${REGCC_BUILD:-$root/build}
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

need_packages "${BUILD_PACKAGES[@]}"
echo "Building regcc in $build, which takes a minute or two" >&2
cmake -S "$root" -B "$build" >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target regcc-installable regcc-examples >/dev/null

bash "$root/examples/classifier/run.sh" "$build" "$build/quickstart"
