"""silero-vad's published voice detector against ONNX Runtime, each feeding back its own state over a recording.

Usage: voice.py REGCC
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import recordings
import store
from check import Failure, Tool, require

PACKAGE = "silero-vad==6.3"
WINDOWS = {16000: (512, 64), 8000: (256, 32)}  # by rate: new samples, and those kept from the last window
MAX_DIFFERENCE = 0.01  # in a probability
MAX_STATE_DIFFERENCE = 0.01  # of the state's norm


def published(name: str) -> Path:
    """The package needs PyTorch, so it is not installed."""
    path = store.folder("voice") / name
    if not path.exists():
        with tempfile.TemporaryDirectory() as work:
            download = ["download", "--quiet", "--disable-pip-version-check", "--no-deps", "-d", work]
            subprocess.run([sys.executable, "-m", "pip", *download, PACKAGE], check=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
                path.with_suffix(".partial").write_bytes(wheel.read(f"silero_vad/data/{name}"))
            path.with_suffix(".partial").replace(path)
    return path


def windows(rate: int) -> np.ndarray:
    step, kept = WINDOWS[rate]
    sound = recordings.speech()
    sound = sound[: len(sound) // 2 * 2].reshape(-1, recordings.SPEECH_RATE // rate).mean(1)
    sound = np.concatenate([np.zeros(kept), sound]).astype("f")
    return np.lib.stride_tricks.sliding_window_view(sound, kept + step)[::step].copy()


def judge(regcc: Tool, name: str, ours: np.ndarray, theirs: np.ndarray, state_difference: float) -> None:
    (entry,) = json.loads(regcc("inspect", "model.rcb", "--json"))["entries"]
    difference = abs(ours - theirs).max()
    print(
        f"{name}: {theirs.size} windows within {difference:.4f}, states within {state_difference:.2%}, "
        f"{entry['modelled_us'] / 1000:.2f} ms modelled",
        flush=True,
    )
    require(
        {
            "both speech and silence": theirs.min() < 0.1 and theirs.max() > 0.9,
            f"probabilities within {MAX_DIFFERENCE}": difference <= MAX_DIFFERENCE,
            f"states within {MAX_STATE_DIFFERENCE:.0%}": state_difference <= MAX_STATE_DIFFERENCE,
            "no derived task": entry["derived_tasks"] == 0,
        }
    )


def apart(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def check_stream(regcc: Tool, rate: int, is_bound: bool) -> None:
    model, sound, sr = published("silero_vad.onnx"), windows(rate), np.array(rate, np.int64)
    np.save(regcc.work / "rate.npy", sr)
    flags = ["-D", "input_0=1", "-D", f"input_1={sound.shape[1]}", "-D", "state_1=1"]
    regcc("compile", str(model), *flags, *(["--bind", "sr=rate.npy"] if is_bound else []), "-o", "model.rcb")
    session = store.session(model)
    our_state = their_state = np.zeros((2, 1, 128), "f")
    ours, theirs, states = [], [], []
    for window in sound[:, None]:
        inputs = {"input": window, "state": our_state} | ({} if is_bound else {"sr": sr})
        speech, our_state = regcc.simulate(inputs, ["output", "stateN"]).values()
        ours.append(speech)
        speech, their_state = session.run(None, {"input": window, "state": their_state, "sr": sr})
        theirs.append(speech)
        states.append(apart(our_state, their_state))
    name = f"silero_vad at {rate} Hz, sr {'bound' if is_bound else 'an input'}"
    judge(regcc, name, np.array(ours), np.array(theirs), np.max(states))


def check_sequence(regcc: Tool) -> None:
    """The same network as one LSTM over the whole recording."""
    model, sound, zeros = (
        published("silero_vad_16k_sequence.onnx"),
        windows(16000),
        np.zeros((1, 1, 128), "f"),
    )
    regcc("compile", str(model), "-D", f"sequence_length={len(sound)}", "-o", "model.rcb")
    inputs = {"input": sound, "h": zeros, "c": zeros}
    expected = store.run(model, inputs)
    ours, theirs = list(regcc.simulate(inputs, list(expected)).values()), list(expected.values())
    judge(
        regcc, "silero_vad_16k_sequence", ours[0], theirs[0], apart(np.array(ours[1:]), np.array(theirs[1:]))
    )


def main(program: Path) -> int:
    with tempfile.TemporaryDirectory() as work:
        regcc = Tool(program, Path(work).resolve())
        try:
            for rate in WINDOWS:
                for is_bound in True, False:
                    check_stream(regcc, rate, is_bound)
            check_sequence(regcc)
        except Failure as failure:
            print(f"FAILED voice: {failure}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
