"""Seeded quantised layers against ONNX Runtime. Many share one model, each with its own input and output.

Usage: layers.py REGCC [FIRST_SEED MODELS]
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import store
from check import Failure, Tool, require
from onnx import helper, numpy_helper

MODELS, LAYERS_IN_A_MODEL = 20, 50
MIN_INT8_SHARE = 0.9  # or the test would say little of the NPU
FLOAT_TOLERANCE = 1e-5  # of an output's largest magnitude. Its products are exact, so fp16 would fail
MICROSOFT = "com.microsoft"

Operand: TypeAlias = str | np.ndarray
Scaled = tuple[Operand, np.ndarray, np.ndarray]  # integers, scale and zero point


class Batch:
    """One model. Its activations have one type, as ONNX Runtime needs different options for the two."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.type = np.dtype((np.uint8, np.int8)[seed % 2])
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: store.Tensors = {}
        self.outputs: list[str] = []
        self.steps: dict[str, float] = {}  # of the float outputs that could have been quantised

    def __call__(self, op: str, *operands: Operand, **attributes: object) -> str:
        """An array is a constant, and a string is the name of a value."""
        name = f"{op}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(operands)]
        self.weights += [numpy_helper.from_array(x, n) for x, n in zip(operands, names) if n is not x]
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        return name

    def number(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high, endpoint=True))

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.random.random() < share)

    def integers(self, dtype: np.dtype, *shape: int) -> np.ndarray:
        return np.asarray(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True))

    def zero_point(self, dtype: np.dtype, *shape: int) -> np.ndarray:
        """The ends of the range come often, as they do behind a ReLU."""
        if self.chance(0.3):
            return np.full(shape, self.random.choice([np.iinfo(dtype).min, 0, np.iinfo(dtype).max]), dtype)
        return self.integers(dtype, *shape)

    def scale(self, *shape: int) -> np.ndarray:
        return np.asarray(10 ** (self.random.uniform(-3, -1) + self.random.uniform(-0.7, 0.7, shape)), "f")

    def input(self, values: np.ndarray) -> str:
        self.inputs[f"x{len(self.inputs)}"] = values
        return f"x{len(self.inputs) - 1}"

    def activations(self, *shape: int) -> Scaled:
        return self.input(self.integers(self.type, *shape)), self.scale(), self.zero_point(self.type)

    def floats(self, *shape: int) -> str:
        return self.input(self.random.normal(self.random.uniform(-3, 3), 1, shape).astype("f"))

    def filters(self, shape: tuple[int, ...], axis: int, dtype: np.dtype | None = None) -> Scaled:
        dtype = dtype or (self.type if self.chance() else np.dtype(np.int8))
        each = (shape[axis],) if self.chance() else ()
        zero = self.zero_point(dtype, *each) if self.chance() else np.full(each, 128 * (dtype == "u1"), dtype)
        return self.integers(dtype, *shape), self.scale(*each), zero

    def model(self) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "layers", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def describe(self, name: str) -> str:
        """The nodes that compute a value, for a report."""
        shapes = {w.name: list(w.dims) for w in self.weights} | {n: x.shape for n, x in self.inputs.items()}
        for node in self.nodes:
            if name in node.output:
                earlier = "".join(map(self.describe, node.input))
                return f"{earlier}\n  {helper.printable_node(node)} {[shapes.get(n) for n in node.input]}"
        return ""


def window(b: Batch, rank: int) -> tuple[tuple[int, ...], tuple[int, ...], dict[str, object]]:
    """A convolution's input shape, weight shape and attributes."""
    kind = b.random.choice(["direct", "direct", "depthwise", "grouped"])
    groups = {"direct": 1, "depthwise": b.number(2, 96), "grouped": b.number(2, 4)}[kind]
    channels, filters = (1, 1) if kind == "depthwise" else (b.number(1, 72 // groups) for _ in range(2))
    size = (
        [b.number(1, 5) for _ in range(rank)]
        if b.chance(0.3)
        else [int(b.random.choice([1, 3, 3, 5]))] * rank
    )
    dilations = [b.number(2, 3) if b.chance(0.15) else 1] * rank
    strides = [b.number(1, 3) for _ in size] if b.chance(0.15) else [1 + b.chance(0.25)] * rank
    reaches = [(s - 1) * d for s, d in zip(size, dilations)]
    pads = [b.number(0, r) for r in reaches * 2] if b.chance() else [r // 2 for r in reaches * 2]
    sides = [r + b.number(1, 18) for r in reaches]
    attributes = {"group": groups, "dilations": dilations, "strides": strides, "pads": pads}
    return (1 + b.chance(0.1), channels * groups, *sides), (filters * groups, channels, *size), attributes


def offsets(b: Batch, x: Scaled, w: Scaled, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A bias that centres the sums, and a scale and a zero point with which they fill the result's range."""
    assert isinstance(x[0], str) and isinstance(w[0], np.ndarray)
    terms = w[0].size // count
    left, right = b.inputs[x[0]] - x[2].astype("d"), w[0].mean() - np.broadcast_to(w[2], count)
    spread = terms**0.5 * 74 * np.sqrt((left**2).mean() + (right**2).mean())
    bias = np.rint(b.random.normal(-terms * left.mean() * right, spread)).astype(np.int32)
    return bias, np.asarray(x[1] * w[1].mean() * spread / b.random.uniform(15, 60), "f"), b.zero_point(b.type)


def qdq_layer(b: Batch, gives_floats: bool = False) -> str:
    is_conv, transposes = b.chance(0.75), b.chance()
    if is_conv:
        x_shape, w_shape, attributes = window(b, 1 if b.chance(0.05) else 2)
    else:
        terms, columns = b.number(1, 1200 if b.chance(0.2) else 200), b.number(1, 150)
        x_shape, w_shape = (b.number(1, 70), terms), (columns, terms) if transposes else (terms, columns)
    axis = 0 if is_conv or transposes else 1
    x, w = b.activations(*x_shape), b.filters(w_shape, axis)
    bias, scale, zero = offsets(b, x, w, w_shape[axis])
    operands = [b("DequantizeLinear", *x), b("DequantizeLinear", *w, axis=axis)]
    if b.chance(0.8):
        operands.append(b("DequantizeLinear", bias, np.asarray(x[1] * w[1]), axis=0))
    if is_conv:
        y = b("Conv", *operands, **attributes)
    else:
        y = (
            b("Gemm", *operands, transB=int(transposes))
            if transposes or operands[2:]
            else b("MatMul", *operands)
        )
    if b.chance(0.3):
        bounds = (np.asarray(scale * b.random.uniform(*ends), "f") for ends in ((-60, 0), (1, 90)))
        y = b("Relu", y) if b.chance() else b("Clip", y, *bounds)
    if gives_floats:
        b.steps[y] = float(scale)
        return y
    return b("QuantizeLinear", y, scale, zero)


def operator_products(b: Batch) -> list[str]:
    results = []
    for rank in 1, 2, 3:
        x_shape, w_shape, attributes = window(b, rank)
        x, w = b.activations(*x_shape), b.filters(w_shape, 0)
        bias, *result = offsets(b, x, w, w_shape[0])
        results.append(b("QLinearConv", *x, *w, *result, bias, **attributes))
    x, w = b.activations(1, 9, 9, 24), b.filters((20, 24, 3, 3), 0)
    bias, *result = offsets(b, x, w, 20)
    results.append(b("QLinearConv", *x, *w, *result, bias, channels_last=1, domain=MICROSOFT))
    x, w = b.activations(2, 9, 70), b.filters((70, 40), 1)
    results.append(b("QLinearMatMul", *x, *w, *offsets(b, x, w, 40)[1:]))
    x, w = b.activations(70, 9), b.filters((40, 70), 0)
    results.append(b("QGemm", *x, *w, *offsets(b, x, w, 40), transA=1, transB=1, alpha=0.5, domain=MICROSOFT))
    return results


def operators(b: Batch) -> list[str]:
    """What quantize_static writes between products, in the QOperator form."""

    def near(scale: float, *shape: int) -> Scaled:
        values, _, zero = b.activations(*shape)
        return values, np.asarray(scale * b.random.uniform(0.5, 2), "f"), zero

    def apply(op: str, *operands: Operand, scale: float = 0.05, **attributes: object) -> str:
        return b(op, *operands, np.asarray(scale, "f"), b.zero_point(b.type), domain=MICROSOFT, **attributes)

    shape = 1, 24, 10, 12
    x, y, gate = near(0.04, *shape), near(0.04, *shape), near(0.004, 1, 24, 1, 1)
    fractions = np.asarray(1 / 256, "f"), np.asarray(np.iinfo(b.type).min, b.type)
    pool: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    return [
        apply("QLinearAdd", *x, *y, scale=0.1),
        apply("QLinearAdd", *x, *gate),
        apply("QLinearMul", *x, *y, scale=0.3),
        apply("QLinearMul", *gate, *y),
        apply("QLinearLeakyRelu", *x, alpha=0.1),
        apply("QLinearWhere", b.input(b.random.random(shape) < 0.5), *x, *y),
        *(apply("QLinearGlobalAveragePool", *x, channels_last=last) for last in (0, 1)),
        *(apply("QLinearAveragePool", *x, count_include_pad=counts, **pool) for counts in (0, 1)),
        b("QLinearSigmoid", *x, *fractions, domain=MICROSOFT),
        *(b("QLinearSoftmax", *x, *fractions, axis=2, opset=n, domain=MICROSOFT) for n in (11, 13)),
        b("QLinearConcat", *x[1:], *x, *y, axis=1, domain=MICROSOFT),
        b("QuantizeLinear", b("DequantizeLinear", *x, domain=MICROSOFT), *y[1:], domain=MICROSOFT),
        b("MaxPool", x[0], **pool),
        b("Resize", x[0], "", np.array([1, 1, 2, 2], "f")),
        b("Pad", x[0], np.array([0, 0, 1, 2, 0, 0, 3, 0]), x[2]),
        b("Transpose", b("Concat", x[0], y[0], axis=1)),
    ]


def dynamic_products(b: Batch) -> list[str]:
    """What quantize_dynamic writes, and what ONNX Runtime's optimiser makes of that."""

    def measured(*shape: int) -> list[str]:
        name = b("DynamicQuantizeLinear", b.floats(*shape))
        b.nodes[-1].output.extend([f"{name}_scale", f"{name}_zero"])
        return list(b.nodes[-1].output)

    results = []
    for rank in 1, 2, 2, 3:
        x_shape, w_shape, attributes = window(b, rank)
        values, _, zero = measured(*x_shape)
        weights, weight_zero = b.integers(b.type, *w_shape), b.zero_point(b.type)
        results.append(b("ConvInteger", values, weights, zero, weight_zero, **attributes))
    for shape in (2, 9, 130), (130,):
        (values, scale, zero), w = measured(*shape), b.filters((130, 40), 1, b.type)
        results.append(b("MatMulInteger", values, w[0], zero, w[2]))
    bias = b.random.normal(size=40).astype("f")
    values, scale, zero = measured(9, 130)
    return results + [
        b("MatMulIntegerToFloat", values, w[0], scale, w[1], zero, w[2], bias, domain=MICROSOFT),
        b("DynamicQuantizeMatMul", b.floats(9, 130), *w, bias, domain=MICROSOFT),
    ]


def tolerance(expected: np.ndarray) -> float:
    """Bytes may be a step apart, and sums are exact."""
    return FLOAT_TOLERANCE * abs(expected).max() if expected.dtype == "f" else expected.itemsize == 1


class Tally:
    def __init__(self, regcc: Tool) -> None:
        self.regcc = regcc
        self.layers = self.elements = self.unequal = self.macs = self.int8_macs = self.failed = 0

    def run(self, seed: int, add_layers: Callable[[Batch], list[str]]) -> None:
        b, regcc = Batch(seed), self.regcc
        b.outputs = add_layers(b)
        (regcc.work / "layers.onnx").write_bytes(b.model())
        expected = store.run(b.model(), b.inputs)
        regcc("compile", "layers.onnx", "--target", ("any", "rknpu")[seed // 2 % 2], "-o", "model.rcb")
        actual = regcc.simulate(b.inputs, b.outputs)
        (entry,) = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
        require({"no derived task": entry["derived_tasks"] == 0})
        self.macs += entry["macs"]
        self.int8_macs += entry["int8_macs"]
        for name, want in expected.items():
            got = actual[name]
            require({f"the type and shape of {name}": (got.dtype, got.shape) == (want.dtype, want.shape)})
            apart = abs(got.astype("d") - want)
            self.layers += 1
            self.elements += want.size
            self.unequal += np.count_nonzero(apart)
            if not apart.max() <= b.steps.get(name, tolerance(want)):
                print(f"FAILED seed {seed}: {apart.max()} apart in{b.describe(name)}", flush=True)
                self.failed += 1


def main(program: Path, first_seed: int = 0, models: int = MODELS) -> int:
    families: list[tuple[str, Callable[[Batch], list[str]], int]] = [
        ("QDQ", lambda b: [qdq_layer(b) for _ in range(LAYERS_IN_A_MODEL)], models),
        ("last QDQ", lambda b: [qdq_layer(b, gives_floats=True) for _ in range(10)], max(2, models // 5)),
        ("QOperator", lambda b: operator_products(b) + operators(b), max(2, models // 5)),
        ("dynamic", dynamic_products, max(2, models // 5)),
    ]
    failed = 0
    for family, add_layers, count in families:
        with tempfile.TemporaryDirectory() as work:
            tally = Tally(Tool(program, Path(work).resolve()))
            for seed in range(first_seed, first_seed + count):
                try:
                    tally.run(seed, add_layers)
                except Failure as failure:
                    print(f"FAILED {family} seed {seed}: {failure}", flush=True)
                    failed += 1
        share = tally.int8_macs / max(tally.macs, 1)
        print(
            f"{tally.layers} {family} layers: {tally.failed} failed, {tally.unequal} of {tally.elements} "
            f"elements differ, {share:.1%} of the MACs in int8 on the NPU",
            flush=True,
        )
        # Of the others, a convolution that gives floats runs in fp16, and a grouped one's sums on the host.
        lacks_int8 = share < MIN_INT8_SHARE and family in ("QDQ", "QOperator")
        if lacks_int8:
            print(f"FAILED {family}: expected {MIN_INT8_SHARE:.0%} of the MACs in int8")
        failed += tally.failed + lacks_int8
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:])))
