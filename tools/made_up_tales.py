"""Small stand-ins for the 21 books of tales, so that the lessons on them run as tests.

They have the real files' names, header, licence and hard wraps, and two share a tale.
"""

import random
import re
import textwrap
from pathlib import Path

from decoder_nb.files.tales import SOURCES

BEINGS = "fox king hen wolf miller cat giant queen frog horse witch bear".split()
THINGS = "ring sword well castle forest bridge apple boat garden mountain".split()
KINDS = """big small young red green black white grey kind proud poor rich wise sly tall
fine dark bright strange quiet heavy golden silver wild lonely merry""".split()
SENTENCES = [
    "Once upon a time there was a {a} who lived near the {x}.",
    "One day the {a} met a {b} on the way to the {y}.",
    "The {b} had lost the {x}, and asked the {a} for help.",
    "So the {a} went to look for a {y}, but found only a {x}.",
    "'Where is the {x}?' said the {a}, and the {b} gave no answer.",
    "It was not a {y}, said the {b}, and a {a}, said the {a}, is no fool.",
    "At last the {a} gave the {y} to the {b}, and they went home.",
]
LICENCE = "You may copy this file, give it away, or use it again under these terms. " * 9


def paragraph(rng: random.Random) -> str:
    nouns = rng.sample(BEINGS, 2) + rng.sample(THINGS, 2)
    text = " ".join(rng.sample(SENTENCES, rng.randint(3, 5)))
    # With no variety, every paragraph would be a near-duplicate of another.
    text = re.sub(
        r"(?<=the )(?={)", lambda _: rng.choice([f"{rng.choice(KINDS)} "] * 4 + [""]), text
    )
    return text.format_map(dict(zip("abxy", nouns, strict=True)))


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    rng = random.Random(0)
    shared = ["Aladdin found a lamp. " + paragraph(rng) for _ in range(9)]
    for file in re.findall(r"\S+\.txt", SOURCES):
        paragraphs = [paragraph(rng) for _ in range(50)]
        if file in ("128.txt", "503.txt"):
            paragraphs += shared
        blocks = [
            "The Project Gutenberg EBook of Some Tales",
            "*** START OF THIS PROJECT GUTENBERG EBOOK ***",
            *paragraphs,
            "*** END OF THIS PROJECT GUTENBERG EBOOK ***",
            LICENCE,
        ]
        text = "\n\n".join(map(textwrap.fill, blocks))
        (folder / file).write_text(text, newline="\r\n")
