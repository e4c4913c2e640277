#!/usr/bin/env bash
# Writes the man page from the tool's own --help, so that the two cannot differ.
# Usage: man.sh TOOL PAGE
set -euo pipefail
tool=$1 page=$2

# Help text as roff. An indented line is a term, and what it means from the column where the first such line has it.
# A longer term has the line to itself.
to_roff() {
    awk -v column=23 '
        function put(text) { gsub(/\\/, "&e", text); gsub(/-/, "\\\\&", text); print "\\&" text }
        function put_bold(text) { print ".ft B"; put(text); print ".ft R" }
        /^$/ { print ".PP"; next }
        sub(/^[Uu]sage: /, "") { put_bold($0); next }
        /^  [^ ]/ {
            line = substr($0, 3)
            if (match(line, /  +/))
                column = RSTART + RLENGTH
            start = substr(line, column - 1, 1) == " " ? column : length(line) + 1
            term = substr(line, 1, start - 1)
            sub(/ +$/, "", term)
            print ".TP"; put_bold(term)
            if (start <= length(line))
                put(substr(line, start))
            next
        }
        { sub(/^ +/, ""); put($0) }'
}

{
    cat <<END
.TH REGCC 1 "" "$("$tool" --version)" "User Commands"
.nh
.ad l
.SH NAME
regcc \\- ahead-of-time graph compiler for the RK3588 NPU
.SH DESCRIPTION
END
    "$tool" --help | to_roff
    echo .SH COMMANDS
    for command in $("$tool" --help | awk '/^  [a-z]/ { print $1 }'); do
        echo ".SS $command"
        "$tool" "$command" --help | to_roff
    done
    cat <<'END'
.SH EXIT STATUS
0 for success, 1 for bad input or a failed check, and 2 for wrong usage.
The virtual command gives the status of the program that it runs.
.SH ENVIRONMENT
.TP
.B NO_COLOR
If set, nothing is coloured, even on a terminal.
.TP
.B TMPDIR
Where check puts its temporary bundle.
.SH SEE ALSO
The manual and example graphs, in
.I share/doc/regcc
under the prefix where regcc is installed.
END
} >"$page.new"
mv "$page.new" "$page"
