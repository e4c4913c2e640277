#!/usr/bin/env bash
# A published model against ONNX Runtime. MiniLM is the one that needs no PyTorch.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

tests/run.sh --models minilm
