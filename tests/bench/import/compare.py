"""Compile time and peak memory of regcc and of rknn-toolkit2, on the same published models.

Usage: compare.py REGCC TOOLKIT_PYTHON MODELS_FOLDER [NAME].., with tests/models on PYTHONPATH.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import catalog

MIN_SPEEDUP = 40
MAX_MEMORY_RATIO = 2.5  # not for convolutional networks, whose files are too small to compare with
ROUNDS = 5
MB = 1e6

ROW = "{:12}{:>9}{:>10}{:>11}{:>9}{:>8}{:>10}{:>12}{:>14}  {}"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float  # of all threads; it moves less than the clock on a busy machine
    peak_bytes: int


def measure(command: list[str | Path], folder: Path) -> Cost:
    """The peak is the largest resident set, which counts the pages of mapped files."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            ending = log.read()[-2000:].decode(errors="replace")
            sys.exit(f"{ending}\nerror: {command[0]} gave status {process.returncode}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def time_regcc(regcc: str, model: Path, bindings: list[str], folder: Path) -> Cost:
    """The whole process. The first round is dropped: it brings the file into memory for both sides."""
    flags = [f"-D{binding}" for binding in bindings]
    costs = [
        measure([regcc, "compile", model, *flags, "-o", f"{index}.rcb"], folder)
        for index in range(ROUNDS + 1)
    ][1:]
    return Cost(
        statistics.median(c.seconds for c in costs),
        statistics.median(c.cpu_seconds for c in costs),
        max(c.peak_bytes for c in costs),
    )


def time_toolkit(python: str, model: Path, bindings: list[str], folder: Path) -> tuple[Cost, str]:
    """The four calls alone, without starting Python or its imports. Also returns the toolkit's version."""
    script = Path(__file__).resolve().with_name("time_toolkit.py")
    whole = measure([python, script, model, "seconds.txt", *bindings], folder)
    seconds, cpu_seconds, version = (folder / "seconds.txt").read_text().split()
    return Cost(float(seconds), float(cpu_seconds), whole.peak_bytes), version


def main(regcc: str, python: str, models: str, *names: str) -> int:
    headings = (
        "file MB",
        "regcc s",
        "toolkit s",
        "speedup",
        "by CPU",
        "regcc MB",
        "toolkit MB",
        "regcc / file",
    )
    print(ROW.format("model", *headings, ""), flush=True)
    missed = False
    # Both sides compile for fp16, so a quantised model stands for the one that it is made from.
    for model in {model.stored: model for model in catalog.choose(list(names))}.values():
        file = Path(models, model.stored, "model.onnx").resolve()
        size = sum(part.stat().st_size for part in file.parent.glob("model.onnx*"))
        bindings = [f"{name}={value}" for name, value in model.dims.items()]
        with tempfile.TemporaryDirectory() as folder:
            ours = time_regcc(regcc, file, bindings, Path(folder))
        with tempfile.TemporaryDirectory() as folder:
            theirs, version = time_toolkit(python, file, bindings, Path(folder))
        speedup, memory = theirs.seconds / ours.seconds, ours.peak_bytes / size
        is_met = speedup >= MIN_SPEEDUP and (model.is_convolutional or memory < MAX_MEMORY_RATIO)
        missed |= not is_met
        cpu_speedup = theirs.cpu_seconds / ours.cpu_seconds
        times = f"{ours.seconds:.3f}", f"{theirs.seconds:.1f}", f"{speedup:.0f}", f"{cpu_speedup:.0f}"
        peaks = f"{ours.peak_bytes / MB:.0f}", f"{theirs.peak_bytes / MB:.0f}", f"{memory:.2f}"
        print(
            ROW.format(model.stored, f"{size / MB:.0f}", *times, *peaks, "" if is_met else "MISSED"),
            flush=True,
        )
    print(
        f"Toolkit {version}. Targets: a speedup of {MIN_SPEEDUP}, and memory under {MAX_MEMORY_RATIO} files."
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
