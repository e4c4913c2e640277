# shellcheck shell=bash
# Bash completion for regcc. Commands, options and the a|b|c after an option come from the tool's --help.
# All else is a file name.
_regcc() {
    local tool=${1/#\~\//$HOME/} word=$2 previous=${3:-} choices
    COMPREPLY=()
    if [[ $COMP_CWORD = 1 || ${COMP_WORDS[1]} = help ]]; then
        choices="$("$tool" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " = *" -- "* ]]; then
        return 0
    elif [[ $word = -* ]]; then
        choices="$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^ +-/ { print $1 }') --help"
    elif [[ $previous = --* ]]; then
        choices=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null |
            awk -v option="$previous" '$1 == option && $2 ~ /^[a-z0-9.|]+$/ && gsub(/\|/, " ", $2) { print $2 }')
    else
        return 0
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}
complete -o default -F _regcc regcc
