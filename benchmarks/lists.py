"""`chat` and `score` on a list, against a loop of single calls that give the same."""

from collections.abc import Callable
from functools import partial
from typing import Any

from common import SMOL, in_turns, machine, store, timed

from decoder_nb import Pipeline, load

TOPICS = "tides,rainbows,the moon,bees,volcanoes,bread,magnets,sleep".split(",")
ASKED = ["Explain {} to a child.", "Write a short paragraph on the history of {}."]
CHATS = [[{"role": "user", "content": a.format(topic)}] for a in ASKED for topic in TOPICS]
ANSWERS = [
    " on the mat.",
    " under the old oak table.",
    " in the garden.",
    " nowhere at all.",
]


def race(together: Callable[[], Any], alone: Callable[[], Any]) -> dict[str, list[float]]:
    ways = {"in a list": together, "one by one": alone}
    return in_turns({name: partial(timed, way) for name, way in ways.items()}, rounds=3)


def chats(lm: Pipeline) -> dict[str, list[float]]:
    chat = partial(lm.chat, max_new_tokens=32)
    assert chat(CHATS) == list(map(chat, CHATS))
    return race(lambda: chat(CHATS), lambda: list(map(chat, CHATS)))


def answers(lm: Pipeline) -> dict[str, list[float]]:
    story = " ".join(f"On day {day} the cat sat on the mat." for day in range(60))
    score = partial(lm.score, lm.tokenizer.decode(lm.tokenizer.encode(story)[:500]))
    assert all(
        abs(a - score(b)) < 1e-2 for a, b in zip(score(ANSWERS), ANSWERS, strict=True)
    )
    return race(lambda: score(ANSWERS), lambda: list(map(score, ANSWERS)))


if __name__ == "__main__":
    lm = load(SMOL, "cpu")
    seconds = {"16 chats": chats(lm), "4 answers to a 500-token prompt": answers(lm)}
    store("lists", {"machine": machine("torch"), "seconds": seconds})
