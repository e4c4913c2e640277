#!/usr/bin/env bash
# Restates every modelled figure that the docs quote, between the markers in docs/performance.md, and prints
# them. It needs the models that `tests/run.sh --models` has cached, and no Python.
# Usage: tests/bench/figures.sh     REGCC_BUILD names the build folder.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${REGCC_BUILD:-$root/build}
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BENCH_PACKAGES[@]}" jq
cmake -S "$root" -B "$build" -DREGCC_BENCHMARKS=ON >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target regcc bench_plans bench_llm >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# entry FILE OPTION..: the JSON of its entry point.
entry() {
    "$build/regcc" compile "$@" -o "$work/model.rcb" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
    "$build/regcc" inspect "$work/model.rcb" --json | jq -c '.entries[0]'
}

# model TITLE FILE OPTION..: one row.
model() {
    if [ ! -f "$2" ]; then
        echo "error: there is no '$2'; 'tests/run.sh --models' makes it" >&2
        exit 1
    fi
    { entry "${@:2}" && entry "${@:2}" --cores 1 && entry "${@:2}" --target rocket; } >"$work/entries"
    jq -rs '.[0] as $e | [$e.modelled_us, $e.npu_us, .[1].modelled_us, .[2].modelled_us, $e.limit_us
        | . / 1000] + [([$e.nodes[].parts_us.host], [$e.schedule[].transfer_us]) | 100 * add / $e.modelled_us]
        + [$e.sync_calls] | @tsv' "$work/entries" |
        LC_ALL=C xargs printf '| %s | **%.1f** | %.1f | %.1f | %.1f | %.1f | %.0f%% | %.0f%% | %d |\n' "$1"
}

# rows COMMAND..: a benchmark's rows. It fails when it misses a target, which the rows say.
rows() {
    "$@" >"$work/rows" 2>"$work/log" || [ $? = 1 ]
    if [ -s "$work/log" ] && grep error "$work/log" >&2; then
        exit 1
    fi
    grep '^|' "$work/rows"
}

minilm=("$models/minilm-128/model.onnx" -D batch_size=1)
{
    echo
    echo "| Model | Three cores | Its \`npu_us\` | One core | \`rocket\` | Limit | Host | Syncs | Sync calls |"
    echo '| --- | --- | --- | --- | --- | --- | --- | --- | --- |'
    model 'MiniLM-L6, 128 tokens' "${minilm[@]}" -D sequence_length=128
    model 'MiniLM-L6, 128 tokens, w8a8' "${minilm[@]}" -D sequence_length=128 --quantize w8a8
    model 'MiniLM-L6, 256 tokens' "${minilm[@]}" -D sequence_length=256
    model 'ViT-base' "$models/vit/model.onnx"
    model "Whisper-tiny's encoder" "$models/whisper/model.onnx"
    model 'BERT-base layer, 512 tokens' "$root/examples/encoder_layer.rcg" -D M=512
    echo
    rows "$root/tests/bench/transformers.sh" "$build/regcc"
    echo
    rows "$root/tests/bench/networks.sh" "$build/regcc" | sed 's/^| Network in int8/\n&/'
    echo
    rows "$root/tests/bench/rocket.sh" "$build/regcc"
    echo
    echo '| Benchmark | Figure | Target | Verdict |'
    echo '| --- | --- | --- | --- |'
    rows "$build/tests/bench/bench_llm" speed
    rows "$build/tests/bench/bench_plans"
    echo
} >"$work/figures"

sed -i -e "/^<!-- tests\/bench\/figures.sh/r $work/figures" -e '/^<!-- tests\/bench\/figures.sh/,/^<!-- end/{//!d}' \
    "$root/docs/performance.md"
cat "$work/figures"
