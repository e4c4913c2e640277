"""Writes the cases beside this file: layers that Debian's ONNX node tests do not reach.

Each model has one input and several outputs. The expected values come from ONNX's reference evaluator
(onnx 1.20). Run it only to change a case.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

RANDOM = np.random.default_rng(1)


def floats(*shape: int, scale: float = 1) -> Any:
    return RANDOM.uniform(-scale, scale, shape).astype(np.float32)


def int8(*shape: int) -> Any:
    return RANDOM.integers(-128, 128, shape).astype(np.int8)


class Case:
    """A model whose input is "x". Each value that no node reads is an output."""

    def __init__(self, name: str, x: Any) -> None:
        self.name, self.x = name, x
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def operand(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, op: str, *operands: Any, **attrs: Any) -> str:
        output = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self.operand(v) for v in operands], [output], **attrs))
        return output

    def model(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, self.name, [described("x", self.x)], outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])

    def evaluate(self, model: onnx.ModelProto) -> list[Any]:
        return list(ReferenceEvaluator(model).run(None, {"x": self.x}))

    def write(self) -> None:
        read = {name for node in self.nodes for name in node.input}
        names = [node.output[0] for node in self.nodes if node.output[0] not in read]
        untyped = self.model([helper.make_empty_tensor_value_info(name) for name in names])
        results = self.evaluate(untyped)
        data = Path(__file__).parent / f"test_{self.name}" / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(list(map(described, names, results))), data.parent / "model.onnx")
        onnx.save_tensor(numpy_helper.from_array(self.x), data / "input_0.pb")
        for i, result in enumerate(results):
            onnx.save_tensor(numpy_helper.from_array(result), data / f"output_{i}.pb")


def described(name: str, value: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def lines() -> Case:
    case = Case("conv_lines", floats(2, 32, 11))
    narrow = case.add("Conv", "x", floats(5, 32, 3, scale=0.2), floats(5), pads=[1, 1])
    case.add("Conv", "x", floats(4, 32, 3, scale=0.2), strides=[2], pads=[3, 1], dilations=[2])
    case.add("Conv", narrow, floats(3, 5, 4, scale=0.2), strides=[2], pads=[2, 1])
    return case


def planes() -> Case:
    case = Case("conv_planes", floats(2, 3, 7, 9))
    case.add("Conv", "x", floats(5, 3, 2, 4, scale=0.3), floats(5), strides=[2, 4])
    case.add("Conv", "x", floats(2, 3, 1, 1), strides=[2, 3], pads=[1, 0, 0, 2])
    case.add("AveragePool", "x", kernel_shape=[2, 3], dilations=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1])
    return case


def windows() -> Case:
    case = Case("windows", floats(1, 4, 5, 6))
    volume = case.add("Reshape", "x", np.array([1, 4, 5, 3, 2]))
    case.add("Conv", volume, floats(6, 2, 2, 2, 1), floats(6), group=2, strides=[2, 1, 1], pads=[1, 0, 0] * 2)
    line = case.add("Reshape", "x", np.array([2, 4, 15]))
    case.add("ConvTranspose", line, floats(4, 3, 4), floats(3), strides=[3], dilations=[2], pads=[2, 1])
    case.add("ConvTranspose", "x", floats(4, 2, 3, 4), strides=[2, 3], auto_pad="SAME_LOWER")
    none = np.zeros(0, np.float32)
    case.add("Resize", line, none, np.array([1, 1, 1.7], "f4"), mode="linear")
    case.add("Resize", "x", none, np.array([1, 1.5, 0.6, 1], "f4"), nearest_mode="ceil")
    case.add("Resize", "x", none, np.array([0.6, 0.4], "f4"), axes=[3, 2], mode="cubic", antialias=1)
    symmetric = {"coordinate_transformation_mode": "half_pixel_symmetric"}
    case.add("Resize", "x", none, np.array([1, 1, 2.3, 0.8], "f4"), mode="linear", **symmetric)
    case.add("Resize", "x", "", "", np.array([8, 8]), axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    return case


def attention() -> Case:
    case = Case("attention", floats(2, 3, 16))
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    past = [floats(2, 2, 2, 4), floats(2, 2, 2, 6)]
    for keys in (3, 5):
        k, v = floats(2, keys, 8, scale=2), floats(2, keys, 12)
        case.add("Attention", "x", k, v, is_causal=1, **heads)
        case.add("Attention", "x", k, v, floats(3, keys + 2), *past, is_causal=1, scale=0.7, **heads)
    for interleaved in (0, 1):
        caches = [floats(5, 3), floats(5, 3), RANDOM.integers(0, 5, (2, 3))]
        case.add(
            "RotaryEmbedding", "x", *caches, num_heads=2, rotary_embedding_dim=6, interleaved=interleaved
        )
    return case


def norms() -> Case:
    case = Case("norms", floats(2, 3, 5, scale=400))
    case.add("RMSNormalization", "x", floats(5))
    case.add("RMSNormalization", "x", floats(3, 5), axis=1)
    case.add("LpNormalization", "x", axis=1)
    case.add("LpNormalization", case.add("Abs", "x"), p=1, axis=0)
    return case


def int8_pairs() -> Case:
    case = Case("int8_pairs", floats(4, 32))
    scale, zero = np.float32(1 / 128), np.int8(0)
    x = case.add("DequantizeLinear", case.add("QuantizeLinear", "x", scale, zero), scale, zero)
    case.add("MatMul", x, case.add("DequantizeLinear", int8(32, 8), np.float32(0.01), zero))
    weights = case.add("DequantizeLinear", int8(8, 32), np.abs(floats(8, scale=0.02)), axis=0)
    case.add("Gemm", x, weights, floats(8), transB=1)
    return case


def zero_points() -> Case:
    case = Case("zero_points", np.arange(-300, 300, 2.5, dtype=np.float32).reshape(6, 40))
    for point in (np.uint8(0), np.uint8(255), np.int8(-3)):
        case.add("QuantizeLinear", "x", np.float32(1), point)
    x = case.add("QuantizeLinear", "x", np.float32(2), np.uint8(101))
    case.add("MatMulInteger", x, int8(40, 3), np.uint8(101), int8(3))
    return case


if __name__ == "__main__":
    for make in (lines, planes, attention, norms, int8_pairs, zero_points, windows):
        make().write()
