"""Puts a language model in a folder, with what transformers makes of real text in fp32.

Usage: llm_reference.py FOLDER, whose name chooses the model
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

REPOSITORIES = {"llm": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}
LICENCES = Path("/usr/share/common-licenses")
PASSAGES, LENGTH = 2, 512


@torch.no_grad()
def prepare(folder: Path) -> None:
    torch.set_num_threads(1)
    repository = REPOSITORIES[folder.name]
    folder.mkdir(parents=True, exist_ok=True)
    weights = folder / "model.safetensors"
    weights.unlink(missing_ok=True)
    weights.symlink_to(hf_hub_download(repository, weights.name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)

    def tokens(licence: str) -> torch.Tensor:
        return torch.tensor(tokenizer.encode(" ".join((LICENCES / licence).read_text().split())))

    passages = tokens("Artistic")[: PASSAGES * LENGTH].reshape(PASSAGES, LENGTH)
    logits = model(passages).logits[:, :-1]
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), passages[:, 1:].flatten(), reduction="none"
    )
    np.savez(
        folder / "partial.npz",
        passages=passages.numpy(),
        choices=logits.argmax(-1).flatten().numpy(),
        losses=losses.numpy(),
        calibration=tokens("CC0-1.0").numpy(),
    )
    (folder / "partial.npz").replace(folder / "expected.npz")


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
