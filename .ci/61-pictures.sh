#!/usr/bin/env bash
# The docs' commands for camera networks. The models tier leaves networks that stand for the reader's own.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$PWD/build" "$work"
for name in yolov8n resnet18; do
    ln -s "${REGCC_CACHE:-$HOME/.cache/regcc}/models/plain-$name/model.onnx" "$work/$name.onnx"
done
for name in street cat; do
    ln -s "$PWD/docs/report.png" "$work/$name.png"
done
mkdir "$work/photos"
cp docs/report.png "$work/photos"
cd "$work"
doc_commands pictures
