"""The arithmetic that exporters do on shapes. Each graph is compiled for one size, and run at smaller ones.

Usage: shape_arithmetic.py REGCC [FIRST_SEED CHAINS]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import store
from check import Failure, Tool, require
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

MOST_B, MOST_N, CHAINS = 3, 12, 25
LEAST_SHARE = 0.5  # of the sizes tried, or refusing them would pass
RUN_ERRORS = Fail, InvalidArgument, RuntimeException
TOLERANCE = 2**-7  # of max(1, |expected|)

# x is [B, N, 4], and image is [B, 1, N, 4]. A name such as i2 or m1 is the list [2] or [-1], and s2 the number.
PRELUDE = """
    shape = Shape(x)  b = Slice(shape, i0, i1)  n = Slice(shape, i1, i2)  count = Gather(shape, s1)
    image = Unsqueeze(x, i1)  places = Range(s0, count, s1)
"""
CONSTANTS = (
    {f"i{k}": np.array([k]) for k in range(6)}
    | {f"m{k}": np.array([-k]) for k in range(1, 4)}
    | {f"s{k}": np.array(k) for k in range(3)}
    | {
        "last": np.array(-1),
        "far": np.array([2**63 - 1]),
        "near": np.array([1 - 2**63]),
        "all": np.array([MOST_N]),
    }
    | {"half": np.array(0.5, "f"), "twice": np.array([1, 1, 2, 1], "f")}
    | {"table": np.linspace(-1, 1, 160, dtype="f").reshape(40, 4)}
    | {"filters": np.linspace(-1, 1, 6, dtype="f").reshape(2, 1, 3, 1)}
)


def always(_: int) -> bool:
    return True


def exactly(n: int) -> bool:
    return n == MOST_N


def padded(mode: str) -> str:
    return f'p = Concat<axis=0>(i0, i2, i0, i0, i3, i0)  y = Pad<mode="{mode}">(x, p)'


def pooled(op: str, attributes: str) -> str:
    return f"y = {op}<kernel_shape=[3, 1], strides=[2, 1], pads=[1, 0, 1, 0], {attributes}>(image)"


# Each with the lengths that it must take. Any other may be refused, but must not give a wrong result.
CASES: dict[str, tuple[str, Callable[[int], bool]]] = {
    "shape": ("y = Mul(shape, i2)", always),
    "size": ("s = Size(x)  f = Cast<to=1>(s)  r = Sqrt(f)  y = Div(x, r)", always),
    "rows": ("s = Concat<axis=0>(m1, i4)  y = Reshape(x, s)", always),
    "heads": (
        "s = Concat<axis=0>(i0, i0, i2, m1)  h = Reshape(x, s)  t = Transpose<perm=[0, 2, 1, 3]>(h)"
        "  bh = Mul(b, i2)  f = Concat<axis=0>(bh, m1, i2)  q = Reshape(t, f)  k = Transpose<perm=[0, 2, 1]>(q)"
        "  a = MatMul(q, k)  p = Softmax(a)  o = MatMul(p, q)  u = Concat<axis=0>(b, i2, n, i2)  y = Reshape(o, u)",
        always,
    ),
    "swapped": ("s = Concat<axis=0>(n, b, i4)  y = Reshape(x, s)", always),
    "pairs": ("h = Div(n, i2)  s = Concat<axis=0>(b, h, m1)  y = Reshape(x, s)", lambda n: n % 2 == 0),
    "fixed_rows": ("s = Concat<axis=0>(b, i4, m1)  y = Reshape(x, s)", always),
    "fixed_size": ("s = Concat<axis=0>(b, all, i4)  y = Reshape(x, s)", exactly),
    "flat_index": ("s = Concat<axis=0>(m1, i4)  r = Reshape(x, s)  y = Gather(r, places)", always),
    "expand": (
        "s = Concat<axis=0>(b, n, m1, m1)  e = Equal(s, m1)  w = Where(e, i1, s)  y = Expand(image, w)",
        always,
    ),
    "ones": (
        "s = Concat<axis=0>(n, n)  o = ConstantOfShape<value=float[1]{1}>(s)  t = Trilu<upper=0>(o)  y = MatMul(t, x)",
        always,
    ),
    "band": ("k = Sub(count, s2)  y = Trilu(x, k)", always),
    "positions": ("p = Gather(table, places)  y = Add(x, p)", always),
    "later_positions": ("e = Add(n, b)  p = Slice(table, b, e)  y = Add(x, p)", always),
    "countdown": ("r = Range(count, s0, last)  y = Cast<to=1>(r)", always),
    "last_token": ("y = Gather<axis=1>(x, last)", always),
    "computed_token": ("i = Div(count, s2)  y = Gather<axis=1>(x, i)", always),
    "from_the_end": ("i = Concat<axis=0>(m1, i0, m3)  y = Gather<axis=1>(x, i)", lambda n: n >= 3),
    "tail": ("y = Slice(x, m3, far, i1)", always),
    "shifted": (
        "a = Slice(x, i1, far, i1)  f = Slice(x, i0, i1, i1)  y = Concat<axis=1>(a, f)",
        always,
    ),
    "backward": ("y = Slice(x, m1, near, i1, m2)", always),
    "float_half": (
        "f = Cast<to=1>(n)  h = Mul(f, half)  c = Ceil(h)  e = Cast<to=7>(c)  y = Slice(x, i0, e, i1)",
        always,
    ),
    "narrowed": ("w = Cast<to=6>(n)  e = Cast<to=7>(w)  y = Slice(table, i0, e)", always),
    "root": ("f = Cast<to=1>(n)  r = Sqrt(f)  e = Cast<to=7>(r)  y = Slice(x, i0, e, i1)", exactly),
    "split": ("u, v = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(v, u)", lambda n: n > 1),
    "tile": ("r = Concat<axis=0>(i2, b, i1)  y = Tile(x, r)", always),
    "sums": ("y = CumSum<reverse=1, exclusive=1>(x, s1)", always),
    "last_maximum": ("y = ArgMax<axis=1, select_last_index=1>(x)", always),
    "pad": (padded("constant"), always),
    "pad_edge": (padded("edge"), always),
    "pad_reflect": (padded("reflect"), lambda n: n > 3),
    "pad_wrap": (padded("wrap"), lambda n: n >= 3),
    "pad_shift": ("p = Concat<axis=0>(i0, m3, i0, i0, i3, i0)  y = Pad(x, p)", always),
    "pad_crop": ("p = Concat<axis=0>(i0, m3, i0, i0, m1, i0)  y = Pad(x, p)", lambda n: n > 4),
    "pad_up": (
        "g = Neg(n)  a = Mod(g, i5)  p = Concat<axis=0>(i0, i0, i0, i0, a, i0)  y = Pad(x, p)",
        always,
    ),
    "conv": ("y = Conv<strides=[2, 1], pads=[1, 0, 1, 0]>(image, filters)", always),
    "conv_same": ('y = Conv<strides=[2, 1], auto_pad="SAME_UPPER">(image, filters)', exactly),
    "max_pool": (pooled("MaxPool", "ceil_mode=1"), always),
    "average": (pooled("AveragePool", "ceil_mode=0"), always),
    "average_up": (pooled("AveragePool", "ceil_mode=1, count_include_pad=1"), always),
    "global_pool": ("y = GlobalAveragePool(image)", always),
    "nearest": ("y = Resize(image, , twice)", always),
    "linear": (
        'd = Add(n, n)  s = Concat<axis=0>(b, i1, d, i4)  y = Resize<mode="linear">(image, , , s)',
        always,
    ),
    "corners": (
        'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(image, , twice)',
        exactly,
    ),
}


def random_step(random: np.random.Generator) -> str:
    """From the value $x to $y, both of three axes. $0, $1 and $2 are the sizes of $x."""

    def pick(choices: str) -> str:
        return str(random.choice(choices.split()))

    axis = pick("0 1 1 2")
    bounds = f"i0 i1 i2 m1 m2 far near b n ${axis} $half"
    sizes = ", ".join(
        random.permutation(pick("$0,$1,$2 $0,m1,i1 $1,m1,i1 $2,m1,i1 $0,m1,i2 m1,i1,i1").split(","))
    )
    margins = ", ".join(pick("i0 i0 i0 i1 i2 b") for _ in range(6))
    steps = [
        f"$y = Slice($x, {pick(bounds)}, {pick(bounds)}, i{axis})",
        f"$y = Slice($x, {pick('i0 i1 m3 $half')}, {pick('far m1 n')}, i{axis}, {pick('i1 i2 i3')})",
        f"$y = Slice($x, {pick('far m2 i3 $half')}, {pick('near i0 m3')}, i{axis}, {pick('m1 m2')})",
        f"$a = Slice($x, {pick(bounds)}, far, i{axis})  $y = Concat<axis={axis}>({pick('$a,$x $x,$a,$x')})",
        f"$a = Concat<axis=0>({sizes})  $y = Reshape($x, $a)",
        f"$a = Concat<axis=0>({sizes})  $y = Reshape($x, $a)",
        f"$y = Transpose<perm={random.permutation(3).tolist()}>($x)",
        f'$a = Concat<axis=0>({margins})  $y = Pad<mode="{pick("constant constant edge")}">($x, $a)',
        f"$a = Concat<axis=0>({pick('i1 i2')}, {pick('i1 i2 b')}, i1)  $y = Tile($x, $a)",
        f"$a = Concat<axis=0>({pick('m1 i0 $half')}, {pick('m1 m2 i1')})  $y = Gather<axis={axis}>($x, $a)",
        f"$a = {pick('ReduceMean ReduceMax')}($x, i{axis})  $y = Sub($x, $a)",
        f"$y = {pick('Softmax LogSoftmax')}<axis={axis}>($x)",
        "$y = Trilu($x, s1)",
    ]
    sizes_of_x = "$s = Shape($x)  $0, $1, $2 = Split<num_outputs=3>($s)"
    return f"{sizes_of_x}  $half = Div(${axis}, i2)  {steps[random.integers(len(steps))]}"


def random_chain(seed: int) -> str:
    """One that ONNX Runtime takes at the compiled size, where no step gives an empty tensor."""
    random, body, last = np.random.default_rng(seed), "", "x"
    inputs = {"x": np.zeros((MOST_B, MOST_N, 4), "f")}
    for step in range(random.integers(2, 6)):
        longer = body + random_step(random).replace("$x", last).replace("$", f"v{step}_") + "  "
        try:
            size = store.run(model_of(f"{longer} y = Identity(v{step}_y)"), inputs)["y"].size
        except RUN_ERRORS:
            continue
        if 0 < size < 5000:
            body, last = longer, f"v{step}_y"
    return f"{body} y = Identity({last})"


def model_of(body: str) -> bytes:
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 19]> g (float[B, N, 4] x) => (y) {{ {PRELUDE} {body} }}'
    )
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(v, k) for k, v in CONSTANTS.items() if k in read
    )
    return model.SerializeToString()


def check_case(regcc: Tool, body: str, must_take: Callable[[int], bool]) -> int:
    """Gives the count of sizes that were taken and compared."""
    compared = 0
    model = model_of(body)
    (regcc.work / "model.onnx").write_bytes(model)
    regcc("compile", "model.onnx", "-D", f"B={MOST_B}", "-D", f"N={MOST_N}", "-o", "model.rcb")
    for n in range(1, MOST_N + 1):
        b = MOST_B - n % MOST_B
        inputs = {"x": np.random.default_rng(n).normal(size=(b, n, 4)).astype("f")}
        try:
            actual = regcc.simulate(inputs, ["y"])["y"]
        except Failure:
            if must_take(n):
                raise
            continue
        try:
            expected = store.run(model, inputs)["y"]
        except RUN_ERRORS as error:
            raise Failure(f"B={b}, N={n} was taken, but {error}") from error
        require(
            {
                f"the shape {expected.shape} at B={b}, N={n}, not {actual.shape}": actual.shape
                == expected.shape
            }
        )
        off = (abs(actual - expected) / np.maximum(1, abs(expected))).max(initial=0)
        require({f"an error within {TOLERANCE} at B={b}, N={n}, not {off}": off <= TOLERANCE})
        compared += 1
    return compared


def main(program: Path, first_seed: int = 0, chains: int = CHAINS) -> int:
    onnxruntime.set_default_logger_severity(4)
    cases = {} if first_seed else CASES.copy()
    for seed in range(first_seed, first_seed + chains):
        cases[f"seed {seed}"] = random_chain(seed), exactly
    failed = compared = 0
    with tempfile.TemporaryDirectory() as work:
        for name, (body, must_take) in cases.items():
            try:
                compared += check_case(Tool(program, Path(work).resolve()), body, must_take)
            except Failure as failure:
                print(f"FAILED {name}: {failure}\n{body}", flush=True)
                failed += 1
    share = compared / len(cases) / MOST_N
    print(
        f"{len(cases)} graphs with arithmetic on shapes: {failed} failed, and {share:.0%} of the sizes were taken"
    )
    return 1 if failed or share < LEAST_SHARE else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:])))
