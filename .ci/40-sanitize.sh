#!/usr/bin/env bash
# The tests under AddressSanitizer and UndefinedBehaviorSanitizer.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

# A report must not look like the tool's own exit status 1, which many tests expect.
export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
REGCC_BUILD=$PWD/build-sanitize tests/run.sh -DREGCC_SANITIZE=address,undefined
