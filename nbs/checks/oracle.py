"""What the checks share: tiny checkpoints saved by transformers, and comparison with it."""

import copy
import tempfile
from contextlib import nullcontext
from pathlib import Path

import torch
import transformers
from fastcore.test import test_eq

from decoder_nb import generate, load_model, speed_up
from decoder_nb.model.encoder_decoder import decoder_of
from decoder_nb.testing import randomize
from replayed import only_replayed

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
_scratch = tempfile.TemporaryDirectory()


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


def tiny(model_class, config, seed=0, **save_options):
    """A random model as transformers reads it back, ours from the same files, and those."""
    folder = new_folder()
    model = model_class(config)
    fixed = {n: p.clone() for n, p in model.named_parameters() if not p.requires_grad}
    randomize(model, seed)
    for name, parameter in model.named_parameters():
        if name in fixed:  # sinusoids, which are not saved
            parameter.copy_(fixed[name])
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(
            std=0.3, generator=torch.Generator().manual_seed(seed)
        )
    model.save_pretrained(folder, **save_options)
    theirs = model_class.from_pretrained(folder, dtype=torch.float32).eval()
    return theirs, load_model(folder), folder


def random_prompts(n, vocab_size, longest=9, seed=0):
    generator = torch.Generator().manual_seed(seed)
    lengths = [1 + (3 * i) % longest for i in range(n)]
    return [
        torch.randint(3, vocab_size, (k,), generator=generator).tolist() for k in lengths
    ]


def max_error(ours, theirs):
    test_eq(ours.shape, theirs.shape)
    return (ours - theirs).abs().max().item()


def oracle_run(theirs, prompt, **options):
    """transformers on one unpadded prompt: its n best new tokens, and its raw output."""
    is_picture = isinstance(prompt, torch.Tensor)
    inputs = prompt[None] if is_picture else torch.tensor([prompt])
    mask = {} if is_picture else {"attention_mask": torch.ones_like(inputs)}
    output = theirs.generate(
        inputs, **mask, return_dict_in_generate=True, output_scores=True, **options
    )
    start = 1 if theirs.config.is_encoder_decoder else len(prompt)
    ends = options.get("eos_token_id", theirs.generation_config.eos_token_id)
    ends = ends if isinstance(ends, list) else [ends]
    rows = []
    for row in output.sequences[:, start:].tolist():
        rows.append(row[: next((i + 1 for i, t in enumerate(row) if t in ends), len(row))])
    return rows, output


class Parity:
    """Tokens may part only where the oracle's two best scores are within `tolerance`."""

    def __init__(self, tolerance):
        self.tolerance, self.compared, self.near_ties = tolerance, 0, 0

    def compare(self, tokens, expected, output):
        self.compared += 1
        if tokens == expected:
            return
        message = f"ours {tokens}, transformers {expected}"
        assert not hasattr(output, "beam_indices"), message  # beams get no allowance
        parted = [a != b for a, b in zip(tokens, expected, strict=False)]
        assert any(parted), message
        step = parted.index(True)
        scores = output.scores[step][0]
        assert scores.max() - scores[tokens[step]] < self.tolerance, message
        self.near_ties += 1

    def check(self, ours, theirs, prompts, alone=False, oracle_options=None, **options):
        """Our ragged batch, and perhaps our solo runs, against the oracle's solo runs.

        `ours` may be a list, whose models then share the oracle's runs. A fast model must
        take the replayed path, and a tiny plain one is tried on it too.
        """
        models = list(ours) if isinstance(ours, list) else [ours]
        if sum(p.numel() for p in models[0].parameters()) < 1e6:
            models.append(speed_up(copy.deepcopy(models[0])))

        def write(model, prompts):
            with only_replayed() if decoder_of(model).decode_step else nullcontext():
                return generate(model, prompts, **options)

        batches = [write(model, prompts) for model in models]
        for i, prompt in enumerate(prompts):
            [expected], output = oracle_run(
                theirs, prompt, **options | (oracle_options or {})
            )
            for model, batch in zip(models, batches, strict=True):
                self.compare(batch[i], expected, output)
                if alone:
                    self.compare(write(model, [prompt])[0], expected, output)
        return batches[0]

    def __repr__(self):
        return f"{self.compared} outputs compared; {self.near_ties} parted at a near tie"
