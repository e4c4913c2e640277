"""Quantises a cached model with ONNX Runtime's own quantize_static."""

import logging

import catalog
import numpy as np
import onnxruntime
import prepare
import recordings
import store
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name: str, batch: np.ndarray) -> None:
        self.rest = ({name: sample[None]} for sample in batch)

    def get_next(self) -> store.Tensors | None:
        return next(self.rest, None)


def make(model: catalog.Model) -> None:
    assert model.static
    original, folded = model.static.of, store.folder(model.name) / "folded.onnx"
    if not (store.folder(original.name) / "expected.npz").exists():
        prepare.prepare(original)

    # The quantiser expects batch norms to be in their convolutions.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    (image,) = onnxruntime.InferenceSession(store.model_file(original.name), options).get_inputs()

    logging.getLogger().setLevel(logging.ERROR)  # it advises on speed, for each file
    quantization.quantize_static(
        folded,
        store.model_file(model.name),
        Samples(image.name, recordings.calibration_batch(model)),
        quant_format=quantization.QuantFormat.from_string(model.static.form),
        activation_type=quantization.QuantType.from_string(model.static.activations),
        op_types_to_quantize=["Conv"] if model.static.only_convolutions else None,
        per_channel=True,
    )
    folded.unlink()
    store.record(model.name, {image.name: recordings.photograph(model)})
