#!/usr/bin/env bash
# The tutorial's commands and the README's example work as they are written, and every link in the docs leads somewhere.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

shell_blocks() {
    awk '/^```/ { inside = $0 == "```sh"; next } inside' "$REGCC_SOURCE/$1"
}

mkdir -p build/examples
ln -s "$REGCC" build/regcc
ln -s "$REGCC_BUILD/examples/classifier" build/examples/classifier
ln -s "$REGCC_SOURCE/examples" examples
expect 0 bash examples/classifier/run.sh build build/quickstart

shell_blocks docs/tutorial.md >tutorial.sh
expect 0 bash -e tutorial.sh
has out "of 400)"
[ -s build/quickstart/rocket.npy ] || fail "the tutorial did not reach its end"

shell_blocks README.md | grep '^build/regcc .*ffn' >readme.sh
expect 0 bash -e readme.sh
has out "ping-pong"

for page in "$REGCC_SOURCE"/README.md "$REGCC_SOURCE"/docs/*.md; do
    while read -r link; do
        [ -e "$(dirname "$page")/$link" ] || fail "$page links to $link, which is missing"
    done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$page")
done
