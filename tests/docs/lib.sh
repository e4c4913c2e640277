# shellcheck shell=bash
# Sourced by the tests and CI tiers that run the commands in the docs. commands.txt shares those out.
docs_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# code_lines LANGUAGE: prints "PAGE<tab>BLOCK<tab>LINE" for the fenced blocks whose language matches that regular
# expression. BLOCK is the number of the fence's line.
code_lines() {
    (cd "$docs_root" && awk -v language="^($1)\$" '
        FNR == 1 { block = 0 }
        /^ *```/ { block = block ? 0 : FNR; sub(/^ *```/, ""); wanted = block && $0 ~ language; next }
        wanted { print FILENAME "\t" block "\t" $0 }' README.md docs/*.md)
}

# Prints "KIND<tab>PAGE<tab>COMMAND" for each command. KIND is from commands.txt, or is "default".
sorted_commands() {
    code_lines sh | awk -F '\t' '
        FNR == NR {
            if (/^[a-z]/) { kind[++rows] = $0; sub(/ .*/, "", kind[rows]); sub(/^[^ ]* +/, ""); pattern[rows] = $0 }
            next
        }
        { sub(/(^| +)# .*/, "", $3); sub(/^ +/, "", $3); line = line $3 }
        sub(/\\$/, "", line) || line == "" { next }
        { page[++count] = $1; block[count] = $1 ":" $2; command[count] = line; line = "" }
        END {
            for (row = 1; row <= rows; row++)
                for (i = 1; i <= count; i++) {
                    if (i in exempt || command[i] !~ pattern[row])
                        continue
                    used[row]
                    if (kind[row] ~ /^(ci|long)$/)
                        exempt[i] = kind[row]
                    else if (!(block[i] in tier))
                        tier[block[i]] = kind[row]
                }
            for (i = 1; i <= count; i++)
                print (i in exempt ? exempt[i] : block[i] in tier ? tier[block[i]] : "default") "\t" page[i] "\t" command[i]
            for (row = 1; row <= rows; row++)
                if (!(row in used)) { print "error: no command in the docs matches " pattern[row] >"/dev/stderr"; exit 1 }
        }' "$docs_root/tests/docs/commands.txt" -
}

# doc_commands TIER [PAGE]: runs that tier's commands in the current folder, with a shell for each page.
doc_commands() {
    local commands page command
    commands=$(sorted_commands | grep "^$1"$'\t'"${2:-}" | cut -f 2-) || return
    for page in $(cut -f 1 <<<"$commands" | uniq); do
        (
            PATH=$PWD/build:$PATH
            # shellcheck disable=SC2317
            [ "$(id -u)" != 0 ] || sudo() { "$@"; }
            # One at a time, because `set -e` lets the first half of "a && b" fail.
            while IFS=$'\t' read -r _ command; do
                echo "$page\$ $command"
                eval "$command" </dev/null && continue
                echo "error: this command in $page failed: $command" >&2
                exit 1
            done < <(grep "^$page" <<<"$commands")
        ) || return
    done
}

# mock_checkout BUILD_FOLDER: makes the current folder look like the repository after the quick start, so that
# what the commands write is left here.
mock_checkout() {
    ln -s "$docs_root"/{docs,examples,tests} .
    mkdir build
    ln -s "$1"/{examples,regcc,tests} build
    bash examples/classifier/run.sh build build/quickstart >/dev/null
}
