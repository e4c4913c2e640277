#!/usr/bin/env bash
# Puts the models that are missing in the cache, then checks the tool on them. See docs/models.md.
# Usage: tests/models/run.sh REGCC [NAME]..
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
regcc=${1:?usage: tests/models/run.sh REGCC [NAME]..}
shift
export REGCC_CACHE=${REGCC_CACHE:-$HOME/.cache/regcc} PYTHONDONTWRITEBYTECODE=1
# shellcheck source=tests/packages.sh
. "$here/../packages.sh"

# in_venv KIND SCRIPT [ARGUMENT]..: runs a script with the packages of requirements-KIND.txt.
in_venv() {
    local requirements=$here/requirements-$1.txt venv=$REGCC_CACHE/venvs/$1
    if [ -z "${REGCC_PYTHON:-}" ] && ! cmp -s "$requirements" "$venv/installed.txt"; then
        echo "Installing Python packages in $venv" >&2
        need_packages python3-venv
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
        cp "$requirements" "$venv/installed.txt"
    fi
    "${REGCC_PYTHON:-$venv/bin/python}" "$here/$2" "${@:3}"
}

# The node tests of the onnx package that requirements-fetch.txt names, and ours for ONNX Runtime's ops.
node_tests() {
    local cases=$REGCC_CACHE/onnx-1.24.0-nodes fewest_passes=1780 runner
    runner=$(dirname "$regcc")/tests/test_onnx_nodes
    [ -d "$cases" ] || in_venv fetch onnx_nodes.py "$cases"
    "$runner" "$cases" '*' $fewest_passes | sed '/^refused /d'
    in_venv fetch fused.py "$regcc" "$runner"
}

voice() {
    need_packages pocketsphinx-testdata
    in_venv fetch voice.py "$regcc"
}

lengths() {
    [ -f "$REGCC_CACHE/models/minilm-128/expected.npz" ] || in_venv fetch prepare.py minilm-128
    in_venv fetch lengths.py "$regcc" "$@"
}

need_packages python3

# Some names are not in the catalog. The language models are slow, so they run only when they are named.
others=()
for name; do
    case ${name,,} in
    llm)
        for folder in "$REGCC_CACHE"/models/{llm,distilgpt2}; do
            [ -f "$folder/expected.npz" ] || in_venv export llm_reference.py "$folder"
        done
        in_venv fetch llm_check.py "$regcc"
        ;;
    selections) in_venv fetch selections.py "$regcc" ;;
    layers) in_venv fetch layers.py "$regcc" ;;
    lengths) lengths ;;
    every-length) lengths --all ;;
    nodes) node_tests ;;
    recurrent) in_venv fetch recurrent.py "$regcc" ;;
    shapes) in_venv fetch shape_arithmetic.py "$regcc" ;;
    voice) voice ;;
    decoders) in_venv fetch decoders.py "$regcc" ;;
    *) others+=("$name") ;;
    esac
done
if [ $# = 0 ]; then
    voice
    in_venv fetch recurrent.py "$regcc"
    in_venv fetch shape_arithmetic.py "$regcc"
    in_venv fetch layers.py "$regcc"
    in_venv fetch selections.py "$regcc"
    in_venv fetch decoders.py "$regcc"
    node_tests
    lengths
fi
[ $# = 0 ] || [ ${#others[@]} != 0 ] || exit 0
set -- "${others[@]}"

chosen=$(python3 "$here/catalog.py" "$@")
declare -A missing=()
while read -r name kind; do
    [ -f "$REGCC_CACHE/models/$name/expected.npz" ] && continue
    missing[$kind]+=" $name"
    case $name in
    whisper | wav2vec2) need_packages pocketsphinx-testdata </dev/null ;;
    yolo*) need_packages libgl1 libglib2.0-0 </dev/null ;; # for the OpenCV that ultralytics imports
    esac
done <<<"$chosen"

for kind in "${!missing[@]}"; do
    read -ra names <<<"${missing[$kind]}"
    in_venv "$kind" prepare.py "${names[@]}"
done
in_venv fetch check.py "$regcc" "$@"
