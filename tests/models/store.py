"""The cache of test models. A model's folder holds model.onnx, inputs.npz and ONNX Runtime's expected.npz."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

Tensors = dict[str, np.ndarray]

CACHE = Path(os.environ.get("REGCC_CACHE") or Path.home() / ".cache/regcc").resolve()


def folder(name: str) -> Path:
    return CACHE / "models" / name


def model_file(name: str) -> Path:
    return folder(name) / "model.onnx"


def frame_file(name: str) -> Path:
    return folder(name) / "frame.npy"


def load(name: str, part: str) -> Tensors:
    return dict(np.load(folder(name) / f"{part}.npz"))


def session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Otherwise pairs of 8-bit products saturate at 16 bits, on an x86 without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except NoKernel:  # that makes all weights uint8, and no op multiplies int8 activations by those
        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def run(model: Path | bytes, inputs: Tensors) -> Tensors:
    runner = session(model)
    names = [output.name for output in runner.get_outputs()]
    return dict(zip(names, runner.run(names, inputs)))


def record(name: str, inputs: Tensors) -> None:
    """Runs the model. The outputs appear last and whole, so an interrupted export is made again."""
    outputs = run(model_file(name), inputs)
    np.savez(folder(name) / "inputs.npz", **inputs)
    np.savez(folder(name) / "partial.npz", **outputs)
    (folder(name) / "partial.npz").replace(folder(name) / "expected.npz")
