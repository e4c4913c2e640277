"""Fetches all-MiniLM-L6-v2, which is published as ONNX and so needs no PyTorch."""

import shutil
from pathlib import Path

import catalog
import numpy as np
import store
from huggingface_hub import hf_hub_download
from onnxruntime.transformers import optimizer
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

# The opening of Jane Austen's Pride and Prejudice, which is in the public domain.
TEXT = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in "
    "want of a wife. However little known the feelings or views of such a man may be on his first entering "
    "a neighbourhood, this truth is so well fixed in the minds of the surrounding families, that he is "
    "considered as the rightful property of some one or other of their daughters."
)


def encode(tokenizer: Tokenizer, words: str) -> store.Tensors:
    text = tokenizer.encode(words)
    rows = {"input_ids": text.ids, "attention_mask": text.attention_mask, "token_type_ids": text.type_ids}
    return {key: np.array([row], np.int64) for key, row in rows.items()}


def fuse(original: Path, target: Path) -> None:
    fused = optimizer.optimize_model(str(original), "bert", num_heads=12, hidden_size=384, opt_level=0)
    assert fused.is_fully_optimized()
    fused.save_model_to_file(str(target))


def make(model: catalog.Model) -> None:
    name, tokens = model.name, model.dims["sequence_length"]
    original = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    chosen = hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx") if model.dynamic else original
    if model.is_fused:
        shutil.copyfile(original, store.folder(name) / "plain.onnx")
        fuse(original, store.model_file(name))
    else:
        shutil.copyfile(chosen, store.model_file(name))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding(length=tokens)
    if model.dynamic:
        texts = [encode(tokenizer, " ".join(TEXT.split()[first:])) for first in range(0, 64, 4)]
        batch = {key: np.stack([text[key] for text in texts]) for key in texts[0]}
        np.savez(store.folder(name) / "texts.npz", **batch)
        for part, file in ("texts_fp32", original), ("texts_expected", chosen):
            runner = store.session(Path(file))
            results = np.stack([runner.run(None, text)[0] for text in texts])
            np.savez(store.folder(name) / f"{part}.npz", last_hidden_state=results)
    store.record(name, encode(tokenizer, TEXT))
