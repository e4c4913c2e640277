#!/usr/bin/env bash
# The search example, as a user runs it. In each case the right sentence shares fewer words with the query than
# a wrong one does, and is not listed first.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

build=${REGCC_BUILD:-build}
need_packages "${BUILD_PACKAGES[@]}" curl ca-certificates
cmake -S . -B "$build"
cmake --build "$build" --parallel "$(nproc)" --target regcc search

# ranks_first TEXT [QUERY SENTENCE..]
ranks_first() {
    local output
    output=$(examples/search/run.sh "$build" "${@:2}")
    echo "$output"
    [[ $(sed -n '/^Query: /{n;p}' <<<"$output") == *"$1"* ]] && return
    echo "error: '$1' should rank first" >&2
    exit 1
}

ranks_first "Dimming the screen"
ranks_first "espresso" "Where can I get COFFEE?" "Where can I get my car washed?" "The café serves espresso."
