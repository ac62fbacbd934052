"""Check the package's plan: its layers, its loose modules, and no circle of imports."""

import ast
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "decoder_nb"
MOST_LOOSE = 8
FOR_ALL = {"guards", "changed", "parts"}  # any other layer may import these
MAY_IMPORT = {
    "guards": set(),
    "changed": set(),
    "parts": {"changed"},
    "manual": set(),
    "files": set(),
    "model": set(),
    "decoding": {"model", "files"},
    "speed": {"model"},
    "plots": {"model", "manual"},
    "diagrams": {"plots"},
    "testing": {"model"},
    "pretrained": {"model", "files"},
    "explore": {"model", "decoding", "plots"},
    "training": {"model", "files", "decoding", "pretrained", "plots"},
    "text": {"model", "files", "decoding", "pretrained", "speed"},
    "harness": {"model", "decoding", "pretrained", "text", "manual"},
    "workbook": {"decoding", "pretrained", "manual"},
    "cli": {"model", "files", "decoding", "pretrained", "speed"}
    | {"text", "training", "workbook"},
}
BY_STRING = re.compile("import_module|__import__|resolve_name")
Sources = dict[str, str]  # by path within the package


def module_name(file: str) -> str:
    dotted = file.removesuffix(".py").replace("/", ".")
    return f"{PACKAGE.name}.{dotted}".removesuffix(".__init__")


def named_in(file: str, source: str) -> Iterator[str]:
    """The full names that a file imports, at its top or inside a function."""
    package = ".".join([PACKAGE.name, *file.split("/")[:-1]])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def import_graph(sources: Sources) -> dict[str, set[str]]:
    """For each module of the package, those that it imports."""
    graph: dict[str, set[str]] = {module_name(file): set() for file in sources}
    for file, source in sources.items():
        for name in named_in(file, source):
            module = name if name in graph else name.rpartition(".")[0]
            if module in graph:
                graph[module_name(file)].add(module)
    return graph


def circles(sources: Sources) -> Iterator[str]:
    try:
        TopologicalSorter(import_graph(sources)).prepare()
    except CycleError as error:
        yield f"A circle of imports: {' imports '.join(reversed(error.args[1]))}."


def hidden_imports(sources: Sources) -> Iterator[str]:
    """Only the list of public names may import by a string, which `circles` cannot see."""
    for file, source in sources.items():
        if file != "__init__.py" and BY_STRING.search(source):
            yield f"{file}: import with a statement, inside a function if it has to wait."


def wrong_layers(sources: Sources) -> Iterator[str]:
    for module, imported in import_graph(sources).items():
        if module == PACKAGE.name:
            continue
        layer = module.split(".")[1]
        if layer not in MAY_IMPORT:
            yield f"{module}: move it into a package, or give it a line in MAY_IMPORT."
            continue
        allowed = {layer, *MAY_IMPORT[layer]}
        if layer not in FOR_ALL:
            allowed |= FOR_ALL
        for target in sorted(imported):
            if target == PACKAGE.name or target.split(".")[1] not in allowed:
                yield f"{module}: {layer} may not import {target}."


def loose_modules(sources: Sources) -> Iterator[str]:
    loose = [file for file in sources if "/" not in file and file != "__init__.py"]
    if len(loose) > MOST_LOOSE:
        yield f"More than {MOST_LOOSE} modules lie loose: {', '.join(sorted(loose))}."


def blind_spots(sources: Sources) -> Iterator[str]:
    """Plant each kind of fault, so that a check that has stopped working is noticed."""
    others = dict.fromkeys(sources, "") | {"speed/linear.py": "from . import table"}
    for check, file, line in [
        (wrong_layers, "model/gpt.py", "import decoder_nb.text.pipeline"),
        (wrong_layers, "model/gpt.py", "import decoder_nb"),
        (wrong_layers, "model/gpt.py", "from decoder_nb import load"),
        (wrong_layers, "model/gpt.py", "from .. import manual"),
        (wrong_layers, "model/gpt.py", "def f(): from decoder_nb.speed.linear import x"),
        (wrong_layers, "guards.py", "from .model.gpt import GPT"),
        (wrong_layers, "odds_and_ends.py", ""),
        (circles, "speed/table.py", "from .linear import plain"),
        (circles, "speed/table.py", "def f(): from decoder_nb.speed import linear"),
        (circles, "speed/table.py", "def f(): import decoder_nb.speed.linear"),
        (hidden_imports, "speed/table.py", "importlib.import_module('.linear')"),
    ]:
        if any(check(others)) or not any(check(others | {file: line})):
            yield f"{check.__name__} misses `{line}` in {file}."
    if not any(loose_modules({f"{n}.py": "" for n in range(MOST_LOOSE + 1)})):
        yield "loose_modules misses one too many."


def main() -> str | None:
    sources = {
        path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8")
        for path in PACKAGE.rglob("*.py")
        if path.name != "_modidx.py"
    }
    checks = circles, hidden_imports, wrong_layers, loose_modules, blind_spots
    return "\n".join(fault for check in checks for fault in check(sources)) or None


if __name__ == "__main__":
    sys.exit(main())
