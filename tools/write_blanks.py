"""Write the workbook's notebooks into the package, without solutions or outputs."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLANKS = ROOT / "decoder_nb" / "workbook" / "notebooks"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
LEFT_OUT = ("#| code-summary: Solution", "{.with-solutions}", "#| hide")


def blank(path: Path) -> str:
    notebook = json.loads(path.read_text(encoding="utf-8"))
    cells = []
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if any(mark in source for mark in LEFT_OUT):
            continue
        if cell["cell_type"] == "code":
            source = re.sub(r"(?m)^#\|.*\n", "", source)
            cell |= {"outputs": [], "execution_count": None}
        else:  # the book is not beside a reader's copy, so links to it would lead nowhere
            source = re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", source)
        cells.append(cell | {"source": source.splitlines(keepends=True)})
    notebook |= {"cells": cells, "metadata": {"kernelspec": KERNEL}}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def blanks() -> dict[str, str]:
    paths = sorted((ROOT / "nbs" / "workbook").glob("[0-9]*.ipynb"))
    return {path.name: blank(path) for path in paths}


if __name__ == "__main__":
    BLANKS.mkdir(exist_ok=True)
    for name, text in blanks().items():
        (BLANKS / name).write_text(text, encoding="utf-8")
