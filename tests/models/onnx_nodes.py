"""Writes the node tests that the onnx package defines, in the layout that test_onnx_nodes reads.

Usage: onnx_nodes.py FOLDER
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def encode(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    if declared.type.HasField("tensor_type"):
        return numpy_helper.from_array(np.asarray(value), declared.name).SerializeToString()
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name).SerializeToString()
    return numpy_helper.from_optional(value, declared.name).SerializeToString()


def write_cases(root: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Many cases overflow or divide by zero on purpose.
        cases = collect_testcases()
    for case in cases:
        folder = root / case.name
        folder.mkdir()
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / f"test_data_set_{number}"
            data.mkdir()
            for kind, values, declared in ("input", inputs, graph.input), ("output", outputs, graph.output):
                for i, value in enumerate(values):
                    (data / f"{kind}_{i}.pb").write_bytes(encode(value, declared[i]))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        partial = Path(scratch) / target.name
        partial.mkdir()
        write_cases(partial)
        partial.rename(target)
