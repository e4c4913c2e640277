"""Seeded RNN, GRU and LSTM layers against ONNX Runtime.

Usage: recurrent.py REGCC [FIRST_SEED LAYERS]
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import store
from check import Failure, Tool, require
from layers import Batch

LAYERS, LONG_STEPS = 45, 400
TOLERANCE = 2**-8  # of max(1, |expected|), as in the node tests
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# With their counts of parameters. Any other function would let a gate amplify the state without end.
GATE_CURVES = {"Sigmoid": 0, "HardSigmoid": 2}
CURVES = {"Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1, "Affine": 2}
CURVES |= {"ScaledTanh": 2} | GATE_CURVES


def activations(b: Batch, kind: str, ways: int) -> dict[str, Any]:
    choices = {"RNN": [CURVES], "GRU": [GATE_CURVES, CURVES], "LSTM": [GATE_CURVES, CURVES, CURVES]}[kind]
    names = [str(b.random.choice(list(curves))) for curves in choices * ways]
    attributes: dict[str, Any] = {"activations": names}
    for index, key in enumerate(("activation_alpha", "activation_beta")):
        values = [b.random.uniform(0.2, 0.7) for name in names if CURVES[name] > index]
        attributes |= {key: values} if values else {}
    return attributes


def add_layer(b: Batch, kind: str, steps: int, hidden: int, is_plain: bool) -> None:
    def weights(*shape: int) -> np.ndarray:
        return b.random.uniform(-1, 1, shape).astype("f") / np.float32(shape[-1] ** 0.5)

    def maybe(operand: Any) -> Any:
        return operand() if b.chance() else ""

    direction = str(b.random.choice(["forward", "reverse", "bidirectional"]))
    ways, batch, width, rows = (
        1 + (direction == "bidirectional"),
        b.number(1, 4),
        b.number(1, 70),
        GATES[kind] * hidden,
    )
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden}
    if not is_plain:
        # ONNX Runtime's RNN gives each direction the parameters at its own index, whatever the others take.
        attributes |= activations(b, kind, ways) if b.chance() and (kind, ways) != ("RNN", 2) else {}
        attributes |= {"clip": 0.6} if b.chance(0.3) else {}
        attributes |= {"input_forget": 1} if kind == "LSTM" and b.chance(0.3) else {}
    attributes |= {"linear_before_reset": b.number(0, 1)} if kind == "GRU" else {}
    operands = [
        b.input(b.random.normal(size=(steps, batch, width)).astype("f")),
        weights(ways, rows, width),
        weights(ways, rows, hidden),
        maybe(lambda: 5 * weights(ways, 2 * rows)),
        maybe(lambda: b.input(b.random.integers(0, steps, batch, np.int32, endpoint=True))),
        maybe(lambda: b.input(weights(ways, batch, hidden))),
    ]
    if kind == "LSTM":
        operands += [
            maybe(lambda: b.input(weights(ways, batch, hidden))),
            maybe(lambda: weights(ways, 3 * hidden)),
        ]
    name = b(kind, *operands, **attributes)
    b.nodes[-1].output.extend([f"{name}_h", f"{name}_c"][: 1 + (kind == "LSTM")])
    b.outputs = list(b.nodes[-1].output)


def compare(regcc: Tool, model: bytes, inputs: store.Tensors, subject: str) -> float:
    expected = store.run(model, inputs)
    actual = regcc.simulate(inputs, list(expected))
    require({"the same shapes": all(actual[name].shape == y.shape for name, y in expected.items())})
    error = np.max([(abs(actual[name] - y) / np.maximum(1, abs(y))).max() for name, y in expected.items()])
    require({f"an error within {TOLERANCE}, not {error}, in {subject}": error <= TOLERANCE})
    return float(error)


def check_layer(regcc: Tool, b: Batch) -> float:
    (regcc.work / "layer.onnx").write_bytes(b.model())
    regcc("compile", "layer.onnx", "-o", "model.rcb")
    return compare(regcc, b.model(), b.inputs, b.describe(b.outputs[0]))


def check_shorter_inputs(regcc: Tool, b: Batch) -> None:
    """With the time and batch axes free."""
    model, (steps, batch, _) = onnx.load_from_string(b.model()), b.inputs["x0"].shape
    for given in model.graph.input:
        axes = given.type.tensor_type.shape.dim
        axes[min(1, len(axes) - 1)].dim_param = "B"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "T"
    onnx.save(model, regcc.work / "layer.onnx")
    regcc("compile", "layer.onnx", "-D", f"T=1..{steps}", "-D", f"B=1..{batch}", "-o", "model.rcb")
    for length in range(1, steps + 1):
        rows = b.number(1, batch)
        inputs = {
            n: np.minimum(x[:rows], length) if x.ndim == 1 else x[:, :rows] for n, x in b.inputs.items()
        }
        inputs["x0"] = inputs["x0"][:length]
        compare(regcc, model.SerializeToString(), inputs, f"{length} steps of{b.describe(b.outputs[0])}")


def add_scan(b: Batch, backward: int) -> None:
    """Steps past the length would add to the state even if their inputs were zeros."""
    body = onnx.parser.parse_graph("""b (float[] s, float[] row) => (float[] next, float[] shown) {
        e = Exp(row)  next = Add(s, e)  shown = Sqrt(next) }""")
    x = b.input(b.random.normal(size=(7, 3, 8)).astype("f"))
    ways = {"scan_input_directions": [backward], "scan_output_directions": [backward]}
    first = b("ReduceMax", b("Abs", x), axes=[0], keepdims=0)
    name = b("Scan", first, x, body=body, num_scan_inputs=1, **ways)
    b.nodes[-1].output.append(f"{name}_all")
    b.outputs = list(b.nodes[-1].output)


def main(program: Path, first_seed: int = 0, layers: int = LAYERS) -> int:
    failed = 0
    with tempfile.TemporaryDirectory() as work:
        regcc = Tool(program, Path(work).resolve())
        for seed in range(first_seed, first_seed + layers):
            b, kind, is_long = Batch(seed), list(GATES)[seed % 3], seed - first_seed < len(GATES)
            # The widest multiply their state on the NPU.
            steps, hidden = (
                (LONG_STEPS, 128) if is_long else (b.number(1, 9), b.number(1, 80) + 250 * (seed % 4 == 0))
            )
            add_layer(b, kind, steps, hidden, is_long)
            try:
                error = check_layer(regcc, b)
                if is_long:
                    (entry,) = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
                    print(
                        f"{kind} of {steps} steps: within {error:.5f}, {entry['modelled_us'] / 1000:.1f} ms modelled"
                    )
                elif seed % 5 == 0:
                    check_shorter_inputs(regcc, b)
            except Failure as failure:
                print(f"FAILED seed {seed}: {failure}", flush=True)
                failed += 1
        for backward in 0, 1:
            b = Batch(backward)
            add_scan(b, backward)
            try:
                check_shorter_inputs(regcc, b)
            except Failure as failure:
                print(f"FAILED Scan: {failure}", flush=True)
                failed += 1
    print(f"{layers} recurrent layers: {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:])))
