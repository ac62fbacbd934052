"""The options of generation, on small random models."""

import math

import torch
from torch import nn

from decoder_nb import (
    GPT,
    Config,
    EncoderDecoder,
    generate,
    generate_detailed,
    stream_tokens,
)

torch.manual_seed(0)
config = Config(30, 16, 2, 4, max_len=40, tie_head=False)
model, draft, translator = GPT(config), GPT(config), EncoderDecoder(config, config)
# Larger weights than at the start of training, so that every token of a prompt matters.
for parameter in nn.ModuleList([model, draft, translator]).parameters():
    if parameter.ndim == 2:
        nn.init.normal_(parameter, std=0.4)
model.generation_settings["max_new_tokens"] = 10
prompt = [1, 2, 3, 1, 2]
prompts = [prompt, [7], [9, 8, 7]]


def write(**options):
    return generate(model, [prompt], **options)[0]


greedy = write()
assert len(greedy) == 10 and write(max_new_tokens=3) == greedy[:3]
assert list(stream_tokens(model, prompt)) == greedy

for either in (model, translator):
    for num_beams in (1, 3):
        options = {"num_beams": num_beams, "max_new_tokens": 6, "bos_token_id": 0}
        alone = [generate(either, [row], **options)[0] for row in prompts]
        assert generate(either, prompts, **options) == alone

[beams] = generate_detailed(model, [prompt], num_beams=4, num_return_sequences=4)
assert len({tuple(beam.tokens) for beam in beams}) == 4
assert sorted(beams, key=lambda beam: -beam.score) == beams
for beam in beams:
    log_probs = model(torch.tensor([prompt + beam.tokens]))[0].log_softmax(dim=-1)
    chosen = log_probs[range(len(prompt) - 1, len(prompt) + 9), beam.tokens]
    assert torch.allclose(chosen, torch.tensor(beam.log_probs), atol=1e-4)
    assert math.isclose(beam.score, chosen.mean().item(), abs_tol=1e-4)

# A seed repeats a sample, and leaves PyTorch's own generator where it was.
state = torch.get_rng_state()
sampled = write(top_p=0.9, seed=1)
assert write(top_p=0.9, seed=1) == sampled != write(top_p=0.9, seed=2)
assert list(stream_tokens(model, prompt, top_p=0.9, seed=1)) == sampled
assert torch.equal(torch.get_rng_state(), state)
assert write(top_k=1) == write(temperature=0) == greedy


def count_up(ids, logits):
    return logits + 100 * torch.eye(30)[ids[:, -1] + 1]


counting = {"logits_processor": [count_up]}
assert write(**counting) == list(range(3, 13))
assert write(**counting, eos_token_id=[6, 5]) == [3, 4, 5]
assert greedy[0] not in write(suppress_tokens=[greedy[0]])
assert len({*prompt, *write(no_repeat_ngram_size=1)}) == 3 + 10

results = generate_detailed(
    model,
    [[1], [20, 10]],
    stop_when=lambda prompt, new: prompt[0] == 20 and len(new) == 2,
    eos_token_id=4,
    **counting,
)
endings = [(result.tokens, result.finish_reason) for [result] in results]
assert endings == [([2, 3, 4], "eos"), ([11, 12], "stop")]

# Speculation changes no token, whether its guesses are poor or perfect.
assert write(assistant_model=draft) == greedy
assert write(assistant_model=model, num_assistant_tokens=3) == greedy
assert write(prompt_lookup_num_tokens=3) == greedy

try:
    write(max_tokens=3)
except ValueError as error:
    assert "max_tokens" in str(error)
else:
    raise AssertionError("A misspelt option was accepted.")
