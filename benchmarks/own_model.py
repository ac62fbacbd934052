"""What `decoder-nb train FOLDER --minutes N` learns, and how fast.

python benchmarks/own_model.py NAME HOME

HOME holds the book's tales, which are downloaded if they are not there. NAME is one of:
  sweep       the best size for each time, judged on two of the training books
  race        the defaults against a recipe made by hand, judged on the test books
  clock       how well 1, 10 and 60 minutes are kept; the last model stays in HOME/model
  throughput  tokens a second, against a plain loop on a model of transformers
  memory      the peak, from 10 MB of text to 100 MB
  tuning      learning rates for fine-tuning three bases; after the last lesson
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from against_commit import unpack
from common import GPT2, in_turns, machine, store, timed

from decoder_nb import finetune_on_file, load, load_model, save_model, train
from decoder_nb.files.tales import prepare_tales
from decoder_nb.training.defaults import tuning_defaults
from decoder_nb.training.plans import Plan, plan_for, planned_model, planned_options
from decoder_nb.training.state import read_state

COMMAND = Path(sys.executable).with_name("decoder-nb")
RELEASE = "408c407"
TUNING_BOOKS = ["The Orange Fairy Book.txt", "Old Peter's Russian Tales.txt"]
HAND_RECIPE = dict(
    vocab_size=2048,
    d_model=128,
    n_layers=4,
    n_heads=2,
    context=256,
    batch_size=16,
    steps=1500,
    mixed_precision=True,
)


def bits_per_byte(model: Path, books: list[Path]) -> float:
    """As the lesson on pre-training measures it."""
    lm, nats, n_bytes = load(model, "cpu"), 0.0, 0
    for book in books:
        text = book.read_text(encoding="utf-8")
        perplexity = lm.perplexity(text, window=1024, stride=768)
        nats += math.log(perplexity) * (len(lm.tokenizer.encode(text)) - 1)
        n_bytes += len(text.encode())
    return nats / math.log(2) / n_bytes


def run_command(
    texts: Path, out: Path, minutes: float, *flags: str, **environment: str
) -> dict[str, Any]:
    """Times the whole command, from before Python starts."""
    command = [COMMAND, "train", texts, "--out", out, f"--minutes={minutes}", *flags]
    run = partial(subprocess.run, command, check=True, env=os.environ | environment)
    seconds = timed(run)
    recorded = read_state(out / "training_state.safetensors").plan
    plan = Plan(**recorded)
    flops = plan.steps * plan.flops_per_step
    return {"seconds": seconds, "N": plan.n_parameters, "FLOPs": flops} | recorded


def sweep(home: Path, scratch: Path) -> dict[str, Any]:
    training = shutil.copytree(prepare_tales(home)[0], scratch / "training")
    books = [(training / name).rename(scratch / name) for name in TUNING_BOOKS]
    shapes = [(64, 2), (96, 3), (128, 3), (192, 4), (256, 4), (320, 5)]
    cases = [
        (minutes, shape)
        for minutes, first in [(9, 2), (3, 1), (1, 0)]
        for shape in shapes[first : first + 4]
    ]

    def run(number: int) -> dict[str, Any]:
        minutes, (d_model, n_layers) = cases[number]
        flags = f"--d-model={d_model}", f"--n-layers={n_layers}"
        out = scratch / str(number)
        return run_command(training, out, minutes, *flags, OMP_NUM_THREADS="1")

    with ThreadPoolExecutor(2) as pool:  # two runs of one thread do more than one of two
        runs = list(pool.map(run, range(len(cases))))
    for number, found in enumerate(runs):
        found["bits per byte"] = bits_per_byte(scratch / str(number), books)
    return {"runs": runs}


def race(home: Path, scratch: Path) -> dict[str, Any]:
    training, test = prepare_tales(home)
    books, text = sorted(test.iterdir()), scratch / "tales.txt"
    text.write_bytes(b"".join(path.read_bytes() for path in sorted(training.iterdir())))
    unpack(RELEASE, scratch / "release")
    runs = {}
    for name, root in {"release": scratch / "release", "today": scratch}.items():
        out = scratch / f"{name} by hand"
        call = f"train_on_file({str(text)!r}, {str(out)!r}, **{HAND_RECIPE})"
        program = [sys.executable, "-c", f"from decoder_nb import train_on_file; {call}"]
        seconds = timed(partial(subprocess.run, program, check=True, cwd=root))
        runs[name] = {"seconds": seconds, "bits per byte": bits_per_byte(out, books)}
    for part in (2, 3):
        out = scratch / str(part)
        found = run_command(training, out, round(runs["release"]["seconds"] / 60 / part, 2))
        runs[f"1/{part}"] = found | {"bits per byte": bits_per_byte(out, books)}
    return {"runs": runs}


def clock(home: Path, scratch: Path) -> dict[str, Any]:
    training, test = prepare_tales(home)
    runs = []
    for minutes, out in [(1, scratch / "1"), (10, scratch / "10"), (60, home / "model")]:
        found = run_command(training, out, minutes)
        runs.append(found | {"bits per byte": bits_per_byte(out, sorted(test.iterdir()))})
    return {"runs": runs}


def _our_pace(plan: Plan, tokens: np.ndarray, in_bfloat16: bool, muon: bool) -> float:
    model, ends = planned_model(plan, plan.vocab_size, seed=0), []
    own = {"steps": 25, "mixed_precision": in_bfloat16}
    options = planned_options(plan, model, torch.device("cpu"), own)
    if not muon:
        options |= {"optimizer": None, "learning_rate": 1e-3}
    train(model, tokens, on_step=lambda *_: ends.append(time.perf_counter()), **options)
    return 20 * plan.tokens_per_step / (ends[-1] - ends[-21])


def _plain_pace(plan: Plan, tokens: np.ndarray, in_bfloat16: bool, folder: Path) -> float:
    """Full causal attention, since a window would slow it down for nothing."""
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(folder, sliding_window=None, use_cache=False)
    model, ends = AutoModelForCausalLM.from_config(config).train(), []
    assert model.num_parameters() == sum(p.numel() for p in load_model(folder).parameters())
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batches = torch.tensor(tokens).view(-1, plan.batch_size, plan.context)
    for ids in batches[:25]:
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            loss = model(ids, labels=ids).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        ends.append(time.perf_counter())
    return 20 * plan.tokens_per_step / (ends[-1] - ends[-21])


def throughput(home: Path, scratch: Path) -> dict[str, Any]:
    runs = []
    for flops in (4e13, 1.2e15):  # about two minutes and an hour
        plan = plan_for(flops, 12_000_000, {})
        tokens = np.random.default_rng(0).integers(plan.vocab_size, size=2**20)
        folder = scratch / str(flops)
        save_model(planned_model(plan, plan.vocab_size, seed=0), folder)
        for in_bfloat16 in (True, False):
            given = plan, tokens, in_bfloat16
            contenders = {
                "transformers": partial(_plain_pace, *given, folder),
                "AdamW": partial(_our_pace, *given, muon=False),
                "Muon": partial(_our_pace, *given, muon=True),
            }
            speeds = in_turns(contenders, rounds=3)
            runs.append(vars(plan) | {"bfloat16": in_bfloat16} | speeds)
    return {"runs": runs}


def _repeat_books(books: list[Path], n_bytes: float, scratch: Path) -> dict[str, Path]:
    """A folder of that much text, and a file with a row for each of its paragraphs."""
    folder, rows = scratch / f"{n_bytes}", scratch / f"{n_bytes}.jsonl"
    folder.mkdir()
    with open(rows, "w") as file:
        for number, book in enumerate(cycle(books)):
            n_bytes -= (folder / f"{number}.txt").write_bytes(book.read_bytes())
            for paragraph in book.read_text(encoding="utf-8").splitlines():
                print(json.dumps({"text": paragraph}), file=file)
            if n_bytes <= 0:
                break
    return {"books": folder, "paragraphs": rows}


def memory(home: Path, scratch: Path) -> dict[str, Any]:
    """The shape is fixed, since more text would be given a larger model."""
    books, runs = sorted(prepare_tales(home)[0].iterdir()), []
    shape = "vocab_size=4096, d_model=128, n_layers=3, context=128, batch_size=16"
    for megabytes in (10, 100):
        forms = _repeat_books(books, megabytes * 1e6, scratch)
        for form, length in product(forms, ("minutes=0.5", "steps=50, held_out=0.002")):
            paths = f"{str(forms[form])!r}, {str(scratch / 'out')!r}"
            program = f"""
from common import status_megabytes
from decoder_nb import train_on_file
train_on_file({paths}, {length}, {shape}, overwrite=True)
print(status_megabytes("VmHWM"))"""
            command = [sys.executable, "-c", program]
            peak = float(subprocess.check_output(command, cwd=Path(__file__).parent))
            runs.append({"MB": megabytes, "form": form, "length": length, "peak MB": peak})
    return {"runs": runs}


def tuning(home: Path, scratch: Path) -> dict[str, Any]:
    """A hundred steps at the default rate, and at a tenth, a third and thrice it."""
    rows = (home / "requests.jsonl").read_text().splitlines(keepends=True)
    (file := scratch / "requests.jsonl").write_text("".join(rows[::5]))
    asked = [
        [{"role": "user", "content": json.loads(row)["instruction"]}]
        for row in rows[1:99:5]
    ]
    bases = {"ours": home / "model", "GPT-2": GPT2, "SmolLM2": "HuggingFaceTB/SmolLM2-135M"}
    runs = []
    for (name, base), factor in product(bases.items(), (0.1, 1 / 3, 1, 3)):
        size = sum(parameter.numel() for parameter in load_model(base).parameters())
        rate = factor * tuning_defaults(size, lora_rank=8)["learning_rate"]
        options = {"steps": 100, "validate_every": 100, "held_out": 0.04, "overwrite": True}
        history = finetune_on_file(
            base, file, scratch / "out", learning_rate=rate, **options
        )
        loss = history[-1]["validation_loss"]
        run = {"base": name, "parameters": size, "rate": rate, "loss": loss}
        if factor == 1:
            lm = load(scratch / "out", "cpu")
            replies = lm.chat(asked, max_new_tokens=200, do_sample=True, seed=0)
            run["ended"] = np.mean([len(lm.tokenizer.encode(r)) < 190 for r in replies])
        runs.append(run)
    return {"runs": runs}


if __name__ == "__main__":
    every = {f.__name__: f for f in (sweep, race, clock, throughput, memory, tuning)}
    if len(sys.argv) != 3 or sys.argv[1] not in every:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        result = every[sys.argv[1]](Path(sys.argv[2]).expanduser().resolve(), Path(folder))
    store(
        f"own model, {sys.argv[1]}", {"machine": machine("torch", "transformers")} | result
    )
