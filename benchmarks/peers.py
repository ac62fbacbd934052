"""Our speed beside transformers, CTranslate2 and llama.cpp: the same weights and threads.

Each engine lives in a process of its own, which gives its peak memory, and only one of them
runs at a time. `make bench` runs this, and installs all the peers but llama.cpp.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple
from unittest.mock import patch

from common import GPT2, SMOL, T5, in_turns, machine, status_megabytes, store, stored, timed
from engines import (
    ENGINES,
    HAS_LLAMA_CPP,
    HELD_TO,
    convert,
    llama_bench,
    llama_decoding_speed,
)

TEXT = " ".join(topics["assignment"].split())
LIMIT = "the memory's limit"  # in GB/s, measured in the same rounds as the engines
SAMPLED = {"top_p": 0.9, "repetition_penalty": 1.2, "seed": 0}
OURS = ["decoder_nb, float32", "decoder_nb, int8"]


class Case(NamedTuple):
    rows: int
    n_prompt: int
    n_new: int
    beams: int
    rounds: int


DECODER_CASES = {
    "batch 1": Case(1, 18, 64, 1, rounds=7),
    "batch 8": Case(8, 18, 64, 1, rounds=3),
    "prompt": Case(1, 512, 1, 1, rounds=5),
}
T5_CASES = {"4 beams": Case(1, 24, 40, 4, rounds=9)}
LENGTHS = {18: 9, 512: 5, 4096: 3}  # tokens before the decoding, and rounds
_engine: Any = None


def start(label: str, name: str, folder: Path) -> None:
    global _engine
    kind, options = ENGINES[label]
    _engine = kind(name, folder, **options)
    for length in (3, 150):  # every kernel is compiled before any is timed
        _engine.write([[100] * length], 4, 1)


def speed(ids: list[int], case: Case, options: dict[str, Any]) -> float:
    rows, n_prompt, n_new, beams, _ = case
    prompts, written = [ids[i * n_prompt : (i + 1) * n_prompt] for i in range(rows)], []
    taken = timed(lambda: written.extend(_engine.write(prompts, n_new, beams, **options)))
    assert [len(tokens) for tokens in written] == [n_new] * rows
    return (n_prompt if n_new == 1 else rows * n_new) / taken


def method(name: str, *arguments: Any) -> Any:
    return getattr(_engine, name)(*arguments)


@contextmanager
def engines(labels: list[str], name: str, folder: Path, settings: dict[str, str]) -> Any:
    """A function that makes a call in the process of one of these engines."""

    def ask(label: str, *call: Any) -> Any:
        return workers[label].submit(*call).result()

    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {n: stack.enter_context(ProcessPoolExecutor(1, spawn)) for n in labels}
        with patch.dict(os.environ, settings):
            for label in labels:
                ask(label, start, label, name, folder)
        yield ask


def race(ask: Any, labels: list[str], ids: list[int], case: Case, **more: Any) -> Any:
    from decoder_nb.speed.limits import bandwidth

    contenders = {label: partial(ask, label, speed, ids, case, {}) for label in labels}
    if case.n_new > 1:
        more[LIMIT] = lambda: bandwidth() / 1e9
    return in_turns(contenders | more, case.rounds)


def llama_cpp(folder: Path, case: Case) -> dict[str, Any]:
    def run(kind: str) -> float:
        taken = llama_bench(folder / f"{kind}.gguf", case.n_prompt, case.n_new)
        return (case.n_prompt if case.n_new == 1 else case.n_new) / taken

    kinds = ("F32", "Q8_0") if HAS_LLAMA_CPP and case.rows == case.beams == 1 else ()
    return {f"llama.cpp, {kind}": partial(run, kind) for kind in kinds}


def after_a_text(ask: Any, name: str, folder: Path, ids: list[int]) -> dict[str, Any]:
    """Decoding alone, in 8 bits, after texts of several lengths."""
    result = {}
    for length, rounds in LENGTHS.items():
        if name == GPT2 and length > 1000:  # beyond its context
            continue
        prompt = list(islice(cycle(ids), length))
        contenders = {OURS[1]: partial(ask, OURS[1], method, "decoding_speed", prompt, 64)}
        if HAS_LLAMA_CPP:
            file = folder / "Q8_0.gguf"
            contenders["llama.cpp, Q8_0"] = partial(llama_decoding_speed, file, length, 64)
        result[str(length)] = in_turns(contenders, rounds)
    return result


def sampling(ask: Any, ids: list[int]) -> dict[str, Any]:
    """Sampled speed over greedy speed, from runs that are next to each other in time."""

    def ratio(label: str) -> float:
        case = DECODER_CASES["batch 1"]
        a, b, c, d = (ask(label, speed, ids, case, o) for o in ({}, SAMPLED, SAMPLED, {}))
        return (b + c) / (a + d)

    floats, int8 = ({label: partial(ratio, label)} for label in OURS)
    return in_turns(floats, rounds=3) | in_turns(int8, rounds=9)


def compare(name: str, folder: Path, ids: list[int]) -> dict[str, Any]:
    labels, result = list(ENGINES), dict[str, Any]()
    with engines(labels, name, folder, {}) as ask:
        for title, case in (T5_CASES if name == T5 else DECODER_CASES).items():
            result[title] = race(ask, labels, ids, case, **llama_cpp(folder, case))
        result["peak MB"] = {n: ask(n, status_megabytes, "VmHWM") for n in labels}
        result["bytes a step"] = {n: ask(n, method, "bytes_per_step") for n in OURS}
        result["path"] = ask(OURS[1], method, "path")
        if name != T5:
            result["after a text"] = after_a_text(ask, name, folder, ids)
            result["sampling"] = sampling(ask, ids)
            result["perplexity"] = {
                n: ask(n, method, "perplexity", ids[:512]) for n in labels
            }
    return result


def held_back(name: str, folder: Path, ids: list[int], instructions: str) -> dict[str, Any]:
    """Shorter runs of the same cases, with everyone held to older instructions."""
    peers = [
        label for label in ENGINES if "CTranslate2" in label and instructions == "AVX2"
    ]
    labels = [*OURS, "decoder_nb, float32, fast=False", *peers]
    with engines(labels, name, folder, HELD_TO[instructions]) as ask:
        assert instructions in ask(OURS[1], method, "path")
        return {
            title: race(
                ask, labels, ids, case._replace(n_new=min(case.n_new, 16), rounds=3)
            )
            for title, case in DECODER_CASES.items()
        }


def start_up() -> dict[str, list[float]]:
    programs = {
        "decoder_nb": f"""
import decoder_nb
decoder_nb.load({GPT2!r}).generate('Hi', max_new_tokens=20)""",
        "transformers": f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
ids = AutoTokenizer.from_pretrained({GPT2!r})('Hi', return_tensors='pt')
AutoModelForCausalLM.from_pretrained({GPT2!r}).generate(**ids, max_new_tokens=20)""",
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    return in_turns(
        {
            n: partial(timed, partial(run, [sys.executable, "-c", p]))
            for n, p in programs.items()
        }
    )


def speculation() -> dict[str, Any]:
    from decoder_nb import load

    passage = TEXT[: TEXT.index(" ", 520)]
    prompt, result = f"{passage}\n\n{passage}\n\n{passage[:21]}", {}
    for precision, quantize in {"float32": None, "int8": "int8"}.items():
        lm = load(GPT2, device="cpu", quantize=quantize)
        plain = partial(lm.generate, prompt, max_new_tokens=90)
        guessing = partial(plain, prompt_lookup_num_tokens=15)
        assert guessing() == plain() and passage[21:].startswith(plain()[:300])  # it copies
        result[precision] = in_turns(
            {"plain": partial(timed, plain), "lookup": partial(timed, guessing)}, rounds=3
        )
    return result


if __name__ == "__main__":
    from decoder_nb import load_tokenizer
    from decoder_nb.speed.limits import arithmetic, bandwidth

    limits = {"GB/s": bandwidth() / 1e9, "GFLOP/s": arithmetic() / 1e9}
    run = {"machine": machine("torch", "numba", "transformers", "ctranslate2") | limits}
    for model in (GPT2, SMOL, T5):
        text = load_tokenizer(model).encode(TEXT)
        with tempfile.TemporaryDirectory() as scratch:
            convert(model, Path(scratch))
            found = compare(model, Path(scratch), text)
            for older in HELD_TO if model != T5 else ():
                found[older] = held_back(model, Path(scratch), text, older)
        run[model] = found
        print(model, found, flush=True)
    run |= {"start-up": start_up(), "speculation": speculation()}
    # A run replaces the last one on this kind of processor, and leaves the others.
    store("peers", stored().get("peers", {}) | {run["machine"]["processor"]: run})
