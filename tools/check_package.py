"""Check that the package is in step and imports one way, and that figures are stored."""

import ast
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "decoder_nb"
MAY_IMPORT = {
    "model": set(),
    "decoding": {"model"},
    "pretrained": {"model"},
    "training": {"model", "pretrained", "plots"},
    "speed": {"model"},
    "plots": {"model"},
    "testing": {"model"},
    "prompts": {"model", "decoding", "pretrained"},
    "conversation": {"model", "decoding", "pretrained", "prompts"},
    "pipeline": {"model", "decoding", "pretrained", "speed", "conversation", "prompts"},
    "benchmarks": {"model", "decoding", "speed", "pipeline"},
    "explore": {"model", "decoding", "plots"},
    "commands": {"pipeline", "training", "benchmarks"},
    "cli": {"commands"},
}


def modules(package: Path) -> dict[str, str]:
    return {
        path.relative_to(package).as_posix(): path.read_text(encoding="utf-8")
        for path in package.rglob("*.py")
    }


def out_of_step() -> Iterator[str]:
    # Exporting into an empty folder also exposes the module that a rename left behind.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(ROOT / "nbs", copy / "nbs")
        shutil.copy(ROOT / "pyproject.toml", copy)
        (copy / PACKAGE.name).mkdir()
        shutil.copy(PACKAGE / "__init__.py", copy / PACKAGE.name)
        subprocess.run(
            [Path(sys.executable).with_name("nbdev-export")], cwd=copy, check=True
        )
        exported, committed = modules(copy / PACKAGE.name), modules(PACKAGE)
    for name in sorted(exported | committed):
        if name not in exported:
            yield f"{name}: no notebook exports it. Delete it."
        elif exported[name] != committed.get(name):
            yield f"{name}: differs from its notebook. Run `make export`."


def wrong_imports() -> Iterator[str]:
    for name, source in modules(PACKAGE).items():
        parts = name.removesuffix(".py").split("/")
        if parts[0].startswith("_"):
            continue
        for node in ast.walk(ast.parse(source)):
            # nbdev makes every import from the package relative.
            if isinstance(node, ast.ImportFrom) and node.level:
                target = parts[: -node.level] + (node.module or "").split(".")
                if target[0] not in {parts[0], *MAY_IMPORT[parts[0]]}:
                    yield f"{name}: {parts[0]} may not import {target[0] or 'the root'}."


def lost_figures() -> Iterator[str]:
    # The site shows stored outputs, so a figure that was never stored is silently absent.
    for path in sorted([*ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/reference/*.ipynb")]):
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            described = any(line.startswith("#| fig-alt:") for line in cell["source"])
            if described and not any("data" in output for output in cell["outputs"]):
                yield f"{path.name}: a figure is not stored. Run `make outputs`."


if __name__ == "__main__":
    sys.exit("\n".join([*out_of_step(), *wrong_imports(), *lost_figures()]) or None)
