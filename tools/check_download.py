"""Check the notebooks that the built site offers. With --run, download one and run it."""

import argparse
import ast
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import packages_distributions
from pathlib import Path

import finish_site
import lessons
import nbformat
from browser import SITE, open_site
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient
from playwright.sync_api import Page

EXAMPLE = "https://github.com/OWNER/NAME.git"
DISTRIBUTIONS = packages_distributions() | {lessons.PACKAGE: [lessons.PACKAGE]}


def plain(name: str) -> str:
    return name.lower().replace("-", "_")


def install_faults(name: str, notebook: lessons.Notebook) -> Iterator[str]:
    """Hold the first code cell to the others' imports, as Python itself reads them."""
    first, *rest = ["".join(c["source"]) for c in notebook["cells"] if "outputs" in c]
    modules = set()
    for source in rest:
        for node in ast.walk(ast.parse(TransformerManager().transform_cell(source))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add((node.module or "").split(".")[0])
    modules -= sys.stdlib_module_names
    needed = {plain(DISTRIBUTIONS.get(module, [module])[0]) for module in modules}
    commands = " ".join(re.findall(r"%pip install.*", first))
    words = re.findall(r'"(.*?)"', commands)  # only the package is named by an address
    asked = {lessons.PACKAGE if "/" in w else plain(re.split("[<>=]", w)[0]) for w in words}
    brought = lessons.by_name(lessons.SETTINGS["DEFAULT"]["requirements"])
    brought = set(map(plain, brought)) if lessons.PACKAGE in asked else set()
    if needed - brought != asked:
        yield f"{name}: it installs {sorted(asked)}, and needs {sorted(needed - brought)}."
    if lessons.PACKAGE in plain(re.sub(r"\S*/\S*", "", commands)):
        yield f"{name}: it asks an index for the package, which is on none."


def download_faults(path: Path) -> Iterator[str]:
    notebook = lessons.read(SITE / "notebooks" / path.name)
    nbformat.validate(notebook)
    yield from install_faults(path.name, notebook)
    page = (SITE / lessons.page_of(path.name)).read_text(encoding="utf-8")
    if f'data-notebook="{path.name}"' not in page:
        yield f"{path.name}: its page does not offer it."
    if ("Open in Colab" in page) != bool(lessons.colab_link(path, lessons.repository())):
        yield f"{path.name}: its Colab link does not follow settings.ini."
    text = "\n".join("".join(c["source"]) for c in notebook["cells"] if "outputs" not in c)
    if "pip install" in text:
        yield f"{path.name}: its text gives other advice than its first cell."
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub("`[^`]*`", "", text)):
        target = SITE / link.removeprefix(lessons.SITE_ADDRESS)
        if not (link.startswith(lessons.SITE_ADDRESS) and target.is_file()):
            yield f"{path.name}: the link to {link} leads nowhere from a download."


def address_faults(path: Path) -> Iterator[str]:
    """What setting an address does, and that emptying it again undoes that."""
    bare = lessons.for_repository(lessons.read(path), "")
    committed = lessons.for_repository(bare, EXAMPLE)
    nbformat.validate(committed)
    yield from install_faults(path.name, committed)
    if "pip install -e" in json.dumps(committed):
        yield f"{path.name}: its note on installing is not CLONE_NOTE of tools/lessons.py."
    again, undone = (lessons.for_repository(committed, to) for to in (EXAMPLE, ""))
    if again != committed or undone != bare:
        yield f"{path.name}: `make export` would not settle, or not undo its cell."
    title = '<div class="quarto-title-meta">'
    link = "https://colab.research.google.com/github/OWNER/NAME/blob/main/nbs/" + path.name
    if f'href="{link}"' not in finish_site.with_notebook(title, path, EXAMPLE):
        yield f"{path.name}: with an address, it has no link to {link}."
    if "Colab" in finish_site.with_notebook(title, path, "https://example.org/a/b"):
        yield f"{path.name}: Colab is offered for a repository that is not on GitHub."


def download(page: Page, url: str, folder: Path) -> Path:
    page.goto(url)
    with page.expect_download() as started:
        page.get_by_role("button", name="Download the notebook").click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    assert lessons.SITE_ADDRESS not in path.read_text(encoding="utf-8")
    return path


def run(path: Path, environment: Path) -> None:
    """Run every cell, in the notebook's folder and in that environment's kernel."""
    python = environment.absolute() / "bin" / "python"
    launch = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    with tempfile.TemporaryDirectory() as data:
        spec = Path(data, "kernels", "reader", "kernel.json")
        spec.parent.mkdir(parents=True)
        spec.write_text(json.dumps({"argv": launch, "display_name": "reader"}))
        os.environ["JUPYTER_PATH"] = data
        notebook = nbformat.read(path, as_version=4)
        client = NotebookClient(
            notebook,
            kernel_name="reader",
            timeout=900,
            extra_arguments=["--log-level=ERROR"],
        )
        try:
            client.execute(cwd=path.parent)
        except Exception:  # a failed %pip raises nothing: its words explain what follows
            print(next(cell for cell in notebook.cells if "outputs" in cell).outputs)
            raise


def run_lesson(name: str, environment: Path, source: str) -> None:
    start = time.monotonic()
    lesson = next(p for p in lessons.paths() if lessons.page_of(p.name) == f"{name}.html")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if source == "wheel":
            root, browser = stack.enter_context(open_site())
            path = download(browser.new_page(), f"{root}{name}.html", Path(folder))
            if address := lessons.repository():  # test this tree, not the published one
                wheel = (environment / finish_site.build_wheel(environment)).resolve()
                text = path.read_text(encoding="utf-8")
                path.write_text(text.replace(f"git+{address}", wheel.as_uri()), "utf-8")
        else:  # the notebook that Colab would open
            path = Path(folder, lesson.name)
            lessons.write(lessons.for_repository(lessons.read(lesson), source), path)
        run(path, environment)
    print(f"Ran {path.name} in an empty folder, in {time.monotonic() - start:.0f} s.")


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", metavar="PAGE", help="a lesson's address, such as rotary")
    parser.add_argument("--env", type=Path, help="an environment that has ipykernel")
    parser.add_argument("--source", default="wheel", help="or a repository's address")
    args = parser.parse_args()
    if args.run:
        return run_lesson(args.run, args.env, args.source)
    paths = lessons.paths()
    faults = [f for p in paths for f in (*download_faults(p), *address_faults(p))]
    print(f"Checked {len(paths)} notebooks, with and without a repository's address.")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main())
