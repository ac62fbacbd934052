"""A script that drives `decoder-nb`, to write and to score with a tiny saved model."""

import math
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from decoder_nb import load, train_on_file

PROGRAM = Path(sysconfig.get_path("scripts"), "decoder-nb")


def run(arguments, stdin="", code=0):
    command = [PROGRAM, *shlex.split(arguments)]
    result = subprocess.run(
        command, cwd=folder, input=stdin, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == code, result.stderr
    return result


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "book.txt").write_text("the cat sat on a mat. " * 40)
    train_on_file(
        Path(folder, "book.txt"),
        Path(folder, "tiny"),
        d_model=32,
        n_layers=1,
        context=24,
        steps=60,
        learning_rate=0.01,
        device="cpu",
    )
    lm = load(Path(folder, "tiny"), device="cpu")
    tiny = "--model tiny --device cpu"

    result = run(f"generate {tiny} --echo --stop-strings mat", stdin="the cat\n")
    assert result.stdout == "the cat sat on a \n"

    result = run(f"generate the {tiny} --max-new-tokens 20 --temperature 3 --seed 1")
    sampled = lm.generate("the", max_new_tokens=20, temperature=3, seed=1)
    assert result.stdout == sampled + "\n" != lm.generate("the", max_new_tokens=20) + "\n"

    result = run(f"score ' mat' --prompt 'the cat' --per-token {tiny}")
    lines = [line.split("\t") for line in result.stdout.splitlines()]
    assert [label for label, _ in lines] == [*map(repr, " mat"), "log-probability"]
    assert math.isclose(float(lines[-1][1]), lm.score("the cat", " mat"), abs_tol=1e-3)

    result = run(f"generate the {tiny} --no-such-flag", code=1)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1
