"""A GPT with parts of one's own, hooks on it, and a look inside while it writes."""

from collections import Counter

import torch
from torch import nn
from torch.testing import assert_close

from decoder_nb import (
    GPT,
    Config,
    DecoderBlock,
    attend,
    generate,
    generate_detailed,
    record,
    use_attention,
)

torch.manual_seed(0)
model = GPT(Config(50, 16, 2, 4, max_len=32, tie_head=False))
for i in range(2):
    own = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Dropout(0.5), nn.Linear(32, 16))
    model.blocks[i] = DecoderBlock(16, 4, 32, feed_forward=own)
prompt = [3, 1, 4, 1, 5]


def write(**options):
    return generate(model, [prompt], max_new_tokens=8, **options)[0]


# Generation turns off even a dropout that it does not know, and turns it on again.
written = write()
assert write() == write(use_cache=False) == written
assert all(module.training for module in model.modules())
ids = torch.tensor([prompt + written[:-1]])
assert not torch.equal(model(ids), model(ids))
assert model.eval()(ids)[0, len(prompt) - 1 :].argmax(dim=-1).tolist() == written

# A hook is given the very module that it was put on, in either mode.
names = {module: name for name, module in model.named_modules()}
watched = [model.blocks[0], model.blocks[1].attention, model.blocks[1].feed_forward[2]]
calls = Counter()
hooks = [
    module.register_forward_hook(lambda module, *_: calls.update([names[module]]))
    for module in watched
]
for training in (True, False):
    model.train(training)
    assert write() == written
assert calls == {names[module]: 2 * 8 for module in watched}
for hook in hooks:
    hook.remove()

favour = 100 * torch.eye(50)[7]
with model.head.register_forward_hook(lambda module, inputs, logits: logits + favour):
    assert write() == [7] * 8


def uniform(q, k, v, mask, **options):
    return attend(0 * q, k, v, mask, **options)


with use_attention(model, attend):
    assert write() == written
with use_attention(model, uniform), record(model) as seen:
    write()
shares = torch.ones(12, 12).tril() / torch.arange(1, 13)[:, None]
assert_close(seen.attention(-1), shares.expand(1, 4, 12, 12))

# What is recorded step by step is what one pass over each finished text gives.
with record(model) as stepwise:
    [samples] = generate_detailed(
        model, [prompt], max_new_tokens=8, do_sample=True, num_return_sequences=3, seed=0
    )
assert len({tuple(sample.tokens) for sample in samples}) == 3
with record(model) as at_once, torch.no_grad():
    model(torch.tensor([prompt + sample.tokens[:-1] for sample in samples]))
assert stepwise.attention(0).shape == (3, 4, 12, 12)
for layer in (0, 1):
    assert_close(stepwise.attention(layer), at_once.attention(layer))
    assert_close(stepwise.hidden(layer), at_once.hidden(layer))
assert not torch.allclose(at_once.attention(-1), shares)
