"""Where measurements are kept, and how contenders take turns."""

import json
import os
import platform
import random
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "nbs/reference/measurements.json"
THREADS = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1))
GPT2, SMOL, T5 = (
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
)


def stored() -> dict[str, Any]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def store(name: str, result: Any) -> None:
    """Replace one measurement in the file that the benchmarks page shows."""
    rounded = json.loads(
        json.dumps(result), parse_float=lambda text: float(f"{float(text):.6g}")
    )
    RESULTS.write_text(json.dumps(stored() | {name: rounded}, indent=1) + "\n")
    print(name, json.dumps(rounded), flush=True)


def machine(*packages: str) -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = dict(map(str.strip, line.split(":", 1)) for line in lines if line)
    # A virtual machine's name for its processor may not tell the generation.
    processor = "{model name}, family {cpu family}, model {model}".format_map(facts)
    versions = {package: version(package) for package in packages}
    return {
        "processor": processor,
        "threads": THREADS,
        "python": platform.python_version(),
    } | versions


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def in_turns(
    contenders: dict[str, Callable[[], float]], rounds: int = 5
) -> dict[str, list[float]]:
    """Each contender's median, lowest and highest figure. Turns spread the noise fairly."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)  # so that none always inherits the same one's leftovers
    for _ in range(rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            figures[name].append(contenders[name]())
    return {
        name: [statistics.median(found), min(found), max(found)]
        for name, found in figures.items()
    }


def status_megabytes(field: str) -> float:
    """A line of Linux's account of this process: VmRSS for now, VmHWM for the peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return (
        next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
    )
