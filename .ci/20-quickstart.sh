#!/usr/bin/env bash
# The quick start, as a newcomer runs it.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

examples/quickstart.sh
