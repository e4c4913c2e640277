"""The cache of test models. A model's folder holds model.onnx, inputs.npz and ONNX Runtime's expected.npz."""

import os
from pathlib import Path

import numpy as np
import onnxruntime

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
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def record(name: str, inputs: Tensors) -> None:
    """Runs the model in fp32. The outputs appear last and whole, so an interrupted export is made again."""
    runner = session(model_file(name))
    names = [output.name for output in runner.get_outputs()]
    outputs = dict(zip(names, runner.run(names, inputs)))
    np.savez(folder(name) / "inputs.npz", **inputs)
    np.savez(folder(name) / "partial.npz", **outputs)
    (folder(name) / "partial.npz").replace(folder(name) / "expected.npz")
