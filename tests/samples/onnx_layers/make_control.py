"""Writes the cases with subgraphs, functions and recurrent layers. The expected values are ONNX Runtime's (1.32).

Run it only to change a case.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx.shape_inference
import onnxruntime
from make import described, floats
from onnx import numpy_helper

Tensors = dict[str, np.ndarray]
HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]'


def parsed(
    outputs: str, nodes: str, inputs: Tensors, weights: Tensors, functions: str = ""
) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f"{HEADER} main () => ({outputs}) {{ {nodes} }} {functions}")
    model.graph.input.extend(described(name, x) for name, x in inputs.items())
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()
    )
    return onnx.shape_inference.infer_shapes(model)


def evaluate(model: onnx.ModelProto, inputs: Tensors) -> list[np.ndarray]:
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs))


def write(
    name: str, model: onnx.ModelProto, inputs: Tensors, results: list[np.ndarray] | None = None
) -> None:
    data = Path(__file__).parent / f"test_{name}" / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, data.parent / "model.onnx")
    for kind, tensors in ("input", list(inputs.values())), ("output", results or evaluate(model, inputs)):
        for i, tensor in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(tensor), data / f"{kind}_{i}.pb")


def branches() -> None:
    """Each branch that is not taken would fail the run or give NaN."""
    inputs = {
        "x": floats(4, 8),
        "huge": floats(1, 8, 8, 8, scale=1e7),
        "no": np.array(False),
        "yes": np.array([True]),
        "far": np.array([99]),
        "zero": np.array([0]),
    }
    weights = {"w": floats(8, 8, 3, 3, scale=0.2), "b": floats(8), "seven": np.array([7])}
    nodes = """
        picked, divided, logs = If(no) <
            then_branch = t () => (p, q, r) {
                p = Gather(x, far)  q = Div(seven, zero)  n = Sub(x, x)  r = Div(n, n) },
            else_branch = e () => (p, q, r) { p = Gather(x, zero)  q = Add(seven, far)  r = Exp(x) }>
        convolved = If(yes) <
            then_branch = t () => (y) {
                y = If(no) <
                    then_branch = tt () => (z) {
                        c = Conv<pads = [1, 1, 1, 1]>(huge, w, b)  d = Relu(c)
                        f = Conv<pads = [1, 1, 1, 1]>(d, w, b)  g = Add(f, huge)
                        z = Conv<pads = [1, 1, 1, 1]>(g, w, b) },
                    else_branch = te () => (z) { c = Tanh(huge)  z = Conv<pads = [1, 1, 1, 1]>(c, w, b) }> },
            else_branch = e () => (y) { c = Mul(huge, huge)  y = Conv<pads = [1, 1, 1, 1]>(c, w, b) }>
    """
    write("branches", parsed("picked, divided, logs, convolved", nodes, inputs, weights), inputs)


def loops() -> None:
    inputs = {"x": floats(5, 3, 8), "start": floats(3, 8), "stop": np.array(2), "at": np.array(-2)}
    weights = {"w": floats(8, 8, scale=0.4), "five": np.array(5), "yes": np.array(True), "one": np.array(1)}
    nodes = """
        rows = SplitToSequence<keepdims = 0>(x)
        none = SequenceEmpty()
        last, list, counts = Loop(five, yes, start, none) <body = b (int64 i, bool c, h, s) => (c2, h2, s2, i2) {
            row = SequenceAt(rows, i)  p = MatMul(h, w)  q = Add(p, row)  h2 = Tanh(q)
            s2 = SequenceInsert(s, h2)  c2 = Identity(c)  i2 = Identity(i) }>
        shorter = SequenceErase(list, one)
        mapped = SequenceMap<body = m (a, b) => (c) { c = Mul(a, b) }>(shorter, start)
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(mapped)
        chosen = SequenceAt(list, at)
        early, quotient = Loop(five, yes, start, five) <body = b (int64 i, bool c, h, n) => (c2, h2, n2) {
            row = Gather(x, i)  h2 = Add(h, row)  c2 = Less(i, stop)
            past = Add(stop, one)  left = Sub(past, i)  n2 = Div(five, left) }>
        counted = Loop("", yes, one) <body = b (int64 i, bool c, n) => (c2, n2) { n2 = Add(n, n)  c2 = Less(n2, five) }>
        total, sums = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [-1],
                           scan_output_directions = [1],
                           body = b (s, row) => (s2, out) { s2 = Add(s, row)  out = Neg(s2) }>(start, x)
    """
    outputs = "last, counts, stacked, chosen, early, quotient, counted, total, sums"
    write("loops", parsed(outputs, nodes, inputs, weights), inputs)


def functions() -> None:
    inputs = {"x": floats(3, 8)}
    nodes = """
        a = local.Twice<slope = 0.5>(x)
        b = local.Twice(x)
        c = local.Leak(x)
        d = local.Leak:negated(x)
        e = local.Bound(x, "", top)
    """
    bodies = f"""
        {LOCAL}> Leak <slope> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}
        {LOCAL}, overload: "negated"> Leak (x) => (y) {{ y = Neg(x) }}
        {LOCAL}> Twice <slope: float = 0.25> (x) => (y) {{
            a = local.Leak<slope: float = @slope>(x)  y = local.Leak<slope: float = @slope>(a) }}
        {LOCAL}> Bound (x, low, high) => (y) {{ y = Clip(x, low, high) }}
    """
    write("functions", parsed("a, b, c, d, e", nodes, inputs, {"top": np.array(0.2, "f")}, bodies), inputs)


def recurrences() -> None:
    """ONNX Runtime lacks `layout`, so its results are those of the transposed inputs."""
    inputs = {"x": floats(4, 3, 5), "lengths": np.array([4, 0, 2], np.int32), "h": floats(2, 3, 6)}
    shapes = {"w": (2, 24, 5), "r": (2, 24, 6), "b": (2, 48), "p": (2, 18)}
    shapes |= {"gw": (2, 18, 5), "gr": (2, 18, 6), "gb": (2, 36)}
    weights = {name: floats(*shape, scale=0.5) for name, shape in shapes.items()}

    def model(layout: int, given: Tensors) -> onnx.ModelProto:
        common = f'direction = "bidirectional", hidden_size = 6, layout = {layout}'
        nodes = f"""
            y, last_h, last_c = LSTM<{common}, clip = 0.7>(x, w, r, b, lengths, h, h, p)
            gru_y, gru_h = GRU<{common}, linear_before_reset = 1>(x, gw, gr, gb, lengths, h)
        """
        return parsed("y, last_h, last_c, gru_y, gru_h", nodes, given, weights)

    results = [np.moveaxis(y, -2, 0) for y in evaluate(model(0, inputs), inputs)]
    inputs = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in inputs.items()}
    write("recurrences", model(1, inputs), inputs, results)


if __name__ == "__main__":
    for case in branches, loops, functions, recurrences:
        case()
