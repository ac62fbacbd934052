"""GPT-2 on all of LAMBADA's test set, beside the published figures.

    python benchmarks/lambada.py lambada_test.jsonl

The lesson on evaluating a model says where the file comes from.
"""

import json
import math
import statistics
import sys
from pathlib import Path

import torch
from common import GPT2, machine, store
from torch import Tensor

from decoder_nb import Pipeline, load


@torch.no_grad()
def last_word(lm: Pipeline, passage: str) -> tuple[Tensor, Tensor]:
    """For each token of the last word: its log-probability, and whether it came first."""
    ids = lm.tokenizer.encode(passage)
    # As in the evaluation harness, the word takes any white space that comes before it.
    prompt = passage.rpartition(" ")[0].rstrip()
    answer = ids[len(lm.tokenizer.encode(prompt)) :]
    logits = lm.model(torch.tensor([ids[:-1]]), logits_to_keep=len(answer))[0]
    # On a CPU, float32 loses enough of a sum of 50,257 terms to move the sixth digit.
    log_probs = logits.double().log_softmax(dim=-1)[range(len(answer)), answer]
    return log_probs, logits.argmax(dim=-1) == torch.tensor(answer)


def summary(log_probs: list[Tensor], are_first: list[Tensor]) -> dict[str, str]:
    """Percent right, its standard error, and the perplexity, to the published digits."""
    right = [100.0 * bool(tokens.all()) for tokens in are_first]
    loss = -statistics.fmean(float(tokens.sum()) for tokens in log_probs)
    return {
        "accuracy": f"{statistics.fmean(right):.2f}",
        "standard error": f"{statistics.stdev(right) / len(right) ** 0.5:.2f}",
        "perplexity": f"{math.exp(loss):.4f}",
    }


if __name__ == "__main__":
    lm = load(GPT2, device="cpu", fast=False)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    words = [last_word(lm, json.loads(line)["text"]) for line in lines]
    log_probs, are_first = [word[0] for word in words], [word[1] for word in words]
    found = {
        "last word": summary(log_probs, are_first),
        "last token": summary([t[-1:] for t in log_probs], [t[-1:] for t in are_first]),
    }
    store("lambada", {"machine": machine("torch"), "passages": len(lines), "rules": found})
