#!/usr/bin/env bash
# Each folder includes only what the architecture allows it.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# allowed FILE: the beginnings of the paths that it may include, besides those of its own folder.
allowed() {
    case $1 in
    ir/base/*) ;;
    ir/hw/* | ir/host/*) echo ir/base/ ;;
    ir/graph/*) echo ir/base/ ir/hw/ ;;
    ir/schedule/*) echo ir/base/ ir/hw/ ir/host/ ir/bundle/records.h ir/graph/constant.h ;;
    ir/bundle/*) echo ir/base/ ir/hw/ ir/host/ ;;
    ir/verify/*) echo ir/base/ ir/hw/ ir/host/ ir/bundle/ ;;
    compiler/front/onnx/*) echo ir/ compiler/front/ compiler/reference/ ;;
    compiler/front/* | compiler/emit/* | compiler/reference/*) echo ir/ ;;
    compiler/passes/* | compiler/plan/*)
        echo ir/ compiler/passes/ compiler/plan/ compiler/reference/ compiler/options.h
        ;;
    compiler/cli/*) echo ir/ compiler/ runtime/ regcc/ ;;
    compiler/include/* | runtime/include/*) echo regcc/ ;;
    compiler/*) echo ir/ compiler/ regcc/compiler.h ;;
    runtime/sim/*) echo ir/base/ ir/hw/ ;;
    runtime/virtual/*) echo ir/base/ ir/hw/ ir/verify/ runtime/sim/ ;;
    runtime/*) echo ir/base/ ir/hw/ ir/host/ ir/bundle/ runtime/ regcc/ ;;
    esac
}

may_include() {
    local file=$1 header=$2 start
    case $file:$header in
    # The simulator checks the emitter, so the two share no layout arithmetic.
    runtime/sim/*:ir/base/layout.h) return 1 ;;
    compiler/cli/*) ;;
    *:compiler/cli/* | *..*) return 1 ;;
    esac
    for start in "${file%/*}/" $(allowed "$file"); do
        [[ $header != "$start"* ]] || return 0
    done
    return 1
}

# violations FOLDER: a line for each include that breaks a rule. A bare name is a generated header.
violations() (
    cd "$1"
    grep -rE '^ *# *include *("[^"]*/|<(ir|compiler|runtime|regcc|tests)/)' ir compiler runtime |
        sed -E 's/: *# *include *["<]([^">]*).*/ \1/' |
        while read -r file header; do
            may_include "$file" "$header" || echo "$file includes $header"
        done
)

mkdir -p ir/base compiler/emit runtime/sim
echo '#include "ir/hw/regs.h"' >ir/base/a.h
printf '#include "ir/schedule/task.h"\n#include <compiler/plan/cost.h>\n' >compiler/emit/b.c
printf '#include "ir/base/fp16.h"\n#include "ir/base/layout.h"\n#include "ir/schedule/cbuf.h"\n' >runtime/sim/c.c
violations . >found
diff - found <<'END' || fail "the check misses a planted violation"
ir/base/a.h includes ir/hw/regs.h
compiler/emit/b.c includes compiler/plan/cost.h
runtime/sim/c.c includes ir/base/layout.h
runtime/sim/c.c includes ir/schedule/cbuf.h
END

violations "$REGCC_SOURCE" >found
[ ! -s found ] || fail "$(cat found)"
