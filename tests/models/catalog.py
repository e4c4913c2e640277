"""The models under test. As a program, prints each chosen model and how it is made."""

import sys
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Export:
    subject: str  # a key of exports.SUBJECTS
    dynamo: bool  # False takes the older TorchScript exporter
    opset: int


@dataclass(frozen=True)
class Picture:
    photograph: str  # its name in skimage.data
    height: int
    width: int
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)
    rows: tuple[int, int | None] = (0, None)  # the part of the photograph that is used


@dataclass(frozen=True)
class Static:
    """What ONNX Runtime's quantize_static is asked for, in its own words."""

    of: "Model"
    form: str
    activations: str
    only_convolutions: bool = False


@dataclass(frozen=True)
class Model:
    name: str
    export: Export | None = None  # None for those that need no PyTorch
    maker: str = "minilm"  # then the module whose make() writes the model
    source: str = ""  # its publisher's name for a network with convolutions
    picture: Picture | None = None
    parts: tuple[int, ...] = ()  # where to cut the first output's axis 1 into parts that are judged apart
    min_cosine: float = 0.999
    has_rows: bool = True  # False where a row along the last axis may be all zeros
    reads_text: bool = False  # the top class of each row must spell the same text
    detects: bool = False  # its output lists detections, and then rows of zeros
    dims: dict[str, int] = field(default_factory=dict)
    published: bool = False
    classifier: bool = False
    budget_ms: float = float("inf")
    max_difference: float = float("inf")  # in any one value
    int8_of: str | None = None  # the model that this one is, compiled with --quantize w8a8
    static: Static | None = None
    dynamic: bool = False  # its publisher's file from quantize_dynamic
    is_fused: bool = False  # by ONNX Runtime's transformer optimiser, from the plain.onnx beside it

    @property
    def stored(self) -> str:
        """Its name in the cache."""
        return self.int8_of or self.name

    @property
    def is_convolutional(self) -> bool:
        return bool(self.source)

    @property
    def is_quantized(self) -> bool:
        """Whether its file is."""
        return self.dynamic or self.static is not None

    @property
    def packages(self) -> str:
        """Which requirements-*.txt it is made with."""
        if self.static:
            return self.static.of.packages
        return "export" if self.export or self.maker == "ocr" else "fetch"

    def image_option(self, name: str) -> str:
        """The value of --image that makes the input from a camera's frame."""
        assert self.picture
        mean, std = (",".join(map(str, values)) for values in (self.picture.mean, self.picture.std))
        return f"{name}:mean={mean}:std={std}"


def imagenet(photograph: str, height: int, width: int) -> Picture:
    return Picture(photograph, height, width, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def paddle_sizes(*sizes: int) -> dict[str, int]:
    return {f"p2o.DynamicDimension.{index}": size for index, size in enumerate(sizes)}


CAT = imagenet("chelsea", 224, 224)
SCENE = Picture("astronaut", 640, 640)
HALF = (0.5, 0.5, 0.5)
HEAD_GAIN = 2.0  # the spread of a seeded detector's logits: a few scores are high and most are tiny
LEAST_SCORE = 0.25  # of a detection, by ultralytics' default
BOXES_AND_SCORES = (4, 84)  # a segmenter's mask weights follow
TIMM = {
    "resnet18": "resnet18.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "resnet50": "resnet50.a1_in1k",
}
FAMILIES = "efficientnet_b0", "mobilenetv3_large_100", "resnext26ts", "convnext_atto", "densenet121"

MODELS = [
    Model("minilm-128", dims={"batch_size": 1, "sequence_length": 128}, published=True),
    Model("minilm-256", dims={"batch_size": 1, "sequence_length": 256}, published=True, budget_ms=15),
    Model(
        "minilm-128-w8a8",
        dims={"batch_size": 1, "sequence_length": 128},
        published=True,
        int8_of="minilm-128",
    ),
    Model(
        "minilm-fused",
        dims={"batch_size": 1, "sequence_length": 128},
        published=True,
        is_fused=True,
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
    *(
        Model(
            name,
            Export("timm_classifier", False, 17),
            source=source,
            picture=CAT,
            published=True,
            classifier=True,
        )
        for name, source in TIMM.items()
    ),
    *(
        Model(name, Export("yolo", False, 17), source=name, picture=SCENE, parts=BOXES_AND_SCORES)
        for name in ("yolov8n", "yolo11n", "yolo11n-seg")
    ),
    Model(
        "yolov8n-nms",
        Export("yolo_with_nms", False, 17),
        source="yolov8n",
        picture=SCENE,
        detects=True,
        budget_ms=30,
    ),
    *(
        Model(
            f"family-{source.split('_')[0]}", Export("timm_classifier", False, 17), source=source, picture=CAT
        )
        for source in FAMILIES
    ),
    *(
        Model(f"plain-{name}", maker="plain", source=TIMM[name], picture=CAT, published=True, classifier=True)
        for name in ("resnet18", "mobilenetv2")
    ),
    Model("plain-yolov8n", maker="plain", source="yolov8n", picture=SCENE, parts=BOXES_AND_SCORES),
    Model(
        "ocr-det",
        maker="ocr",
        dims=paddle_sizes(1, 320, 640),
        has_rows=False,
        budget_ms=40,
        source="ch_PP-OCRv4_det_infer",
        picture=Picture("page", 320, 640, HALF, HALF),
        published=True,
    ),
    Model(
        "ocr-rec",
        maker="ocr",
        dims=paddle_sizes(1, 640) | {"x_2": 48},
        budget_ms=40,
        source="ch_PP-OCRv4_rec_infer",
        picture=Picture("page", 48, 640, HALF, HALF, rows=(8, 38)),
        published=True,
        reads_text=True,
    ),
    Model(
        "detr",
        Export("detr", False, 17),
        source="facebook/detr-resnet-50",
        picture=imagenet("coffee", 480, 640),
        published=True,
    ),
    Model("dinov2", Export("dinov2", False, 17), source="facebook/dinov2-small", picture=CAT, published=True),
    Model(
        "wav2vec2",
        Export("wav2vec2", False, 17),
        source="facebook/wav2vec2-base-960h",
        published=True,
        min_cosine=0.998,
        reads_text=True,
    ),
]


def quantized(name: str, kind: str) -> Model:
    (model,) = (model for model in MODELS if model.name == name)
    static = Static(model, *STATIC_KINDS[kind])
    return replace(
        model,
        name=f"quantized-{name}-{kind}",
        export=None,
        maker="quantized",
        static=static,
        classifier=False,
    )


STATIC_KINDS = {
    "qdq-u8": ("QDQ", "QUInt8", False),
    "qdq-i8": ("QDQ", "QInt8", False),
    "qop-u8": ("QOperator", "QUInt8", False),
    "qop-i8": ("QOperator", "QInt8", False),
    "convs": ("QDQ", "QUInt8", True),
}
MODELS += [
    Model("quantized-minilm", dims={"batch_size": 1, "sequence_length": 128}, published=True, dynamic=True),
    *(quantized(name, kind) for name in ("resnet18", "mobilenetv2") for kind in STATIC_KINDS),
    *(quantized("plain-resnet18", kind) for kind in ("qdq-i8", "qop-u8")),
    *(quantized("plain-mobilenetv2", kind) for kind in ("qdq-u8", "qop-i8", "convs")),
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
    for name, packages in {model.stored: model.packages for model in choose(sys.argv[1:])}.items():
        print(name, packages)
