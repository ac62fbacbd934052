"""Plant faults in a copy of the package, one at a time, and report any that no check finds.

Changes that do nothing are planted too, and no check may fail on those. So a check that
looks at the source, and not at what it does, gets no credit. Words on the command line
choose the faults whose descriptions hold one of them.
"""

import ast
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from run_notebooks import N_WORKERS, ROOT, prepare, test, tier

# The quick checks judge. A notebook that defines a part runs its own copy, and would not
# meet the fault. These go first, as the likeliest to fail.
USUALLY_FIRST = ["core", "model", "generation"]
FIRST_FOR = {
    "model/experts.py": ["experts"],
    "model/gates.py": ["experts"],
    "decoding/constraints.py": ["constraints"],
    "pretrained/changes.py": ["changes"],
    "pretrained/rebuilding.py": ["changes"],
    "pretrained/adapters.py": ["adapters"],
    "training/optimizers.py": ["open_loop"],
    "speed/compiled.py": ["speed"],
    "speed/": ["replay"],
}
CELL_SECONDS = 300  # a fault may make a loop endless


class Fault(NamedTuple):
    description: str
    right: str
    wrong: str


Plan = dict[str, list[Fault]]  # by module

FAULTS = {
    "model/masks.py": [
        Fault(
            "a query sees one key ahead", "n_keys - n_queries)", "n_keys - n_queries + 1)"
        ),
        Fault("the mask ignores the cached keys", "diagonal=n_keys - n_queries", ""),
        Fault("positions count padding", "real.cumsum(", "(real | True).cumsum("),
        Fault("a window is one too wide", "None, :] > query", "None, :] >= query"),
    ],
    "model/attention.py": [
        Fault("scores are not scaled", "q.shape[-1] ** -0.5 if", "1 if"),
        Fault("a mask uncovers the future", "else mask & past", "else mask"),
        Fault("keys are not rotated", "q, k, _ = rotate", "q, _, _ = rotate"),
        Fault(
            "shared heads are tiled",
            "keys and values\n        k, v = k.repeat_interleave(group, dim=1)",
            "keys and values\n        k, v = k.repeat(1, group, 1, 1)",
        ),
        Fault("attention drops out in generation", "drops_out(self)", "self.training"),
    ],
    "model/cross_attention.py": [
        Fault(
            "the source's padding is read", "gather(q, k, v, mask)", "gather(q, k, v, None)"
        ),
        Fault("cross-attention ignores qkv_bias", "d_keys, self.qkv_bias", "d_keys"),
    ],
    "model/block.py": [
        Fault("post-norm leaves the stream out", "norm(x + change)", "x + norm(change)"),
    ],
    "model/experts.py": [
        Fault(
            "shares are always scaled", "if normalize else shares", "if True else shares"
        ),
        Fault(
            "shares go to the wrong visits", "flatten()[order, None]", "flatten()[:, None]"
        ),
    ],
    "model/gates.py": [
        Fault("keys get the queries' norm", "self.key(", "self.query("),
    ],
    "model/gpt.py": [
        Fault(
            "every block takes the first mask", "cycle(step.masks)", "cycle(step.masks[:1])"
        ),
        Fault("the last norm is skipped", "return self.norm(x)", "return x"),
        Fault("the head's scale is lost", "states * self.config.head_scale", "states"),
        Fault(
            "full layers get a sliding cache", "if all(kind.window", "if any(kind.window"
        ),
        Fault(
            "a changed config is not resolved",
            'if name == "config":',
            'if name == "config" and not hasattr(self, "kinds"):',
        ),
    ],
    "model/step.py": [
        Fault(
            "positions restart in a cached step",
            "numbers[:, -ids.shape[1] :]",
            "numbers[:, : ids.shape[1]]",
        ),
        Fault(
            "a compiled step sees empty slots",
            "if fixed or not seen.all()",
            "if not real.all()",
        ),
        Fault("a window uncovers padding", "seen & window_mask", "window_mask"),
        Fault("the context is one too long", "positions.max()) + 1", "positions.max())"),
    ],
    "model/cache.py": [
        Fault("a shared block has one set of slots", "self._callers.count(attention)", "0"),
        Fault("another model may use a cache", "owner != self._owner", "False"),
        Fault("another memory may use a cache", "not torch.equal(known, states)", "False"),
        Fault(
            "a full cache takes one more",
            "n_new > self.max_len",
            "n_new > self.max_len + 1",
        ),
        Fault("beams leave the cache as it is", "select(0, origins)", "select(0, places)"),
        Fault(
            "padding stays with its old row",
            ".to(rows.device)[rows]",
            ".to(rows.device)[rows.sort().values]",
        ),
        Fault("a copy shares its slots", "twin._move(self._first)", "pass"),
        Fault(
            "empty slots are not cleared", "tensor[:, :, self._write.start :] = 0", "pass"
        ),
        Fault("a cut goes past what is kept", "self._earliest <= length", "0 <= length"),
    ],
    "model/window_cache.py": [
        Fault("a window forgets too soon", "< self.window - 1", "< self.window - 2"),
    ],
    "model/recording.py": [
        Fault(
            "a recording forgets dropped columns",
            "caches[0].changes()",
            "(0, caches[0].changes()[1])",
        ),
    ],
    "decoding/rules.py": [
        Fault("all texts share a seed", "or place == sample == 0", "or True"),
        Fault(
            "a generator goes by the batch's row",
            "self.requests[row].randomness",
            "self.requests[list(rows).index(row)].randomness",
        ),
        Fault("a seed goes by the place in a batch", "places or range", "range"),
    ],
    "decoding/loop.py": [
        Fault(
            "samples take their prompts in turn",
            "logits.repeat_interleave(n, dim=0)",
            "logits.repeat(n, 1)",
        ),
        Fault("a user's part stays out of training", "part.training = True", "pass"),
        Fault(
            "wrong guesses stay in the cache",
            "min(length, self.cache.length)",
            "self.cache.length",
        ),
    ],
    "decoding/picking.py": [
        Fault("top-p keeps too few", "large >= rising[n_cut]", "large > rising[n_cut]"),
    ],
    "decoding/constraints.py": [
        Fault("a cut text passes for whole", '== "length"', '== "never"'),
        Fault("a guide does not go back", "self.matcher.rollback(", "int("),
    ],
    "pretrained/changes.py": [
        Fault("a patched class goes unseen", "changes | _patches(model)", "changes"),
        Fault("a changed setting goes unseen", "before.get(path, what) != what", "False"),
    ],
    "pretrained/rebuilding.py": [
        Fault("any build will do", "(recorded, made,", "(made, made,"),
    ],
    "speed/obstacles.py": [
        Fault("a subclass is recorded away", "is_foreign(part) or ", ""),
        Fault(
            "a moved weight goes unseen", "list(map(Tensor.data_ptr, self.tensors)),", ""
        ),
        Fault("a new hook goes unseen", "RemovableHandle.next_id,", ""),
    ],
    "pretrained/adapters.py": [
        Fault("an adapter's scale is left out", "change.scale * change.b", "change.b"),
        Fault("stacked experts' adapters are mixed up", "b[:, i::n]", "b.chunk(n, 1)[i]"),
    ],
    "training/optimizers.py": [
        Fault("an optimiser's state is rounded", "in values.items():", "in ():"),
    ],
    "speed/form.py": [
        Fault(
            "a moved cache goes unseen",
            'pair[0] is not filling.get(("keys", i))',
            '("keys", i) not in filling',
        ),
    ],
    "speed/attention.py": [
        Fault("earlier tiles are not shrunk", "so_far, shrinks[r],", "so_far, 1.0,"),
    ],
    "speed/rounding.py": [
        Fault("a pair of inputs can overflow", "x + _neighbours(x)", "x"),
        Fault("int8 logits are shifted", "[18 * n_groups] = shift", "[18 * n_groups] = 0"),
    ],
    "speed/table.py": [
        Fault("Ctrl-C waits for the whole table", "max(n_rows, 16) // PIECE", "0"),
    ],
    "speed/compiled.py": [
        Fault("the compiled step skips the head's scale", "model.predict(", "model.head("),
    ],
}
# Other ways to write the same thing, in functions that the replayed step stands in for.
REWORDINGS = {
    "model/masks.py": [
        Fault(
            "a name is changed",
            "    everything = torch.ones(",
            "    everything = grid = torch.ones(",
        ),
        Fault("the other name is used", "everything.tril(", "grid.tril("),
    ],
    "model/attention.py": [
        Fault("factors change places", "(q * scale)", "(scale * q)"),
        Fault("masks change places", "mask & past", "past & mask"),
    ],
    "model/block.py": [
        Fault("terms change places", "norm(x + change)", "norm(change + x)")
    ],
    "model/gpt.py": [
        Fault("a result gets a name", "return self.norm(x)", "y = self.norm(x); return y"),
    ],
    "model/experts.py": [
        Fault("a test is spelt out", "if normalize else", "if bool(normalize) else"),
    ],
    "speed/rounding.py": [
        Fault("terms change places", "x + _neighbours(x)", "_neighbours(x) + x"),
    ],
}


def source_of(module: str) -> str:
    return (ROOT / "decoder_nb" / module).read_text(encoding="utf-8")


def changed(module: str, faults: list[Fault]) -> str:
    source = source_of(module)
    for fault in faults:
        if source.count(fault.right) != 1:
            sys.exit(
                f"{module} does not hold `{fault.right}` exactly once. Update the fault."
            )
        source = source.replace(fault.right, fault.wrong)
    return source


def commented(module: str, faults: list[Fault]) -> str:
    """A module with a comment on each line where one of its faults would go."""
    source = source_of(module)
    for fault in faults:
        end = source.index("\n", source.index(fault.right))
        source = f"{source[:end]}  # planted{source[end:]}"
    assert ast.dump(ast.parse(source)) == ast.dump(ast.parse(source_of(module))), module
    return source


def renew_checksum(copy: Path) -> None:
    """Or the replayed step would stand aside after any edit, and a check would see that."""
    program = (
        "from decoder_nb.speed import obstacles as o; "
        "print(o._checksum(*(f.__code__ for f in o.mirrored())), o.__file__)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=copy, text=True)
    checksum, file = printed.strip().split(maxsplit=1)
    path = copy / "decoder_nb" / "speed" / "obstacles.py"
    assert path.samefile(file)
    old = path.read_text(encoding="utf-8")
    new = re.sub(r"(?m)^CHECKSUM = \d+$", f"CHECKSUM = {checksum}", old)
    if new != old:
        path.write_text(new, encoding="utf-8")


def first_failure(sources: dict[str, str], first: list[str]) -> tuple[str, str] | None:
    """The first check to fail on a copy that has these modules, and what it printed."""
    checks = [path.stem for path in tier("quick") if path.parent.name == "checks"]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("decoder_nb", "nbs"):
            shutil.copytree(ROOT / name, copy / name)
        for name in ("pyproject.toml", "CHANGELOG.md"):
            shutil.copy(ROOT / name, copy)
        for module, source in sources.items():
            (copy / "decoder_nb" / module).write_text(source, encoding="utf-8")
        renew_checksum(copy)
        for name in dict.fromkeys([*first, *checks]):
            path = copy / "nbs" / "checks" / f"{name}.ipynb"
            if printed := test(path, root=copy, cell_seconds=CELL_SECONDS):
                return name, re.sub(r"\x1b\[[\d;]*m", "", printed)
    return None


def is_found(module: str, fault: Fault) -> bool:
    first = [
        name
        for start, names in FIRST_FOR.items()
        if module.startswith(start)
        for name in names
    ]
    failure = first_failure({module: changed(module, [fault])}, first + USUALLY_FIRST)
    if failure is None:
        print(f"MISSED  {module}: {fault.description}", flush=True)
        return False
    name, printed = failure
    errors = re.findall(r"(?m)^\w+(?:Error|Exception)\b.*", printed) or [
        printed.splitlines()[-1]
    ]
    print(
        f"found   {module}: {fault.description}\n{'':8}by {name}, {errors[-1]:.70}",
        flush=True,
    )
    return True


def is_passed_over(what: str, sources: dict[str, str]) -> bool:
    if failure := first_failure(sources, USUALLY_FIRST):
        print(f"FALSELY FOUND {what}, by {failure[0]}:\n{failure[1]}", flush=True)
    else:
        print(f"passed  {what}", flush=True)
    return failure is None


def count(plan: Plan) -> int:
    return sum(map(len, plan.values()))


def main(words: list[str]) -> str | None:
    chosen = [
        (module, fault)
        for module, faults in FAULTS.items()
        for fault in faults
        if not words or any(word in fault.description for word in words)
    ]
    for module, fault in chosen:
        compile(changed(module, [fault]), module, "exec")  # or any check would find it
    # Such a change has to pass every check, so all those of a kind share one copy.
    empty = {
        f"{count(FAULTS)} comments": {m: commented(m, f) for m, f in FAULTS.items()},
        f"{count(REWORDINGS)} rewordings": {
            m: changed(m, f) for m, f in REWORDINGS.items()
        },
    }
    prepare(downloads=False)
    with ThreadPoolExecutor(N_WORKERS) as pool:
        if not all(list(pool.map(is_passed_over, empty, empty.values()))):
            return (
                "A check fails where nothing is wrong, so its failures would prove nothing."
            )
        found = list(pool.map(lambda pair: is_found(*pair), chosen))
    print(f"{sum(found)} of {len(found)} faults found, and no change that does nothing")
    return None if found and all(found) else "Each fault that was missed needs a check."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
