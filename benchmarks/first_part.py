"""Time the book's first part as a reader runs it: every cell, in a new Jupyter kernel.

The figure is a median of three rounds, so a download in the first does not count.
"""

from functools import partial
from pathlib import Path

import nbformat
import yaml
from common import in_turns, machine, store, timed
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parent.parent / "nbs"


def lessons() -> list[str]:
    site = yaml.safe_load((NOTEBOOKS / "_quarto.yml").read_text(encoding="utf-8"))
    parts = site["website"]["sidebar"]["contents"]
    return next(part["contents"] for part in parts if part.get("section") == "The decoder")


def seconds(lesson: str) -> float:
    notebook = nbformat.read(NOTEBOOKS / lesson, as_version=4)
    client = NotebookClient(notebook, timeout=1800, extra_arguments=["--log-level=ERROR"])
    return timed(partial(client.execute, cwd=NOTEBOOKS))


if __name__ == "__main__":
    found = in_turns({lesson: partial(seconds, lesson) for lesson in lessons()}, rounds=3)
    store("first part", {"machine": machine("torch"), "seconds": found})
