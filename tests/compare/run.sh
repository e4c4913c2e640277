#!/usr/bin/env bash
# Checks that two builds of regcc write the same bundles, byte for byte, as they must after a refactoring.
# Usage: tests/compare/run.sh OLD_REGCC NEW_REGCC
#
# A setting is a target, a core count, a grade, and one of no flag, -O0 and --quantize w8a8: 54 in all.
#   REGCC_SETTINGS        how many of them each graph gets (54). With fewer, the graphs take turns
#   REGCC_LARGE_SETTINGS  the same for the examples and MiniLM, which take the longest (REGCC_SETTINGS)
#   REGCC_SEEDS           seeds for each of the random, mixed and wide graphs (20), from REGCC_FIRST_SEED (0)
#   REGCC_BUILD           the build folder that has tests/write_graphs (build)
set -euo pipefail
if [ $# != 2 ]; then
    echo "Usage: $0 OLD_REGCC NEW_REGCC" >&2
    exit 2
fi
old=$1 new=$2
root=$(realpath "$(dirname "$0")/../..")
write_graphs=$(realpath -e "${REGCC_BUILD:-$root/build}/tests/write_graphs")
minilm=${REGCC_CACHE:-$HOME/.cache/regcc}/models/minilm-128/model.onnx
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

settings=(--target={any,rknpu,rocket}\ --cores={1,2,3}\ --evidence={measured,derived}\ {,-O0,--quantize=w8a8})
stride=23 # shares no factor with their number, so it visits all, and a few turns already vary each flag
turn=0 same=0 refused=0 different=0

# compare SETTING_COUNT GRAPH [FLAG]..
compare() {
    local count=$1 flags old_status new_status
    shift
    for (( ; count > 0; count--)); do
        read -ra flags <<<"${settings[turn++ * stride % ${#settings[@]}]}"
        old_status=0 new_status=0
        "$old" compile "$@" "${flags[@]}" -o "$work/old.rcb" >/dev/null 2>"$work/old.err" || old_status=$?
        "$new" compile "$@" "${flags[@]}" -o "$work/new.rcb" >/dev/null 2>"$work/new.err" || new_status=$?
        if [ "$old_status $new_status" = "0 0" ] && cmp -s "$work/old.rcb" "$work/new.rcb"; then
            same=$((same + 1))
        elif [ "$old_status $new_status" = "1 1" ]; then
            refused=$((refused + 1))
            echo "both refuse: ${*#"$work/"} ${flags[*]}: $(head -n 1 "$work/new.err")"
        else
            different=$((different + 1))
            echo "DIFFERENT: ${*#"$work/"} ${flags[*]} (exit statuses $old_status and $new_status)"
            diff "$work/old.err" "$work/new.err" || true
        fi
        rm -f "$work/old.rcb" "$work/new.rcb"
    done
}

small=${REGCC_SETTINGS:-${#settings[@]}}
large=${REGCC_LARGE_SETTINGS:-$small}
shopt -s nullglob
mkdir "$work/seeded"
(cd "$work/seeded" && "$write_graphs")
sed 's/file(".*")/random(1, 0.1)/' "$root/examples/classifier/classifier.rcg" >"$work/classifier.rcg"

for graph in "$root"/tests/samples/{*.rcg,format1.json,odd_names.json,hazards/*.rcg,onnx_layers/*/model.onnx} \
    "$work"/classifier.rcg "$work"/seeded/*.rcg; do
    compare "$small" "$graph"
done
compare "$small" "$root/tests/samples/format1_bundle.rcg" -D M=16,2
for graph in "$root"/examples/*.{rcg,json}; do
    compare "$large" "$graph"
done
compare "$large" "$root/examples/llm/llama.rcg" -D RANDOM=1 -D LAYERS=2 -D VOCAB=2048 -D M=1,32 -D L=128
if [ -f "$minilm" ]; then
    compare "$large" "$minilm" -D batch_size=1 -D sequence_length=128
else
    echo "notice: MiniLM is left out, as tests/models/run.sh has not fetched $minilm" >&2
fi

echo "$same bundles are the same, $different differ, and both builds refuse $refused"
[ "$different" = 0 ] && [ "$same" -gt 0 ]
