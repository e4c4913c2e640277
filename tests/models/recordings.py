"""The real photographs and speech that the models are given."""

import wave

import catalog
import numpy as np
import skimage.data
import skimage.transform
import store

# A LibriVox recording of Sense and Sensibility, mono, from Debian's pocketsphinx-testdata.
SPEECH = "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav"
SPEECH_RATE = 16000
CALIBRATION = "chelsea", "astronaut", "coffee", "rocket"


def speech() -> np.ndarray:
    with wave.open(SPEECH) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 32768


def frame(name: str, picture: catalog.Picture) -> np.ndarray:
    """One of the photographs that ship with scikit-image, as a camera gives it: u8[1, H, W, 3]."""
    pixels = getattr(skimage.data, name)()
    if pixels.ndim == 2:
        pixels = np.stack([pixels] * 3, -1)
    pixels = skimage.transform.resize(pixels[slice(*picture.rows)], (picture.height, picture.width))
    return np.rint(255 * pixels).astype(np.uint8)[None]


def normalized(frames: np.ndarray, picture: catalog.Picture) -> np.ndarray:
    values = (frames / 255 - picture.mean) / picture.std
    return np.ascontiguousarray(values.transpose(0, 3, 1, 2), np.float32)


def photograph(model: catalog.Model) -> np.ndarray:
    """The model's float input. The frame that it is made of is kept, for a run with --image."""
    assert model.picture
    pixels = frame(model.picture.photograph, model.picture)
    np.save(store.frame_file(model.name), pixels)
    return normalized(pixels, model.picture)


def calibration_batch(model: catalog.Model) -> np.ndarray:
    """What a seeded network takes its batch-norm statistics from."""
    assert model.picture
    return normalized(np.concatenate([frame(name, model.picture) for name in CALIBRATION]), model.picture)
