#!/usr/bin/env bash
# Trains the classifier, compiles it, and scores it on the simulator and on the reference interpreter.
# Usage: run.sh BUILD_FOLDER OUTPUT_FOLDER
set -euo pipefail
build=$(cd "$1" && pwd)
PATH=$build:$build/examples/classifier:$PATH
mkdir -p "$2"
cp "$(dirname "${BASH_SOURCE[0]}")/classifier.rcg" "$2"
cd "$2"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show classifier-train
show regcc compile classifier.rcg -o classifier.rcb
show regcc inspect classifier.rcb
show regcc run classifier.rcb --device sim -i images=images.npy -o scores=simulator.npy
show regcc eval classifier.rcg -i images=images.npy -o scores=reference.npy
show classifier-score labels.npy simulator.npy reference.npy
printf '\nThe files are in %s\n' "$PWD"
