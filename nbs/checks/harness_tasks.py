"""Local tasks for lm-evaluation-harness, one of each kind, and a run of them."""

import datasets
import lm_eval
from lm_eval.tasks import TaskManager


def task(name, kind, rows, metrics, **settings):
    table = datasets.Dataset.from_list(rows)
    return {
        "task": name,
        "custom_dataset": lambda **_: {"test": table},
        "test_split": "test",
        "output_type": kind,
        "doc_to_text": "{{prompt}}",
        "doc_to_target": "answer",
        "metric_list": [{"metric": metric} for metric in metrics],
    } | settings


def choosing(rows, **settings):
    """Each row has a `prompt`, its `choices`, and the index of the `answer`."""
    settings |= {"doc_to_choice": "choices"}
    return task("choosing", "multiple_choice", rows, ["acc", "acc_norm"], **settings)


def last_words(rows):
    return task("last_words", "loglikelihood", rows, ["acc", "perplexity"])


def documents(texts):
    rows = [{"prompt": "", "answer": text} for text in texts]
    return task("documents", "loglikelihood_rolling", rows, ["bits_per_byte"])


def writing(rows, name="writing", **options):
    return task(name, "generate_until", rows, ["exact_match"], generation_kwargs=options)


def run(model, tasks, **options):
    """The tasks' figures, and the model's response to every request."""
    found = lm_eval.simple_evaluate(
        model,
        tasks=[dict(task) for task in tasks],
        task_manager=TaskManager(include_defaults=False),
        bootstrap_iters=0,
        **options,
    )
    figures = {
        (name, metric): value
        for name, results in found["results"].items()
        for metric, value in results.items()
        if isinstance(value, float)
    }
    responses = {
        name: [response for sample in samples for [response] in sample["resps"]]
        for name, samples in found["samples"].items()
    }
    return figures, responses


def largest_gap(ours, theirs):
    """Between two runs' figures. Their texts and their greedy marks must be the same."""
    (figures, responses), (their_figures, their_responses) = ours, theirs
    assert figures and figures.keys() == their_figures.keys()
    gaps = [abs(v - their_figures[k]) / max(1, abs(v)) for k, v in figures.items()]
    for name, found in responses.items():
        for own, other in zip(found, their_responses[name], strict=True):
            if isinstance(own, str):
                assert own == other, (name, own, other)
            elif isinstance(own, tuple):
                assert own[1] == other[1], (name, own, other)
                gaps.append(abs(own[0] - other[0]))
            else:
                gaps.append(abs(own - other))
    return max(gaps)
