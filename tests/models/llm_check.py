"""Runs SmolLM2-135M-Instruct from examples/llm and compares it with transformers in fp32.

Usage: llm_check.py REGCC
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import store
from check import Failure, Tool, require

GRAPH = Path(__file__).resolve().parents[2] / "examples/llm/llama.rcg"
MIN_SAME_CHOICE = 0.99
MAX_PERPLEXITY_RATIO = 1.03
MIN_INT8_SHARE = 0.85
MAX_LOSS_DIFFERENCE = 0.1  # in nats, between decoding and prefill
# With steps of 1 and 32, this many tokens end in 31 single steps, which use the second length of cache.
DECODED_LENGTH, DECODED_STEPS = 159, 31
GENERATED = 4
CALIBRATED = 64


class Scores:
    def __init__(self, regcc: Tool, bundle: str, passages: np.ndarray) -> None:
        score = example(regcc, "llm-score")
        lines = [line for ids in passages for line in score(bundle, *map(str, ids)).splitlines()]
        self.choices, self.losses = np.loadtxt(lines, unpack=True)


def example(regcc: Tool, name: str) -> Tool:
    return Tool(regcc.program.parent / "examples/llm" / name, regcc.work)


def compile_model(regcc: Tool, *options: str) -> str:
    return regcc("compile", str(GRAPH), "-D", f"MODEL={store.folder('llm')}", "-D", "OUT=128", *options)


def compare(name: str, scores: Scores, expected: store.Tensors) -> tuple[float, float]:
    same = np.mean(scores.choices == expected["choices"])
    perplexity, reference = np.exp(scores.losses.mean()), np.exp(expected["losses"].mean())
    print(
        f"{name}: the same choice at {same:.1%} of {len(scores.choices)} positions; "
        f"perplexity {perplexity:.3f}, {perplexity / reference - 1:+.2%} from fp32's {reference:.3f}",
        flush=True,
    )
    return same, perplexity / reference


def check_decoding(regcc: Tool, prefill: Scores, passage: np.ndarray) -> None:
    decoded = Scores(regcc, "fp16.rcb", passage[None, :DECODED_LENGTH])
    steps = slice(DECODED_LENGTH - DECODED_STEPS, DECODED_LENGTH - 1)
    same = decoded.choices[steps] == prefill.choices[steps]
    difference = abs(decoded.losses[steps] - prefill.losses[steps]).max()
    print(f"decode: prefill's choice at {same.sum()} of {len(same)} steps; losses within {difference:.4f}")
    require({"decoding to agree with prefill": same.all() and difference <= MAX_LOSS_DIFFERENCE})


def check_generation(regcc: Tool, passage: np.ndarray) -> None:
    prompt = passage[: 32 - GENERATED]
    ids = example(regcc, "llm-generate")("fp16.rcb", str(GENERATED), "0", *map(str, prompt)).split()
    scores = Scores(regcc, "fp16.rcb", np.array([[*prompt, *map(int, ids)]]))
    require({"generated ids that prefill chooses too": list(scores.choices[-GENERATED:]) == [*map(int, ids)]})


def check_fp16(regcc: Tool, expected: store.Tensors) -> None:
    compile_model(regcc, "-D", "M=1,32", "-D", "L=128,512", "-o", "fp16.rcb")
    scores = Scores(regcc, "fp16.rcb", expected["passages"])
    same, _ = compare("fp16", scores, expected)
    check_decoding(regcc, scores, expected["passages"][0])
    check_generation(regcc, expected["passages"][0])
    require({f"the same choice at {MIN_SAME_CHOICE:.0%} of positions": same >= MIN_SAME_CHOICE})


def check_w8a8(regcc: Tool, expected: store.Tensors) -> None:
    np.save(regcc.work / "tokens.npy", expected["calibration"][:CALIBRATED].astype(np.int32))
    np.save(regcc.work / "position.npy", np.int32(0))
    options = ["-D", f"M={CALIBRATED}", "--quantize", "w8a8", "--error-budget", "0.1"]
    options += ["--calibrate", "tokens=tokens.npy", "--calibrate", "position=position.npy"]
    summary = compile_model(regcc, *options, "-o", "w8a8.rcb")
    (percent,) = re.findall(r"^int8: ([\d.]+)%", summary, re.MULTILINE)
    _, ratio = compare(f"w8a8, {percent}% in int8", Scores(regcc, "w8a8.rcb", expected["passages"]), expected)
    require(
        {
            f"a perplexity within {MAX_PERPLEXITY_RATIO - 1:.0%}": ratio <= MAX_PERPLEXITY_RATIO,
            f"{MIN_INT8_SHARE:.0%} of the weights in int8": float(percent) / 100 >= MIN_INT8_SHARE,
        }
    )


def main(program: Path) -> int:
    status = 0
    for check in (check_fp16, check_w8a8):
        with tempfile.TemporaryDirectory() as work:
            try:
                check(Tool(program, Path(work)), store.load("llm", "expected"))
            except Failure as failure:
                print(f"FAILED llm: {failure}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
