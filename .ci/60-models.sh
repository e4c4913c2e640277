#!/usr/bin/env bash
# The models that need no PyTorch against ONNX Runtime, as docs/models.md says.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

doc_commands models
