"""Save a file of every format. Run as a program, under a release's own package.

The repository holds no weights, so a release's files are made by its code, from git.
"""

import inspect
import json
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

import decoder_nb
from decoder_nb import GPT, Config, EncoderDecoder, VisionConfig
from decoder_nb.model.vision import ImageEncoder
from decoder_nb.testing import randomize

IDS = torch.tensor([[1, 2, 3, 4, 5]])
PICTURE = torch.linspace(-1, 1, 192).reshape(1, 3, 8, 8)
TEXT = "The cat sat on the mat. It points North, said the needle.\n"
CHAT = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "The cat."}]
DATA = {
    "book.txt": TEXT * 20,
    "chats.jsonl": (json.dumps({"messages": CHAT, "system": "Be brief."}) + "\n") * 9,
    # Reading 1 takes this header for a pair, and drops the space in the quotation marks.
    "quiz.csv": 'question,answer\nIt points," North"\nThe cat,sat\n',
    # Enough sentences for a translator's defaults, which differ between the releases.
    "pairs.tsv": "".join(
        f"the cat sat on mat {i}\tle chat est sur le tapis {i}\n" for i in range(4600)
    ),
}
# What later readings take otherwise, or refuse.
CALL = {"function": {"name": "lamp", "arguments": '{"on": true}'}}
ODD = [
    {"role": "user", "content": "Who?<|endoftext|>"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "ok"},
    {"role": "assistant", "content": "The cat.", "weight": 0},
    {"role": "user", "content": "So?"},
]
DATA |= {
    "odd_chats.jsonl": json.dumps({"messages": ODD, "context": "A", "tools": [{"a": 1}]}),
    "odd_blank.jsonl": json.dumps({"messages": [CHAT[0] | {"content": ""}, CHAT[1]]}),
    "odd_pairs.jsonl": '{"source": "a", "target": 3.10, "question": "b", "system": "c"}',
    "odd_header.csv": "question,answer,topic\nWho?,Me.,a\nQuestion,Answer,Kind\n",
    "odd_table.tsv": 'English\tFrench\n"Who?"\t"Qui ?"\n',
}
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }}<|out|>\n{% endfor %}"
STEPS, STOP = 4, 2


def logits(model):
    memory = None
    if isinstance(model, EncoderDecoder):
        reads_pictures = isinstance(model.encoder, ImageEncoder)
        memory = model.encode(PICTURE if reads_pictures else IDS)
    return model.eval()(IDS, memory=memory).detach()


def build(model):
    model.norm = torch.nn.Tanh()
    return model


def models(is_first_release):
    odd = Config(12, 8, 2, 2, positions="relative", window=3, window_pattern=(True, False))
    yield "family", GPT(Config(12, 8, 1, 2))
    yield "own", GPT(odd)
    yield "translator", EncoderDecoder(odd, odd, share_embeddings=True)
    yield "pictures", EncoderDecoder(VisionConfig(8, 4, 8, 1, 2), Config(12, 8, 1, 2))
    if not is_first_release:
        yield "mixture", GPT(Config(12, 8, 1, 2, n_experts=3, qk_norm=True))
        yield "changed", build(GPT(Config(12, 8, 1, 2)))


def runs(folder, is_first_release):
    """For each kind of run, a function that trains it in a folder."""

    def new(file, **options):
        shape = {"d_model": 16, "n_layers": 1, "n_heads": 2}
        return partial(decoder_nb.train_on_file, folder / file, **shape, **options)

    def tuned(file, base="base", **options):
        return partial(decoder_nb.finetune_on_file, folder / base, folder / file, **options)

    def by_hand(out, fields=None, **options):
        model = randomize(GPT(Config(12, 8, 1, 2, max_len=8, dropout=0.1, **fields or {})))
        return decoder_nb.train(model, torch.arange(99) % 12, out, **options)

    found = {
        "tokens": by_hand,
        "text": new("book.txt", context=16),
        "chats": new("chats.jsonl"),
        "pairs": new("pairs.tsv", held_out=0),
        "quiz": tuned("quiz.csv", lora_rank=0, held_out=0),
        "lora": tuned("book.txt", context=16),
    }
    if not is_first_release:
        momentum = partial(torch.optim.SGD, lr=0.1, momentum=0.9)
        found["momentum"] = partial(by_hand, optimizer=momentum)
        # It began with no balancing loss.
        found["experts"] = partial(by_hand, fields={"n_experts": 8}, learning_rate=0.05)
        found["adapter"] = tuned("book.txt", context=16, adapter_only=True)
        for file in [name for name in DATA if name.startswith("odd")]:
            found[file] = tuned(file, "chatty", held_out=0)
        start = {"adapter": folder / "adapter", "held_out": 0}
        found["second adapter"] = tuned("quiz.csv", adapter_only=True, **start)
    return found


def interrupted(run, out):
    """End a run just after its first checkpoint. The first release has no callback."""
    from decoder_nb.training import loop

    take_step = loop.take_step

    def step_or_stop(*arguments):
        if inspect.signature(take_step).bind(*arguments).arguments["step"] == STOP:
            raise InterruptedError
        return take_step(*arguments)

    with patch.object(loop, "take_step", step_or_stop):
        try:
            run(out, steps=STEPS, save_every=STOP)
        except InterruptedError:
            return
    raise AssertionError("The run was not interrupted.")


def save_all(folder):
    is_first_release = "save_adapter" not in decoder_nb.__all__
    expected = {"logits": {}, "histories": {}}
    for name, text in DATA.items():
        (folder / name).write_text(text, encoding="utf-8")
    for name, model in models(is_first_release):
        decoder_nb.save_model(randomize(model), folder / name)
        expected["logits"][name] = logits(model).tolist()

    tokenizer = decoder_nb.train_tokenizer([TEXT] * 3, 280)
    base = randomize(GPT(Config(tokenizer.vocab_size, 8, 1, 2, max_len=64)))
    base.generation_settings = {"eos_token_id": 0, "repetition_penalty": 1.5}
    lm = decoder_nb.Pipeline(base.eval(), tokenizer)
    lm.save(folder / "base")
    expected["text"] = lm.generate("The cat", max_new_tokens=12)
    if not is_first_release:
        adapted = decoder_nb.add_lora(decoder_nb.load_model(folder / "base"))
        for parameter in filter(lambda p: p.requires_grad, adapted.parameters()):
            parameter.detach().normal_(std=0.1)
        decoder_nb.save_adapter(adapted, folder / "adapter")
        # This release passes over an adapter's template, and so must its runs.
        template = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
        (folder / "adapter" / "chat_template.jinja").write_text(template)
        expected["adapted"] = logits(adapted).tolist()

        tokenizer.backend.add_special_tokens(["<|out|>"])
        tokenizer.settings |= {"chat_template": TEMPLATE, "bos_token": None}
        chatty = randomize(GPT(Config(tokenizer.vocab_size, 8, 1, 2, max_len=64)))
        chatty.generation_settings = {"eos_token_id": 0}
        decoder_nb.save_model(chatty, folder / "chatty", tokenizer)

    for name, run in runs(folder, is_first_release).items():
        expected["histories"][name] = run(folder / "whole" / name, steps=STEPS)
        interrupted(run, folder / "stopped" / name)
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    torch.manual_seed(0)
    save_all(Path(sys.argv[1]))
    print(decoder_nb.__file__)
