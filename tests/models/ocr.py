"""Copies PP-OCRv4 from the rapidocr-onnxruntime package, which publishes it as ONNX."""

import importlib.metadata
import shutil

import catalog
import recordings
import store


def make(model: catalog.Model) -> None:
    package = importlib.metadata.distribution("rapidocr-onnxruntime")
    source = package.locate_file(f"rapidocr_onnxruntime/models/{model.source}.onnx")
    shutil.copyfile(str(source), store.model_file(model.name))
    store.record(model.name, {"x": recordings.photograph(model)})
