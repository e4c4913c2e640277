# shellcheck shell=bash
# Sourced by each tier. A tier starts at the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=tests/packages.sh
. tests/packages.sh

# sources PATTERN: the project's files with such a name, one a line.
sources() {
    find .ci compiler examples ir packaging runtime tests -type f -name "$1" | sort
}

# run_tests BUILD_FOLDER NAME..: runs just those tests.
run_tests() {
    local IFS='|'
    (cd "$1" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)" -R "^(${*:2})$")
}
