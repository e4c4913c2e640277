"""ONNX Runtime's fused ops against ONNX Runtime, and corners of Attention against ONNX's reference.

Each case runs through test_onnx_nodes. Many run again from a bundle that is compiled for larger sizes.

Usage: fused.py REGCC TEST_ONNX_NODES
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import store
from check import Failure, Tool, require
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

MICROSOFT = "com.microsoft"
FLOAT, INT32 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32
BATCHES, TOKENS, HEADS, WIDTH, PAST = 2, 5, 4, 16, 3
HIDDEN = HEADS * WIDTH
LOWEST = float(np.finfo("f").min)
TOLERANCE = 2**-8  # of max(1, |expected|), as in test_onnx_nodes
FREE_SIZES = {TOKENS: "tokens", PAST: "past", PAST + TOKENS: "total"}
LARGER_SIZES = {"batch": 3, "tokens": 9, "past": 6, "total": 15}

random = np.random.default_rng(0)


@dataclass
class Weight:
    values: np.ndarray


Operand: TypeAlias = np.ndarray | Weight | None
Case = tuple[onnx.ModelProto, store.Tensors]


def floats(*shape: int) -> np.ndarray:
    return random.normal(0, 0.6, shape).astype("f")


def weight(*shape: int, spread: float = 1) -> Weight:
    return Weight(floats(*shape) * np.float32(spread))


def ints(values: object) -> np.ndarray:
    return np.asarray(values, np.int32)


def raw_mask(*shape: int) -> np.ndarray:
    """Every row sees the first key."""
    return ints((random.random(shape) < 0.6) | (np.arange(shape[-1]) == 0))


def case(op: str, *operands: Operand, outputs: str = "y", **attributes: Any) -> Case:
    """`outputs` has a letter for each, and a dash for one that is left out. Only "m" holds integers."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    results = [letter.strip("-") for letter in outputs]
    node = helper.make_node(op, names, results, **({"domain": MICROSOFT} | attributes))
    inputs = {name: x for name, x in zip(names, operands) if isinstance(x, np.ndarray)}
    graph = helper.make_graph(
        [node],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [
            helper.make_tensor_value_info(name, INT32 if name == "m" else FLOAT, None)
            for name in results
            if name
        ],
        [
            numpy_helper.from_array(x.values, name)
            for name, x in zip(names, operands)
            if isinstance(x, Weight)
        ],
    )
    opsets = [helper.make_opsetid("", 17 if node.domain else 27), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def simple_ops() -> Iterator[Case]:
    x, row = floats(BATCHES, TOKENS, HIDDEN), weight(HIDDEN)
    yield case("Gelu", x)
    yield case("BiasGelu", x, row)
    yield case("FastGelu", x)
    yield case("FastGelu", x, row)
    yield case("QuickGelu", x)
    yield case("QuickGelu", x, alpha=1.0)
    for flags in itertools.product((0, 1), repeat=4):
        named: dict[str, Any] = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags))
        yield case("FusedMatMul", floats(3, 3, 3, 3), floats(3, 3, 3, 3), alpha=0.5, **named)
    yield case("FusedMatMul", x, weight(7, HIDDEN, spread=0.2), transB=1)


def norms() -> Iterator[Case]:
    x = floats(BATCHES, TOKENS, HIDDEN)
    gain, shift, bias = (weight(HIDDEN) for _ in range(3))
    for skip in floats(*x.shape), floats(1, TOKENS, HIDDEN), floats(TOKENS, HIDDEN):
        yield case("SkipLayerNormalization", x, skip, gain, shift, bias, outputs="y--s", epsilon=0.1)
        yield case("SkipSimplifiedLayerNormalization", x, skip, gain, bias, outputs="y--s", epsilon=0.1)
    yield case("SkipLayerNormalization", x, floats(*x.shape), gain)
    yield case("SkipLayerNormalization", x, floats(*x.shape), gain, None, bias)
    yield case("SkipSimplifiedLayerNormalization", x, floats(*x.shape), gain)
    ids, segments, places = (ints(random.integers(0, rows, (BATCHES, TOKENS))) for rows in (30, 2, 9))
    tables = weight(30, HIDDEN), weight(9, HIDDEN), weight(2, HIDDEN)
    mask = ints(np.arange(TOKENS) < [[TOKENS], [2]])
    embed = "EmbedLayerNormalization"
    yield case(embed, ids, segments, *tables, gain, shift, mask, outputs="yms")
    yield case(embed, ids, None, *tables[:2], None, gain, shift, outputs="ym")
    for positions in places, places[:1]:
        yield case(embed, ids, segments, *tables, gain, shift, mask, positions, outputs="yms")


def masks(keys: int) -> list[np.ndarray | None]:
    return [None, ints([keys, 2]), raw_mask(BATCHES, keys), raw_mask(BATCHES, TOKENS, keys)]


def attention() -> Iterator[Case]:
    x = floats(BATCHES, TOKENS, HIDDEN)
    packed = weight(HIDDEN, 3 * HIDDEN, spread=0.2), weight(3 * HIDDEN)
    for past, causal in itertools.product((0, PAST), (0, 1)):
        cache = floats(2, BATCHES, HEADS, past, WIDTH) if past else None
        for mask in masks(past + TOKENS):
            yield case(
                "Attention", x, *packed, mask, cache, outputs="yp", num_heads=HEADS, unidirectional=causal
            )
    for mask in ints([5, 4, 1, 2]), ints([[1], [0]]), ints([0, 3]):
        yield case("Attention", x, *packed, mask, num_heads=HEADS, mask_filter_value=LOWEST)
    starts_late = ints(np.arange(TOKENS) >= [[0], [2]])
    for value in -2.0, -10000.0, LOWEST:
        yield case(
            "Attention", x, *packed, starts_late, num_heads=HEADS, unidirectional=1, mask_filter_value=value
        )
    for mask in None, raw_mask(BATCHES, TOKENS):
        yield case(
            "Attention", x, *packed, mask, None, floats(1, HEADS, TOKENS, TOKENS), num_heads=HEADS, scale=0.4
        )
    yield case("Attention", x, *packed, num_heads=HEADS, qkv_hidden_sizes=[48, 48, 96])


def multi_head_attention() -> Iterator[Case]:
    op, bias = "MultiHeadAttention", weight(3 * HIDDEN)
    q, k, v = (floats(BATCHES, TOKENS, HIDDEN) for _ in range(3))
    for past, causal in itertools.product((0, PAST), (0, 1)):
        caches = [floats(BATCHES, HEADS, past, WIDTH) if past else None for _ in range(2)]
        for mask in masks(past + TOKENS):
            yield case(
                op, q, k, v, bias, mask, None, *caches, outputs="ykv", num_heads=HEADS, unidirectional=causal
            )
    addend = floats(BATCHES, 1, TOKENS, TOKENS)
    yield case(
        op, q, k, v, None, raw_mask(BATCHES, TOKENS), addend, outputs="ykvs", num_heads=HEADS, scale=0.1
    )
    for queries, causal in (q, 0), (q[:, :1].copy(), 0), (q[:, :1].copy(), 1):
        yield case(
            op,
            queries,
            floats(BATCHES, 7, HIDDEN),
            floats(BATCHES, 7, 32),
            num_heads=HEADS,
            unidirectional=causal,
        )
    yield case(op, q, *(floats(BATCHES, HEADS, 7, WIDTH) for _ in range(2)), bias, num_heads=HEADS)


def angles(pairs: int) -> tuple[Weight, Weight]:
    turns = floats(20, pairs) * 4
    return Weight(np.cos(turns)), Weight(np.sin(turns))


def rotary() -> Iterator[Case]:
    for x, interleaved in itertools.product(
        (floats(BATCHES, TOKENS, HIDDEN), floats(BATCHES, HEADS, TOKENS, WIDTH)), (0, 1)
    ):
        for places in np.array([4]), random.integers(0, 20, (BATCHES, TOKENS)):
            yield case("RotaryEmbedding", x, places, *angles(WIDTH // 2), interleaved=interleaved)
            yield case(
                "RotaryEmbedding",
                x,
                places,
                *angles(4),
                interleaved=interleaved,
                num_heads=HEADS,
                rotary_embedding_dim=8,
            )


def grouped_attention() -> Iterator[Case]:
    # New tokens, room in the cache, and each batch's last place.
    steps = [
        (TOKENS, 0, [4, 4]),
        (TOKENS, 0, [4, 2]),
        (1, PAST, [3, 3]),
        (1, 9, [6, 2]),
        (TOKENS, 9, [4, 4]),
        (4, PAST, [6]),
    ]
    extras: list[dict[str, Any]] = [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"softcap": 0.5, "scale": 1.0},
        {"local_window_size": 3},
    ]
    for index, ((tokens, room, lasts), extra) in enumerate(itertools.product(steps, extras)):
        parts: list[Any] = [floats(len(lasts), tokens, heads * WIDTH) for heads in (HEADS, 2, 2)]
        if index % 2:
            parts = [np.concatenate(parts, -1), None, None]
        caches = [floats(len(lasts), 2, room, WIDTH) if room else None for _ in range(2)]
        total, tables = Weight(ints(max(lasts) + 1)), angles(WIDTH // 2) if "do_rotary" in extra else ()
        yield case(
            "GroupQueryAttention",
            *parts,
            *caches,
            ints(lasts),
            total,
            *tables,
            outputs="ykv",
            num_heads=HEADS,
            kv_num_heads=2,
            **extra,
        )


def standard_attention() -> Iterator[Case]:
    k, v, past_k, past_v = (floats(BATCHES, 2, tokens, WIDTH) for tokens in (4, 4, PAST, PAST))
    for queries, causal in itertools.product((1, 4, 6), (0, 1)):
        q = floats(BATCHES, HEADS, queries, WIDTH)
        for mask in None, floats(queries, 5), raw_mask(BATCHES, 1, queries, 2) > 0:
            yield case("Attention", q, k, v, mask, past_k, past_v, outputs="ykv", domain="", is_causal=causal)
        yield case(
            "Attention",
            q,
            k,
            v,
            None,
            None,
            None,
            np.array([3, 0]),
            outputs="y--s",
            domain="",
            is_causal=causal,
            softcap=0.7,
            qk_matmul_output_mode=3,
            left_window_size=1,
        )


def standard_layers() -> Iterator[Case]:
    q, k, v, *past = (floats(BATCHES, HEADS, tokens, WIDTH) for tokens in (TOKENS,) * 3 + (PAST,) * 2)
    settings: list[dict[str, Any]] = [
        {},
        {"is_causal": 1},
        {"is_causal": 1, "softcap": 0.5},
        {"left_window_size": 2},
    ]
    for extra in settings:
        yield case(
            "Attention", q, k, v, floats(TOKENS, PAST + TOKENS), *past, outputs="ykv", domain="", **extra
        )
        yield case("Attention", q, k, v, None, None, None, np.array([4, 2]), domain="", **extra)
    yield case("Attention", q, *past, domain="", is_causal=1)
    yield case(
        "RotaryEmbedding", q, *angles(WIDTH // 2), random.integers(0, 20, (BATCHES, TOKENS)), domain=""
    )
    for state in None, floats(BATCHES, WIDTH, 6):
        yield case(
            "CausalConvWithState",
            floats(BATCHES, WIDTH, TOKENS),
            weight(WIDTH, 1, 7),
            None,
            state,
            outputs="ys",
            domain="",
        )


def free_axes(model: onnx.ModelProto) -> set[str]:
    """Names the inputs' axes of batches and tokens. A list of ends and starts has no axis of batches."""
    shapes = [value.type.tensor_type.shape.dim for value in model.graph.input]
    has_starts = any([dim.dim_value for dim in dims] == [2 * BATCHES] for dims in shapes)
    for dims in shapes:
        for axis, dim in enumerate(dims):
            if dim.dim_value in FREE_SIZES:
                dim.dim_param = FREE_SIZES[dim.dim_value]
            elif dim.dim_value == BATCHES and axis == (len(dims) == 5) and not has_starts:
                dim.dim_param = "batch"
    return {dim.dim_param for dims in shapes for dim in dims} - {""}


def check_in_larger_bundle(regcc: Tool, model: onnx.ModelProto, inputs: store.Tensors) -> None:
    wanted = dict(zip((output.name for output in model.graph.output), expected(model, inputs)))
    flags = [f"-D{name}={LARGER_SIZES[name]}" for name in sorted(free_axes(model))]
    onnx.save(model, regcc.work / "model.onnx")
    regcc("compile", "model.onnx", *flags, "-o", "model.rcb")
    for name, got in regcc.simulate(inputs, list(wanted)).items():
        require({f"the shape of {name}": got.shape == wanted[name].shape})
        require({f"the values of {name}": np.allclose(got, wanted[name], TOLERANCE / 2, TOLERANCE / 2)})


def check_larger_bundles(regcc: Tool) -> int:
    families = norms, attention, multi_head_attention, rotary, standard_layers
    cases = {f"{family.__name__}_{i}": made for family in families for i, made in enumerate(family())}
    failed = 0
    for name, made in cases.items():
        try:
            check_in_larger_bundle(regcc, *made)
        except Failure as failure:
            print(f"FAILED {name} in a larger bundle: {failure}")
            failed += 1
    print(f"{len(cases) - failed} of {len(cases)} cases pass in a larger bundle")
    return failed


def check_scatter_bounds(regcc: Tool) -> None:
    cache, update = floats(BATCHES, TOKENS, WIDTH), floats(BATCHES, 2, WIDTH)
    for start in -1, 0, TOKENS - 2, TOKENS - 1:
        model, inputs = case("TensorScatter", cache, update, np.array([1, start]), domain="")
        onnx.save(model, regcc.work / "model.onnx")
        regcc("compile", "model.onnx", "-o", "model.rcb")
        fits = 0 <= start <= TOKENS - 2
        try:
            written = regcc.simulate(inputs, ["y"])["y"][1, start : start + 2]
        except Failure as failure:
            require({f"a run that writes at {start}, not: {failure}": not fits and "index" in str(failure)})
        else:
            require({f"the rows at {start}, or a failure": fits and np.array_equal(written, update[1])})


def expected(model: onnx.ModelProto, inputs: store.Tensors) -> list[np.ndarray]:
    if model.graph.node[0].domain:
        return list(store.run(model.SerializeToString(), inputs).values())
    return list(ReferenceEvaluator(model).run(None, inputs))


def main(program: str, runner: str) -> int:
    families = (
        simple_ops,
        norms,
        attention,
        multi_head_attention,
        rotary,
        grouped_attention,
        standard_attention,
    )
    cases = {f"{family.__name__}_{i}": made for family in families for i, made in enumerate(family())}
    with tempfile.TemporaryDirectory() as root:
        for name, (model, inputs) in cases.items():
            data = Path(root, f"test_{name}", "test_data_set_0")
            data.mkdir(parents=True)
            onnx.save(model, data.parent / "model.onnx")
            for kind, tensors in ("input", list(inputs.values())), ("output", expected(model, inputs)):
                for i, tensor in enumerate(tensors):
                    onnx.save_tensor(numpy_helper.from_array(tensor), data / f"{kind}_{i}.pb")
        status = subprocess.run([runner, root, "*", str(len(cases))]).returncode
        regcc = Tool(Path(program).resolve(), Path(root))
        check_scatter_bounds(regcc)
        return 1 if check_larger_bundles(regcc) else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
