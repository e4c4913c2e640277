#!/usr/bin/env bash
# The README's quick start and its build by hand, as a newcomer runs them.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

doc_commands quickstart
