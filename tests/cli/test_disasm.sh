#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

printf '%s\n' '# a comment' 0201000000b11040 '02010ffffffd1080  # signed' '' 1001200000004020 0201000100001040 \
    0041000000000000 00810000000d0008 0401000000002000 >a.regs
expect 0 "$REGCC" disasm a.regs
has out "WEIGHT_BANK=11 DATA_BANK=1"
has out "SURF_STRIDE=-3"
has out "DST_BASE_ADDR=0x20000000"
has out "reserved=0x10000"
has out "DPU_OP_EN=1 CORE_OP_EN=1 CNA_OP_EN=1"
has out "unknown register"
mv out want.regs

expect 0 "$REGCC" disasm want.regs
cmp out want.regs || fail "the output does not decode to itself"

{ printf '\xef\xbb\xbf'; tr a-f A-F <a.regs | sed 's/$/\r/'; } >WINDOWS.REGS
expect 0 "$REGCC" disasm WINDOWS.REGS
cmp out want.regs || fail "a Windows file decodes differently"

printf '\x40\x10\xb1\x00\x00\x00\x01\x02' >dump.bin
expect 0 "$REGCC" disasm dump.bin
[ "$(cat out)" = "$(head -n 1 want.regs)" ] || fail "the raw dump gave: $(cat out)"

echo 'not registers..' >words.txt
expect 0 "$REGCC" disasm words.txt
has err "none of its words writes a register"

printf 'x' >>dump.bin
expect 1 "$REGCC" disasm dump.bin
has err "9 bytes"
printf '0201000000b11040\n0201000000b1104\n' >short.regs
expect 1 "$REGCC" disasm short.regs
has err "short.regs:2:1"
expect 2 "$REGCC" disasm
