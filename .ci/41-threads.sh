#!/usr/bin/env bash
# The tests that start threads, under ThreadSanitizer: on the simulator, then on both drivers.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
build=$PWD/build-threads
tests=(test_threads test_lanes test_runtime test_host_random test_host_faults test_sim_matmul)
export TSAN_OPTIONS=halt_on_error=1

cmake -S . -B "$build" -DREGCC_SANITIZE=thread >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target regcc test_overlap "${tests[@]}" >/dev/null
run_tests "$build" "${tests[@]}" test_{threads,overlap}_{rknpu,rocket}
