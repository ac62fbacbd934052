"""Training jobs that this process, a new one or a team can run: see `elsewhere`."""

import atexit
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from decoder_nb import GPT, Config, EncoderDecoder, generate, train
from decoder_nb.training.data import ExampleData
from decoder_nb.training.loop import Schedule
from decoder_nb.training.losses import usual_loss
from decoder_nb.training.muon import muon_for


class Odd(torch.optim.Optimizer):
    "Keeps state in every place and type that an optimiser might."

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.05, "calls": 0})
        self.warmth = 0.0

    @torch.no_grad()
    def step(self):
        self.warmth += 0.1
        self.state["clock"] = self.state.get("clock") or 0.5
        self.state["clock"] *= 1.1
        for group in self.param_groups:
            group["calls"] += 1
            for p in group["params"]:
                own = self.state[p]
                if not own:
                    own.update(sum=torch.zeros_like(p).double(), past=[], n=0, kind="odd")
                    own["count"] = torch.tensor(2**40)
                assert own["kind"] == "odd" and own["sum"].dtype == torch.float64
                own["sum"] += p.grad
                own["past"] = [*own["past"][-1:], p.grad.clone()]
                own["n"], own["count"] = own["n"] + 1, own["count"] + 1
                size = group["lr"] * self.warmth * self.state["clock"] / group["calls"]
                size *= 1 + int(own["count"]) % 3
                p -= size * (own["sum"] / own["n"] + own["past"][0]).float()


class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters):
        self.inner, self.lengths = torch.optim.Adam(parameters[2:], lr=0.01), []
        super().__init__(self.inner.param_groups, {})

    def step(self):
        self.lengths.append(self.param_groups[0]["params"][0].grad.norm())
        self.param_groups[0]["lr"] /= 1 + sum(self.lengths).item()
        self.inner.step()


def new_model(dropout=0.2):
    torch.manual_seed(0)
    return GPT(Config(20, 16, 2, 2, max_len=8, dropout=dropout, tie_head=False))


DATA = [int(7 * i + i // 5) % 20 for i in range(300)]
OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, lr=0.1),
    "momentum": partial(torch.optim.SGD, lr=0.1, momentum=0.9),
    "nadam": partial(torch.optim.NAdam, lr=0.01),
    "odd": Odd,
    "wrapper": Wrapper,
    "muon": muon_for(new_model(), Schedule(learning_rate=1e-2)),
}


def with_penalty(model, batch):
    logits = model(batch["ids"])  # a second call of the model
    return usual_loss(model, batch) + 0.1 * logits.logsumexp(-1).square().mean()


def job(folder, name, stop=None, parallel="ddp", dropout=0.2, fail=False):
    seen = []

    def watch(model, row):
        seen.append(model.head.weight.sum().item())
        generate(model, [[1]], max_new_tokens=3, do_sample=True)
        is_here = row["step"] == stop and os.environ.get("RANK", "1") == "1"
        if is_here and fail:
            raise ZeroDivisionError
        return is_here

    options = dict(steps=10, batch_size=4, validation=DATA[:40], validate_every=3)
    options |= dict(optimizer=OPTIMIZERS[name], loss=with_penalty, on_step=watch)
    out = os.path.join(folder, name)
    options |= dict(parallel=parallel, resume=os.path.exists(f"{out}/metrics.jsonl"))
    train(new_model(dropout), DATA, out, **options)
    if os.environ.get("RANK", "0") == "0":
        with open(f"{out}.seen", "a") as log:
            print(*seen, file=log)


def translator(out, stop=None, parallel="ddp"):
    """An encoder-decoder, with a batch that does not divide evenly, and accumulation."""
    torch.manual_seed(0)
    data = [[torch.randint(20, (1 + n,)) for n in (i % 5, 7 * i % 13)] for i in range(40)]
    model = EncoderDecoder(
        Config(20, 16, 1, 2), Config(20, 16, 1, 2), share_embeddings=True
    )
    model.generation_settings = {"bos_token_id": 0}
    options = dict(steps=10, batch_size=7, accumulation=2, learning_rate=1e-2)
    options |= dict(validation=data[:5], validate_every=2, parallel=parallel)
    options |= dict(resume=os.path.exists(f"{out}/metrics.jsonl"))
    batch = ExampleData.batch

    def batch_or_fail(examples, step, *rest):  # so that the last save is a periodic one
        if step == stop:
            raise InterruptedError
        return batch(examples, step, *rest)

    with patch.object(ExampleData, "batch", batch_or_fail), suppress(InterruptedError):
        train(model, data, out, save_every=5, **options)


def mixture(out, parallel="ddp"):
    torch.manual_seed(0)
    model = GPT(Config(12, 16, 2, 2, n_experts=32, d_expert=8))
    data = [[i * j % 11 for j in range(2 + i % 3)] for i in range(20)]
    options = dict(steps=4, batch_size=5, accumulation=2, balance=0.5)
    train(model, data, out, parallel=parallel, **options)


def list_threads(path):
    time.sleep(0.5)  # Linux lists a thread for a moment after it has been joined
    names = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    Path(f"{path}.{os.environ['RANK']}").write_text("".join(names))


def list_threads_at_exit(path):
    atexit.register(list_threads, path)  # what is registered first runs last


def elsewhere(wanted, n_processes=1):
    """Run some jobs, each a name and its arguments, in a new process or a team of two."""
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = torchrun * (n_processes > 1)
    arguments = [sys.executable, *launcher, __file__, json.dumps(wanted, default=str)]
    return subprocess.run(arguments, capture_output=True, text=True)


def metrics(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def same(a, b):
    return all(map(torch.equal, a.parameters(), b.parameters()))


if __name__ == "__main__":
    for function, arguments in json.loads(sys.argv[1]):
        globals()[function](**arguments)
