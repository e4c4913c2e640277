#!/usr/bin/env bash
# The modelled times of four models with `--target rocket`, beside their targets. It fails if one is missed.
# It needs the models that `tests/run.sh --models` has cached, and no Python.
# Usage: tests/bench/rocket.sh REGCC
set -euo pipefail
regcc=${1:?usage: tests/bench/rocket.sh REGCC}
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
# shellcheck source=tests/packages.sh
. "$(dirname "${BASH_SOURCE[0]}")/../packages.sh"

need_packages jq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# model TITLE TARGET_MS NAME OPTION..: one row. TARGET_MS may be null.
model() {
    if [ ! -f "$models/$3/model.onnx" ]; then
        echo "error: $3 is not cached; 'tests/run.sh --models $3' makes it" >&2
        exit 2
    fi
    "$regcc" compile "$models/$3/model.onnx" "${@:4}" --target rocket -o "$work/model.rcb" >"$work/log" 2>&1 ||
        { cat "$work/log" >&2 && exit 2; }
    "$regcc" inspect "$work/model.rcb" --json | jq -r --arg title "$1" --argjson most "$2" '
        .entries[0] as $e | ($e.modelled_us / 1000) as $took
        | [$title, "**\($took * 10 | round / 10)**", $most // "",
           if $most == null then "" elif $took <= $most then "Met" else "**Missed**" end, $e.tasks, $e.submits,
           ([$e.nodes[].parts_us.host], [$e.schedule[].transfer_us] | "\(100 * add / $e.modelled_us | round)%")]
        | "| \(map(tostring) | join(" | ")) |"'
}

echo "| With \`--target rocket\`, at 600 MHz | Three cores | At most | Verdict | Tasks | Submits | Host | Copies and their syncs |"
echo '| --- | --- | --- | --- | --- | --- | --- | --- |'
{
    model 'MiniLM-L6, 256 tokens' 28 minilm-128 -D batch_size=1 -D sequence_length=256
    model "Whisper-tiny's encoder" 200 whisper
    model 'ResNet-50, 224' 42 resnet50 --image images:mean=0.485,0.456,0.406:std=0.229,0.224,0.225
    model 'YOLOv8n, 640' null yolov8n --image images
} | tee "$work/rows"
! grep -q Missed "$work/rows"
