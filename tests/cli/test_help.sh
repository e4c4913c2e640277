#!/usr/bin/env bash
# Every command and option in --help is taken by the tool, and is in the docs, the man page and the completion.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=packaging/completion.sh
. "$REGCC_SOURCE/packaging/completion.sh"

# completions WORD..: for the last word, one a line.
completions() {
    COMP_WORDS=("$REGCC" "$@") COMP_CWORD=$#
    _regcc "$REGCC" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}"
}

bash "$REGCC_SOURCE/packaging/man.sh" "$REGCC" regcc.1
sed 's/\\-/-/g' regcc.1 >manual
cat "$REGCC_SOURCE"/docs/{tool,virtual,selftest}.md >pages
completions '' >commands
[ "$(grep -c '^[a-z]' commands)" -ge 11 ] || fail "commands are missing: $(cat commands)"
for command in $(grep -v '^-' commands | xargs); do
    has "$REGCC_SOURCE/docs/tool.md" "| \`regcc $command "
    has manual ".SS $command"
    expect 0 "$REGCC" "$command" --help
    has out "Usage: regcc $command "
    mv out help
    "$REGCC" help "$command" | cmp - help
    expect 2 "$REGCC" "$command"
    [ ! -s out ] || fail "$command wrote a usage error to standard output"
    expect 2 "$REGCC" "$command" --absent
    has err "unknown option '--absent'"

    completions "$command" - >offered
    for option in $(awk '/^  -/ { print $1 }' help | xargs); do
        "$REGCC" "$command" "$option" >out 2>err || true
        ! grep "unknown option" err || fail "$command lists $option but does not take it"
        grep -qE -- "[\` ]${option}([\` ]|$)" pages || fail "the docs lack $command $option"
        has manual "$option"
        has offered "$option"
    done
done

[ "$(completions run x.rcb --device r | xargs)" = "rknpu rocket" ] || fail "--device is not completed"
[ "$(completions compile --emit '' | xargs)" = "graph json kernels quantized rewritten schedule" ] ||
    fail "--emit is not completed"
[ -z "$(completions compile -o '')$(completions virtual -- ls --d)" ] || fail "a file name is not left to the shell"

expect 0 "$REGCC" --version
grep -qxE 'regcc [0-9]+\.[0-9]+\.[0-9]+' out || fail "odd version: $(cat out)"
expect 2 "$REGCC"
expect 2 "$REGCC" help absent
