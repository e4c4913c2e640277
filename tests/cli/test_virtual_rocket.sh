#!/bin/bash
# The stand-in for the rocket driver, under a program that makes raw requests.
# shellcheck source=tests/cli/lib.sh
source "$(dirname "$0")/lib.sh"

BROKEN_RULE=86 WRONG_DATA=3

# rocket STATUS CASE [OPTION..]
rocket() {
    expect "$1" "$REGCC" virtual --driver rocket "${@:3}" -- "$REGCC_BUILD/tests/rocket_program" "$2"
}

quiet() {
    [ ! -s err ] || fail "$1 printed: $(cat err)"
}

for name in clean three_files threads reuse polls positive_result errors; do
    for seed in 1 2 3; do
        rocket 0 $name --strict --seed $seed
        quiet $name
    done
done

# Without --strict, registers outlast a job.
for name in inherits_registers short_job; do
    rocket 0 $name
    quiet $name
done

rocket 0 hang --strict --hang-job 1
has err "NPU job timed out"

# Each row: the case, the rule that --strict catches, and without --strict the exit status and a message.
while read -r name rule status text; do
    rocket $BROKEN_RULE "$name" --strict
    has err "rule $rule "
    rocket "$status" "$name"
    [ -z "$text" ] || has err "$text"
done <<ROWS
no_tasks           1  $WRONG_DATA skipped
unknown_handle     1  $WRONG_DATA a Linux oops
small_task_struct  1  $WRONG_DATA a Linux oops
no_words           1  $WRONG_DATA a double free
unreadable_tasks   1  $WRONG_DATA a double free
listed_twice       2  $WRONG_DATA twice
unlisted_commands  2  0           does not list
writes_an_input    2  0           lists as an input
missed_fini        3  $WRONG_DATA fini-after-write
prep_before_fini   3  $WRONG_DATA fini-after-write
early_rewrite      4  $WRONG_DATA prep-before-reuse
relative_deadline  5  0           absolute-deadline
no_marker          6  0
long_job           7  0           NPU job timed out
pooling            8  0           NPU job timed out
no_trailer         8  $WRONG_DATA NPU job timed out
inherits_registers 9  0
writes_pointer     9  $WRONG_DATA NPU job timed out
unpatched_address  10 $WRONG_DATA guard-page
foreign_address    11 $WRONG_DATA NPU job timed out
early_close        12 0           wait-before-close
ROWS

# A read by the CPU cannot be seen, so this one shows only in the data.
rocket $WRONG_DATA missed_prep --strict
