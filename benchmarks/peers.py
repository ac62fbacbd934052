"""Our speed beside transformers, CTranslate2 and llama.cpp: the same weights and threads.

Each engine lives in a process of its own, which gives its peak memory, and only one of them
runs at a time. `make bench` installs the peers and runs this.
"""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from common import GPT2, SMOL, T5, in_turns, machine, status_megabytes, store, timed
from engines import ENGINES, convert, llama_bench

TEXT = " ".join(topics["assignment"].split())
ROUNDS = {"batch 1": 11, "batch 8": 5, "prompt": 15, "4 beams": 5, "speculation": 5}
# Rows, prompt tokens, new tokens, beams.
DECODER_CASES = {
    "batch 1": (1, 18, 64, 1),
    "batch 8": (8, 18, 64, 1),
    "prompt": (1, 512, 1, 1),
}
T5_CASES = {"4 beams": (1, 24, 40, 4)}
_engine: Any = None


def start(label: str, name: str, folder: Path) -> None:
    global _engine
    kind, options = ENGINES[label]
    _engine = kind(name, folder, **options)
    _engine.write([[100, 101, 102]], 4, 1)


def speed(ids: list[int], case: tuple[int, int, int, int]) -> float:
    rows, n_prompt, n_new, beams = case
    prompts, written = [ids[i * n_prompt : (i + 1) * n_prompt] for i in range(rows)], []
    taken = timed(lambda: written.extend(_engine.write(prompts, n_new, beams)))
    assert [len(tokens) for tokens in written] == [n_new] * rows
    return (n_prompt if n_new == 1 else rows * n_new) / taken


def perplexity(ids: list[int]) -> float:
    return _engine.perplexity(ids)


def compare(name: str) -> dict[str, Any]:
    from decoder_nb import load_tokenizer

    ids, result = load_tokenizer(name).encode(TEXT), dict[str, Any]()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        convert(name, folder)
        spawn = multiprocessing.get_context("spawn")
        workers = {
            label: stack.enter_context(ProcessPoolExecutor(1, spawn)) for label in ENGINES
        }

        def ask(label: str, *call: Any) -> Any:
            return workers[label].submit(*call).result()

        for label in workers:
            ask(label, start, label, name, folder)
        for title, case in (T5_CASES if name == T5 else DECODER_CASES).items():
            contenders = {label: partial(ask, label, speed, ids, case) for label in workers}
            for kind in ("F32", "Q8_0") if title in ("batch 1", "prompt") else ():
                run = partial(
                    llama_bench,
                    folder / f"{kind}.gguf",
                    *((512, 0) if title == "prompt" else (0, 64)),
                )
                contenders[f"llama.cpp, {kind}"] = lambda run=run: run()["avg_ts"]
            result[title] = in_turns(contenders, ROUNDS[title])
        result["peak MB"] = {
            label: ask(label, status_megabytes, "VmHWM") for label in workers
        }
        if name != T5:
            result["perplexity"] = {
                label: ask(label, perplexity, ids[:512]) for label in workers
            }
    return result


def start_up() -> dict[str, list[float]]:
    programs = {
        "decoder_nb": f"""
import decoder_nb
decoder_nb.load({GPT2!r}).generate('Hi', max_new_tokens=1)""",
        "transformers": f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
ids = AutoTokenizer.from_pretrained({GPT2!r})('Hi', return_tensors='pt')
AutoModelForCausalLM.from_pretrained({GPT2!r}).generate(**ids, max_new_tokens=1)""",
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
            {"plain": partial(timed, plain), "lookup": partial(timed, guessing)},
            ROUNDS["speculation"],
        )
    return result


if __name__ == "__main__":
    from decoder_nb.speed.limits import arithmetic, bandwidth

    limits = {"GB/s": bandwidth() / 1e9, "GFLOP/s": arithmetic() / 1e9}
    store("machine", machine("torch", "numba", "transformers", "ctranslate2") | limits)
    for model in (GPT2, SMOL, T5):
        store(model, compare(model))
    store("start-up", start_up())
    store("speculation", speculation())
