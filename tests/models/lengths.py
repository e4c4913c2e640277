"""Runs one MiniLM bundle of three buckets at other sizes than its own, and compares it with ONNX Runtime.

Usage: lengths.py REGCC [--all]

With --all, every length from 1 to 256 runs, with batches of 1 to 4 in turn, and each bucket's edges with every batch.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import store
from check import Failure, Tool, cosines

MODEL, OUTPUT = "minilm-128", "last_hidden_state"
BUCKETS, BATCHES = (32, 128, 256), 4
QUICK = [(1, 1), (3, 8), (4, 32), (2, 33), (1, 129)]
MIN_COSINE = 0.9999  # of each token
MAX_DIFFERENCE = 0.03


def every_size() -> list[tuple[int, int]]:
    edges = {1, *BUCKETS, *(bucket + 1 for bucket in BUCKETS[:-1])}
    lengths, batches = range(1, BUCKETS[-1] + 1), range(1, BATCHES + 1)
    return [(b, n) for n in lengths for b in batches if n in edges or b == 1 + n % BATCHES]


def texts(words: np.ndarray, batch: int, length: int) -> store.Tensors:
    """Each row starts at another word. Later rows also hide more of their last tokens, as shorter texts do."""
    ids = np.stack([np.resize(np.roll(words, -7 * row - length), length) for row in range(batch)])
    shown = np.arange(length) < np.maximum(length - 3 * np.arange(batch), 1)[:, None]
    return {"input_ids": ids, "attention_mask": shown.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def check_sizes(regcc: Tool, sizes: list[tuple[int, int]]) -> None:
    lengths = ",".join(map(str, BUCKETS))
    dims = "-D", f"batch_size={BATCHES}", "-D", f"sequence_length={lengths}"
    summary = regcc("compile", str(store.model_file(MODEL)), *dims, "-o", "model.rcb")
    for line in f"batch_size may be 1 to {BATCHES}", f"sequence_length may be 1 to {BUCKETS[-1]}":
        if line not in summary:
            raise Failure(f"the summary lacks '{line}':\n{summary}")
    stored = store.load(MODEL, "inputs")
    words = stored["input_ids"][stored["attention_mask"] == 1]
    session = store.session(store.model_file(MODEL))
    least, most = 1.0, 0.0
    for batch, length in sizes:
        inputs = texts(words, batch, length)
        got, (expected,) = regcc.simulate(inputs, [OUTPUT])[OUTPUT], session.run([OUTPUT], inputs)
        if got.shape != expected.shape:
            raise Failure(f"{batch} by {length} gives {got.shape}, not {expected.shape}")
        cosine, difference = float(cosines(got, expected).min()), float(np.abs(got - expected).max())
        if not (cosine >= MIN_COSINE and difference <= MAX_DIFFERENCE):
            raise Failure(f"{batch} by {length}: a cosine of {cosine:.6f}, a difference of {difference:.4f}")
        least, most = min(least, cosine), max(most, difference)
    print(f"lengths: {len(sizes)} sizes, worst token's cosine {least:.6f}, largest difference {most:.4f}")


def main() -> int:
    with tempfile.TemporaryDirectory() as work:
        try:
            check_sizes(
                Tool(Path(sys.argv[1]).resolve(), Path(work)), every_size() if "--all" in sys.argv else QUICK
            )
        except Failure as failure:
            print(f"lengths: FAILED: {failure}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
