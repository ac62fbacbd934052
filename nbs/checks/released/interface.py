"""Record what a release promises, and find where the package departs from a record.

To record a release, run these in a checkout of it, with its package installed:

    python interface.py > COMMIT.json
    python interface.py --tokens > COMMIT-tokens.json

They replace the last release's. Then add the commit to ../release_files.ipynb.
"""

import argparse
import ast
import dataclasses
import inspect
import json
import sys
import warnings
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import decoder_nb
from decoder_nb.cli.main import COMMANDS, main
from decoder_nb.decoding.options import Options
from decoder_nb.manual import PAGES
from decoder_nb.model.attention import Attention
from decoder_nb.training.loop import Schedule
from decoder_nb.workbook import check
from decoder_nb.workbook.stages import STAGES

# What the API page lists. Bring both up to date with it before recording a release.
METHODS = {
    "MultiHeadAttention": "forward",
    "CrossAttention": "forward",
    "DecoderBlock": "forward",
    "KVCache": "length append recall remember select truncate",
    "GPT": "forward new_cache",
    "EncoderDecoder": "encode forward new_cache",
    "Pipeline": "generate stream chat conversation translate summarize "
    "score token_log_probs perplexity save",
    "Conversation": "n_tokens send stream",
    "Tokenizer": "encode decode pieces vocab_size",
    "Recording": "attention cross_attention hidden",
    "Page": "save",
}
NO_CONSTRUCTOR = {"Conversation", "Tokenizer", "Recording", "Page"}


def parameters(thing):
    """A signature in Python's notation, such as ["q", "mask=None", "*", "scale=None"]."""
    if not callable(thing):
        return ["(property)"]
    factories = {
        field.name: field.default_factory
        for field in (dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ())
        if field.default_factory is not dataclasses.MISSING
    }
    listed, kinds = [], []
    for name, p in inspect.signature(thing).parameters.items():
        if name == "self":
            continue
        if p.kind is p.KEYWORD_ONLY and not {"*", "*args"} & set(listed):
            listed.append("*")
        # No caller can tell what these two are named.
        name = {p.VAR_POSITIONAL: "*args", p.VAR_KEYWORD: "**options"}.get(p.kind, name)
        default = factories[name]() if name in factories else p.default
        listed.append(name if default is p.empty else f"{name}={default!r}")
        kinds.append(p.kind)
    if n_unnamed := kinds.count(inspect.Parameter.POSITIONAL_ONLY):
        listed.insert(n_unnamed, "/")
    return listed


def flags(command):
    """A command's arguments in the same notation, from the parser that it really uses."""
    with (
        patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        patch.object(sys, "argv", ["decoder-nb", command, "--help"]),
        warnings.catch_warnings(),  # the command line shows warnings in its own way
        suppress(SystemExit),
    ):
        main()
    positional, named = [], []
    for action in print_help.call_args.args[0]._actions:
        if argparse.SUPPRESS not in (action.help, action.default):
            default = "" if action.required else f"={action.default!r}"
            if not action.option_strings:
                positional.append(action.dest + default)
            named += [flag + default for flag in action.option_strings]
    return [*positional, "*", *named]


def lesson_imports():
    """The names that the lessons import from the package, by module."""
    modules = defaultdict(set)
    for path in (Path(decoder_nb.__file__).parents[1] / "nbs").glob("[0-9]*.ipynb"):
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            source = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith(
                    "decoder_nb"
                ):
                    modules[node.module].update(alias.name for alias in node.names)
    return {module: sorted(modules[module]) for module in sorted(modules)}


def examples():
    """The example of each entry of the API pages."""
    return {
        name: listed["example"].strip()
        for page in PAGES.values()
        for name, listed in page.items()
    }


def importable(modules):
    """As much of `modules` as still imports, wherever it is defined now."""
    found = {}
    for path, names in modules.items():
        with suppress(ModuleNotFoundError):
            module = __import__(path, fromlist=["__name__", *names])
            found[path] = [name for name in names if hasattr(module, name)]
    return found


def describe(modules):
    """The package's interface. `modules` holds the imports to try: {path: names}."""
    public = {name: getattr(decoder_nb, name) for name in sorted(decoder_nb.__all__)}
    signatures = {}
    for name, thing in public.items():
        if callable(thing) and name not in NO_CONSTRUCTOR:
            signatures[name] = parameters(thing)
        for method in METHODS.get(name, "").split():
            if hasattr(thing, method):
                signatures[f"{name}.{method}"] = parameters(getattr(thing, method))
    # Public functions pass their `**options` on to these.
    signatures |= {k.__name__: parameters(k) for k in (Options, Schedule, Attention)}
    signatures["workbook.check"] = parameters(check)
    return {
        "names": {"__all__": list(public), "workbook stages": list(STAGES)},
        "signatures": signatures,
        "fields": {
            name: [field.name for field in dataclasses.fields(thing)]
            for name, thing in public.items()
            if dataclasses.is_dataclass(thing)
        },
        "presets": {
            name: [f"{key}={value!r}" for key, value in dataclasses.asdict(config).items()]
            for name, config in decoder_nb.PRESETS.items()
        },
        "commands": {command: flags(command) for command in COMMANDS},
        "imports": importable(modules),
    }


def read_signature(signature):
    """Each parameter's default or "", those with a position, and those with no keyword."""
    defaults = dict(parameter.partition("=")[::2] for parameter in signature)
    names = list(defaults)
    end = next((i for i, name in enumerate(names) if name[0] == "*"), len(names))
    unnamed = names[: names.index("/")] if "/" in names else []
    defaults = {name: value for name, value in defaults.items() if name not in ("*", "/")}
    return defaults, [name for name in names[:end] if name != "/"], unnamed


def signature_breaks(stored, present):
    old, old_order, old_unnamed = read_signature(stored)
    new, new_order, new_unnamed = read_signature(present)
    for name, default in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif default and new[name] != default:
            yield f"{name} had the default {default}, and now has {new[name] or 'none'}"
        elif name in old_order and new_order[old_order.index(name) :][:1] != [name]:
            yield f"{name} has lost its position"
        elif name in new_unnamed and name not in old_unnamed:
            yield f"{name} can no longer be given by name"
    for name, default in new.items():
        if name not in old and not default and name[0] != "*":
            yield f"{name} is new and required"


def breaks(stored, present):
    """A line for each way in which a program written for `stored` could now fail."""
    found = []
    for section in present:
        for name, old in stored[section].items():
            new = present[section].get(name)
            if new is None:
                problems = ["it is gone"]
            elif section in ("signatures", "commands"):
                problems = signature_breaks(old, new)
            else:
                problems = [f"{item} is gone" for item in old if item not in new]
            found += [f"{section}, {name}: {problem}" for problem in problems]
    return found


PROMPTS = {
    "openai-community/gpt2": [
        "The cat sat on the",
        "In 1969, astronauts landed on the Moon and",
        "def fibonacci(n):\n    if n < 2:\n",
    ],
    "HuggingFaceTB/SmolLM2-135M-Instruct": [
        "Once upon a time",
        "To make bread, first mix the flour with",
        "<|im_start|>user\nWhat is the capital of Peru?<|im_end|>\n<|im_start|>assistant\n",
    ],
    "google-t5/t5-small": [
        "translate English to German: The cat is asleep.",
        "translate English to French: We will leave early if the weather is good tomorrow.",
        "summarize: The committee met on Tuesday to discuss the bridge. It agreed to close "
        "the road for three weeks in May, and to pay for the repairs from this year's tax.",
    ],
}
SEARCHES = [{"do_sample": False}, {"num_beams": 4}]
SAMPLERS = [
    {"temperature": 0.8, "top_k": 40, "seed": 1},
    {"temperature": 1.2, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.2, "seed": 2},
]


def write(lm, prompts, options):
    """The tokens that a loaded model writes for a batch of texts."""
    rows = [lm.tokenizer.encode(prompt) for prompt in prompts]
    return decoder_nb.generate(lm.model, rows, **options)


def record_tokens(name):
    """What one model writes. Each case holds its own request, so that it can be rerun."""
    lm, prompts = decoder_nb.load(name, device="cpu"), PROMPTS[name]
    # A seed's draws are promised for a prompt alone, not for a row of a batch.
    requests = [([prompt], way) for way in SEARCHES + SAMPLERS for prompt in prompts]
    requests += [(prompts, way) for way in SEARCHES]
    cases = []
    for batch, way in requests:
        case = {"prompts": batch, "options": way | {"max_new_tokens": 24}}
        cases.append(case | {"tokens": write(lm, **case)})
    return cases


def as_lines(data, depth=2):
    """JSON with a line for each entry of each section, so that records can be diffed."""
    if depth == 0:
        return json.dumps(data)
    if isinstance(data, list):
        return "[\n" + ",\n".join(as_lines(item, depth - 1) for item in data) + "\n]"
    lines = [f"{json.dumps(key)}: {as_lines(data[key], depth - 1)}" for key in data]
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a record of this release.")
    parser.add_argument("--tokens", action="store_true", help="what real models write")
    if parser.parse_args().tokens:
        print(as_lines({name: record_tokens(name) for name in PROMPTS}))
    else:
        print(as_lines(describe(lesson_imports()) | {"examples": examples()}))
