# shellcheck shell=bash
# Sourced by each tier. A tier starts at the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=tests/packages.sh
. tests/packages.sh
# shellcheck source=tests/docs/lib.sh
. tests/docs/lib.sh

# sources PATTERN: the project's files with such a name, one a line.
sources() {
    find .ci compiler examples ir packaging runtime tests -type f -name "$1" | sort
}

# run_tests BUILD_FOLDER NAME..: runs just those tests.
run_tests() {
    local IFS='|'
    (cd "$1" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)" -R "^(${*:2})$")
}

# build_targets NAME..: brings those up to date in build/.
build_targets() {
    cmake -S . -B build >/dev/null
    cmake --build build --parallel "$(nproc)" --target "$@" >/dev/null
}

# quiet_apt FOLDER: makes the docs' apt-get commands ask nothing and upgrade nothing, by a file in that folder.
quiet_apt() {
    export APT_CONFIG=$1/apt.conf DEBIAN_FRONTEND=noninteractive
    echo 'quiet 2; Dpkg::Use-Pty false; APT { Install-Recommends false; Get { Assume-Yes true; Upgrade false; }; };' >"$APT_CONFIG"
}
