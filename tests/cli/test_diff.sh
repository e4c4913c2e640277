#!/usr/bin/env bash
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

enable=00810000000d0008
printf '%s\n' 0201000000b11040 02010ffffffd1080 1001200000004020 0041000000000000 $enable 0201000000b11040 $enable >a.regs
printf '%s\n' 1001200000004020 0000000000000000 02010ffffffd1080 0201000000b11040 $enable 0201000000b11040 $enable >b.regs
expect 0 "$REGCC" diff a.regs b.regs
[ ! -s out ] || fail "order and no-ops made a difference: $(cat out)"

printf '%s\n' 0201000000b11040 1001200000404020 0401000000072000 $enable 0201000100a21040 $enable $enable >c.regs
expect 1 "$REGCC" diff a.regs c.regs
diff - out <<'END' || fail "the differences are wrong"
task 0: CNA_DMA_CON2  0x0ffffffd -> not written
task 0: unknown register 04012000  not written -> 0x00000007
task 0: DPU_DST_BASE_ADDR  0x20000000 -> 0x20000040
task 1: CNA_CBUF_CON0  WEIGHT_BANK 11 -> 10  DATA_BANK 1 -> 2  reserved 0x0 -> 0x10000
tasks: 2 -> 3
END

# A table's entries all go to one register, so their order counts.
printf '%s\n' 1001000000014104 1001000000024104 >table.regs
tac table.regs >reversed.regs
expect 1 "$REGCC" diff table.regs reversed.regs
has out "LUT_ACCESS_DATA 1 -> 2"

expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=4 -o small.rcb
expect 0 "$REGCC" compile "$REGCC_SOURCE/examples/ffn.rcg" -D M=8 -o large.rcb
expect 0 "$REGCC" diff small.rcb small.rcb
expect 1 "$REGCC" diff small.rcb large.rcb
has out "4 -> 8"
"$REGCC" disasm small.rcb >small.regs
expect 1 "$REGCC" diff small.rcb small.regs
has out "DPU_DST_BASE_ADDR  buffer"
expect 0 "$REGCC" diff --ignore-addresses small.rcb small.regs

expect 1 "$REGCC" diff a.regs missing.regs
has err missing.regs
expect 2 "$REGCC" diff a.regs
