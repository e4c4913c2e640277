# shellcheck shell=bash
# Bash completion for regcc. The commands and options come from the tool's --help, and all else is a file name.
_regcc() {
    local tool=${1/#\~\//$HOME/} word=$2 choices
    COMPREPLY=()
    if [ "$COMP_CWORD" = 1 ]; then
        choices="$("$tool" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ $word == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
        choices="$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^ +-/ { sub(/,$/, "", $1); print $1 }') --help"
    else
        return 0
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}
complete -o default -F _regcc regcc
