#!/usr/bin/env bash
# All shell scripts.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages shellcheck
sources '*.sh' | xargs shellcheck --external-sources .ci/run
