#!/usr/bin/env bash
# clang-tidy, and with it clang's warnings, on all C. It reads the build that the werror tier leaves.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages clang-tidy-14
sources '*.c' | xargs -n 8 -P "$(nproc)" clang-tidy-14 -p build --quiet --extra-arg=-fno-caret-diagnostics
