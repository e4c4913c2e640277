#!/usr/bin/env bash
# Each file reader under libFuzzer, briefly. The inputs are the same in every run of one commit.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

tests/fuzz/run.sh --runs 3000
