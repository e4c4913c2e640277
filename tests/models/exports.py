"""Exports models from PyTorch, as their users would."""

from collections.abc import Callable

import catalog
import convnets
import minilm
import recordings
import skimage.data
import skimage.transform
import store
import torch
import transformers
from convnets import Subject
from torch import Tensor, nn

SMALL = {"hidden_size": 64, "intermediate_size": 160, "num_attention_heads": 4}


class Plain(nn.Module):
    """Takes and gives tuples of tensors, which both exporters can trace."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors)))
        return tuple(result[name] for name in self.outputs)


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (part.reshape(*x.shape[:2], self.heads, -1).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        x = x + self.project(mixed.transpose(1, 2).reshape(x.shape))
        return {"y": x + self.mlp(x)}


class RotaryByProduct(nn.Module):
    """Takes its angles with a MatMul, as the Llamas that transformers 4 exported do."""

    def __init__(self, frequencies: Tensor) -> None:
        super().__init__()
        self.frequencies = frequencies

    def forward(self, _: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        angles = (self.frequencies[None, :, None] @ position_ids[:, None].float()).transpose(1, 2)
        angles = torch.cat((angles, angles), -1)
        return angles.cos(), angles.sin()


def randomized(model: nn.Module) -> nn.Module:
    """Fresh models have zero biases, unit gains and nearly uniform attention, which would hide faults."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.2 * torch.randn_like(parameter))
        else:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
    return model


def padded_text(length: int, used: int, end_token: int) -> dict[str, Tensor]:
    ids = torch.randint(3, end_token, (1, length))
    ids[:, used - 1 :] = end_token
    return {"input_ids": ids, "attention_mask": (torch.arange(length) < used).long()[None]}


def vit() -> Subject:
    repository = "google/vit-base-patch16-224"
    # Chelsea the cat, photographed by Stefan van der Walt (CC0), ships with scikit-image.
    photo = skimage.transform.resize(skimage.data.chelsea(), (224, 224))
    pixels = torch.tensor(2 * photo - 1, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()
    model = transformers.ViTForImageClassification.from_pretrained(repository)
    return model, {"pixel_values": pixels}, ["logits"]


def whisper() -> Subject:
    repository = "openai/whisper-tiny"
    extract = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    features = extract(recordings.speech(), sampling_rate=recordings.SPEECH_RATE, return_tensors="pt")
    encoder = transformers.WhisperModel.from_pretrained(repository).encoder
    return encoder, {"input_features": features.input_features}, ["last_hidden_state"]


def t5_encoder(repository: str) -> Subject:
    """Its residual stream passes fp16's largest value on real text."""
    tokenize = transformers.AutoTokenizer.from_pretrained(repository)
    text = tokenize(minilm.TEXT, padding="max_length", max_length=96, return_tensors="pt")
    encoder = transformers.T5EncoderModel.from_pretrained(repository)
    return encoder, {name: text[name] for name in ("input_ids", "attention_mask")}, ["last_hidden_state"]


def flan_t5_small() -> Subject:
    return t5_encoder("google/flan-t5-small")


def flan_t5_base() -> Subject:
    return t5_encoder("google/flan-t5-base")


def clip_image() -> Subject:
    config = transformers.CLIPVisionConfig(
        **SMALL, num_hidden_layers=2, image_size=64, patch_size=16, projection_dim=32
    )
    model = randomized(transformers.CLIPVisionModelWithProjection(config))
    return model, {"pixel_values": torch.randn(1, 3, 64, 64)}, ["image_embeds", "last_hidden_state"]


def clip_text() -> Subject:
    config = transformers.CLIPTextConfig(
        **SMALL, num_hidden_layers=2, vocab_size=500, bos_token_id=498, eos_token_id=499, projection_dim=32
    )
    model = randomized(transformers.CLIPTextModelWithProjection(config))
    return model, padded_text(77, 20, 499), ["text_embeds", "last_hidden_state"]


def qwen() -> Subject:
    config = transformers.Qwen3Config(
        **SMALL, num_hidden_layers=1, num_key_value_heads=2, head_dim=32, vocab_size=500, use_cache=False
    )
    return randomized(transformers.Qwen3Model(config)), padded_text(24, 19, 499), ["last_hidden_state"]


def llama() -> Subject:
    """Positions are an input, so the rotary angles are computed at run time. fp16 steps by 4 at 8000."""
    config = transformers.LlamaConfig(
        **SMALL, num_hidden_layers=2, vocab_size=500, max_position_embeddings=8192, use_cache=False
    )
    inputs = padded_text(24, 24, 499) | {"position_ids": torch.arange(7977, 8001)[None]}
    model = transformers.LlamaForCausalLM(config)
    model.model.rotary_emb = RotaryByProduct(model.model.rotary_emb.inv_freq)
    return randomized(model), inputs, ["logits"]


def block() -> Subject:
    return randomized(EncoderBlock(64, 4)), {"x": torch.randn(1, 24, 64)}, ["y"]


SUBJECTS: dict[str, Callable[[], Subject]] = {
    subject.__name__: subject
    for subject in (vit, whisper, flan_t5_small, flan_t5_base, clip_image, clip_text, qwen, llama, block)
}


@torch.no_grad()
def make(entry: catalog.Model) -> None:
    assert entry.export
    name, subject = entry.name, entry.export.subject
    torch.set_num_threads(1)
    torch.manual_seed(1)
    model, inputs, outputs = SUBJECTS[subject]() if subject in SUBJECTS else convnets.SUBJECTS[subject](entry)
    torch.onnx.export(
        Plain(model, list(inputs), outputs).eval(),
        tuple(inputs.values()),
        str(store.model_file(name)),
        input_names=list(inputs),
        output_names=outputs,
        opset_version=entry.export.opset,
        dynamo=entry.export.dynamo,
        verbose=False,
    )
    store.record(name, {key: tensor.numpy() for key, tensor in inputs.items()})
