"""Convolutional networks for exports.py. Each takes the model's entry in the catalog."""

import os

import catalog
import recordings
import store
import timm
import torch
import transformers
from torch import Tensor, nn

# A model, its inputs, and the fields of its result to keep.
Subject = tuple[nn.Module, dict[str, Tensor], list[str]]


class Named(nn.Module):
    """Gives a network's input and outputs the names that its users know."""

    def __init__(self, network: nn.Module, outputs: list[str]) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        result = self.network(images)
        return dict(zip(self.outputs, result if isinstance(result, tuple) else (result,)))


def pixels(model: catalog.Model) -> Tensor:
    return torch.from_numpy(recordings.photograph(model))


def give_trained_statistics(network: nn.Module, model: catalog.Model) -> None:
    """With a fresh batch norm's statistics, activations die out and the output no longer shows the input."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.uniform_(0.4, 1.2)
            norm.bias.normal_(0.5, 0.5)
            norm.momentum = 1.0
    network.train()(torch.from_numpy(recordings.calibration_batch(model)))
    network.eval()


def timm_classifier(model: catalog.Model) -> Subject:
    network = timm.create_model(model.source, pretrained=model.published)
    if not model.published:
        for parameter in network.parameters():
            if (
                parameter.dim() == 1
            ):  # fresh biases are 0, and ConvNeXt's gains so small that they hide its blocks
                parameter.add_(0.2 * torch.randn_like(parameter))
        give_trained_statistics(network, model)
    return Named(network, ["logits"]), {"images": pixels(model)}, ["logits"]


def yolo(model: catalog.Model) -> Subject:
    """The architecture alone, with seeded weights, prepared as its own exporter does for ONNX."""
    # Otherwise importing the package probes the network, and using it sends statistics and installs packages.
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="0",
        YOLO_VERBOSE="0",
        YOLO_CONFIG_DIR=str(store.folder(model.name)),
    )
    from ultralytics import YOLO

    network = YOLO(f"{model.source}.yaml").model
    head = network.model[-1]
    for branch in (*head.cv2, *head.cv3):
        branch[-1].weight.normal_(std=catalog.HEAD_GAIN * branch[-1].in_channels ** -0.5)
    give_trained_statistics(network, model)
    network.fuse(verbose=False)
    head.export, head.format = True, "onnx"
    for block in network.modules():
        if hasattr(block, "forward_split"):
            block.forward = block.forward_split
    outputs = ["output0", "output1"] if model.source.endswith("-seg") else ["output0"]
    return Named(network, outputs), {"images": pixels(model)}, outputs


def yolo_with_nms(model: catalog.Model) -> Subject:
    """Wrapped as by its exporter's `nms=True`, with the default thresholds."""
    detector, inputs, outputs = yolo(model)
    from ultralytics.cfg import get_cfg
    from ultralytics.engine.exporter import NMSModel

    network = detector.network
    network.task, network.model[-1].xyxy = "detect", True
    settings = get_cfg(overrides={"format": "onnx", "nms": True, "conf": catalog.LEAST_SCORE})
    return Named(NMSModel(network, settings), outputs), inputs, outputs


def detr(model: catalog.Model) -> Subject:
    network = transformers.DetrForObjectDetection.from_pretrained(model.source)
    return network, {"pixel_values": pixels(model)}, ["logits", "pred_boxes"]


def dinov2(model: catalog.Model) -> Subject:
    network = transformers.Dinov2Model.from_pretrained(model.source)
    return network, {"pixel_values": pixels(model)}, ["last_hidden_state"]


def wav2vec2(model: catalog.Model) -> Subject:
    extract = transformers.Wav2Vec2FeatureExtractor.from_pretrained(model.source)
    sound = extract(recordings.speech(), sampling_rate=recordings.SPEECH_RATE, return_tensors="pt")
    network = transformers.Wav2Vec2ForCTC.from_pretrained(model.source)
    return network, {"input_values": sound.input_values}, ["logits"]


SUBJECTS = {make.__name__: make for make in (timm_classifier, yolo, yolo_with_nms, detr, dinov2, wav2vec2)}
