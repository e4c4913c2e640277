"""--quantize int8 beside ONNX Runtime's quantize_static, on the same samples. It fails if a target is missed.

Both calibrate on crops of one set of photographs, and are judged on crops of the others, against ONNX Runtime
in fp32. Ours is the compiled bundle on the simulator. It needs the models that `tests/run.sh --models` has
cached, the packages of tests/models/requirements-export.txt, and Debian's mate-backgrounds.
"""

import argparse
import importlib.util
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent / "models"))
import catalog
import recordings
import store

NETWORKS = ["resnet18", "resnet50", "mobilenetv2", "yolov8n"]
SAMPLES = 32
LEAST_INT8_SHARE = 0.9
TIMED, MOST_TIME_RATIO = "resnet50", 2
NATURE = Path("/usr/share/backgrounds/mate/nature")


def package_file(package: str, name: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / name


def photographs() -> tuple[list[Path], list[Path]]:
    """Those to calibrate on, and those to judge on. Each set has people, things and landscapes."""
    nature = sorted(NATURE.glob("*.jpg"))
    if not nature:
        sys.exit(f"error: {NATURE} has no photographs; install Debian's mate-backgrounds")
    things = ("astronaut.png", "camera.png", "coffee.png", "chelsea.png", "rocket.jpg", "motorcycle_left.png")
    paths = [package_file("ultralytics", f"assets/{name}.jpg") for name in ("zidane", "bus")]
    paths += [package_file("skimage", f"data/{name}") for name in things] + nature
    return paths[::2], paths[1::2]


def crops(paths: list[Path], count: int, picture: catalog.Picture) -> np.ndarray:
    """Seeded square crops, from 40% of a photograph's shorter side to all of it: u8[count, 1, H, W, 3]."""
    images = [Image.open(path).convert("RGB") for path in paths]
    random = np.random.default_rng(0)
    frames = []
    for index in range(count):
        image = images[index % len(images)]
        side = random.uniform(0.4, 1) * min(image.size)
        left, top = (random.uniform(0, extent - side) for extent in image.size)
        box = (left, top, left + side, top + side)
        crop = np.asarray(image.resize((picture.width, picture.height), Image.Resampling.BILINEAR, box))
        frames.append(crop[None, :, :: random.choice((1, -1))])
    return np.stack(frames)


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU with those of child processes."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - start, sum(os.times()[:4]) - cpu


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: list[store.Tensors]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> store.Tensors | None:
        return next(self.feeds, None)


def decoding_nodes(path: Path) -> list[str]:
    """What follows a detector's last layers. Quantised, it gives boxes and scores one scale, and no scores."""
    feeds_layer: set[str] = set()
    names = []
    for node in reversed(onnx.load(path).graph.node):
        if (node.op_type == "Conv" and "dfl" not in node.name) or feeds_layer & set(node.output):
            feeds_layer |= set(node.input)
        else:
            names.append(node.name)
    return names


def quantize_theirs(model: catalog.Model, feeds: list[store.Tensors], work: Path) -> tuple[float, float]:
    """As its manual advises: prepared first, which is not timed, then per channel and with zero points."""
    prepared = work / "prepared.onnx"
    quantization.quant_pre_process(store.model_file(model.name), prepared, skip_symbolic_shape=True)
    excluded = decoding_nodes(prepared) if model.parts else []
    return timed(
        lambda: quantization.quantize_static(
            prepared,
            work / "theirs.onnx",
            Reader(feeds),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=excluded,
        )
    )


def tool(*arguments: object) -> str:
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def parts_of(model: catalog.Model, output: np.ndarray) -> dict[str, np.ndarray]:
    values = output.astype(np.float64)
    if model.parts:
        return dict(zip(("boxes", "scores"), np.split(values, model.parts[:1], axis=1)))
    return {"logits": values}


def compare(regcc: str, model: catalog.Model, count: int, work: Path) -> bool:
    """Prints a row for each part of the output. Returns whether every target is met."""
    picture = model.picture
    assert picture
    calibrating, judging = photographs()
    samples = crops(calibrating, SAMPLES, picture)
    np.save(work / "samples.npy", samples)
    their_time = quantize_theirs(
        model, [{"images": recordings.normalized(s, picture)} for s in samples], work
    )
    bundle = work / "ours.rcb"
    options = ["--image", model.image_option("images"), "--quantize", "int8", "-o", bundle]
    options += ["--calibrate", f"images={work / 'samples.npy'}"]
    our_time = timed(lambda: tool(regcc, "compile", store.model_file(model.name), *options))
    entry = json.loads(tool(regcc, "inspect", bundle, "--json"))["entries"][0]
    share = entry["int8_macs"] / entry["macs"]

    exact, theirs = store.session(store.model_file(model.name)), store.session(work / "theirs.onnx")
    squares: dict[str, np.ndarray] = {}  # of our error, of theirs, and of the values
    same_class = np.zeros(2)
    for frame in crops(judging, count, picture):
        feed = {"images": recordings.normalized(frame, picture)}
        np.save(work / "frame.npy", frame)
        tool(regcc, "run", bundle, "--device", "sim", "-i", work / "frame.npy", "-o", work / "output.npy")
        outputs = np.load(work / "output.npy"), theirs.run(None, feed)[0], exact.run(None, feed)[0]
        same_class += [output.argmax() == outputs[2].argmax() for output in outputs[:2]]
        our_parts, their_parts, exact_parts = (parts_of(model, output) for output in outputs)
        for part, want in exact_parts.items():
            terms = our_parts[part] - want, their_parts[part] - want, want
            squares[part] = squares.get(part, 0) + np.array([np.sum(term**2) for term in terms])

    met = share >= LEAST_INT8_SHARE
    if model.name == TIMED:
        met &= all(ours <= MOST_TIME_RATIO * other for ours, other in zip(our_time, their_time))
    for part, sums in squares.items():
        ours, other = np.sqrt(sums[:2] / sums[2])
        met &= bool(ours <= other)
        agreed = "{:.1%} / {:.1%}".format(*same_class / count) if model.classifier else ""
        times = " | ".join(f"{a:.1f} / {b:.1f}" for a, b in zip(our_time, their_time))
        print(
            f"| {model.name}, {part} | {ours:.4f} / {other:.4f} | {agreed} | {share:.1%} | {times} |",
            "Met |" if met else "**Missed** |",
            flush=True,
        )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regcc")
    parser.add_argument("names", nargs="*", default=NETWORKS)
    parser.add_argument("--crops", type=int, default=200, help="to judge on")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print("Each cell is regcc / ONNX Runtime.\n")
    print(
        "| Output | Relative error | Same top class as fp32 | Our MACs in int8 | Seconds | Of CPU | Verdict |"
    )
    print("| --- " * 7 + "|")
    met = True
    for model in (model for name in arguments.names for model in catalog.MODELS if model.name == name):
        with tempfile.TemporaryDirectory() as work:
            met &= compare(arguments.regcc, model, arguments.crops, Path(work))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
