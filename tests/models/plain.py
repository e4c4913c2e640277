"""Writes three networks as ONNX node by node, so that they need no PyTorch. Batch norms stay as nodes."""

import catalog
import numpy as np
import onnx
import recordings
import store
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

STATISTICS = "weight", "bias", "running_mean", "running_var"


class Network:
    """Runs each node as it is added, so that later layers know their input's shape and statistics."""

    def __init__(self, images: np.ndarray) -> None:
        self.values = {"images": images}
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def model(self, nodes: list[onnx.NodeProto], inputs: list[str], output: str) -> onnx.ModelProto:
        def typed(name: str, shape: tuple[int, ...] | None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        used = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "plain",
            [typed(name, self.values[name].shape) for name in inputs],
            [typed(output, None)],
            [weight for weight in self.weights if weight.name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def __call__(self, op: str, *operands: str | np.ndarray, **attributes: object) -> str:
        """An array is a constant, and a string is the name of a value."""
        name = f"{op}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(operands)]
        self.weights += [numpy_helper.from_array(x, n) for x, n in zip(operands, names) if n is not x]
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        inputs = {n: self.values[n] for n in names if n in self.values}
        alone = self.model(self.nodes[-1:], list(inputs), name).SerializeToString()
        (self.values[name],) = store.session(alone).run(None, inputs)
        return name

    def channels(self, x: str) -> int:
        return self.values[x].shape[1]

    def conv(self, x: str, weight: np.ndarray, *bias: np.ndarray, stride: int = 1) -> str:
        groups, pad = self.channels(x) // weight.shape[1], weight.shape[2] // 2
        return self("Conv", x, weight, *bias, strides=[stride] * 2, pads=[pad] * 4, group=groups)

    def slice(self, x: str, start: int, end: int) -> str:
        return self("Slice", x, np.array([start]), np.array([end]), np.array([1]))


class Trained(Network):
    """Takes its weights from one of timm's checkpoints."""

    def __init__(self, images: np.ndarray, source: str) -> None:
        super().__init__(images)
        self.tensors = load_file(hf_hub_download(f"timm/{source}", "model.safetensors"))

    def layer(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        x = self.conv(x, self.tensors[f"{conv}.weight"], stride=stride)
        return self("BatchNormalization", x, *(self.tensors[f"{norm}.{part}"] for part in STATISTICS))

    def classify(self, x: str, key: str) -> str:
        x = self("Flatten", self("GlobalAveragePool", x))
        return self("Gemm", x, self.tensors[f"{key}.weight"], self.tensors[f"{key}.bias"], transB=1)


def resnet18(net: Trained) -> str:
    x = net("Relu", net.layer("images", "conv1", "bn1", 2))
    x = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for key in (f"layer{level}.{block}" for level in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{key}.downsample.0.weight" in net.tensors
        y = net("Relu", net.layer(x, f"{key}.conv1", f"{key}.bn1", 1 + shrinks))
        y = net.layer(y, f"{key}.conv2", f"{key}.bn2")
        shortcut = net.layer(x, f"{key}.downsample.0", f"{key}.downsample.1", 2) if shrinks else x
        x = net("Relu", net("Add", y, shortcut))
    return net.classify(x, "fc")


def mobilenetv2(net: Trained) -> str:
    def clamped(x: str, conv: str, norm: str, stride: int = 1) -> str:
        return net("Clip", net.layer(x, conv, norm, stride), np.array(0, "f"), np.array(6, "f"))

    x = clamped(clamped("images", "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = net.layer(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for level, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for block in range(blocks):
            key = f"blocks.{level}.{block}"
            y = clamped(x, f"{key}.conv_pw", f"{key}.bn1")
            y = clamped(y, f"{key}.conv_dw", f"{key}.bn2", 1 if block else stride)
            y = net.layer(y, f"{key}.conv_pwl", f"{key}.bn3")
            x = net("Add", x, y) if block else y
    return net.classify(clamped(x, "conv_head", "bn2"), "classifier")


class Seeded(Network):
    """Each batch norm gets the statistics of its own input, as training would leave them."""

    def __init__(self, images: np.ndarray) -> None:
        super().__init__(images)
        self.random = np.random.default_rng(1)

    def filters(self, x: str, count: int, size: int, gain: float = 1) -> np.ndarray:
        shape = count, self.channels(x), size, size
        return self.random.normal(0, gain / size / shape[1] ** 0.5, shape).astype("f")

    def layer(self, x: str, count: int, size: int = 1, stride: int = 1) -> str:
        x = self.conv(x, self.filters(x, count, size), stride=stride)
        gain, bias = self.random.uniform(0.4, 1.2, count), self.random.normal(0.5, 0.5, count)
        mean, variance = self.values[x].mean((0, 2, 3)), self.values[x].var((0, 2, 3))
        x = self("BatchNormalization", x, gain.astype("f"), bias.astype("f"), mean, variance, epsilon=1e-3)
        return self("Mul", x, self("Sigmoid", x))

    def join(self, *parts: str) -> str:
        return self("Concat", *parts, axis=1)


def partial_block(net: Seeded, x: str, count: int, depth: int = 1, adds: bool = False) -> str:
    """Half the channels pass through pairs of 3x3 layers, and every step's result is kept."""
    x, half = net.layer(x, count), count // 2
    parts = [net.slice(x, 0, half), net.slice(x, half, count)]
    for _ in range(depth):
        y = net.layer(net.layer(parts[-1], half, 3), half, 3)
        parts.append(net("Add", parts[-1], y) if adds else y)
    return net.layer(net.join(*parts), count)


def detect(net: Seeded, x: str, stride: int) -> str:
    """For each cell of one level, a box's centre and size in pixels, then 80 scores."""

    def branch(width: int, bias: float) -> str:
        y = net.layer(net.layer(x, width, 3), width, 3)
        return net.conv(y, net.filters(y, width, 1, catalog.HEAD_GAIN), np.full(width, bias, "f"))

    cells = np.indices(net.values[x].shape[2:], "f")[::-1].reshape(2, -1) + 0.5
    bins = net("Softmax", net("Reshape", branch(64, 1), np.array([1, 4, 16, -1])), axis=2)
    weighted = net("Mul", bins, np.arange(16, dtype="f")[:, None])
    sides = net("ReduceSum", weighted, np.array([2]), keepdims=0)
    low, high = net("Sub", cells, net.slice(sides, 0, 2)), net("Add", cells, net.slice(sides, 2, 4))
    box = net.join(net("Div", net("Add", low, high), np.array(2, "f")), net("Sub", high, low))
    scores = net("Sigmoid", net("Reshape", branch(80, -8), np.array([1, 80, -1])))
    return net.join(net("Mul", box, np.array(stride, "f")), scores)


def yolov8n(net: Seeded) -> str:
    def doubled(x: str) -> str:
        rules = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return net("Resize", x, "", np.array([1, 1, 2, 2], "f"), **rules)

    levels = [net.layer("images", 16, 3, 2)]
    for count, depth in (32, 1), (64, 2), (128, 2), (256, 1):
        levels.append(partial_block(net, net.layer(levels[-1], count, 3, 2), count, depth, adds=True))
    pools = [net.layer(levels[4], 128)]
    for _ in range(3):
        pools.append(net("MaxPool", pools[-1], kernel_shape=[5, 5], pads=[2] * 4))
    coarse = net.layer(net.join(*pools), 256)
    middle = partial_block(net, net.join(doubled(coarse), levels[3]), 128)
    fine = partial_block(net, net.join(doubled(middle), levels[2]), 64)
    middle = partial_block(net, net.join(net.layer(fine, 64, 3, 2), middle), 128)
    coarse = partial_block(net, net.join(net.layer(middle, 128, 3, 2), coarse), 256)
    return net("Concat", detect(net, fine, 8), detect(net, middle, 16), detect(net, coarse, 32), axis=2)


def make(model: catalog.Model) -> None:
    images = recordings.photograph(model)
    net: Network
    if model.published:
        net = Trained(images, model.source)
        result = {"resnet18.a1_in1k": resnet18, "mobilenetv2_100.ra_in1k": mobilenetv2}[model.source](net)
    else:
        net = Seeded(images)
        result = yolov8n(net)
    onnx.save(net.model(net.nodes, ["images"], result), store.model_file(model.name))
    store.record(model.name, {"images": images})
