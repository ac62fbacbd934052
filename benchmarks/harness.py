"""`HarnessModel` against lm-evaluation-harness's `hf` back end, on each kind of request.

python benchmarks/harness.py LAMBADA_FILE
"""

import json
import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from common import GPT2, SMOL, in_turns, machine, store, timed
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from decoder_nb import load
from decoder_nb.harness import HarnessModel


def jobs(passages: list[str]) -> dict[str, tuple[str, list[tuple]]]:
    """For each job, the method that the harness calls, and each request's arguments."""
    cut = [passage.rpartition(" ") for passage in passages]
    last_words = [(start, space + word) for start, space, word in cut]
    endings = [" " + " ".join(passage.split()[-6:]) for passage in passages]
    choices = [(last_words[i][0], endings[i + j]) for i in range(16) for j in range(4)]
    settings = {"until": ["."], "max_gen_toks": 32}
    return {
        "64 last words": ("loglikelihood", last_words[:64]),
        "16 questions of 4 choices": ("loglikelihood", choices),
        "2 documents of 20 passages": (
            "loglikelihood_rolling",
            [("\n".join(passages[i : i + 20]),) for i in (0, 20)],
        ),
        "16 sentences generated": (
            "generate_until",
            [(start, settings) for start, _ in last_words[:16]],
        ),
    }


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, str):
        return ours == theirs
    if isinstance(ours, tuple):
        return abs(ours[0] - theirs[0]) < 1e-3 and ours[1] == theirs[1]
    return abs(ours / theirs - 1) < 1e-5


def race(name: str, passages: list[str]) -> dict[str, Any]:
    models = {"ours": HarnessModel(load(name, "cpu"), max_length=1024)}
    for size in (1, 16):
        options = {"device": "cpu", "dtype": "float32", "max_length": 1024}
        models[f"hf, batch {size}"] = HFLM(name, batch_size=size, **options)
    found = {}
    for job, (method, all_arguments) in jobs(passages).items():
        requests = [Instance(method, {}, given, 0) for given in all_arguments]
        calls = {
            label: partial(getattr(model, method), requests, disable_tqdm=True)
            for label, model in models.items()
        }
        assert all(map(agree, calls["ours"](), calls["hf, batch 1"]())), job
        found[job] = in_turns({k: partial(timed, call) for k, call in calls.items()}, 3)
    return found


if __name__ == "__main__":
    logging.disable()
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    passages = [json.loads(line)["text"] for line in lines[:64]]
    seconds = {name: race(name, passages) for name in (GPT2, SMOL)}
    versions = machine("torch", "transformers", "lm_eval")
    store("harness", {"machine": versions, "seconds": seconds})
