#!/usr/bin/env bash
# The layout of all C. Other versions of clang-format break some lines differently.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages clang-format-14
sources '*.[ch]' | xargs clang-format-14 --dry-run --Werror
