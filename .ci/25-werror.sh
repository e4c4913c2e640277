#!/usr/bin/env bash
# What the tests do not build, the benchmarks, must be free of warnings too.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BENCH_PACKAGES[@]}" "${SOUND_PACKAGES[@]}"
cmake -S . -B build -DREGCC_WERROR=ON -DREGCC_BENCHMARKS=ON >/dev/null
cmake --build build --parallel "$(nproc)"
