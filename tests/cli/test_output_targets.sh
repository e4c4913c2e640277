#!/usr/bin/env bash
# An output keeps the old file's permissions, follows links, and adds to a stream.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

echo 'weight r: f16[4] = random(1)
output y = relu(r)' >net.rcg
"$REGCC" compile net.rcg -o net.rcb >/dev/null
umask 022

for command in "compile net.rcg -o " "compile net.rcg -o other.rcb --depfile " "compile net.rcg --emit graph -o " \
    "inspect net.rcb -o " "run net.rcb -o y=" "eval net.rcg -o y="; do
    write() {
        local words
        read -ra words <<<"$command$1"
        "$REGCC" "${words[@]}"
    }
    rm -rf new deploy links
    expect 0 write new
    [ "$(stat -c %a new)" = 644 ] || fail "a new file ignores the umask: $command"
    for mode in 600 664; do
        chmod $mode new
        expect 0 write new
        [ "$(stat -c %a new)" = $mode ] || fail "mode $mode was not kept: $command"
    done

    mkdir links
    ln -s ../deploy links/second
    ln -s second links/first
    expect 0 write links/first
    [[ -L links/first && -L links/second && -s deploy ]] || fail "a dangling link was not followed: $command"

    for stream in /dev/stdout /dev/fd/3 log; do
        { echo earlier && write $stream 3>&1 && echo later; } >log 2>err
        [[ $(head -n 1 log) = earlier && $(tail -c 6 log) = later && $(wc -c <log) -gt 14 ]] ||
            fail "the log lost text: $command$stream"
    done
done

ln -s loop loop
expect 1 "$REGCC" compile net.rcg -o loop
has err "symbolic links"
ln -s absent dangling
expect 2 "$REGCC" compile net.rcg -o dangling --depfile absent
has err "both name"
