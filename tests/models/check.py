"""Compiles cached models, runs them on the simulator and compares them with ONNX Runtime.

Usage: check.py REGCC [NAME..]
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import catalog
import numpy as np
import onnx
import store

MIN_INT8_COSINE = 0.99
MIN_ROW_COSINE = 0.99  # one wrong token hardly moves the cosine of a whole tensor
MAX_SCALE_ERROR = 0.01  # nor does a wrong scale
MAX_INT8_SCALE_ERROR = 0.03  # rounding to int8 alone moves MiniLM's norm by about 1%
MIN_NPU_SHARE = 0.99
MIN_INT8_SHARE = 0.95
MIN_DYNAMIC_INT8_SHARE = 0.94  # quantize_dynamic leaves attention in floats
MAX_EXTRA_ERROR = 1.05  # single texts scatter by 3%
MIN_CONVOLUTIONAL_NPU_SHARE = 0.98
MAX_BUNDLE_RATIO = 1.15
MAX_INT8_BUNDLE_RATIO = 0.8  # embeddings stay in fp16
MAX_FUSED_SLOWDOWN = 1.01  # the optimiser adds casts to int32
MAX_BOX_ERROR = 0.01  # of the picture's side
MAX_SCORE_ERROR = 0.02
MAX_OPSET_DIFFERENCE = 0.002  # of the largest magnitude, which is a few fp16 steps

ROW = "{:36}{:>10}{:>11}{:>9}{:>9}{:>8}{:>13}{:>10}{:>7}"


class Failure(Exception):
    pass


class Tool:
    """Runs regcc in a folder of its own, so a side file is never in the working directory."""

    def __init__(self, program: Path, work: Path) -> None:
        self.program, self.work = program, work

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.program, *arguments], cwd=self.work, capture_output=True, text=True)

    def __call__(self, *arguments: str) -> str:
        result = self.attempt(*arguments)
        if result.returncode:
            raise Failure(f"regcc {arguments[0]} gave status {result.returncode}:\n{result.stderr}")
        return result.stdout

    def simulate(self, inputs: store.Tensors, outputs: list[str]) -> store.Tensors:
        """Runs the folder's model.rcb."""
        options = [part for name in outputs for part in ("-o", f"{name}={name}.npy")]
        for name, tensor in inputs.items():
            np.save(self.work / f"{name}.npy", tensor)
            options += ["-i", f"{name}={name}.npy"]
        self("run", "model.rcb", "--device", "sim", *options)
        return {name: np.load(self.work / f"{name}.npy") for name in outputs}


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (a * b).sum(-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))


def simulate(regcc: Tool, model: catalog.Model, inputs: store.Tensors, *flags: str) -> store.Tensors:
    source = os.path.relpath(store.model_file(model.stored), regcc.work)
    dims = [part for name, size in model.dims.items() for part in ("-D", f"{name}={size}")]
    quantize = ["--quantize", "w8a8"] if model.int8_of else []
    regcc("compile", source, *dims, *quantize, *flags, "-o", "model.rcb")
    return regcc.simulate(inputs, list(store.load(model.stored, "expected")))


def parts_of(model: catalog.Model, outputs: store.Tensors) -> list[np.ndarray]:
    """A detector's boxes are in pixels, and would hide any error in its scores."""
    first, *others = outputs.values()
    return [part for part in np.split(first, model.parts, axis=1) if part.size] + others


def errors_from_fp32(regcc: Tool, model: catalog.Model) -> tuple[float, float]:
    """Ours and ONNX Runtime's, as the mean over many texts."""
    texts = store.load(model.stored, "texts")
    ((name, exact),) = store.load(model.stored, "texts_fp32").items()
    runs = ({key: batch[i] for key, batch in texts.items()} for i in range(len(exact)))
    ours = [regcc.simulate(inputs, [name])[name] for inputs in runs]

    def mean_error(results: Iterable[np.ndarray]) -> float:
        return float(
            np.mean([np.linalg.norm(y - want) / np.linalg.norm(want) for y, want in zip(results, exact)])
        )

    return mean_error(ours), mean_error(store.load(model.stored, "texts_expected")[name])


def plain_time_ms(regcc: Tool, model: catalog.Model) -> float:
    dims = [part for name, size in model.dims.items() for part in ("-D", f"{name}={size}")]
    regcc("compile", str(store.folder(model.stored) / "plain.onnx"), *dims, "-o", "plain.rcb")
    (entry,) = json.loads(regcc("inspect", "plain.rcb", "--json"))["entries"]
    return float(entry["modelled_us"]) / 1000


def spelling(scores: np.ndarray) -> list[int]:
    """Greedy CTC decoding, in which class 0 is the blank."""
    return [symbol for symbol, _ in itertools.groupby(scores.argmax(-1).ravel()) if symbol]


def require(conditions: dict[str, bool]) -> None:
    unmet = [text for text, holds in conditions.items() if not holds]
    if unmet:
        raise Failure("expected " + "; ".join(unmet))


def check_model(regcc: Tool, model: catalog.Model, from_camera: bool = False) -> store.Tensors:
    inputs, flags = store.load(model.stored, "inputs"), []
    if from_camera:
        (name,) = inputs
        inputs[name] = np.load(store.frame_file(model.stored))
        flags = ["--image", model.image_option(name), "--target", "rknpu"]
    actual = simulate(regcc, model, inputs, *flags)
    pairs = list(
        zip(parts_of(model, actual), parts_of(model, store.load(model.stored, "expected")), strict=True)
    )
    require({"the same types and shapes": all((a.dtype, a.shape) == (b.dtype, b.shape) for a, b in pairs)})
    # NumPy's min and max keep a NaN, which then fails its comparison.
    cosine = np.min([cosines(a.ravel(), b.ravel()) for a, b in pairs])
    row_cosine = np.min([cosines(a, b).min() for a, b in pairs]) if model.has_rows else cosine
    scale_error = np.max([abs(np.linalg.norm(a) / np.linalg.norm(b) - 1) for a, b in pairs])
    difference = np.max([abs(a - b).max() for a, b in pairs])

    (entry,) = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
    npu_share = entry["npu_macs"] / entry["macs"]
    int8_share = entry["int8_macs"] / entry["macs"]
    modelled_ms = entry["modelled_us"] / 1000
    limit_ms = entry["limit_us"] / 1000
    host_share = sum(node["parts_us"]["host"] for node in entry["nodes"]) / entry["modelled_us"]
    fp16_bytes = sum(file.stat().st_size for file in store.folder(model.stored).glob("model.onnx*")) / 2
    ratio = (regcc.work / "model.rcb").stat().st_size / fp16_bytes
    # Much of a tiny model's file is not weights.
    shown = f"{ratio:.3f}" if model.published and not model.is_quantized else "-"
    figures = f"{cosine:.6f} {row_cosine:.6f} {npu_share:.1%} {int8_share:.1%} {shown}"
    figures += f" {modelled_ms:.2f} {limit_ms:.2f}"
    print(
        ROW.format("  --image, rknpu" if from_camera else model.name, *figures.split(), f"{host_share:.0%}"),
        flush=True,
    )

    is_int8 = model.int8_of or model.is_quantized
    min_cosine = MIN_INT8_COSINE if is_int8 else model.min_cosine
    max_scale_error = MAX_INT8_SCALE_ERROR if is_int8 else MAX_SCALE_ERROR
    max_ratio = MAX_INT8_BUNDLE_RATIO if model.int8_of else MAX_BUNDLE_RATIO
    conditions = {
        f"a norm within {max_scale_error:.0%}": scale_error <= max_scale_error,
        f"each value within {model.max_difference}, not {difference}": difference <= model.max_difference,
        f"a modelled time under {model.budget_ms} ms": modelled_ms < model.budget_ms,
        "no derived task": entry["derived_tasks"] == 0,
    }
    if model.is_quantized:
        share = MIN_DYNAMIC_INT8_SHARE if model.dynamic else MIN_INT8_SHARE
        conditions[f"{share:.0%} of the MACs in int8"] = int8_share >= share
    elif model.is_convolutional:
        share = MIN_CONVOLUTIONAL_NPU_SHARE
        conditions[f"{share:.0%} of the MACs on the NPU"] = npu_share >= share
    elif model.published:
        conditions[f"{MIN_NPU_SHARE:.0%} of the MACs on the NPU"] = npu_share >= MIN_NPU_SHARE
        conditions[f"a bundle within {max_ratio} times its fp16 weights"] = ratio <= max_ratio
    if model.dynamic:
        # One value that rounds the other way changes a range, and so the rounding of all others. ONNX Runtime's
        # own runs, with and without its optimiser, are up to 14% apart, so both are held against fp32.
        ours, theirs = errors_from_fp32(regcc, model)
        print(f"  mean error from fp32: {ours:.4f}, and ONNX Runtime's {theirs:.4f}")
        conditions["about ONNX Runtime's error from fp32"] = ours <= MAX_EXTRA_ERROR * theirs
    else:
        conditions[f"a cosine of at least {min_cosine}"] = cosine >= min_cosine
        conditions[f"a cosine of at least {MIN_ROW_COSINE} in each row"] = row_cosine >= MIN_ROW_COSINE
    if model.is_fused:
        plain_ms = plain_time_ms(regcc, model)
        conditions[f"the plain export's {plain_ms:.2f} ms"] = modelled_ms <= MAX_FUSED_SLOWDOWN * plain_ms
    if model.classifier:
        conditions["the same top class"] = all(a.argmax() == b.argmax() for a, b in pairs)
    if model.reads_text:
        conditions["the same text"] = all(spelling(a) == spelling(b) != [] for a, b in pairs)
    require(conditions)
    return actual


def check_detections(regcc: Tool, model: catalog.Model) -> None:
    """A row is a box, a score and a class. The photograph has some, and none at half its contrast."""
    ((name, photograph),) = store.load(model.stored, "inputs").items()
    regcc("compile", str(store.model_file(model.stored)), "-o", "model.rcb")
    (entry,) = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
    modelled_ms = entry["modelled_us"] / 1000
    require({f"a modelled time under {model.budget_ms} ms": modelled_ms < model.budget_ms})
    for picture in photograph, 0.25 + photograph / 2:
        ((output, (want,)),) = store.run(store.model_file(model.stored), {name: picture}).items()
        (got,) = regcc.simulate({name: picture}, [output])[output]
        count, apart = np.count_nonzero(want[:, 4]), abs(got - want).max(0)
        errors = f"within {apart[:4].max():.2f} pixels and {apart[4]:.4f}"
        print(f"{model.name}: {count} detections, {errors}, {modelled_ms:.2f} modelled ms", flush=True)
        require(
            {
                "detections in just the photograph": (count > 0) == (picture is photograph),
                "zeros after the detections": not got[count:].any(),
                "the same boxes": apart[:4].max() <= MAX_BOX_ERROR * photograph.shape[-1],
                "the same scores and classes": apart[4:].max() <= MAX_SCORE_ERROR,
            }
        )


def check_suppression(regcc: Tool, model: catalog.Model) -> None:
    """What follows the network is in fp32, so on the same boxes and scores it must be exact."""
    nodes = onnx.load(store.model_file(model.stored)).graph.node
    scores = [node for node in nodes if node.op_type == "Sigmoid"][-1].output[0]
    (cut,) = (node.output[0] for node in nodes if scores in node.input)
    (output,) = store.load(model.stored, "expected")
    tail = regcc.work / "tail.onnx"
    onnx.utils.extract_model(store.model_file(model.stored), tail, [cut], [output])
    regcc("compile", tail.name, "-o", "model.rcb")
    random = np.random.default_rng(1)
    for top, fewest in (0.25, 0), (0.25005, 50), (1, 300):
        found = random.uniform(0, top, (1, 84, 8400)).astype("f")
        found[:, :4] = random.uniform(0, 150, (4, 8400)) + [[0], [0], [400], [400]]
        np.save(regcc.work / "found.npy", found)
        regcc("run", "model.rcb", "--device", "sim", "-i", "found.npy", "-o", "rows.npy")
        want = store.run(tail, {cut: found})[output]
        is_same = np.array_equal(np.load(regcc.work / "rows.npy"), want)
        require(
            {f"the same {fewest} or more rows": is_same and int(np.count_nonzero(want[0, :, 4])) >= fewest}
        )


def check_damaged_side_file(regcc: Tool, model: catalog.Model) -> None:
    copy = Path(shutil.copytree(store.folder(model.stored), regcc.work / "copy"))
    side = copy / "model.onnx.data"

    def is_named() -> bool:
        result = regcc.attempt("compile", "copy/model.onnx", "-o", "damaged.rcb")
        wrote = (regcc.work / "damaged.rcb").exists()
        return result.returncode == 1 and side.name in result.stderr and not wrote

    os.truncate(side, side.stat().st_size - 1)
    require({"an error that names a short side file": is_named()})
    side.unlink()
    require({"an error that names a missing side file": is_named()})


def check_same_result(result: np.ndarray, others: dict[str, np.ndarray]) -> None:
    margin = MAX_OPSET_DIFFERENCE * abs(result).max()
    require({f"the result of {name}": abs(result - y).max() <= margin for name, y in others.items()})


def main(program: Path, models: list[catalog.Model]) -> int:
    print(
        ROW.format(
            "model", "cosine", "worst row", "on NPU", "in int8", "bundle", "modelled ms", "limit ms", "host"
        )
    )
    blocks: dict[str, np.ndarray] = {}
    failed = 0
    for model in models:
        with tempfile.TemporaryDirectory() as work:
            regcc = Tool(program, Path(work).resolve())
            try:
                if model.detects:
                    check_detections(regcc, model)
                    check_suppression(regcc, model)
                    continue
                outputs = check_model(regcc, model)
                if model.picture:
                    check_model(regcc, model, from_camera=True)
                if model.export and model.export.subject == "block":
                    check_same_result(outputs["y"], blocks)
                    blocks[model.name] = outputs["y"]
                    if model.export.dynamo:
                        check_damaged_side_file(regcc, model)
            except Failure as failure:
                print(f"FAILED {model.name}: {failure}", flush=True)
                failed += 1
    print(f"{len(models) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), catalog.choose(sys.argv[2:])))
