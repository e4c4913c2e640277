#!/usr/bin/env bash
# Every program that ran on silicon gives its result on the simulator, and a case that is wrong fails.
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"
need_silicon

cases=("$SILICON"/{cases,conv-cases}/*/case.json)
expect 0 "$REGCC" replay "${cases[@]}"
[ "$(tail -n 1 out)" = "${#cases[@]} passed, 0 failed" ] || fail "last line: $(tail -n 1 out)"

cp -r "$SILICON/cases/mtx-f16-f32-m4" good
chmod -R u+w good

# broken FILE SED-SCRIPT MESSAGE
broken() {
    rm -rf bad
    cp -r good bad
    sed -i -E "$2" "bad/$1"
    expect 1 "$REGCC" replay good/case.json bad/case.json
    has out "1 passed, 1 failed"
    has err "$3"
}
broken regcmd.regs 's/^0201.{8}107c/020100000000107c/;s/^0201.{8}1080/0201000000011080/' "differ; element"
broken regcmd.regs 's/^0201.{8}1070/0201000010001070/' "task 0: CNA_FEATURE_DATA_ADDR: unmapped address"
broken regcmd.regs 's/^0201.{8}1040/02010000000c1040/' "task 0: CNA_CBUF_CON0: overfull bank"
broken regcmd.regs 's/^0201.{8}1014/0201100000091014/' "task 0: CNA_CONV_CON3: unmodelled"
broken case.json 's/"int_mask": *768/"int_mask": 3072/' "would time out"
broken case.json 's/"core_mask": *1/"core_mask": 7/' "submits[0].core_mask"
broken case.json 's/"format": *1/"format": 2/' "format"
broken case.json 's/"size": *[0-9]+/"size": 8/' "do not fit"

# A case may borrow another's files, name a stage and a core, and come from a Windows editor.
mkdir borrower
printf '\xef\xbb\xbf' >borrower/case.json
sed -E 's|"file": *"|&../good/|; s|"core_mask": *1|"stage": 0, "core_mask": 4|; s|$|\r|' good/case.json >>borrower/case.json
expect 0 "$REGCC" replay borrower/case.json
expect 2 "$REGCC" replay
