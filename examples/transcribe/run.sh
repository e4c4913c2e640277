#!/usr/bin/env bash
# Fetches Whisper-tiny (150 MB, Apache-2.0) once, compiles it, and prints what is said in each recording.
# Usage: run.sh BUILD_FOLDER [-l LANGUAGE] [RECORDING..]
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
if [ $# = 0 ] || [ ! -x "$1/regcc" ]; then
    echo "Usage: $0 BUILD_FOLDER [-l LANGUAGE] [RECORDING..], after building regcc there" >&2
    exit 2
fi
build=$1
shift
folder=${REGCC_CACHE:-$HOME/.cache/regcc}/transcribe
# shellcheck source=examples/fetch.sh
. "$here/../fetch.sh"

if [ ! -x "$build/examples/transcribe/transcribe" ]; then
    need_packages "${SOUND_PACKAGES[@]}"
    cmake "$build" >&2
    cmake --build "$build" --target transcribe >&2
fi
if [ $# = 0 ]; then
    need_packages pocketsphinx-testdata
    set -- /usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0880.wav
fi

model=openai/whisper-tiny
fetch "$folder" $model model.safetensors 7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395
fetch "$folder" $model vocab.json 8f680bba319e01a653d2e8a5dbc17a9157179e0576e6ce74ce0c06356c6e24f9
fetch "$folder" $model generation_config.json a5d5325911f16e74001a72fa13d6e208eee51548f994646de1f4b4cc8b35b512

# compile PART [OPTION..]: prints its modelled times.
compile() {
    [ "$folder/$1.rcb" -nt "$build/regcc" ] && [ "$folder/$1.rcb" -nt "$here/$1.rcg" ] && return
    echo "Compiling $folder/$1.rcb" >&2
    "$build/regcc" compile "$here/$1.rcg" -D "MODEL=$(realpath "$folder")" "${@:2}" -o "$folder/$1.rcb" |
        grep -E '^entry|modelled$|further run' >&2
}
compile encoder
compile decoder -D L=32,128,256,448
"$build/examples/transcribe/transcribe" "$folder" "$@"
