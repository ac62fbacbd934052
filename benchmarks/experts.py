"""A mixture's step beside that of a dense model with as many active parameters.

Each token runs 2 experts of 8, or 4 of 32, whose widths add up to the dense network's.
The weights are random, so tokens spread over all the experts.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from common import in_turns, machine, store, timed

from decoder_nb import GPT, Config, generate, next_token_loss, quantize_int8, speed_up

PARTS = {"positions": "rotary", "norm": "rms", "gated": True, "activation": "silu"}
DENSE = Config(8192, 384, 6, 6, d_ff=1024, bias=False, tie_head=False, **PARTS)
CONFIGS = {
    "dense": DENSE,
    "2 of 8": replace(DENSE, n_experts=8, n_chosen=2, d_expert=512),
    "4 of 32": replace(DENSE, n_experts=32, n_chosen=4, d_expert=256),
}
Work = Callable[[], object]


def writing(model: GPT, batch: int = 1) -> Work:
    prompts = torch.randint(8192, (batch, 3))
    return partial(generate, model, prompts, max_new_tokens=128, temperature=1.0, seed=0)


def reading(model: GPT) -> Work:
    return partial(generate, model, torch.randint(8192, (1, 512)), max_new_tokens=1)


def learning(model: GPT) -> Work:
    ids = torch.randint(8192, (16, 128))
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        next_token_loss(model(ids), ids).backward()
        optimizer.step()

    return step


CASES: dict[str, Callable[[GPT], Work]] = {
    "decode step": lambda model: writing(speed_up(model)),
    "decode step, int8": lambda model: writing(speed_up(quantize_int8(model))),
    "decode step, fast=False": writing,
    "decode step, batch 8": lambda model: writing(speed_up(model), 8),
    "prompt of 512 tokens": lambda model: reading(speed_up(model)),
    "training step, 2,048 tokens": learning,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    models, seconds = {name: GPT(config).eval() for name, config in CONFIGS.items()}, {}
    for case, prepare in CASES.items():
        work = {name: prepare(copy.deepcopy(model)) for name, model in models.items()}
        for run in work.values():
            run()  # compiles the kernels, and allocates
        seconds[case] = in_turns({n: partial(timed, run) for n, run in work.items()}, 7)
    store("experts", {"machine": machine("torch"), "seconds": seconds})
