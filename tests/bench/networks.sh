#!/usr/bin/env bash
# The modelled times of three camera networks, in fp16 and in int8, beside their targets. It fails if one is missed.
# It needs the models that `tests/run.sh --models` has cached, and no Python.
# Usage: tests/bench/networks.sh REGCC
set -euo pipefail
regcc=${1:?usage: tests/bench/networks.sh REGCC}
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
# shellcheck source=tests/packages.sh
. "$(dirname "${BASH_SOURCE[0]}")/../packages.sh"

need_packages jq mate-backgrounds
photographs=/usr/share/backgrounds/mate/nature
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# entry NAME OPTION..: the JSON of that model's entry point.
entry() {
    if [ ! -f "$models/$1/model.onnx" ]; then
        echo "error: $1 is not cached; 'tests/run.sh --models $1' makes it" >&2
        exit 2
    fi
    "$regcc" compile "$models/$1/model.onnx" "${@:2}" -o "$work/model.rcb" >"$work/log" 2>&1 ||
        { cat "$work/log" >&2 && exit 2; }
    "$regcc" inspect "$work/model.rcb" --json | jq -c '.entries[0]'
}

# network TITLE NAME IMAGE_OPTION TARGET_MS: two rows. The default target may take a quarter longer.
network() {
    for target in rknpu any; do
        entry "$2" --image "$3" --target $target | jq -r --arg title "$1" --arg target $target --argjson ms "$4" '
            def shown: . * 100 | round / 100;
            . as $e | ($e.modelled_us / 1000) as $took | (if $target == "any" then 1.25 else 1 end * $ms) as $most
            | [$title, if $target == "any" then "default" else "`rknpu`" end, "**\($took | shown)**", ($most | shown),
               if $took <= $most then "Met" else "**Missed**" end,
               ($e.npu_us, $e.limit_us | . / 1000 | shown), $e.submits,
               ([$e.nodes[].parts_us.host], [$e.schedule[].transfer_us] | "\(100 * add / $e.modelled_us | round)%")]
            | "| \(map(tostring) | join(" | ")) |"'
    done
}

# int8_network TITLE NAME IMAGE_OPTION THREE_CORES_MS DERIVED_MS VENDOR_MS: a row with the default budget for the
# error, and one with all in int8 that can be, as in Rockchip's figure.
int8_network() {
    for budget in default 1; do
        local options=(--image "$3" --target rknpu --quantize int8 --calibrate "images=$photographs")
        [ $budget = default ] || options+=(--error-budget "$budget")
        {
            entry "$2" "${options[@]}"
            entry "$2" "${options[@]}" --cores 1
            entry "$2" "${options[@]}" --cores 1 --evidence derived
        } | jq -rs --arg title "$1" --arg budget $budget --argjson three "$4" --argjson one "$5" --arg vendor "$6" '
            def ms: . / 10 | round / 100;
            def beside($most): "\($most), " + if . <= 1000 * $most then "met" else "**Missed**" end;
            [$title, $budget, "\(100 * .[0].int8_macs / .[0].macs | floor)%",
             (.[0].modelled_us | "**\(ms)**", beside($three)), (.[1].npu_us | ms), (.[2].npu_us | ms, beside($one)), $vendor]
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
echo
echo "| Network in int8 | \`--error-budget\` | MACs in int8 | Three cores | At most | One core's \`npu_us\` | With \`--evidence derived\` | At most | Rockchip's, on a board |"
echo '| --- | --- | --- | --- | --- | --- | --- | --- | --- |'
{
    int8_network 'ResNet-50, 224' resnet50 $imagenet 5.5 8.3 9.08
    int8_network 'MobileNetV2, 224' mobilenetv2 $imagenet 2.0 2.2 2.22
    int8_network 'YOLOv8n, 640' yolov8n images 10 12.5 13.6
} | tee -a "$work/rows"
! grep -q Missed "$work/rows"
