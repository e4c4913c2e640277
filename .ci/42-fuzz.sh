#!/usr/bin/env bash
# Each file reader under libFuzzer, briefly, as docs/limits.md says. The inputs are the same in every run of one commit.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

doc_commands fuzz
