"""Run notebooks as tests, each in a process of its own so that none leans on another."""

import argparse
import atexit
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import sys
import tempfile
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from fastcore.nbio import read_nb, write_nb
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbdev.clean import clean_nb
from nbdev.test import test_nb

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "nbs"
TIERS = Path(__file__).with_name("tiers.toml")
N_WORKERS = min(os.cpu_count() or 1, 4)  # each may hold a model or two
# Most notebooks take longer to import these than to run, so each is forked from a process
# that has imported them, and has done nothing else.
IMPORTED_ONCE = [
    "nbdev.test",
    "nbclient",
    "fastcore.docments",
    "torch",
    "torch._dynamo",
    "numba",
    "matplotlib.pyplot",
    "transformers.modeling_utils",
    "transformers.models.auto.tokenization_auto",
]
PROCESSES = multiprocessing.get_context(
    "forkserver" if sys.platform == "linux" else "spawn"
)
# Starting a process reads the exit codes of the others. Of two threads that read one at
# the same moment, the second finds nothing, and takes that for a failure.
REAPING = threading.Lock()
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


def prepare(downloads: bool) -> None:
    """Set what every notebook's process inherits. Call it before the first is started."""
    os.environ.update(ENVIRONMENT)
    if not downloads:  # nor may a checkpoint that happens to be here let a notebook pass
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(ROOT / "no-checkpoints"))
    if sys.platform == "linux":
        PROCESSES.set_forkserver_preload(IMPORTED_ONCE)


def every_notebook() -> list[Path]:
    """The checks take longest, so they come first."""
    paths = [p for p in NOTEBOOKS.rglob("*.ipynb") if p.parent.name != ".ipynb_checkpoints"]
    return sorted(paths, key=lambda path: (path.parent.name != "checks", path))


def tier(name: str) -> list[Path]:
    """The notebooks of "quick", of "rest", or of "all"."""
    rest = []
    for pattern in tomllib.loads(TIERS.read_text(encoding="utf-8"))["rest"]:
        if not (found := sorted(NOTEBOOKS.glob(f"{pattern}.ipynb"))):
            raise SystemExit(f"{TIERS.name}: no notebook is named {pattern}.")
        rest += [path for path in found if path not in rest]
    quick = [path for path in every_notebook() if path not in rest]
    return {"quick": quick, "rest": rest, "all": rest + quick}[name]


def use_made_up_tales(home: Path) -> None:
    """The pages on the book's corpus are tested at a small size, with no download."""
    import made_up_tales

    made_up_tales.write(home / "published")
    os.environ.update(TALES=str(home), TALES_TRIAL="1")


def use_made_up_lambada(path: Path) -> None:
    """The lesson on evaluation is tested on a few passages, unless it has the real ones."""
    passages = [
        f"{name} had lent the {thing} to Tom. In June he took it back to {name}"
        for name in ("Mary", "Peter", "Hortensia", "Anna", "Bartholomew")
        for thing in ("cat", "ladder", "boat", "book", "violin")
    ]
    lines = [json.dumps({"text": passage}) + "\n" for passage in passages]
    path.write_text("".join(lines), encoding="utf-8")
    os.environ.setdefault("LAMBADA", str(path))


def test_here(path: Path, slow: bool, log: Path, root: Path, cell_seconds: int) -> None:
    """What `nbdev-test` does, with all that it prints sent to `log`."""
    gc.freeze()  # or every full collection walks, and so copies, all that was imported
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if root != ROOT:
        sys.path.insert(0, str(root))
        os.environ["PYTHONPATH"] = str(root)
    if "TALES" in path.read_text(encoding="utf-8"):
        use_made_up_tales(log.with_name("tales"))
    if path.stem.endswith("_evaluation"):
        use_made_up_lambada(log.with_name("lambada.jsonl"))
    skipped = [] if slow else ["slow"]
    passed, _ = test_nb(
        path.resolve(), skipped, [], profile=False, cell_timeout=cell_seconds
    )
    atexit._run_exitfuncs()  # a fork would leave its temporary folders behind
    sys.exit(not passed)


def test(
    path: Path, slow: bool = False, root: Path = ROOT, cell_seconds: int = 1800
) -> str:
    """Run a notebook on the package in `root`. Returns what went wrong, or nothing."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        process = PROCESSES.Process(
            target=test_here, args=(path, slow, log, root, cell_seconds)
        )
        with REAPING:
            process.start()
        multiprocessing.connection.wait([process.sentinel])
        with REAPING:
            process.join()
        printed = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    return f"{printed}\nexit {process.exitcode}" if process.exitcode else ""


def refresh(path: Path) -> str:
    """Run every cell in a real Jupyter kernel, as a reader would, and store the outputs."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        timeout=7200,  # one lesson trains for an hour
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
        extra_arguments=["--InlineBackend.figure_formats=retina", "--log-level=ERROR"],
    )
    try:
        client.execute(cwd=path.parent)
    except CellExecutionError as error:
        return str(error)
    for cell in notebook.cells:
        if cell.source.startswith("%%bash"):  # a command's progress is no warning
            cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr"]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    if warnings := [output.text for output in outputs if output.get("name") == "stderr"]:
        return "".join(["Warnings do not belong in the book:\n", *warnings])
    nbformat.write(notebook, path)
    stored = read_nb(path)
    clean_nb(stored, allowed_cell_metadata_keys=["jupyter"])  # solutions stay folded
    cleaned = [output for cell in stored.cells for output in cell.get("outputs", [])]
    for before, after in zip(outputs, cleaned, strict=True):
        if "image/png" in before.get("metadata", {}):  # without its size, it shows doubled
            after["metadata"] = {"image/png": dict(before.metadata["image/png"])}
    write_nb(stored, path)
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: the whole tier")
    parser.add_argument("--tier", choices=["quick", "rest", "all"], default="all")
    parser.add_argument("--slow", action="store_true", help="with the cells marked slow")
    parser.add_argument("--save", action="store_true", help="store outputs; one at a time")
    args = parser.parse_args()
    prepare(downloads=args.tier != "quick")

    def run(path: Path) -> bool:
        start = time.monotonic()
        problem = refresh(path) if args.save else test(path, args.slow)
        taken = f"{time.monotonic() - start:4.0f} s  {os.path.relpath(path, NOTEBOOKS)}"
        if problem and args.tier == "quick":
            problem += f"\nIf it needs a checkpoint, list it in tools/{TIERS.name}."
        print(f"FAILED {taken}\n{problem}" if problem else f"ok     {taken}", flush=True)
        return not problem

    paths = args.paths or tier(args.tier)
    if args.slow:  # the longest start first, so that no core waits for them at the end
        paths.sort(key=lambda path: '"#| slow' not in path.read_text(encoding="utf-8"))
    if args.save and not args.paths:  # the checks keep no outputs
        paths = [path for path in paths if path.parent.name != "checks"]
    with ThreadPoolExecutor(1 if args.save else N_WORKERS) as pool:
        results = list(pool.map(run, paths))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
