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
from collections.abc import Callable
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
    is_streamed: bool = False


SAMPLED = {"top_p": 0.9, "repetition_penalty": 1.2, "seed": 0}
RAGGED = list(range(11, 27, 2))
DECODER_CASES = [
    Case("float32, batch 1", [18], 48),
    Case("batch 8, greedy", RAGGED, 48),
    Case("batch 8, sampled", RAGGED, 48, {"temperature": 0.8, "top_k": 40, "seed": 0}),
    Case("512-token prompt", [512], 1),
    Case("int8, batch 1", [18], 48, quantize="int8"),
    Case("int8, sampled", [18], 48, SAMPLED, quantize="int8"),
    Case("int8, streamed", [18], 48, quantize="int8", is_streamed=True),
    Case("int8, 4 tokens", [18], 4, quantize="int8"),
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
    from decoder_nb import generate, stream_tokens

    model, ids = model_and_ids(name, case.quantize)
    prompts = [ids[i * 32 :][:length] for i, length in enumerate(case.lengths)]
    options = case.options | {"min_new_tokens": case.n_new, "max_new_tokens": case.n_new}
    written: list[list[int]] = []
    if case.is_streamed:
        taken = timed(lambda: written.append([*stream_tokens(model, *prompts, **options)]))
    else:
        taken = timed(lambda: written.extend(generate(model, prompts, **options)))
    assert [len(tokens) for tokens in written] == [case.n_new] * len(prompts)
    return 1000 * taken


def in_worker(worker: ProcessPoolExecutor, name: str, case: Case) -> float:
    return worker.submit(milliseconds, name, case).result()


def start_up(root: Path) -> float:
    """A whole process, from its first import to GPT-2's twentieth token."""
    program = f"import decoder_nb as d; d.load({GPT2!r}).generate('Hi', max_new_tokens=20)"
    command = [sys.executable, "-c", program]  # which imports from its folder first
    return 1000 * timed(partial(subprocess.run, command, cwd=root, check=True))


def compare(title: str, versions: list[Callable[[], float]], rounds: int) -> str:
    """`versions` times the commit, and the tree."""
    times: list[list[float]] = [[], []]

    def ask(i: int) -> float:
        times[i].append(versions[i]())
        return times[i][-1]

    for version in versions:  # the warm-up, which also loads the model and compiles kernels
        version()
    figures = in_turns({"old": partial(ask, 0), "new": partial(ask, 1)}, rounds)
    ratio = statistics.median(new / old for old, new in zip(*times, strict=True))
    cells = [f"{mid:.0f} ({low:.0f}-{high:.0f})" for mid, low, high in figures.values()]
    return row(title, *cells, f"{ratio:.3f}")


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
                versions = [partial(in_worker, w, name, case) for w in workers.values()]
                print(compare(f"  {case.title}", versions, args.rounds), flush=True)
        versions = [partial(start_up, root) for root in (folder, ROOT)]
        print(compare("start-up", versions, args.rounds))


if __name__ == "__main__":
    main()
