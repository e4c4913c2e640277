#!/usr/bin/env bash
# The suites that take a device pass on each driver, and break none of its rules.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

tests=$REGCC_BUILD/tests
for driver in rknpu:0.8.3 rknpu:0.9.8 rocket; do
    virtual=("$REGCC" virtual --strict --driver "${driver%:*}")
    [[ $driver != *:* ]] || virtual+=(--driver-version "${driver#*:}")
    for seed in 1 2 3; do
        expect 0 "${virtual[@]}" --seed "$seed" -- "$tests/test_conformance" driver
    done
    expect 0 "${virtual[@]}" -- "$tests/test_failed_calls" driver
    REGCC_TEST_DEVICE=driver expect 0 "${virtual[@]}" -- "$tests/test_state"
    [ "$driver" = rknpu:0.8.3 ] || REGCC_TEST_DEVICE=driver expect 0 "${virtual[@]}" -- "$tests/test_domains"
    [ "$driver" = rknpu:0.8.3 ] || REGCC_TEST_DEVICE=driver expect 0 "${virtual[@]}" -- "$tests/test_map_plans"
    REGCC_TEST_DEVICE=driver REGCC_SEEDS=60 expect 0 "${virtual[@]}" -- "$tests/test_random_graphs"
    REGCC_TEST_DEVICE=driver REGCC_SEEDS=120 expect 0 "${virtual[@]}" -- "$tests/test_mixed_graphs"
    REGCC_TEST_DEVICE=driver REGCC_SEEDS=30 expect 0 "${virtual[@]}" -- "$tests/test_random_networks"
done

for driver in --driver-version=0.8.3 --driver-version=0.9.6 --driver=rocket; do
    expect 0 "$REGCC" virtual --strict "$driver" -- "$tests/test_driver_limits" large-buffer
done
for driver in rknpu rocket; do
    for job in 1 2 3 4 5 6; do
        expect 0 "$REGCC" virtual --strict --driver $driver --hang-job $job -- "$tests/test_driver_limits" timeout
    done
done

REGCC_TEST_DEVICE=driver expect 0 "$REGCC" virtual --strict --driver rknpu --driver-version 0.8.3 -- \
    "$tests/test_domains" one-domain
