"""What a constraint costs: tokens a second with it, over those without it.

Both write the same number of tokens through the pipeline, with the same sampling. The
grammar is compiled in every call. The tree of tokens is made once, and timed apart.
"""

import warnings
from functools import partial
from typing import Any

from common import GPT2, SMOL, in_turns, machine, store, timed

from decoder_nb import Pipeline, load

N_NEW = 96
PET = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 20},
        "age": {"type": "integer", "minimum": 0, "maximum": 30},
        "kind": {"enum": ["cat", "dog", "fish"]},
        "note": {"type": "string"},
    },
    "required": ["name", "age", "kind", "note"],
    "additionalProperties": False,
}
# None of them can be met in N_NEW tokens, so every text has that length.
CASES: dict[str, dict[str, Any]] = {
    "none": {"eos_token_id": None},
    "json_schema": {"json_schema": {"type": "array", "items": PET, "minItems": 30}},
    "regex": {"regex": r"([A-Z][a-z]+( [a-z]+){2,9}\. ){99}"},
}
WAYS = {
    "batch 1, sampled": (1, 0.8),
    "batch 8, sampled": (8, 0.8),
    "batch 8, greedy": (8, 0),
}


def rate(lm: Pipeline, batch: int, temperature: float, options: dict[str, Any]) -> float:
    prompts = ["Here is a list of the pets in our street."] * batch
    sampling = {"max_new_tokens": N_NEW, "temperature": temperature, "seed": 0}
    with warnings.catch_warnings(record=True) as cut:
        seconds = timed(partial(lm.generate, prompts, **sampling, **options))
    assert len(cut) == (0 if options is CASES["none"] else batch)
    return batch * N_NEW / seconds


if __name__ == "__main__":
    rates, first = {}, {}
    for name in (GPT2, SMOL):
        for kind in ("float32", "int8"):
            lm = load(name, "cpu", quantize="int8" if kind == "int8" else None)
            rate(lm, 1, 0, CASES["none"])
            first[name] = timed(partial(lm.generate, "A", choices=["a"]))
            for way, how in WAYS.items():
                cases = {case: partial(rate, lm, *how, CASES[case]) for case in CASES}
                rates[f"{name}, {kind}, {way}"] = in_turns(cases)
    result = {"rates": rates, "first call": first}
    store("constraints", {"machine": machine("torch", "llguidance")} | result)
