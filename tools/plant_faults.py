"""Plant faults in a copy of the package, one at a time, and report any that no check finds.

Changes that do nothing are planted too, and no check may fail on those. So a check that
looks at the source, and not at what it does, gets no credit. Words on the command line
choose the faults whose descriptions hold one of them.
"""

import ast
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from run_notebooks import N_WORKERS, ROOT, prepare, test, tier

# The quick checks judge. A notebook that defines a part runs its own copy, and would not
# meet the fault. These go first, as the likeliest to fail.
USUALLY_FIRST = ["core", "recurrent", "model", "generation"]
FIRST_FOR = {
    "model/experts.py": ["experts"],
    "model/gates.py": ["experts"],
    "decoding/constraints.py": ["constraints", "json_schemas"],
    "pretrained/changes.py": ["changes"],
    "pretrained/rebuilding.py": ["changes"],
    "pretrained/adapters.py": ["adapters"],
    "training/balance.py": ["balance"],
    "training/optimizers.py": ["open_loop"],
    "model/promises.py": ["recurrent"],
    "model/stand_ins.py": ["replay"],
    "speed/slots.py": ["core"],
    "speed/compiled.py": ["core"],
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
        Fault("scores are not scaled", "q.shape[-1] ** -0.5", "1"),
        Fault("a mask uncovers the future", "else mask & past", "else mask"),
        Fault("keys are not rotated", "q, k, _ = rotate", "q, _, _ = rotate"),
        Fault(
            "shared heads are tiled",
            "k.repeat_interleave(group, dim=1)",
            "k.repeat(1, group, 1, 1)",
        ),
        Fault("attention drops out in generation", "if self.training else", "if True else"),
        Fault("is_causal meets a cache", "q.shape[2] == k.shape[2] and ", ""),
        Fault(
            "a gather of the user's gets no mask",
            ' or overrides(layer, Attention, "gather")',
            "",
        ),
    ],
    "model/cross_attention.py": [
        Fault(
            "the source's padding is read", "gather(q, k, v, mask)", "gather(q, k, v, None)"
        ),
        Fault("cross-attention ignores qkv_bias", "d_keys, self.qkv_bias", "d_keys"),
        Fault(
            "another memory may use a cache",
            "not torch.equal(cache.memory.states, states)",
            "False",
        ),
    ],
    "model/block.py": [
        Fault(
            "post-norm leaves the stream out",
            "return norm(x + self",
            "return x + norm(self",
        ),
    ],
    "model/experts.py": [
        Fault("shares are always scaled", "if normalize:", "if True:"),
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
        Fault("full layers get a sliding cache", "and all(self", "and any(self"),
    ],
    "model/step.py": [
        Fault(
            "positions restart in a cached step",
            "numbers[:, -step.inputs.shape[1] :]",
            "numbers[:, : step.inputs.shape[1]]",
        ),
        Fault("a window uncovers padding", "seen & window", "window"),
        Fault("the context is one too long", "positions.max()) + 1", "positions.max())"),
        Fault("a failed pass keeps its state", "cache.recurrent = recurrent", "pass"),
    ],
    "model/cache.py": [
        Fault(
            "beams leave the keys as they are", "k.index_select(0, rows[moved])", "k[moved]"
        ),
        Fault(
            "padding stays with its old row",
            "padding_mask[rows]",
            "padding_mask[rows.sort().values]",
        ),
        Fault("a copy shares its slots", "twin.resize(self.keys.shape[2])", "pass"),
        Fault(
            "a state stays with its old row",
            "recurrent.select(rows)",
            "recurrent.select(rows.sort().values)",
        ),
        Fault("a state is cut", "self.recurrent.refuse_truncation()", "pass"),
    ],
    "model/ledger.py": [
        Fault(
            "a shared block has one set of slots",
            "while use in self.called:",
            "while False:",
        ),
        Fault("another model may use a cache", "owner != self.owner", "False"),
        Fault("a full cache takes one more", "n_new > max_len", "n_new > max_len + 1"),
        Fault("length moves inside a block", "self.length = self.start\n", "pass\n"),
    ],
    "model/calling.py": [
        Fault("a part stays out of training", "(*others), True)", "(*others), False)"),
        Fault("one thread ends another's loan", ".difference(*others)", ""),
        Fault(
            "Ctrl-C leaves dropout off",
            "attempt\n            _give_back(call)",
            "attempt\n            pass",
        ),
    ],
    "model/stand_ins.py": [
        Fault("a patch is not looked for", "if patches:", "if False:"),
        Fault("a failed probe is ignored", "None if agrees else EDITED", "None"),
    ],
    "model/promises.py": [
        Fault("weak leaks are missed", "parameter.add_(0.1 * noise.abs())", "pass"),
    ],
    "model/window_cache.py": [
        Fault("a window forgets too soon", "< window - 1", "< window - 2"),
        Fault("a cut goes past what is kept", "(length, self.slid_at,", "(length, 0,"),
    ],
    "model/recording.py": [
        Fault("a recording forgets dropped columns", "(n_dropped, 0)", "(0, 0)"),
        Fault(
            "a later hook is missed", "block._forward_hooks.pop(self.hook.id)", "self.file"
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
        Fault(
            "a stream is not watched",
            "self.must_look = self.may_change",
            "self.must_look = False",
        ),
        Fault(
            "wrong guesses stay in the cache",
            "min(length, self.cache.length)",
            "self.cache.length",
        ),
    ],
    "decoding/picking.py": [
        Fault("top-p keeps too few", "large >= cutoff", "large > cutoff"),
    ],
    "decoding/constraints.py": [
        Fault("a cut text passes for whole", '== "length"', '== "never"'),
        Fault("a guide does not go back", "self.matcher.rollback(", "int("),
        Fault("an invalid text passes for valid", "if fault is None:", "if True:"),
    ],
    "pretrained/changes.py": [
        Fault("a patched class goes unseen", "changes | _patches(model)", "changes"),
        Fault("a changed setting goes unseen", "before.get(path, what) != what", "False"),
    ],
    "pretrained/rebuilding.py": [
        Fault("any build will do", "(recorded, made,", "(made, made,"),
    ],
    "speed/obstacles.py": [
        Fault("a subclass is recorded away", "if is_foreign(part):", "if False:"),
        Fault(
            "a moved weight goes unseen", "list(map(Tensor.data_ptr, self.tensors)),", ""
        ),
        Fault("a new hook goes unseen", "RemovableHandle.next_id,", ""),
    ],
    "pretrained/adapters.py": [
        Fault("an adapter's scale is left out", "change.scale * change.b", "change.b"),
        Fault("stacked experts' adapters are mixed up", "b[:, i::n]", "b.chunk(n, 1)[i]"),
    ],
    "training/balance.py": [
        Fault("padding counts as load", "if real is not None:", "if False:"),
        Fault(
            "only the first piece is counted", "for piece in pieces:", "for piece in ():"
        ),
    ],
    "training/optimizers.py": [
        Fault("an optimiser's state is rounded", "in values.items():", "in ():"),
    ],
    "speed/form.py": [
        Fault(
            "a moved cache goes unseen",
            'layer.keys is not self.blocks.filling.get(("keys", i))',
            '("keys", i) not in self.blocks.filling',
        ),
    ],
    "speed/slots.py": [
        Fault(
            "empty slots are not cleared", "tensor[:, :, layer.length - 1 :] = 0", "pass"
        ),
        Fault(
            "a compiled step sees empty slots",
            "else m, empty_slots)",
            "else m, empty_slots, value=True)",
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
        Fault(
            "terms change places",
            "x + self.dropout(f(x, **inputs))",
            "self.dropout(f(x, **inputs)) + x",
        )
    ],
    "model/gpt.py": [
        Fault("a result gets a name", "return self.norm(x)", "y = self.norm(x); return y"),
    ],
    "model/experts.py": [
        Fault("a test is spelt out", "if normalize:", "if bool(normalize):"),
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
