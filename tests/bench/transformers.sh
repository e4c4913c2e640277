#!/usr/bin/env bash
# The modelled times of transformers with the default target, beside their targets. It fails if one is missed.
# It needs the models that `tests/run.sh --models` has cached, and no Python.
# Usage: tests/bench/transformers.sh REGCC
set -euo pipefail
regcc=${1:?usage: tests/bench/transformers.sh REGCC}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

need_packages jq
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# model TITLE TARGET_MS FILE OPTION..: one row.
model() {
    if [ ! -f "$3" ]; then
        echo "error: there is no '$3'; 'tests/run.sh --models' makes it" >&2
        exit 2
    fi
    "$regcc" compile "${@:3}" -o "$work/model.rcb" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 2; }
    "$regcc" inspect "$work/model.rcb" --json | jq -r --arg title "$1" --argjson most "$2" '
        def ms: . / 100 | round / 10;
        .entries[0] as $e
        | [$title, "**\($e.modelled_us | ms)**", $most, if $e.modelled_us <= 1000 * $most then "Met" else "**Missed**" end,
           ([$e.schedule[].jobs[]] | group_by(.core) | map(map(.modelled_us) | add) | max | ms),
           ([$e.schedule[].host_steps[].modelled_us] | add | ms), $e.submits]
        | "| \(map(tostring) | join(" | ")) |"'
}

minilm=("$models/minilm-128/model.onnx" -D batch_size=1 -D sequence_length=256)
echo "| Transformer | Whole run | At most | Verdict | Busiest core's tasks | Host steps | Submits |"
echo '| --- | --- | --- | --- | --- | --- | --- |'
{
    model 'BERT-base layer, 512 tokens' 6 "$root/examples/encoder_layer.rcg" -D M=512
    model 'MiniLM-L6, 256 tokens' 10 "${minilm[@]}"
    model 'The same in w8a8' 10 "${minilm[@]}" --quantize w8a8
    model 'ViT-base' 28 "$models/vit/model.onnx"
    model "Whisper-tiny's encoder" 58 "$models/whisper/model.onnx"
    model "The shape of CLIP ViT-B/32's text encoder, random weights, 20 tokens, one core" 10.4 \
        "$root/tests/bench/clip_text.rcg" --cores 1
} | tee "$work/rows"
! grep -q Missed "$work/rows"
