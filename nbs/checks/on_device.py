"""The package on one device, against the CPU: `python on_device.py cuda [CHECK ...]`.

It downloads nothing. On the CPU it proves only that these checks still run.
"""

import sys
import tempfile
import warnings
from copy import deepcopy
from pathlib import Path

import torch
from torch.testing import assert_close

from decoder_nb import (
    GPT,
    Config,
    EncoderDecoder,
    MultiHeadAttention,
    Pipeline,
    VisionConfig,
    add_lora,
    check_decoder,
    compile_step,
    generate,
    generate_detailed,
    load,
    merge_lora,
    record,
    speed_up,
    train,
    train_tokenizer,
    which_path,
)
from decoder_nb.testing import randomize

TODAY = {"positions": "rotary", "norm": "rms", "gated": True, "n_kv_heads": 2}
PROMPTS = [[1, 2, 3, 4, 5, 6, 7], [8], [9, 10, 11]]
OPTIONS = {"max_new_tokens": 16, "repetition_penalty": 1.5, "bos_token_id": 0}
OPTIONS["eos_token_id"] = [12, 13]  # so that rows end at different times
TEXT = "the cat sat on the mat. a dog lay by the door. " * 60


def small(**options):
    return Config(40, 64, 2, 4, tie_head=False, **options)


def designs():
    relative = small(positions="relative")
    models = {
        "GPT-2": GPT(small()),
        "LLaMA": GPT(small(**TODAY)),
        "window": GPT(small(**TODAY, window=4)),
        "experts": GPT(small(**TODAY, qk_norm=True, n_experts=4)),
        "T5": EncoderDecoder(relative, relative),
    }
    return {name: randomize(model).eval() for name, model in models.items()}


def same_texts(found, expected):
    for [a], [b] in zip(found, expected, strict=True):
        assert a.tokens == b.tokens and abs(a.score - b.score) < 1e-3, (a, b)


@torch.no_grad()
def logits(device):
    """A padded batch against float64 on the CPU, in each of the three types."""
    ids = torch.randint(40, (3, 20), generator=torch.Generator().manual_seed(0))
    real = torch.arange(20) >= torch.tensor([[0], [5], [19]])

    def run(model, mask):
        place = next(model.parameters()).device
        inputs = ids.to(place), None if mask is None else mask.to(place)
        memory = model.encode(*inputs) if model.has_encoder else None
        return model(*inputs, memory).double().cpu()

    for name, model in designs().items():
        for mask in (None, real):
            exact = run(deepcopy(model).double(), mask)
            found = run(speed_up(deepcopy(model).to(device)), mask)
            assert_close(found[real], exact[real], atol=1e-4, rtol=0, msg=name)
            for dtype in (torch.bfloat16, torch.float16):
                found = run(deepcopy(model).to(device, dtype), mask)
                errors = (found - exact)[real].norm(dim=-1) / exact[real].norm(dim=-1)
                assert found.isfinite().all() and errors.median() < 0.05, (name, dtype)
        check_decoder(model.to(device))


def searches(device):
    """Greedy, beams and speculation write the CPU's tokens, and a seed repeats."""
    for plain in designs().values():
        model = speed_up(deepcopy(plain).to(device))
        for prompts, search in [
            (PROMPTS, {}),
            (PROMPTS, {"num_beams": 3, "no_repeat_ngram_size": 2}),
            ([PROMPTS[0] * 90], {}),  # longer than a chunk, and than a window's slots
            (PROMPTS[:1], {"prompt_lookup_num_tokens": 3}),
            (PROMPTS[:1], {"assistant_model": model}),
        ]:
            found = generate_detailed(model, prompts, **OPTIONS | search)
            search.pop("assistant_model", None)
            same_texts(found, generate_detailed(plain, prompts, **OPTIONS | search))
        sampled = OPTIONS | {"top_p": 0.9, "top_k": 20, "seed": 0}
        texts = generate(model, PROMPTS, **sampled)
        assert texts == generate(model, PROMPTS, **sampled)
        assert texts != generate(model, PROMPTS, **sampled | {"seed": 1})
        with record(model) as found, record(plain) as expected:
            generate(model, PROMPTS[:1], **OPTIONS), generate(plain, PROMPTS[:1], **OPTIONS)
        assert_close(found.attention(1).cpu(), expected.attention(1), atol=1e-4, rtol=0)

    reader = randomize(EncoderDecoder(VisionConfig(16, 4, 32, 1, 2), small())).eval()
    pictures = [torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0))]
    expected = generate(reader, pictures, **OPTIONS)
    assert generate(reader.to(device), pictures, **OPTIONS) == expected


def no_square_grid(device):
    """Attention over 16,384 tokens, with its gradient, holds less than one byte a pair."""
    if device.type != "cuda":
        return
    torch.manual_seed(0)
    for dtype in (torch.float32, torch.bfloat16):
        for n_kv_heads in (4, 2):
            layer = MultiHeadAttention(128, 4, n_kv_heads=n_kv_heads).to(device, dtype)
            x = torch.randn(1, 2**14, 128, device=device, dtype=dtype)
            torch.cuda.reset_peak_memory_stats()
            layer(x).sum().backward()
            assert torch.cuda.max_memory_allocated() < 2**28, (dtype, n_kv_heads)


def compiled(device, names=("GPT-2", "LLaMA", "window", "T5")):
    """The compiled step writes the tokens of the ordinary one."""
    options = {} if device.type == "cuda" else {"backend": "eager"}
    for name in names:
        plain = designs()[name].to(device)
        model = compile_step(deepcopy(plain), **options)
        assert which_path(model).startswith("compiled"), which_path(model)
        for search in ({}, {"num_beams": 3}, {}):  # the last on graphs that are recorded
            expected = generate_detailed(plain, PROMPTS, **OPTIONS | search)
            same_texts(generate_detailed(model, PROMPTS, **OPTIONS | search), expected)


def training(device):
    """Train, resume, adapt, save and load; then the text jobs, beside the CPU's."""
    tokenizer = train_tokenizer(TEXT)
    ids = tokenizer.encode(TEXT)

    def run(**options):
        torch.manual_seed(0)
        model = GPT(Config(tokenizer.vocab_size, 64, 2, 4, dropout=0.1, **TODAY))
        options |= {"context": 48, "batch_size": 8, "learning_rate": 5e-3, "steps": 80}
        return model, train(model, ids, device=device, **options)

    with tempfile.TemporaryDirectory() as folder:
        model, history = run()
        assert history[-1]["loss"] < 0.3 < 2 < history[0]["loss"]
        out = Path(folder) / "run"
        run(out=out, on_step=lambda _, row: row["step"] == 40)
        _, resumed = run(out=out, resume=True)
        assert abs(resumed[-1]["loss"] - history[-1]["loss"]) < 0.02

        adapted = add_lora(deepcopy(model))
        tuned = train(adapted, ids[::-1], steps=30, context=48, learning_rate=1e-2)
        assert tuned[-1]["loss"] < tuned[0]["loss"] / 2
        batch = torch.tensor([ids[:20]], device=device)
        assert_close(adapted(batch), merge_lora(adapted)(batch), atol=1e-3, rtol=0)

        Pipeline(model, tokenizer).save(Path(folder) / "model")
        lm, on_cpu = (load(Path(folder) / "model", device=d) for d in (device, "cpu"))
    assert lm.generate("the cat s", max_new_tokens=10) == "at on the "
    assert "".join(lm.stream("the cat s", max_new_tokens=10)) == "at on the "
    assert lm.generate("a dog ", choices=["sat", "lay"]) == "lay"
    assert abs(lm.perplexity(TEXT[:400]) / on_cpu.perplexity(TEXT[:400]) - 1) < 1e-3
    scores = [each.score("a dog ", ["sat", "lay"]) for each in (lm, on_cpu)]
    assert_close(*scores, atol=1e-3, rtol=0)


CHECKS = [logits, searches, no_square_grid, compiled, training]

if __name__ == "__main__":
    warnings.filterwarnings("error", "The code as written|The step is not compiled")
    for check in CHECKS:
        if check.__name__ in sys.argv[2:] or not sys.argv[2:]:
            check(torch.device(sys.argv[1]))
            print(check.__name__, "passed", flush=True)
