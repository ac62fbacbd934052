"""Write the API pages from entries.toml and the source, as `help()` shows them too."""

import doctest
import inspect
import re
from functools import reduce
from pathlib import Path

from IPython.display import Markdown

import decoder_nb
from decoder_nb import harness, workbook
from decoder_nb.manual import ENTRIES, PAGES

BOOK = Path(__file__).resolve().parents[2]
# Not in `decoder_nb` itself.
ELSEWHERE = {"HarnessModel": harness, "check": workbook, "add_stage": workbook}


def find(name):
    """The function or class of that name. A property is found as its function."""
    thing = reduce(getattr, name.split("."), ELSEWHERE.get(name, decoder_nb))
    return getattr(thing, "fget", thing)


def call_of(thing):
    """What calling one of a class's instances runs, if it is part of the interface."""
    own = vars(thing) if inspect.isclass(thing) else {}
    return own.get("forward") or own.get("__call__")


def code(text):
    return f"`{text}`" if text else ""


def meaning(argument):
    """What an argument means, with a string's quotation marks kept straight."""
    return re.sub(r'"\w+"', r"`\g<0>`", argument.meaning)


def signature(label, entry):
    lines = []
    for name, kind, default, _, by_keyword in entry.arguments:
        lines += ["*"] * (by_keyword and "*" not in lines)
        lines.append(f"{name}: {kind}" + f" = {default}" * bool(default))
    end = f") -> {entry.result.kind}" if entry.result.meaning else ")"
    text = f"{label}({', '.join(lines)}{end}"
    if len(text) > 80:
        text = "".join([f"{label}(\n", *(f"    {line},\n" for line in lines), end])
    return text


def table(header, rows):
    rows = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def option_table(options):
    rows = [[code(o.name), code(f"{o.kind} = {o.default}"), meaning(o)] for o in options]
    return table(["option", "type and default", "meaning"], rows)


def usage(label, entry, is_property=False):
    """A signature, and what its arguments and its result mean."""
    line = f"{label}: {entry.result.kind}" if is_property else signature(label, entry)
    yield f"```python\n{line}\n```"
    if entry.arguments:
        rows = [[code(argument.name), meaning(argument)] for argument in entry.arguments]
        yield table(["argument", "meaning"], rows)
    if entry.options:
        yield f"<details><summary>The {len(entry.options)} options</summary>"
        yield from [option_table(entry.options), "</details>"]
    if entry.result.meaning:
        yield f"**Result:** {meaning(entry.result)}."
    elif entry.result.kind == "None":
        yield "**Result:** `None`."


def script(example):
    """An example as a program, with what it shows in comments."""
    steps = doctest.DocTestParser().get_examples(example)
    text = "".join(step.source + re.sub(r"(?m)^(?=.)", "# ", step.want) for step in steps)
    return re.sub(r"\A((?:(?:from|import) .*\n)+)", r"\1\n", text)


def links(thing, lesson):
    source = re.search(r"nbs/(\S+\.ipynb)", inspect.getsource(inspect.getmodule(thing)))[1]
    place = source + "#in-the-library" * source[0].isdigit()
    if lesson.startswith("guides/"):
        return f"[Source](../../{place}) · explained in [a guide](../../{lesson}.ipynb)"
    [path] = BOOK.glob(f"[0-9][0-9]_{lesson}.ipynb")
    number = int(path.name[:2])
    return f"[Source](../../{place}) · explained in [chapter {number}](../../{path.name})"


def describe(name, lesson):
    thing = find(name)
    entry, owner, _, member = ENTRIES[thing], *name.rpartition(".")
    is_property = owner and isinstance(getattr(find(owner), member), property)
    yield from [f"## {name}", entry.about]
    if entry.arguments or not inspect.isclass(thing):
        yield from usage(member, entry, is_property)
    if call := call_of(thing):
        yield from ["Calling it:", *usage(call.__name__, ENTRIES[call])]
    yield f"**Raises** {entry.raises or 'nothing of its own.'}"
    yield from [f"```python\n{script(entry.example)}```", links(thing, lesson)]


def page(title):
    """All the entries of one page."""
    parts = [
        part
        for name, listed in PAGES[title].items()
        for part in describe(name, listed["lesson"])
    ]
    return Markdown("\n\n".join(parts))


def contents(title):
    """A line for each of a page's entries."""
    rows = []
    for name in PAGES[title]:
        link = f"[`{name}`](api/{title}.ipynb#{name.lower()})"
        first = re.split(r"\.\s|\.$", ENTRIES[find(name)].about)[0]
        rows.append([link, " ".join(first.split())])
    return Markdown(table(["name", "what it is"], rows))


def options_of(*names):
    """The options that any of these takes, each once."""
    found = {o.name: o for name in names for o in ENTRIES[find(name)].options}
    return Markdown(option_table(found.values()))
