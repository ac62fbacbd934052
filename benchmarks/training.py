"""What `decoder-nb train` learns with its defaults, from files that the caller supplies.

python benchmarks/training.py text tinyshakespeare.txt
python benchmarks/training.py pairs tatoeba-en-fr.tsv
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from common import machine, store, timed

from decoder_nb import load, train_on_file
from decoder_nb.files.row_files import read_rows
from decoder_nb.training.file_data import held_out_pairs


def adamw(parameters: list[torch.nn.Parameter]) -> torch.optim.AdamW:
    """As `train` sets it up, at a rate that suits this model."""
    matrices = {"params": [p for p in parameters if p.ndim > 1], "weight_decay": 0.1}
    rest = {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0}
    return torch.optim.AdamW([matrices, rest], 3e-3, (0.9, 0.99), fused=True)


def text(path: Path) -> dict[str, Any]:
    cases = [("Muon", 300, seed) for seed in range(3)] + [("Muon", 400, 0)]
    cases += [("AdamW", 300, 0), ("AdamW", 400, 0), ("Muon", 2000, 0)]
    runs = []
    for name, steps, seed in cases:
        options: dict[str, Any] = {"optimizer": adamw} if name == "AdamW" else {}
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            history = train_on_file(
                path, out, steps=steps, seed=seed, device="cpu", **options
            )
            seconds, loss = time.perf_counter() - start, history[-1]["validation_loss"]
            size = sum(p.numel() for p in load(out).model.parameters())
        runs.append(
            dict(optimizer=name, steps=steps, seed=seed, loss=loss, seconds=seconds)
        )
    return {"parameters": size, "runs": runs}


def pairs(path: Path) -> dict[str, Any]:
    import sacrebleu

    rows = read_rows(path)
    n_held = round(len(rows) / 10)
    unseen = held_out_pairs(rows, n_held, most=n_held)
    sources, targets = map(list, zip(*unseen, strict=True))
    with tempfile.TemporaryDirectory() as out:
        command = [
            Path(sys.executable).with_name("decoder-nb"),
            "train",
            path,
            "--out",
            out,
        ]
        seconds = timed(lambda: subprocess.run(command, check=True))
        lm = load(out, "cpu")
    written = {
        "greedy": lm.generate(sources),
        "four beams": lm.generate(sources, num_beams=4),
    }
    written["greedy, for other sources"] = written["greedy"][1:] + written["greedy"][:1]
    return {
        "seconds": seconds,
        "parameters": sum(p.numel() for p in lm.model.parameters()),
        "held out": n_held,
        "unseen": len(unseen),
        "BLEU": {n: sacrebleu.corpus_bleu(w, [targets]).score for n, w in written.items()},
    }


if __name__ == "__main__":
    measurements = {"text": text, "pairs": pairs}
    if len(sys.argv) != 3 or sys.argv[1] not in measurements:
        sys.exit(__doc__)
    result = measurements[sys.argv[1]](Path(sys.argv[2]))
    store(f"training on {sys.argv[1]}", {"machine": machine("torch")} | result)
