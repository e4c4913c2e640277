"""Runs SmolLM2-135M-Instruct from examples/llm, and distilgpt2, and compares them with transformers in fp32.

Usage: llm_check.py REGCC
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import store
from check import Failure, Tool, require

GRAPH = Path(__file__).resolve().parents[2] / "examples/llm/llama.rcg"
GPT2_GRAPH = Path(__file__).resolve().with_name("llm_gpt2.rcg")
MIN_SAME_CHOICE = 0.99
MAX_PERPLEXITY_RATIO = 1.03
MIN_INT8_SHARE = 0.7
MIN_CALIBRATED_INT8_SHARE = 0.85
MAX_LOSS_DIFFERENCE = 0.1  # in nats, between decoding and prefill
# The last 31 of these use the second length of cache.
DECODED_LENGTH, DECODED_STEPS = 159, 31
GENERATED = 4
CALIBRATED = 64


class Scores(NamedTuple):
    choices: np.ndarray
    losses: np.ndarray


def score_llama(regcc: Tool, bundle: str, passages: np.ndarray) -> Scores:
    score = example(regcc, "llm-score")
    lines = [line for ids in passages for line in score(bundle, *map(str, ids)).splitlines()]
    return Scores(*np.loadtxt(lines, unpack=True))


def score_gpt2(regcc: Tool, bundle: str, passages: np.ndarray) -> Scores:
    choices, losses = [], []
    for ids in passages:
        np.save(regcc.work / "tokens.npy", ids.astype(np.int32))
        regcc("run", bundle, "-i", "tokens=tokens.npy", "-o", "logits=logits.npy")
        logits = np.load(regcc.work / "logits.npy")[:-1]
        logits -= logits.max(1, keepdims=True)
        choices.append(logits.argmax(1))
        losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), ids[1:]])
    return Scores(np.concatenate(choices), np.concatenate(losses))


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
    compile_model(regcc, "-D", "M=1", "-D", "L=128,512", "-o", "steps.rcb")
    decoded = score_llama(regcc, "steps.rcb", passage[None, :DECODED_LENGTH])
    steps = slice(DECODED_LENGTH - DECODED_STEPS, DECODED_LENGTH - 1)
    same = decoded.choices[steps] == prefill.choices[steps]
    difference = abs(decoded.losses[steps] - prefill.losses[steps]).max()
    print(f"decode: prefill's choice at {same.sum()} of {len(same)} steps; losses within {difference:.4f}")
    require({"decoding to agree with prefill": same.all() and difference <= MAX_LOSS_DIFFERENCE})


def check_generation(regcc: Tool, passage: np.ndarray) -> None:
    prompt = passage[: 32 - GENERATED]
    ids = example(regcc, "llm-generate")("fp16.rcb", str(GENERATED), "0", *map(str, prompt)).split()
    scores = score_llama(regcc, "fp16.rcb", np.array([[*prompt, *map(int, ids)]]))
    require({"generated ids that prefill chooses too": list(scores.choices[-GENERATED:]) == [*map(int, ids)]})


def check_prompt(regcc: Tool, passage: np.ndarray, choices: np.ndarray) -> None:
    result = example(regcc, "llm-generate").attempt("fp16.rcb", "1", "0", *map(str, passage[:53]))
    require(
        {
            "53 tokens in two runs": "prompt: 53; runs to read them: 2\n" in result.stderr,
            "the choice that whole runs make after them": result.stdout.split() == [str(int(choices[52]))],
        }
    )


def check_fp16(regcc: Tool, expected: store.Tensors) -> None:
    compile_model(regcc, "-D", "M=1,32", "-D", "L=128,512", "-o", "fp16.rcb")
    scores = score_llama(regcc, "fp16.rcb", expected["passages"])
    same, _ = compare("fp16", scores, expected)
    check_decoding(regcc, scores, expected["passages"][0])
    check_generation(regcc, expected["passages"][0])
    check_prompt(regcc, expected["passages"][0], scores.choices)
    require({f"the same choice at {MIN_SAME_CHOICE:.0%} of positions": same >= MIN_SAME_CHOICE})


def require_int8(name: str, summary: str, scores: Scores, expected: store.Tensors, share: float) -> None:
    (percent,) = re.findall(r"^int8: ([\d.]+)%", summary, re.MULTILINE)
    _, ratio = compare(f"{name}, {percent}% in int8", scores, expected)
    require(
        {
            f"a perplexity within {MAX_PERPLEXITY_RATIO - 1:.0%}": ratio <= MAX_PERPLEXITY_RATIO,
            f"{share:.0%} of the weights in int8": float(percent) / 100 >= share,
        }
    )


def check_w8a8(regcc: Tool, expected: store.Tensors) -> None:
    summary = compile_model(regcc, "-D", "M=64", "--quantize", "w8a8", "-o", "w8a8.rcb")
    require_int8(
        "w8a8", summary, score_llama(regcc, "w8a8.rcb", expected["passages"]), expected, MIN_INT8_SHARE
    )


def check_calibrated(regcc: Tool, expected: store.Tensors) -> None:
    np.save(regcc.work / "tokens.npy", expected["calibration"][:CALIBRATED].astype(np.int32))
    np.save(regcc.work / "position.npy", np.int32(0))
    options = ["-D", f"M={CALIBRATED}", "--quantize", "w8a8"]
    options += ["--calibrate", "tokens=tokens.npy", "--calibrate", "position=position.npy"]
    summary = compile_model(regcc, *options, "-o", "w8a8.rcb")
    scores = score_llama(regcc, "w8a8.rcb", expected["passages"])
    require_int8("w8a8, calibrated", summary, scores, expected, MIN_CALIBRATED_INT8_SHARE)


def check_gpt2_w8a8(regcc: Tool, expected: store.Tensors) -> None:
    model = f"MODEL={store.folder('distilgpt2')}"
    summary = regcc("compile", str(GPT2_GRAPH), "-D", model, "--quantize", "w8a8", "-o", "w8a8.rcb")
    scores = score_gpt2(regcc, "w8a8.rcb", expected["passages"])
    require_int8("distilgpt2, w8a8", summary, scores, expected, MIN_INT8_SHARE)


def main(program: Path) -> int:
    status = 0
    checks = [("llm", check) for check in (check_fp16, check_w8a8, check_calibrated)]
    for model, check in [*checks, ("distilgpt2", check_gpt2_w8a8)]:
        with tempfile.TemporaryDirectory() as work:
            try:
                check(Tool(program, Path(work)), store.load(model, "expected"))
            except Failure as failure:
                print(f"FAILED {model}: {failure}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
