"""The models under test. As a program, prints each chosen model and how it is made."""

import sys
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Export:
    subject: str  # a key of exports.SUBJECTS
    dynamo: bool  # False takes the older TorchScript exporter
    opset: int


@dataclass(frozen=True)
class Model:
    name: str
    export: Export | None = None  # None for MiniLM, which is published as ONNX
    dims: dict[str, int] = field(default_factory=dict)
    published: bool = False
    classifier: bool = False
    budget_ms: float = float("inf")
    max_difference: float = float("inf")  # in any one value
    int8_of: str | None = None  # the model that this one is, compiled with --quantize w8a8

    @property
    def stored(self) -> str:
        """Its name in the cache."""
        return self.int8_of or self.name


MODELS = [
    Model("minilm-128", dims={"batch_size": 1, "sequence_length": 128}, published=True),
    Model("minilm-256", dims={"batch_size": 1, "sequence_length": 256}, published=True, budget_ms=15),
    Model(
        "minilm-128-w8a8",
        dims={"batch_size": 1, "sequence_length": 128},
        published=True,
        int8_of="minilm-128",
    ),
    Model("vit", Export("vit", False, 17), published=True, classifier=True),
    Model("whisper", Export("whisper", False, 17), published=True),
    Model("flan-t5-small", Export("flan_t5_small", False, 17), published=True),
    Model("flan-t5-base", Export("flan_t5_base", False, 17), published=True),
    Model("llama", Export("llama", False, 17), max_difference=0.02),
    *(
        Model(f"{subject.replace('_', '-')}-{exporter}", Export(subject, exporter == "dynamo", opset))
        for subject in ("clip_image", "clip_text", "qwen")
        for exporter, opset in (("torchscript", 17), ("dynamo", 20))
    ),
    *(Model(f"block-{opset}", Export("block", opset >= 20, opset)) for opset in (14, 17, 20, 23)),
]


def choose(names: list[str]) -> list[Model]:
    """A name also chooses its family, as `clip` does `clip-text-dynamo`. No names choose everything."""
    chosen = [] if names else MODELS
    for name in names:
        family = [model for model in MODELS if f"{model.name}-".startswith(f"{name.lower()}-")]
        if not family:
            sys.exit(f"error: no model is named {name}; choose from {', '.join(m.name for m in MODELS)}")
        chosen += [model for model in family if model not in chosen]
    return chosen


if __name__ == "__main__":
    for name, export in {model.stored: model.export for model in choose(sys.argv[1:])}.items():
        print(name, "export" if export else "fetch")
