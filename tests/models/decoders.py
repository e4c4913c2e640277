"""Decodes with exported models, with and without --state, and compares each run with ONNX Runtime.

Usage: decoders.py REGCC
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import store
from check import Failure, Tool, require
from huggingface_hub import hf_hub_download
from instance import Instance

TOLERANCE = 0.005  # of a run's largest logit
WIDTH = 32

# As torch.onnx writes a language model, with a mask over the whole text, and one state of a fixed size.
SMALL = """
<ir_version: 8, opset_import: ["" : 17]>
decoder (int64[batch, tokens] input_ids, int64[batch, "past + tokens"] attention_mask, float[batch, 32] past_sum,
         float[batch, 1, past, 32] past_key_0, float[batch, 1, past, 32] past_value_0)
    => (float[batch, 1, tokens, 32] logits, float[batch, 32] present_sum,
        float[batch, 1, total, 32] present_key_0, float[batch, 1, total, 32] present_value_0)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] second = {1}, int64[2] middle = {1, 2},
     float hidden = {-1e30}>
{
    past_shape = Shape(past_key_0)
    first = Gather(past_shape, two)
    ids_shape = Shape(input_ids)
    count = Gather(ids_shape, one)
    end = Add(first, count)
    positions = Range(first, end, one)
    words = Gather(embedding, input_ids)
    places = Gather(table, positions)
    x = Add(words, places)
    added = ReduceSum<keepdims = 0>(x, second)
    present_sum = Add(past_sum, added)
    normed = LayerNormalization(x, gain)
    q = Unsqueeze(normed, second)
    k = MatMul(q, wk)
    v = MatMul(q, wv)
    present_key_0 = Concat<axis = 2>(past_key_0, k)
    present_value_0 = Concat<axis = 2>(past_value_0, v)
    keys = Transpose<perm = [0, 1, 3, 2]>(present_key_0)
    scores = MatMul(q, keys)
    all = Range(zero, end, one)
    rows = Unsqueeze(positions, second)
    earlier = LessOrEqual(all, rows)
    given = Cast<to = 9>(attention_mask)
    shown = Unsqueeze(given, middle)
    visible = And(earlier, shown)
    masked = Where(visible, scores, hidden)
    weights = Softmax(masked)
    context = MatMul(weights, present_value_0)
    so_far = Unsqueeze(past_sum, middle)
    logits = Add(context, so_far)
}
"""


def small_decoder(path: Path, text: str = SMALL) -> None:
    model, random = onnx.parser.parse_model(text), np.random.default_rng(1)
    for name, rows in {
        "embedding": (50,),
        "table": (40,),
        "wk": (WIDTH,),
        "wv": (WIDTH,),
        "gain": (),
    }.items():
        values = random.uniform(-1, 1, (*rows, WIDTH)) / (1 if name == "gain" else 4)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(model, path)


def compare(got: np.ndarray, expected: np.ndarray, what: str) -> None:
    require({f"{what} in the shape {expected.shape}, not {got.shape}": got.shape == expected.shape})
    error = np.abs(got - expected).max() / np.abs(expected).max()
    require({f"{what} within {TOLERANCE} of its largest value, not {error:.4f}": error <= TOLERANCE})


def compiled(regcc: Tool, model: Path, *options: str) -> Instance:
    regcc("compile", str(model), *options, "-o", "model.rcb")
    return Instance(regcc.program, regcc.work / "model.rcb")


def check_small(regcc: Tool) -> None:
    model = regcc.work / "small.onnx"
    small_decoder(model)
    kept = compiled(regcc, model, "--state", "12,40", "-D", "tokens=1,8")
    passed = compiled(regcc, model, "-D", "past=0,16,32", "-D", "tokens=1,8")
    for runs in (5, 1, 3, 8, 1, 1, 7, 1), (1, 1, 8), (2, 3, 2, 4):
        kept.call("regcc_reset_state", kept.handle)
        nothing, position = np.zeros((1, 1, 0, WIDTH), np.float32), 0
        past: store.Tensors = {
            "past_sum": np.zeros((1, WIDTH), np.float32),
            "past_key_0": nothing,
            "past_value_0": nothing,
        }
        for count in runs:
            ids: store.Tensors = {"input_ids": np.random.default_rng(position).integers(0, 50, (1, count))}
            inputs = {**ids, **past, "attention_mask": np.ones((1, position + count), np.int64)}
            expected = store.run(model, inputs)
            got = kept.run({**ids, "position": np.array(position, np.int32)})
            require({"no presents among the outputs": list(got) == ["logits"]})
            compare(got["logits"], expected["logits"], f"the run with --state at {position}")
            for name, value in passed.run(inputs).items():
                compare(value, expected[name], f"'{name}' at {position}")
            past = {name: expected[name.replace("past", "present")] for name in past}
            position += count


def check_refusals(regcc: Tool) -> None:
    """Each changes the small decoder, or the option, so that its past cannot be state."""
    for old, new, length, message in (
        ("present_", "next_", "40", "finds no past input with a present output"),
        ("(past_key_0, k)", "(k, past_key_0)", "40", "'past_key_0' cannot be state"),
        ("=> (", "=> (float[a, b, c, d] weights, ", "40", "the shape of the output 'weights' follows it"),
        ("", "", "4", "a run has up to 8 tokens, but --state holds 4"),
        ("", "", "40,12", "state cannot be '40,12'"),
    ):
        small_decoder(regcc.work / "changed.onnx", SMALL.replace(old, new))
        result = regcc.attempt(
            "compile", "changed.onnx", "--state", length, "-D", "tokens=8", "-o", "changed.rcb"
        )
        require({f"a refusal with: {message}": result.returncode > 0 and message in result.stderr})


def check_whisper(regcc: Tool) -> None:
    """Optimum's merged decoder reads a prompt in one branch, and each later token in the other."""
    model = Path(hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"))
    dims = "-D", "decoder_sequence_length=1,4", "-D", "encoder_sequence_length / 2=1500"
    kept = compiled(regcc, model, "--state", "7,448", *dims)
    session = store.session(model)
    names = [output.name for output in session.get_outputs() if "attentions" not in output.name]
    for seed, prompt in enumerate(([50258, 50259, 50359], [50258])):
        heard = np.random.default_rng(seed).standard_normal((1, 1500, 384), np.float32)
        sound, ids, position = {"encoder_hidden_states": heard}, np.array([prompt]), 0
        past = {
            name.replace("present", "past_key_values"): np.zeros((1, 6, 0, 64), np.float32)
            for name in names[1:]
        }
        for _ in range(2 if seed else 7):
            branch = {"use_cache_branch": np.array([position > 0])}
            logits, *presents = session.run(names, {"input_ids": ids, **sound, **past, **branch})
            got = kept.run(
                {"input_ids": ids, "position": np.array(position, np.int32), **({} if position else sound)}
            )
            compare(got["logits"], logits, f"Whisper's run at {position}")
            past = {name: new if new.size else past[name] for name, new in zip(past, presents)}
            position += ids.size
            ids = logits[:, -1:].argmax(-1)
    entries = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
    require(
        {
            "steps that skip the sound's keys": all(
                entry["step_us"] < 0.6 * entry["modelled_us"] for entry in entries
            )
        }
    )


def main() -> int:
    with tempfile.TemporaryDirectory() as work:
        regcc = Tool(Path(sys.argv[1]).resolve(), Path(work))
        try:
            check_small(regcc)
            check_refusals(regcc)
            check_whisper(regcc)
        except Failure as failure:
            print(f"decoders: FAILED: {failure}")
            return 1
    print("decoders: every run agrees with ONNX Runtime")
    return 0


if __name__ == "__main__":
    sys.exit(main())
