"""What the checks of chats share: a template with tools, and a view of what is read."""

from unittest.mock import patch

import torch

import decoder_nb
from decoder_nb import GPT, Config, Pipeline, train_tokenizer
from decoder_nb.testing import randomize
from everyday import WORDS, new_folder

TURNS = (
    "{% for m in messages %}<|in|>{{ m.role }}\n{{ m.content }}CALLS<|out|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|in|>assistant\n{% endif %}"
)
NO_TOOLS = TURNS.replace("CALLS", "")
TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}" + TURNS.replace(
    "CALLS", "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
)


def chat_model(template=TOOLS, max_len=512, width=8, words=WORDS):
    """A base model: its end token is not the one that closes a turn."""
    tokenizer = train_tokenizer([words] * 3, 330)
    tokenizer.backend.add_special_tokens(["<|in|>", "<|out|>"])
    tokenizer.backend.add_tokens(["<think>", "</think>", "<end>"])
    tokenizer.settings["chat_template"] = template
    torch.manual_seed(0)
    config = Config(tokenizer.vocab_size, width, 1, 2, max_len=max_len, tie_head=False)
    model = randomize(GPT(config)) if width == 8 else GPT(config)
    model.generation_settings = {"eos_token_id": 0, "bos_token_id": 0}
    return Pipeline(model.eval(), tokenizer)


def saved(lm):
    lm.save(folder := new_folder())
    return folder


def ids_read(lm, call):
    """All the tokens that the model reads during a call."""
    read = []
    with lm.model.embedding.register_forward_pre_hook(
        lambda _, given: read.extend(given[0][0].tolist())
    ):
        call()
    return read


def prompt_ids(lm, messages, **options):
    return ids_read(lm, lambda: lm.chat(messages, max_new_tokens=1, **options))


def training_call(folder, path, **options):
    """The arguments with which a fine-tune would call `train`."""
    with patch("decoder_nb.training.jobs.train") as train:
        decoder_nb.finetune_on_file(folder, path, new_folder(), **{"held_out": 0} | options)
    return train.call_args


def braced(tokenizer, example):
    """An example's text, with what is learned between « and »."""
    pieces = [
        f"«{tokenizer.decode([token], False)}»"
        if is_target
        else tokenizer.decode([token], False)
        for token, is_target in zip(example.ids, example.targets, strict=True)
    ]
    return "".join(pieces).replace("»«", "")
