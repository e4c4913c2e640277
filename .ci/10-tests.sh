#!/usr/bin/env bash
# The tests, in a build that takes warnings as errors. Later tiers share that build.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

tests/run.sh -DREGCC_WERROR=ON
