"""Time generation in the working tree against an earlier commit.

Each version of the package lives in a process of its own, and only one runs at a time.
A ratio is the tree's time over the commit's in the same round, so below 1 is faster.
"""

import argparse
import io
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

from common import GPT2, ROOT, SMOL, T5, in_turns, machine, timed

TEXT = " ".join(topics["assignment"].split())
TINY = "tiny random GPT"  # so small that Python's overhead is all there is to measure


class Case(NamedTuple):
    title: str
    lengths: list[int]  # of the prompts
    n_new: int
    options: dict[str, Any] = {}
    quantize: str | None = None


RAGGED = list(range(11, 27, 2))
DECODER_CASES = [
    Case("float32, batch 1", [18], 48),
    Case("batch 8, greedy", RAGGED, 48),
    Case("batch 8, sampled", RAGGED, 48, {"temperature": 0.8, "top_k": 40, "seed": 0}),
    Case("512-token prompt", [512], 1),
    Case("int8, batch 1", [18], 48, quantize="int8"),
]
CASES = {
    GPT2: DECODER_CASES,
    SMOL: DECODER_CASES,
    T5: [Case("4 beams", [24], 40, {"num_beams": 4})],
    TINY: [Case("batch 1", [18], 500)],
}


def unpack(commit: str, folder: Path) -> None:
    """Write the package as it was at `commit` into `folder`."""
    command = ["git", "archive", "--format=zip", commit, "decoder_nb"]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(archive.returncode)  # git has said why
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)


def import_from(root: Path) -> None:
    sys.path.insert(0, str(root))
    import decoder_nb

    # Otherwise this process could be timing the installed package.
    assert Path(decoder_nb.__file__).parent == root / "decoder_nb", decoder_nb.__file__


@lru_cache(maxsize=1)
def model_and_ids(name: str, quantize: str | None) -> tuple[Any, list[int]]:
    import torch

    from decoder_nb import GPT, Config, load

    if name == TINY:
        torch.manual_seed(0)
        return GPT(Config(256, 32, 4, 4)).eval(), list(TEXT.encode())
    lm = load(name, device="cpu", quantize=quantize)
    return lm.model, lm.tokenizer.encode(TEXT)


def milliseconds(name: str, case: Case) -> float:
    from decoder_nb import generate

    model, ids = model_and_ids(name, case.quantize)
    prompts = [ids[i * 32 :][:length] for i, length in enumerate(case.lengths)]
    options = case.options | {"min_new_tokens": case.n_new, "max_new_tokens": case.n_new}
    written: list[list[int]] = []
    taken = timed(lambda: written.extend(generate(model, prompts, **options)))
    assert [len(tokens) for tokens in written] == [case.n_new] * len(prompts)
    return 1000 * taken


def compare(
    workers: dict[str, ProcessPoolExecutor], name: str, case: Case, rounds: int
) -> str:
    times: dict[str, list[float]] = {label: [] for label in workers}

    def ask(label: str) -> float:
        times[label].append(workers[label].submit(milliseconds, name, case).result())
        return times[label][-1]

    for label in workers:  # the warm-up, which also loads the model and compiles kernels
        workers[label].submit(milliseconds, name, case).result()
    figures = in_turns({label: partial(ask, label) for label in workers}, rounds)
    ratio = statistics.median(new / old for old, new in zip(*times.values(), strict=True))
    cells = [f"{mid:.0f} ({low:.0f}-{high:.0f})" for mid, low, high in figures.values()]
    return row(f"  {case.title}", *cells, f"{ratio:.3f}")


def row(title: str, old: str, new: str, ratio: str) -> str:
    return f"{title:20}{old:>22}{new:>22}{ratio:>8}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the commit, branch or tag to compare with")
    parser.add_argument("--rounds", type=int, default=11, help="timed runs of each case")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        unpack(args.commit, folder)
        spawn = multiprocessing.get_context("spawn")
        workers = {
            label: stack.enter_context(ProcessPoolExecutor(1, spawn, import_from, (root,)))
            for label, root in {args.commit: folder, "working tree": ROOT}.items()
        }
        print(", ".join(f"{key}: {value}" for key, value in machine("torch").items()))
        print(f"Milliseconds over {args.rounds} rounds: median (lowest-highest)")
        print(row("", *workers, "ratio"))
        for name, cases in CASES.items():
            print(name, flush=True)
            for case in cases:
                print(compare(workers, name, case, args.rounds), flush=True)


if __name__ == "__main__":
    main()
