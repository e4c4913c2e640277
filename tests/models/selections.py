"""Ops that choose, sample and scatter against ONNX Runtime, in the forms that the node tests lack.

Usage: selections.py REGCC
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import store
from check import Failure, Tool, require
from onnx import helper, numpy_helper

IN_FP32, IN_FP16 = 1e-5, 4e-3  # of an output's largest magnitude
RANDOM = np.random.default_rng(1)


class Case:
    """A model in the making."""

    def __init__(self, regcc: Tool) -> None:
        self.regcc = regcc
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def __call__(self, op: str, *operands: object, results: int = 1, **attributes: object) -> str:
        """A string is the name of a value, and all else a constant. A second result has `2` after the name."""
        name = f"{op}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(operands)]
        self.weights += [
            numpy_helper.from_array(np.asarray(x), n) for x, n in zip(operands, names) if n is not x
        ]
        self.nodes.append(helper.make_node(op, names, [name, f"{name}2"][:results], **attributes))
        return name

    def input(self, name: str, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def compile(self, outputs: list[str], *flags: str) -> str:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "case", self.inputs, results, self.weights)
        self.model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9
        ).SerializeToString()
        (self.regcc.work / "case.onnx").write_bytes(self.model)
        return self.regcc("compile", "case.onnx", *flags, "-o", "model.rcb")

    def expect(self, tolerance: float, **inputs: np.ndarray) -> None:
        expected = store.run(self.model, inputs)
        for name, got in self.regcc.simulate(inputs, list(expected)).items():
            want = expected[name]
            require(
                {
                    f"{name} as {want.dtype}{want.shape}, not {got.shape}": (got.dtype, got.shape)
                    == (want.dtype, want.shape)
                }
            )
            apart = abs(got - want).max(initial=0)
            margin = tolerance * abs(want).max(initial=0) if want.dtype == "f" else 0
            require({f"{name} within {margin:.3g}, not {apart:.3g}": apart <= margin})


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, "f")


def boxes_by_class(c: Case) -> None:
    """The rows of the result are as many as the data makes them, and may be none."""
    boxes, scores = c.input("boxes", 2, 300, 4), c.input("scores", 2, 3, 300)
    kept = c("NonMaxSuppression", boxes, scores, [40], np.float32([0.3]), np.float32([1]))
    outputs = [kept, c("GatherND", scores, kept)]
    require(
        {
            "the bound in the summary": f"{kept}.count depends on the data, and is at most 240"
            in c.compile(outputs)
        }
    )
    inputs = {"boxes": normal(2, 300, 4), "scores": normal(2, 3, 300)}
    for shift in 5, 0, -9:
        c.expect(0, boxes=inputs["boxes"], scores=inputs["scores"] + shift)
    count = len(store.run(c.model, inputs)[kept])
    c.compile(outputs, "-D", f"{kept}.count={count}")
    c.expect(0, **inputs)
    c.regcc("check", "case.onnx", "-i", "boxes=boxes.npy", "-i", "scores=scores.npy")
    c.regcc("eval", "case.onnx", "-i", "boxes=boxes.npy", "-i", "scores=scores.npy", "-o", f"{kept}=eval.npy")
    require(
        {
            "the same rows from eval": np.array_equal(
                *(np.load(c.regcc.work / f"{name}.npy") for name in ("eval", kept))
            )
        }
    )
    c.compile(outputs, "-D", f"{kept}.count={count - 1}")
    run = c.regcc.attempt(
        "run", "model.rcb", "--device", "sim", "-i", "boxes=boxes.npy", "-i", "scores=scores.npy"
    )
    require(
        {
            "an error for one box too many": run.returncode == 1
            and f"'{kept}.count' counted {count}" in run.stderr
        }
    )


def masked_assignment(c: Case) -> None:
    """As in x[x > 1] *= 2, with sums and the best few of what was picked."""
    x = c.input("x", 5, 40)
    mask = c("Greater", x, np.float32(1))
    at = c("Transpose", c("NonZero", mask))
    picked = c("GatherND", x, at)
    few = c("TopK", picked, c("Min", c("Shape", picked), [4]), results=2, largest=0)
    rows = c("Compress", x, c("Gather", mask, 0, axis=0), axis=1)
    c.compile([c("ScatterND", x, at, c("Add", picked, picked)), c("ReduceSum", picked), few, f"{few}2", rows])
    for shift in 9, 0, -1.3, -9:
        c.expect(IN_FP32, x=normal(5, 40) + shift)


def needs_a_first_row(c: Case) -> None:
    first = c("Gather", c("NonZero", c.input("x", 9)), 0, axis=1)
    try:
        c.compile([first])
    except Failure as failure:
        require({"an error that names the node": "may be 0" in str(failure) and first in str(failure)})
        return
    raise Failure("expected a refusal")


def deformable_head(c: Case) -> None:
    """As in RT-DETR: the best pixels become queries, and each samples the map around its own place."""
    heads, width, side, queries, points = 4, 16, 20, 30, 4
    x = c.input("x", 1, side * side, heads * width)
    best = c("TopK", c.input("scores", 1, side * side), [queries], results=2) + "2"
    rows = c("GatherElements", x, c("Tile", c("Unsqueeze", best, [2]), [1, 1, heads * width]), axis=1)
    grid = c("Tanh", c("MatMul", rows, normal(heads * width, heads * points * 2) / 8))
    grid = c(
        "Transpose",
        c("Reshape", c("Mul", grid, np.float32(1.1)), [queries, heads, points, 2]),
        perm=[1, 0, 2, 3],
    )
    values = c(
        "Reshape",
        c("Transpose", c("MatMul", x, normal(heads * width, heads * width) / 8), perm=[0, 2, 1]),
        [heads, width, side, side],
    )
    sampled = c("Einsum", c("GridSample", values, grid), normal(queries, points), equation="hcqp,qp->qhc")
    c.compile([best, sampled])
    # The grid is a product in fp16, and neighbouring pixels of noise are unrelated.
    c.expect(side / 4 * IN_FP16, x=normal(1, side * side, heads * width), scores=normal(1, side * side))


def far_grids(c: Case) -> None:
    image, grid = c.input("image", 2, 3, 7, 9), c.input("grid", 2, 6, 8, 2)
    c.compile(
        [
            c("GridSample", image, grid, mode=mode, padding_mode=border, align_corners=corners)
            for mode in ("nearest", "linear", "cubic")
            for border in ("zeros", "border", "reflection")
            for corners in (0, 1)
        ]
    )
    c.expect(IN_FP32, image=normal(2, 3, 7, 9), grid=2 * normal(2, 6, 8, 2))


def any_length(c: Case) -> None:
    x = c.input("x", 2, "T", 32)
    scores = c("Einsum", x, x, equation="bic,bjc->bij")
    best = c("TopK", x, [3], results=2, axis=1)
    put = c("ScatterElements", x, f"{best}2", best, axis=1, reduction="add")
    outputs = [
        c("Einsum", scores, x, normal(32, 8), equation="bij,bjc,cd->bid"),
        f"{best}2",
        put,
        c("TopK", x, [2], results=2),
    ]
    require({"a T that varies": "T may be 3 to 20" in c.compile(outputs, "-D", "T=20,19")})
    for length in 3, 11, 20:
        c.expect(IN_FP16, x=normal(2, length, 32))


def quiet_beside_loud(c: Case) -> None:
    """A tone 80 dB below another must show, and the louder is past the range of fp16."""
    time = np.arange(2000)
    sound = 1e5 * np.sin(0.3 * time) + 10 * np.sin(1.1 * time)
    c.compile([c("STFT", c.input("sound", 1, 2000, 1), 160, np.hanning(256).astype("f"))])
    c.expect(IN_FP32, sound=sound.astype("f").reshape(1, -1, 1))


CASES: list[Callable[[Case], None]] = [
    boxes_by_class,
    masked_assignment,
    needs_a_first_row,
    deformable_head,
    far_grids,
    any_length,
    quiet_beside_loud,
]


def main(program: Path) -> int:
    failed = 0
    for case in CASES:
        with tempfile.TemporaryDirectory() as work:
            try:
                case(Case(Tool(program, Path(work).resolve())))
            except Failure as failure:
                print(f"FAILED {case.__name__}: {failure}", flush=True)
                failed += 1
    print(f"{len(CASES) - failed} selections passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
