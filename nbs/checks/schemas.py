"""Schemas of every kind, and the check that whatever a model finishes fits its own."""

import json
import re
import warnings

import jsonschema
import torch

from everyday import turns


def record(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def array(items, least=0, most=3):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


WORD, BOOLEAN = {"type": "string", "maxLength": 8}, {"type": "boolean"}
AGE = {"type": "integer", "minimum": 0, "maximum": 120}
SCHEMAS = [
    BOOLEAN,
    {"type": "integer", "exclusiveMinimum": -40, "maximum": 1000, "multipleOf": 7},
    record(kg={"type": "number", "minimum": -1.5, "maximum": 2.25}),
    {"type": "string", "minLength": 3, "maxLength": 12},
    {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
    {"type": "string", "format": "date"},
    {"type": "string", "format": "uuid"},
    {"enum": ["cat", 'say "mat"', "고양이 🐈", 3.5, None, [1, 2], {"a": "\n"}]},
    {"type": ["null", "integer"], "minimum": 5, "maximum": 9},
    record(name=WORD, age=AGE),
    record(name=WORD, age=AGE, tame=BOOLEAN) | {"required": ["age"]},
    record(**{"é \\ /": {"const": "</s><|endoftext|><|im_end|>"}, "": BOOLEAN}),
    record(pet=record(kind={"enum": ["cat", "dog"]}, toys=array(WORD, 1, 2))),
    array(array(AGE, 2, 2), 1),
    {"type": "array", "prefixItems": [WORD, AGE, BOOLEAN], "items": False, "minItems": 3},
    {"anyOf": [record(error=WORD), record(value=AGE), array(BOOLEAN)]},
    {"oneOf": [record(op={"const": "add"}, n=AGE), record(op={"const": "stop"})]},
    {"allOf": [AGE, {"minimum": 100}]},
    {"$defs": {"age": AGE}}
    | record(low={"$ref": "#/$defs/age"}, high={"$ref": "#/$defs/age"}),
    record(n=AGE, next={"$ref": "#"}) | {"required": []},
    {
        "type": "object",
        "patternProperties": {"^[a-c]$": AGE},
        "additionalProperties": False,
        "maxProperties": 2,
    },
]


def finished(write):
    "The texts that `write` gives, less those that it reports as cut or as repeating a key."
    with warnings.catch_warnings(record=True) as caught:
        texts = write()
    report = r"(?:Output (\d+)|The output) (was cut|is not valid: the key .* is repeated)"
    numbers = [re.match(report, str(w.message)) for w in caught]
    cut = {int(found[1] or 1) for found in numbers}
    return [text for number, text in enumerate(texts, 1) if number not in cut]


def wanting(lm, text):
    "Options that make a model write `text` and end, as far as it is allowed to."
    wanted, widths = [*lm.tokenizer.encode(text), 0], []

    def prefer(ids, logits):
        widths.append(ids.shape[1])
        if len(widths) > 1 and widths[-1] != widths[-2] + 1:  # another call has begun
            del widths[:-1]
        token = wanted[min(len(widths), len(wanted)) - 1]
        return logits.index_fill(1, torch.tensor([token]), 100)

    return {"logits_processor": [prefer]}


def check_schemas(lm, n_new, schemas=SCHEMAS):
    n_finished = n_written = 0
    for seed, schema in enumerate(schemas):
        options = dict(json_schema=schema, temperature=1.5, seed=seed, max_new_tokens=n_new)
        prompts = ["The cat, as JSON:", "", "Walk on the mat.\n", "{"]
        texts = finished(lambda o=options, p=prompts: lm.generate(p, **o))
        texts += finished(lambda o=options: ["".join(lm.stream("A cat:", **o))])
        if "chat_template" in lm.tokenizer.settings:
            texts += finished(lambda o=options: [lm.chat(turns("Describe a cat."), **o)])
        assert texts, schema
        formats = jsonschema.FormatChecker()
        for text in texts:
            jsonschema.validate(json.loads(text), schema, format_checker=formats)
        n_finished += len(texts)
        n_written += 5 + ("chat_template" in lm.tokenizer.settings)
    assert n_finished > 0.9 * n_written, (n_finished, n_written)
    return f"{n_finished} of {n_written} finished, and all of those are valid"
