#!/usr/bin/env bash
# The commands in the README and the docs work as they are written: here, or in the CI tier that
# tests/docs/commands.txt names. Their C compiles, and their links lead somewhere.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/docs/lib.sh
. "$REGCC_SOURCE/tests/docs/lib.sh"

mock_checkout "$REGCC_BUILD"
expect 0 doc_commands default
has out "ping-pong"
has out "of 400)"

# names_real_things WORD..: each path exists, and the program knows each flag and variable.
names_real_things() {
    local word help='' names=()
    [ "$1" != regcc ] || help=$("$REGCC" "$2" --help)
    for word; do
        if [[ $word =~ ^(\.ci|examples|tests)/ ]]; then
            [ -e "$REGCC_SOURCE/$word" ] || fail "there is no $word, in: $*"
            help=${help:-$(<"$REGCC_SOURCE/$word")}
        elif [[ $word == REGCC_*=* || ($help && $word == -*) ]]; then
            names+=("${word%%=*}")
        fi
    done
    for word in "${names[@]}"; do
        grep -qwF -- "$word" <<<"$help" || fail "nothing reads $word, in: $*"
    done
}

sorted_commands >commands
while IFS=$'\t' read -r kind page command; do
    read -ra words <<<"$command"
    case $kind in
    default) ;;
    ci | long) names_real_things "${words[@]}" ;;
    *) grep -qE "^[^#]*doc_commands $kind( $page)?( [>|].*)?\$" "$REGCC_SOURCE"/.ci/*-"$kind".sh ||
        fail "no CI tier runs this command in $page: $command" ;;
    esac
done <commands
if code_lines '|text|bash|shell|console' | grep -P '\t(\$ )?(sudo |cmake |cc |(build/)?regcc [a-z]+ |\S+\.sh( |$))'; then
    fail "those commands are in a block that is not marked sh, so nothing runs them"
fi

# Each C block is the body of a function, which may use these variables.
{
    cat <<'END'
#include <regcc/compiler.h>
#include <regcc/runtime.h>
#include <regcc/simulator.h>
#include <stdio.h>
regcc_error error;
regcc_device *device;
regcc_model *model;
regcc_instance *instance;
uint16_t x[1], y[1], data[1], result[1];
void snippets(void) {{
END
    code_lines c | awk -F '\t' '$1 $2 != block { block = $1 $2; print "} {\n#line " $2 + 1 " \"" $1 "\"" }
        { sub(/^ *\.\.\.$/, "{}", $3); print $3 }'
    echo "}}"
} >snippets.c
has snippets.c regcc_run
expect 0 cc -std=c11 -Werror -fsyntax-only -I"$REGCC_SOURCE"/{runtime,compiler}/include snippets.c

for page in "$REGCC_SOURCE"/README.md "$REGCC_SOURCE"/docs/*.md; do
    while IFS='#' read -r file heading; do
        target=$(dirname "$page")/${file:-${page##*/}}
        [ -e "$target" ] || fail "$page links to $file, which is missing"
        [ -z "$heading" ] || sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; p}' "$target" |
            grep -ixF -- "$heading" >/dev/null || fail "$page links to $file#$heading, which is no heading"
    done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
done
