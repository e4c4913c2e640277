#!/usr/bin/env bash
# Fetches SmolLM2-135M-Instruct (270 MB, Apache-2.0) once, compiles it, and continues a prompt of token ids.
# Usage: run.sh BUILD_FOLDER [ID..]
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
if [ $# = 0 ] || [ ! -x "$1/examples/llm/llm-generate" ]; then
    echo "Usage: $0 BUILD_FOLDER [ID..], after building regcc there" >&2
    exit 2
fi
build=$1
shift
# A chat in which the user asks "What is the capital of France?", and wants one short sentence.
[ $# -gt 0 ] || set -- 1 9690 198 2683 359 253 5356 11173 617 5360 281 582 1890 6330 30 2 198 \
    1 4093 198 1780 314 260 3575 282 4649 47 2 198 1 520 9531 198
most_tokens=32 end_of_turn=2

folder=${REGCC_CACHE:-$HOME/.cache/regcc}/llm
# shellcheck source=examples/fetch.sh
. "$here/../fetch.sh"
fetch "$folder" HuggingFaceTB/SmolLM2-135M-Instruct model.safetensors \
    5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c

"$build/regcc" compile "$here/llama.rcg" -D "MODEL=$(realpath "$folder")" -D M=1,32 -D L=128,512 \
    -o "$folder/llama.rcb" >&2
"$build/examples/llm/llm-generate" "$folder/llama.rcb" $most_tokens $end_of_turn "$@"
