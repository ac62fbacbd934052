"""Measurements on public data, which the caller supplies; see the benchmarks page.

python benchmarks/quality.py translation tatoeba-en-fr.tsv
python benchmarks/quality.py paragraphs tatoeba-en-fr.tsv
python benchmarks/quality.py growth tatoeba-en-fr.tsv
python benchmarks/quality.py perplexity wikitext2-valid.txt
python benchmarks/quality.py memory wikitext2-valid.txt
"""

import math
import multiprocessing
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, product, takewhile
from pathlib import Path
from typing import Any

import torch
from common import GPT2, SMOL, T5, machine, status_megabytes, store, timed

from decoder_nb import (
    GPT,
    Config,
    Pipeline,
    generate,
    load,
    load_model,
    load_tokenizer,
    train_on_file,
    train_tokenizer,
    which_path,
)
from decoder_nb.decoding.loop import Stepper
from decoder_nb.decoding.scoring import perplexity as our_perplexity
from decoder_nb.files.row_files import read_rows


def in_new_process(*call: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(*call).result()


def translation(path: Path) -> dict[str, Any]:
    import sacrebleu
    import transformers as hf

    rows = read_rows(path)
    pairs = sorted(
        (rows[i * len(rows) // 500].pair for i in range(500)),
        key=lambda pair: -len(pair[0]),
    )
    texts = [f"translate English to French: {english}" for english, _ in pairs]
    options, written = (
        {"num_beams": 4, "max_new_tokens": 128},
        {"decoder_nb": [], "decoder_nb, int8": [], "transformers": []},
    )
    lm, words = load(T5, device="cpu"), hf.AutoTokenizer.from_pretrained(T5)
    model, small = hf.AutoModelForSeq2SeqLM.from_pretrained(T5), load(T5, quantize="int8")

    def theirs(batch: list[str]) -> list[str]:
        inputs = words(batch, padding=True, return_tensors="pt")
        ids = model.generate(**inputs, **options, suppress_tokens=[words.unk_token_id])
        return words.batch_decode(ids, skip_special_tokens=True)

    seconds = dict.fromkeys(written, 0.0)
    for start in range(0, 500, 16):  # the same batches, in turns
        for name, run in {
            "decoder_nb": lambda b: lm.generate(b, **options),
            "decoder_nb, int8": lambda b: small.generate(b, **options),
            "transformers": theirs,
        }.items():
            seconds[name] += timed(
                lambda n=name, r=run, s=start: written[n].extend(r(texts[s : s + 16]))
            )
    references = [[french for _, french in pairs]]
    result = {
        n: {"BLEU": sacrebleu.corpus_bleu(w, references).score, "seconds": seconds[n]}
        for n, w in written.items()
    }
    both = zip(written["decoder_nb"], written["transformers"], strict=True)
    return result | {"identical": sum(a == b for a, b in both)}


def perplexity(path: Path) -> dict[str, Any]:
    text = path.read_text(encoding="utf-8")[:100_000]
    return {name: _perplexities(name, text) for name in (GPT2, SMOL)}


def _divergence(exact: GPT, rounded: GPT, ids: list[int]) -> float:
    """The mean over all positions, in runs of 1,000 tokens: `rounded` a token at a time."""
    total = 0.0
    for start in range(0, len(ids), 1000):
        row = ids[start : start + 1000]
        expected = Stepper(exact, [row]).logits(len(row))[0]
        step = Stepper(rounded, [row[:1]], cache=rounded.new_cache(1, len(row)))
        for length, logits in enumerate(expected, 1):
            step.ids = torch.tensor([row[:length]])
            p, q = (x.double().log_softmax(dim=-1) for x in (logits, step.logits()[0, 0]))
            total += (p.exp() * (p - q)).sum().item()
    return total / len(ids)


def _perplexities(name: str, text: str) -> dict[str, float]:
    import transformers as hf

    ids = load_tokenizer(name).encode(text)[:10_000]
    result, sizes, models = {}, [], []
    for precision, quantize in {"float32": None, "int8": "int8"}.items():
        ours = load(name, "cpu", quantize=quantize).model
        result[precision] = our_perplexity(ours, ids, 1024, 512)
        assert which_path(ours).startswith("replayed")
        models.append(ours)
        sizes.append(sum(t.nbytes for t in [*ours.parameters(), *ours.buffers()]))
    result["int8's share of the memory"] = sizes[1] / sizes[0]
    result["KL divergence"] = _divergence(*models, ids)

    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    total, done = 0.0, 1
    for left in range(0, 10_000 - 512, 512):
        window = torch.tensor([ids[left : left + 1024]])
        labels = window.masked_fill(torch.arange(window.shape[1]) < done - left, -100)
        with torch.no_grad():
            total += model(window, labels=labels).loss.item() * (
                left + window.shape[1] - done
            )
        done = left + window.shape[1]
    return result | {"transformers": math.exp(total / (done - 1))}


def _memory(task: str, path: Path) -> dict[str, float]:
    base = status_megabytes("VmRSS")
    if task == "load and one pass":
        model = load_model(SMOL)
        with torch.no_grad():
            model(torch.arange(18)[None])
        return {
            "added": status_megabytes("VmHWM") - base,
            "weights": sum(p.nbytes for p in model.parameters()) / 1e6,
        }
    lm = load(SMOL, device="cpu")
    ids = lm.tokenizer.encode(path.read_text(encoding="utf-8")[:30_000])[:4000]
    lm.generate("Hi", max_new_tokens=3)
    base = status_megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # measure the peak from here on
    if task == "generate":
        generate(lm.model, [ids], max_new_tokens=8)
    else:
        our_perplexity(lm.model, ids)
    return {
        "added": status_megabytes("VmHWM") - base,
        "cache": 4000 * 2 * 30 * 3 * 64 * 4 / 1e6,
    }


def memory(path: Path) -> dict[str, Any]:
    return {
        task: in_new_process(_memory, task, path)
        for task in ("load and one pass", "generate", "score")
    }


def paragraphs(path: Path) -> dict[str, Any]:
    import sacrebleu

    rng, lm = random.Random(0), load(T5, "cpu")
    pairs = [row.pair for row in read_rows(path)]
    groups = [rng.sample(pairs, rng.randint(5, 10)) for _ in range(20)]
    english, french = ([[pair[i] for pair in g] for g in groups] for i in (0, 1))
    joined = [" ".join(group) for group in english]
    written = {
        "one by one": [" ".join(lm.translate(g, "French", split=False)) for g in english],
        "as paragraphs": lm.translate(joined, "French"),
        "as paragraphs, split=False": lm.translate(joined, "French", split=False),
    }
    references = [[" ".join(group) for group in french]]
    scores = {k: sacrebleu.corpus_bleu(v, references).score for k, v in written.items()}
    return {"sentences": sum(map(len, groups)), "BLEU": scores}


def _grow(job: str, path: Path) -> dict[str, float]:
    """A model too small to matter, so that what is measured is the handling of the text."""
    if job == "perplexity":
        text = path.read_text(encoding="utf-8")
        tokenizer = train_tokenizer(text[:100_000], 500)
        lm = Pipeline(GPT(Config(500, 8, 1, 1, max_len=128)), tokenizer)
        seconds = timed(lambda: lm.perplexity(text, stride=127))
    else:
        small = {"d_model": 8, "n_layers": 1, "n_heads": 1, "steps": 1, "held_out": 0}
        seconds = timed(lambda: train_on_file(path, path.with_name("run"), **small))
    return {"seconds": seconds, "peak MB": status_megabytes("VmHWM")}


def growth(path: Path) -> dict[str, Any]:
    lines, result = path.read_bytes().splitlines(keepends=True), {}
    jobs = {"perplexity": ".txt", "training on a text": ".txt", "training on pairs": ".tsv"}
    for (job, suffix), megabytes in product(jobs.items(), (1, 10)):
        with tempfile.TemporaryDirectory() as folder:
            corpus = Path(folder, "corpus" + suffix)
            with open(corpus, "wb") as file:
                for line in takewhile(
                    lambda _, n=megabytes: file.tell() < n * 1e6, cycle(lines)
                ):
                    file.write(line)
            result.setdefault(job, {})[megabytes] = in_new_process(_grow, job, corpus)
    return {"machine": machine(), "jobs": result}


if __name__ == "__main__":
    every = translation, paragraphs, growth, perplexity, memory
    measurements = {f.__name__: f for f in every}
    if len(sys.argv) != 3 or sys.argv[1] not in measurements:
        sys.exit(__doc__)
    store(sys.argv[1], measurements[sys.argv[1]](Path(sys.argv[2])))
