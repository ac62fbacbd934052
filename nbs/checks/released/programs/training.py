"""Train, interrupt and resume a tiny model; adapt it, save it, load it and quantise it."""

import math
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import torch
from torch.testing import assert_close

from decoder_nb import (
    GPT,
    Config,
    Pipeline,
    add_lora,
    generate,
    load,
    load_model,
    merge_lora,
    quantize_int8,
    save_model,
    train,
    train_tokenizer,
)

TEXT, NEW_TEXT = "the cat sat on a mat. " * 20, "the cat ate ten hams. " * 20
SCHEDULE = {"steps": 80, "batch_size": 8, "learning_rate": 1e-2, "save_every": 50}
tokenizer = train_tokenizer([TEXT, NEW_TEXT])
ids = tokenizer.encode(TEXT)
assert tokenizer.decode(ids) == TEXT


def new_model():
    torch.manual_seed(0)
    return GPT(Config(tokenizer.vocab_size, 32, 1, 4, max_len=24, positions="rotary"))


def complete(lm):
    return lm.generate("the cat ", max_new_tokens=13)


def interrupt_after(n_steps):
    calls = count(1)

    def hook(module, inputs, output):
        if next(calls) > n_steps:
            raise InterruptedError

    return hook


model = new_model()
history = train(model, ids, validation=ids[:100], **SCHEDULE)
assert [record["step"] for record in history] == list(range(1, 81))
assert history[-1]["validation_loss"] < history[0]["loss"] / 4
assert complete(Pipeline(model, tokenizer)) == "sat on a mat."

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    # A run that dies after its checkpoint, and is resumed, ends where the whole one did.
    doomed = new_model()
    doomed.register_forward_hook(interrupt_after(55))
    with suppress(InterruptedError):
        train(doomed, ids, folder / "run", tokenizer=tokenizer, **SCHEDULE)
    resumed, steps = new_model(), []
    resumed.register_forward_hook(lambda *_: steps.append(1))
    again = train(
        resumed, ids, folder / "run", tokenizer=tokenizer, resume=True, **SCHEDULE
    )
    assert (len(steps), len(again)) == (30, 80)
    assert_close(resumed.state_dict(), model.state_dict())

    lm, small = load(folder / "run", "cpu"), load(folder / "run", quantize="int8")
    assert complete(lm) == complete(small) == "sat on a mat."
    exact, rounded = lm.perplexity(TEXT), small.perplexity(TEXT)
    assert exact != rounded and math.isclose(exact, rounded, rel_tol=0.05)

    # Adapters learn a new text while every old parameter stays as it was.
    frozen = [(parameter, parameter.clone()) for parameter in model.parameters()]
    train(add_lora(model, rank=8), tokenizer.encode(NEW_TEXT), **SCHEDULE)
    assert all(torch.equal(now, before) for now, before in frozen)
    assert complete(Pipeline(model, tokenizer)) == "ate ten hams."

    batch = torch.tensor([ids[:20]])
    adapted = model(batch)
    save_model(merge_lora(model), folder / "tuned")
    tuned = load_model(folder / "tuned")
    assert_close(tuned(batch), adapted, atol=1e-4, rtol=0)
    [tokens] = generate(quantize_int8(tuned), [ids[:8]], max_new_tokens=13)
    assert tokenizer.decode(tokens) == "ate ten hams."
