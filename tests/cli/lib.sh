# shellcheck shell=bash
# Sourced by each command-line test. CTest sets REGCC (the tool), REGCC_SOURCE and REGCC_BUILD.
# The test starts in an empty folder of its own.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect STATUS COMMAND..: runs the command, leaving its output in the files "out" and "err".
expect() {
    local want=$1 got=0
    shift
    "$@" >out 2>err || got=$?
    [ "$got" = "$want" ] || fail "exit status $got, not $want: $*"$'\n'"$(cat out err)"
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "'$2' is not in $1:"$'\n'"$(cat "$1")"
}

# Sets SILICON, or skips the test where that folder is absent. In CI a skip is a failure.
need_silicon() {
    SILICON=$REGCC_SOURCE/../shared/silicon
    [ -d "$SILICON" ] && return
    echo "notice: $SILICON is absent, so this test cannot run" >&2
    [ -z "${CI:-}" ] || exit 1
    exit 77
}
