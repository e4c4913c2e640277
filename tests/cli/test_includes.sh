#!/usr/bin/env bash
# Each folder includes only what the architecture allows it.
# shellcheck source=tests/cli/lib.sh
. "$(dirname "$0")/lib.sh"

# What each folder may include besides its own files: whole folders, without their subfolders, or single headers.
ir='ir/base ir/hw ir/host ir/graph ir/schedule ir/bundle ir/verify compiler/options.h'
pipeline="$ir ir/kernel compiler/files compiler/front/lang compiler/front/onnx compiler/front compiler/reference
    compiler/rewrite compiler/quantize compiler/buckets compiler/curves compiler/cost compiler/lower compiler/plan
    compiler/emit compiler/execute"
tool="$pipeline compiler runtime runtime/backend runtime/host runtime/sim runtime/virtual regcc"
runtime='ir/base ir/hw ir/host ir/bundle regcc'
declare -A allowed=(
    [ir/base]=''
    [ir/hw]=ir/base
    [ir/host]=ir/base
    [ir/graph]=ir/base
    [ir/kernel]='ir/base ir/host ir/graph ir/schedule'
    [ir/schedule]='ir/base ir/hw ir/host ir/bundle/records.h ir/graph/constant.h'
    [ir/bundle]='ir/base ir/hw ir/host'
    [ir/verify]='ir/base ir/hw ir/host ir/bundle'
    [compiler/files]=$ir
    [compiler/front/lang]="$ir compiler/files"
    [compiler/front/onnx]="$ir compiler/files compiler/reference"
    [compiler/front]="$ir compiler/front/lang compiler/front/onnx compiler/files compiler/buckets"
    [compiler/reference]=$ir
    [compiler/rewrite]="$ir compiler/reference"
    [compiler/execute]="$ir compiler/reference runtime/host/vector"
    [compiler/quantize]="$ir compiler/execute compiler/rewrite compiler/reference compiler/files"
    [compiler/buckets]="$ir ir/kernel compiler/rewrite"
    [compiler/curves]="$ir compiler/reference"
    [compiler/cost]="$ir ir/kernel"
    [compiler/lower]="$ir ir/kernel compiler/curves compiler/cost compiler/reference"
    [compiler/plan]="$ir ir/kernel compiler/cost"
    [compiler/emit]=$ir
    [compiler]="$pipeline regcc/compiler.h"
    [compiler/cli/common]=$tool
    [compiler/cli/inspect]="$tool compiler/cli/common"
    [compiler/cli/cases]="$tool compiler/cli/common compiler/cli/inspect"
    [compiler/cli/selftest]="$tool compiler/cli/common compiler/cli/inspect compiler/cli/cases"
    [compiler/cli]="$tool compiler/cli/common compiler/cli/inspect compiler/cli/cases compiler/cli/selftest"
    [compiler/cli/inspect/report]=''
    [compiler/include/regcc]=regcc
    [runtime/include/regcc]=regcc
    [runtime/sim]='ir/base ir/hw'
    [runtime/virtual]='ir/base ir/hw ir/verify runtime/sim'
    # The library's folders are one unit, which each may reach into.
    [runtime]="$runtime runtime/backend runtime/host runtime/host/vector runtime/sim"
)

unit_of() {
    case $1 in
    runtime/backend | runtime/host | runtime/host/vector) echo runtime ;;
    *) echo "$1" ;;
    esac
}

may_include() {
    local header=$2 unit entry
    unit=$(unit_of "${1%/*}")
    # The simulator checks the emitter, so the two share no layout arithmetic.
    [[ $unit:$header != runtime/sim:ir/base/layout.h && $unit:$header != runtime/sim:ir/base/geometry.h ]] || return 1
    for entry in "$unit" ${allowed[$unit]:-}; do
        [[ $header != "$entry" && ${header%/*} != "$entry" ]] || return 0
    done
    return 1
}

# tsort fails on a cycle. options.h is plain data, which any folder of the compiler may read.
is_acyclic() {
    local unit entry
    for unit in "${!allowed[@]}"; do
        for entry in ${allowed[$unit]}; do
            [ "$entry" = compiler/options.h ] || echo "$unit $(unit_of "${entry%/*.h}")"
        done
    done | tsort >/dev/null 2>&1
}

# unlisted FOLDER: the folders of sources that the table lacks.
unlisted() (
    cd "$1"
    find ir compiler runtime -type f -printf '%h\n' | sort -u | while read -r folder; do
        [[ $folder == ir || -v allowed[$(unit_of "$folder")] ]] || echo "$folder"
    done
)

# violations FOLDER: a line for each include that breaks a rule. A bare name is a generated header.
violations() (
    cd "$1"
    grep -rE '^ *# *include *("[^"]*/|<(ir|compiler|runtime|regcc|tests)/)' ir compiler runtime |
        sed -E 's/: *# *include *["<]([^">]*).*/ \1/' |
        while read -r file header; do
            may_include "$file" "$header" || echo "$file includes $header"
        done
)

mkdir -p ir/base compiler/emit compiler/new runtime/sim
touch compiler/new/d.c
echo '#include "ir/hw/regs.h"' >ir/base/a.h
printf '#include "ir/schedule/task.h"\n#include <compiler/cost/cost.h>\n' >compiler/emit/b.c
printf '#include "ir/base/fp16.h"\n#include "ir/base/layout.h"\n#include "ir/schedule/cbuf.h"\n' >runtime/sim/c.c
violations . | sort >found
diff - found <<'END' || fail "the check misses a planted violation"
compiler/emit/b.c includes compiler/cost/cost.h
ir/base/a.h includes ir/hw/regs.h
runtime/sim/c.c includes ir/base/layout.h
runtime/sim/c.c includes ir/schedule/cbuf.h
END

[ "$(unlisted .)" = compiler/new ] || fail "the check misses a planted folder"
(allowed[compiler/cost]+=' compiler/plan' && ! is_acyclic) || fail "the check misses a planted cycle"

is_acyclic || fail "the table has a cycle"
{
    unlisted "$REGCC_SOURCE" | sed 's/$/ is not in the table/'
    violations "$REGCC_SOURCE"
    grep -rhoE '^(struct|enum|union) rcc_\w+ \{' "$REGCC_SOURCE"/{ir,compiler,runtime} | cut -d ' ' -f 2 | sort | uniq -d |
        sed 's/$/ is defined twice/'
} >found
[ ! -s found ] || fail "$(cat found)"
