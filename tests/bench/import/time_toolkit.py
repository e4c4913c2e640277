"""Times rknn-toolkit2's public API on one ONNX file. compare.py runs it with the toolkit's own Python.

Usage: time_toolkit.py MODEL.onnx SECONDS_FILE [NAME=N].., in a folder that it may fill.
"""

import sys
import time
from importlib.metadata import version
from pathlib import Path

import onnx
from rknn.api import RKNN


def input_shapes(model: str, dims: dict[str, int]) -> dict[str, list[int]]:
    return {
        value.name: [dim.dim_value or dims[dim.dim_param] for dim in value.type.tensor_type.shape.dim]
        for value in onnx.load(model, load_external_data=False).graph.input
    }


def main() -> None:
    model, result, *bindings = sys.argv[1:]
    dims = {name: int(value) for name, value in (binding.split("=") for binding in bindings)}
    shapes = input_shapes(model, dims) if dims else {}
    fixed = {"inputs": list(shapes), "input_size_list": list(shapes.values())} if shapes else {}
    toolkit = RKNN(verbose=False)

    start, cpu_start = time.perf_counter(), time.process_time()
    toolkit.config(target_platform="rk3588", float_dtype="float16")
    if (
        toolkit.load_onnx(model=model, **fixed)
        or toolkit.build(do_quantization=False)
        or toolkit.export_rknn("model.rknn")
    ):
        sys.exit("the toolkit did not compile the model")
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    Path(result).write_text(f"{seconds} {cpu_seconds} {version('rknn-toolkit2')}")


if __name__ == "__main__":
    main()
