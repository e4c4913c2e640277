#!/usr/bin/env bash
# The examples that fetch a model, as a user runs them.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${SOUND_PACKAGES[@]}" pocketsphinx-testdata sox
build_targets regcc regcc-examples transcribe
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mock_checkout "$OLDPWD/build"

# ranks_first TEXT [QUERY SENTENCE..]
ranks_first() {
    local output
    output=$(examples/search/run.sh build "${@:2}")
    [[ $(sed -n '/^Query: /{n;p}' <<<"$output") == *"$1"* ]] && return
    echo "$output"$'\n'"error: '$1' should rank first" >&2
    exit 1
}

# The right sentence shares fewer words with the query than a wrong one does, and is not listed first.
ranks_first "Dimming the screen"
ranks_first "espresso" "Where can I get COFFEE?" "Where can I get my car washed?" "The café serves espresso."

# The texts are those of transformers' greedy search, in fp32. The last file is the third again in another form,
# and then the first after so long a silence that it falls in a second window.
speech=/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb
sox -D "$speech-0930.wav" -r 44100 -c 2 -b 24 padded.wav pad 0 28
sox -D "$speech-0880.wav" -r 44100 -c 2 -b 24 late.wav
sox -D padded.wav late.wav long.wav
examples/transcribe/run.sh build "$speech"-{0880,0890,0930}.wav long.wav | diff - <(
    echo "He was not an ill-disposed young man."
    echo "Unless to be rather cold-hearted and rather selfish is to be ill-disposed."
    echo "He might even have been made amiable himself."
    echo "He might even have been made amiable himself. He was not an ill-disposed young man."
)

# MiniLM stands for the reader's own model.
ln -s "${REGCC_CACHE:-$HOME/.cache/regcc}/search/model.onnx" .
# shellcheck source=examples/fetch.sh
. examples/fetch.sh
exported=${REGCC_CACHE:-$HOME/.cache/regcc}/decoders
fetch "$exported" Xenova/whisper-tiny onnx/decoder_model_merged.onnx \
    b81258b0e8acdbedce92eb901d18f1c189b2d6f3d8668261d65117d423f9a5b9
ln -s "$exported/decoder_model_merged.onnx" .
doc_commands examples | tee said

# These ids are "The capital of France is Paris." and the end of the turn.
if [[ $(paste -sd ' ' said) != *" 504 3575 282 4649 314 7042 30 2 "* ]]; then
    echo "error: the sample chat has the wrong answer" >&2
    exit 1
fi
