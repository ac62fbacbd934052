"""What the checks of users' files share: commands, warnings, and small models with text."""

import io
import json
import sys
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from decoder_nb import GPT, Config, Pipeline, train_tokenizer
from decoder_nb.cli.main import main
from decoder_nb.pretrained.chat import render_chat
from decoder_nb.testing import randomize

_scratch = TemporaryDirectory()
WORDS = "The needle points North. The top of the map is North. I was walking on the mat.\n"
CHATML = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def new_folder():
    return Path(mkdtemp(dir=_scratch.name))


def file(name, contents, folder=None):
    path = (folder or new_folder()) / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def turns(*texts):
    return [
        {"role": ("user", "assistant")[i % 2], "content": text}
        for i, text in enumerate(texts)
    ]


def snapshot(folder):
    """Everything in a folder, hidden or not, with each file's bytes."""
    return {p: p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def same_weights(a, b):
    a, b = (load_file(out / "model.safetensors") for out in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def steps_done(out):
    if not (out / "training_state.safetensors").exists():
        return 0
    with safe_open(out / "training_state.safetensors", "pt") as state:
        return len(state.get_tensor("history"))


@contextmanager
def heard():
    """Gives a list that afterwards holds the text of each warning."""
    said = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield said
    said += [str(w.message) for w in caught if w.category is UserWarning]


def command(*arguments, stdin=""):
    """Run `decoder-nb` in this process: its exit code, its output and its complaints."""
    out, error = io.StringIO(), io.StringIO()
    with (
        open(file("stdin", stdin), encoding="utf-8") as given,
        patch.object(sys, "stdin", given),
        patch.object(sys, "argv", ["decoder-nb", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(error),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("default", UserWarning)
        try:
            code = main()
        except SystemExit as ending:  # as after --help
            code = ending.code
    return code, out.getvalue(), error.getvalue()


def refused(*arguments, saying=(), stdin=""):
    """The command must fail with one line that holds each of these strings."""
    code, out, error = command(*arguments, stdin=stdin)
    assert (code, out, error.count("\n")) == (1, "", 1), (code, out, error)
    assert all(words in error for words in saying), error


def small_pipeline(template=None, max_len=512):
    tokenizer = train_tokenizer([WORDS] * 3, 300)
    if template:
        tokenizer.settings["chat_template"] = template
    model = randomize(GPT(Config(tokenizer.vocab_size, 8, 1, 2, max_len=max_len)))
    model.generation_settings = {"eos_token_id": 0, "bos_token_id": 0}
    return Pipeline(model.eval(), tokenizer)


def small_model(template=None, max_len=512):
    """The folder of a tiny random GPT-2 that can spell anything."""
    small_pipeline(template, max_len).save(folder := new_folder())
    return folder


def encode_chat(tokenizer, messages, add_generation_prompt=True):
    """The ids of a conversation. Its template has written the special tokens."""
    text = render_chat(tokenizer, messages, add_generation_prompt)
    return tokenizer.encode(text, add_special_tokens=False)
