"""Times a cached model on the simulator and in ONNX Runtime, each with a thread for every CPU core.

Usage: simulate_network.py REGCC [NAME], with tests/models on PYTHONPATH and its requirements-fetch.txt.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import catalog
import check
import onnxruntime
import store

MAX_RATIO = 10
ROUNDS, RUNS = 5, 3


def main(program: str, name: str = "yolov8n") -> int:
    model, inputs = catalog.choose([name])[0], store.load(name, "inputs")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle threads that spin would take the cores from the simulator's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(store.model_file(name), options, ["CPUExecutionProvider"])
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as work:
        regcc = check.Tool(Path(program).resolve(), Path(work).resolve())
        check.simulate(regcc, model, inputs)
        files = [f"-i{key}={key}.npy" for key in inputs]
        for _ in range(ROUNDS):
            report = regcc("run", "model.rcb", "--device", "sim", *files, "--repeat", str(RUNS))
            ours += [float(us) / 1000 for us in re.findall(r"fastest ([0-9.]+) us", report)]
            for _ in range(RUNS):
                start = time.perf_counter()
                session.run(None, inputs)
                theirs.append(1000 * (time.perf_counter() - start))
    ratio = min(ours) / min(theirs)
    print(f"{name}, best of {ROUNDS * RUNS}: simulator {min(ours):.0f} ms, ONNX Runtime {min(theirs):.0f} ms")
    print(f"ratio {ratio:.1f}, at most {MAX_RATIO}: {'met' if ratio <= MAX_RATIO else 'MISSED'}")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
