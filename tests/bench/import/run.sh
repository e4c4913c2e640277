#!/usr/bin/env bash
# Compiles published models with regcc and with rknn-toolkit2, and fails if regcc misses a target.
# Usage: REGCC_TOOLKIT_PYTHON=VENV/bin/python tests/bench/import/run.sh [MODEL]..
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
build=$(realpath -m "${REGCC_BUILD:-$root/build}")
models=${REGCC_CACHE:-$HOME/.cache/regcc}/models
export PYTHONPATH=$root/tests/models PYTHONDONTWRITEBYTECODE=1
# shellcheck source=tests/packages.sh
. "$root/tests/packages.sh"

if ! python=$(command -v "${REGCC_TOOLKIT_PYTHON:-}"); then
    echo "error: set REGCC_TOOLKIT_PYTHON to a Python that has rknn-toolkit2; see docs/performance.md" >&2
    exit 2
fi
[ $# -gt 0 ] || set -- minilm-128 vit whisper plain-yolov8n

need_packages "${BUILD_PACKAGES[@]}" python3
cmake -S "$root" -B "$build" >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target regcc >&2

chosen=$(python3 "$root/tests/models/catalog.py" "$@")
while read -r name _; do
    [ -f "$models/$name/expected.npz" ] || "$root/tests/models/run.sh" "$build/regcc" "$name" >&2 </dev/null
done <<<"$chosen"

# A venv's Python is a symbolic link, and leaves its venv if that is followed.
python3 "$root/tests/bench/import/compare.py" "$build/regcc" "$(realpath --no-symlinks "$python")" "$models" "$@"
