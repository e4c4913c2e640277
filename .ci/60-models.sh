#!/usr/bin/env bash
# A published model against ONNX Runtime, as docs/models.md says. MiniLM is the one that needs no PyTorch.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

doc_commands models
