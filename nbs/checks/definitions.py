"""Change a function of the lessons as a reader would, and see what a model then does."""

import ast
import copy
import gc
import importlib
import json
import sys
import warnings
from contextlib import ExitStack, contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType
from unittest.mock import patch

import torch

import decoder_nb

PACKAGE = Path(decoder_nb.__file__).parent
# These import no lesson, and loading their machine code again would take most of the time.
KERNELS = "attention experts jit kernel long_product loop operation panels rounding rows"
KEPT = {f"decoder_nb.speed.{name}" for name in [*KERNELS.split(), "vectors"]}


class Mine(Exception):
    """The reader's own error."""


def lesson_modules():
    modules = []
    for path in sorted(PACKAGE.parent.glob("nbs/[0-9]*.ipynb")):
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            source = "".join(cell["source"])
            if source.startswith("#| default_exp "):
                modules.append(source.split()[-1])
    return modules


def source_of(module):
    return (PACKAGE / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")


def functions_in(module):
    """The syntax of each function and method, by its qualified name."""
    found = {}
    for node in ast.parse(source_of(module)).body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = node
        if isinstance(node, ast.ClassDef):
            methods = [inner for inner in node.body if isinstance(inner, ast.FunctionDef)]
            found |= {f"{node.name}.{method.name}": method for method in methods}
    return found


def edited_source(module, name, edit):
    """The module with `edit`, (old, new), made in one function. None makes it raise."""
    node, lines = functions_in(module)[name], source_of(module).splitlines(keepends=True)
    first = node.body[0].lineno - 1
    body = "".join(lines[first : node.end_lineno])
    if edit is None:
        indent = " " * node.body[0].col_offset
        body = f"{indent}raise __import__('definitions').Mine\n{body}"
    else:
        assert edit[0] in body, f"{name} no longer holds `{edit[0]}`"
        body = body.replace(*edit)
    return "".join([*lines[:first], body, *lines[node.end_lineno :]])


def reworded_source(module):
    """The module with a comment in each function, and every local variable renamed."""
    tree = ast.parse(source_of(module))
    functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)]
    for function in functions:
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        arguments = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        local = {name.id for name in names if isinstance(name.ctx, ast.Store)} - arguments
        for name in names:
            name.id += "_renamed" * (name.id in local)
    return ast.unparse(tree).replace(":\n", ":  # a comment\n")


@contextmanager
def imported_afresh(sources):
    """The package as a new process would import it, if these modules had these sources."""
    files = {
        str(PACKAGE / f"{m.replace('.', '/')}.py"): text for m, text in sources.items()
    }
    usual = SourceFileLoader.get_code

    def get_code(loader, name):
        if loader.path in files:
            return compile(files[loader.path], loader.path, "exec")
        return usual(loader, name)

    def ours():
        return {n for n in sys.modules if n.partition(".")[0] == "decoder_nb"} - KEPT

    before = {name: sys.modules.pop(name) for name in ours()}
    try:
        with patch.object(SourceFileLoader, "get_code", get_code):
            package = importlib.import_module("decoder_nb")
            # Reading every docstring for help() would be half of the time.
            with patch("decoder_nb.manual.add_help"):
                yield package
    finally:
        for name in ours():
            del sys.modules[name]
        sys.modules.update(before)
        gc.collect(0)


def find(namespace, name):
    *owner, last = name.split(".")
    thing = vars(namespace[owner[0]])[last] if owner else namespace[last]
    return thing.fget if isinstance(thing, property) else thing


@contextmanager
def patched(module, name, edit):
    """The edited function, written in a notebook and put in place of the usual one."""
    home = importlib.import_module(f"decoder_nb.{module}")
    copied = {"__name__": home.__name__, "__package__": home.__package__}
    exec(edited_source(module, name, edit), copied)
    usual, edited = find(vars(home), name), find(copied, name)
    notebook = vars(home) | {"__name__": "__main__"}
    theirs = FunctionType(
        edited.__code__, notebook, None, usual.__defaults__, usual.__closure__
    )
    theirs.__kwdefaults__ = usual.__kwdefaults__

    owner, _, last = name.rpartition(".")
    with ExitStack() as undo:
        if owner:
            is_property = isinstance(vars(vars(home)[owner])[last], property)
            theirs = property(theirs) if is_property else theirs
            undo.enter_context(patch.object(vars(home)[owner], last, theirs))
        else:  # wherever it has been imported, as in any Python program
            for other in [m for n, m in sys.modules.items() if n.startswith("decoder_nb")]:
                if vars(other).get(last) is usual:
                    undo.enter_context(patch.object(other, last, theirs))
        yield


PROMPTS = [[1, 2, 3, 4, 5, 6, 7], [8], [9, 10, 11]]
USUAL = {"max_new_tokens": 8, "bos_token_id": 0}
SAMPLED = {"temperature": 1.5, "top_k": 9, "top_p": 0.9, "min_p": 0.1, "seed": 0}
STEERED = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "bad_words_ids": [[3, 4]]}


def write(package, model, prompts=PROMPTS, **options):
    texts = package.generate_detailed(model, prompts, **USUAL | options)
    return [x for [text] in texts for x in (*text.tokens, *text.log_probs)]


def slide(package, model):
    long = write(package, model, [PROMPTS[0] * 73])  # it slides at the sixth token
    return long + write(package, model, PROMPTS[:1], prompt_lookup_num_tokens=3)


def fork(package, model):
    ids = torch.tensor(PROMPTS[:1])
    memory, cache = model.encode(ids), model.new_cache(1, 8)
    model(ids, None, memory, cache)
    return model(ids[:, :1], None, memory, copy.deepcopy(cache)).flatten().tolist()


def tune(package, model):
    model = package.add_lora(copy.deepcopy(model))
    history = package.train(model, PROMPTS[:1], steps=2, learning_rate=0.05)
    adapted = write(package, model)
    return [history[0]["loss"], *adapted, *write(package, package.merge_lora(model))]


def end_first_row(ids, logits):
    logits[0, 0] += 99 * (ids.shape[1] == 3)
    return logits


def translate(package, model):
    ends = {"eos_token_id": [0], "logits_processor": [end_first_row]}
    return write(package, model, **ends) + write(package, model, num_beams=2)


# What users do with a loaded model: its folder's name, and the job.
JOBS = {
    "greedy": ("gpt", write),
    "alone": ("gpt", lambda *both: write(*both, PROMPTS[:1])),
    "beams": ("gpt", lambda *both: write(*both, num_beams=3)),
    "sampled": ("gpt", lambda *both: write(*both, **SAMPLED)),
    "steered": ("gpt", lambda *both: write(*both, **STEERED)),
    "modern": ("llama", write),
    "slide": ("llama", slide),
    "experts": ("mixture", write),
    "translate": ("translator", translate),
    "fork": ("translator", fork),
    "tune": ("gpt", tune),
    "balance": ("mixture", tune),
}


def save_models(folder):
    from decoder_nb import GPT, Config, EncoderDecoder, Pipeline, train_tokenizer
    from decoder_nb.testing import randomize

    tokenizer = train_tokenizer("abcdefghijklmnopqrs")

    def config(**options):
        return Config(tokenizer.vocab_size, 16, 3, 4, tie_head=False, **options)

    modern = {"positions": "rotary", "norm": "rms", "gated": True, "n_kv_heads": 2}
    yarn = {"factor": 4.0, "context": 64}
    stretched = {"position_options": {"scaling": {"factor": 2.0}, "yarn": yarn}}
    original = config(positions="sinusoidal", pre_norm=False)
    for name, model in {
        "gpt": GPT(config()),
        "llama": GPT(config(**modern, **stretched, qk_norm=True, window=4)),
        "mixture": GPT(config(**modern, n_experts=4)),
        "translator": EncoderDecoder(original, original, share_embeddings=True),
    }.items():
        Pipeline(randomize(model), tokenizer).save(folder / name)


def outcome(package, folder, job, model=None, **loading):
    """The numbers that a job gives, or "Mine" if it raises the reader's error."""
    name, run = JOBS[job]
    try:
        if model is None:
            model = package.load(folder / name, device="cpu", **loading).model
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The code as written")
            return run(package, model)
    except Mine:
        return "Mine"


def alike(a, b):
    if isinstance(a, str) or isinstance(b, str) or len(a) != len(b):
        return a == b
    return max(abs(x - y) for x, y in zip(a, b, strict=True)) < 1e-4


def functions_called(run):
    """The package's functions that `run` calls in this thread, as (module, name)."""
    called = set()

    def note(frame, event, _):
        module = frame.f_globals.get("__name__", "").removeprefix("decoder_nb.")
        called.add((module, frame.f_code.co_qualname))

    sys.setprofile(note)
    try:
        run()
    finally:
        sys.setprofile(None)
    return called
