#!/usr/bin/env bash
# Fetches all-MiniLM-L6-v2 (90 MB, Apache-2.0) once, compiles it, and ranks sentences against a query.
# Usage: run.sh BUILD_FOLDER [QUERY SENTENCE..]
set -euo pipefail
if [ $# = 0 ] || [ $# = 2 ] || [ ! -x "$1/examples/search/search" ]; then
    echo "Usage: $0 BUILD_FOLDER [QUERY SENTENCE..], after building regcc there" >&2
    exit 2
fi
build=$1
shift
[ $# -gt 0 ] || set -- "How do I make my laptop's battery last longer?" \
    "The café on the corner bakes its own bread." \
    "A battery of tests showed that the patient was healthy." \
    "Dimming the screen saves power on a notebook computer." \
    "The last train leaves at midnight." \
    "Penguins huddle together to keep warm."

folder=${REGCC_CACHE:-$HOME/.cache/regcc}/search
# shellcheck source=examples/fetch.sh
. "$(dirname "${BASH_SOURCE[0]}")/../fetch.sh"
fetch "$folder" Xenova/all-MiniLM-L6-v2 onnx/model.onnx \
    759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
fetch "$folder" Xenova/all-MiniLM-L6-v2 vocab.txt 07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3

"$build/regcc" compile "$folder/model.onnx" -D batch_size=1 -D sequence_length=128 -o "$folder/minilm.rcb"
printf '\nQuery: %s\n' "$1"
"$build/examples/search/search" "$folder/minilm.rcb" "$folder/vocab.txt" "$@"
