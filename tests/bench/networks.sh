#!/usr/bin/env bash
# The modelled times of three camera networks, each beside its target and its limit. It fails if a target is missed.
# It needs the models that `tests/run.sh --models` has cached, and no Python.
# Usage: tests/bench/networks.sh REGCC
set -euo pipefail
regcc=${1:?usage: tests/bench/networks.sh REGCC}
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
# shellcheck source=tests/packages.sh
. "$(dirname "${BASH_SOURCE[0]}")/../packages.sh"

need_packages jq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# network TITLE NAME IMAGE_OPTION TARGET_MS: two rows. The default target may take a quarter longer.
network() {
    if [ ! -f "$models/$2/model.onnx" ]; then
        echo "error: $2 is not cached; 'tests/run.sh --models $2' makes it" >&2
        exit 2
    fi
    for target in rknpu any; do
        "$regcc" compile "$models/$2/model.onnx" --image "$3" --target $target -o "$work/model.rcb" >"$work/log" 2>&1 ||
            { cat "$work/log" >&2 && exit 2; }
        "$regcc" inspect "$work/model.rcb" --json | jq -r --arg title "$1" --arg target $target --argjson ms "$4" '
            def shown: . * 100 | round / 100;
            .entries[0] as $e | ($e.modelled_us / 1000) as $took | (if $target == "any" then 1.25 else 1 end * $ms) as $most
            | [$title, if $target == "any" then "default" else "`rknpu`" end, "**\($took | shown)**", ($most | shown),
               if $took <= $most then "Met" else "**Missed**" end,
               ($e.npu_us, ([$e.nodes[].limit_us] | add) | . / 1000 | shown), $e.submits,
               ([$e.nodes[].parts_us.host], [$e.schedule[].transfer_us] | "\(100 * add / $e.modelled_us | round)%")]
            | "| \(map(tostring) | join(" | ")) |"'
    done
}

imagenet=images:mean=0.485,0.456,0.406:std=0.229,0.224,0.225
echo "| Network | \`--target\` | Three cores | At most | Verdict | Its \`npu_us\` | Limit | Submits | Host | Syncs |"
echo '| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |'
{
    network 'ResNet-50, 224' resnet50 $imagenet 9.5
    network 'MobileNetV2, 224' mobilenetv2 $imagenet 3.2
    network 'YOLOv8n, 640' yolov8n images 18
} | tee "$work/rows"
! grep -q Missed "$work/rows"
