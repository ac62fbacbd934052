"""The device for `devices.ipynb`: a GPU if there is one, and otherwise a stand-in.

`python nbs/checks/device.py` runs that notebook's cells, all of them even if one fails.
It needs the package's requirements, and neither Jupyter nor the network.
"""

import json
import sys
import traceback
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch

aten = torch.ops.aten
NAME = "standin"
COPIES = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def find():
    """CUDA or MPS if there is one. Otherwise this process gains the stand-in, for good."""
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    if torch.backends.mps.is_available():
        return torch.device("mps", 0)
    if not hasattr(torch, NAME):
        _install()
    return torch.device(NAME, 0)


class Remote(torch.Tensor):
    """A tensor on the stand-in. It has the CPU do its sums, but keeps a GPU's rules."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The stand-in has no float64, as MPS has none.")
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls,
                values.shape,
                strides=values.stride(),
                storage_offset=values.storage_offset(),
                dtype=values.dtype,
                device=torch.device(NAME, 0),
            )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _perform(operation, *args, **kwargs or {})

    def __repr__(self):
        return f"Remote({self.values_on_cpu})"

    def tolist(self):
        return self.values_on_cpu.tolist()

    # With these two, `module.to` keeps each parameter's identity, and so tied weights.
    def __tensor_flatten__(self):
        return ["values_on_cpu"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return Remote(inner["values_on_cpu"])


_generators = {}  # the stand-in's, by address: an operation is handed another Python object


class Generator(torch.Generator):
    """`torch.Generator`, which PyTorch cannot make for a device written in Python."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == NAME:
            _generators[generator._cdata] = generator
        return generator


class Backend:
    """What `torch.cuda` is to CUDA. Its random numbers are apart from the CPU's."""

    randomness = torch.Generator()

    def is_available(self):
        return True

    def device_count(self):
        return 1

    def current_device(self):
        return 0

    def _is_in_bad_fork(self):
        return False

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def manual_seed_all(self, seed):
        self.randomness.manual_seed(seed)

    def get_rng_state(self, device=None):
        return self.randomness.get_state()

    def set_rng_state(self, state, device=None):
        self.randomness.set_state(state)


@contextmanager
def _own_randomness():
    of_cpu = torch.get_rng_state()
    torch.set_rng_state(Backend.randomness.get_state())
    try:
        yield
    finally:
        Backend.randomness.set_state(torch.get_rng_state())
        torch.set_rng_state(of_cpu)


def _each(function, given):
    """Apply `function` to an operation's arguments or results, and within their lists."""
    if type(given) in (list, tuple):
        return type(given)(_each(function, item) for item in given)
    return function(given)


def _refuse_if_local(operation, given):
    if isinstance(given, torch.Tensor) and given.is_cpu and given.ndim > 0:
        raise RuntimeError(f"{operation} was given tensors on two devices.")
    if isinstance(given, torch._C.Generator) and given._cdata not in _generators:
        raise RuntimeError(f"{operation} was given a generator of another device.")


def _refuse_mixing(operation, args, kwargs):
    """As CUDA does, allow only copies, scalars and indices to come from the CPU."""
    if operation.overloadpacket in COPIES:
        return
    if operation.overloadpacket in INDEXING and isinstance(args[0], Remote):
        args = args[2:]
    _each(partial(_refuse_if_local, operation), [*args, *kwargs.values()])


def _perform(operation, *args, **kwargs):
    in_pieces = operation.decompose(*args, **kwargs)  # inference mode leaves this to us
    if in_pieces is not NotImplemented:
        return in_pieces
    _refuse_mixing(operation, args, kwargs)
    target = kwargs.get("device")
    is_leaving = target is not None and target.type != NAME
    if target is not None and not is_leaving:
        kwargs["device"] = torch.device("cpu")
    originals = {}  # an operation in place must return the very tensor that it was given

    def unwrap(given):
        inner = given.values_on_cpu if isinstance(given, Remote) else given
        originals[id(inner)] = given
        return inner

    def wrap(result):
        if is_leaving or not isinstance(result, torch.Tensor):
            return result
        return originals[id(result)] if id(result) in originals else Remote(result)

    args = _each(unwrap, args)
    kwargs = {name: _each(unwrap, value) for name, value in kwargs.items()}
    is_random = torch.Tag.nondeterministic_seeded in operation.tags
    with _own_randomness() if is_random else nullcontext():
        return _each(wrap, operation(*args, **kwargs))


def _copy_from(source, target, non_blocking=False):
    target.values_on_cpu.copy_(source)
    return target


_libraries = []  # what is registered lasts only as long as its library


def _install():
    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

    _setup_privateuseone_for_python_backend(NAME, Backend())
    torch.Generator = Generator
    library = torch.library.Library("aten", "IMPL")
    autocast = torch.library.Library("_", "IMPL")  # is allowed, and changes nothing
    autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    _libraries.extend([library, autocast])
    library.impl(aten._copy_from.default, _copy_from, "PrivateUse1")
    # Every other way to make a tensor begins with one of these.
    makers = [aten.empty.memory_format, aten.empty_strided.default]
    makers += [aten.arange.default, aten.arange.start, aten.arange.start_step]
    for maker in makers:
        library.impl(maker, partial(_perform, maker), "PrivateUse1")


def run_cells():
    """Returns how many of the notebook's cells failed."""
    here = Path(__file__).resolve().parent
    sys.path.insert(0, str(here.parents[1]))  # the package need not be installed
    notebook = json.loads((here / "devices.ipynb").read_text(encoding="utf-8"))
    names = {"__name__": "__main__"}
    n_failed = 0
    for number, cell in enumerate(notebook["cells"]):
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            print(source.splitlines()[0], flush=True)
            continue
        try:
            exec(compile(source, f"cell {number}", "exec"), names)
        except Exception:
            traceback.print_exc()
            n_failed += 1
    print(f"{n_failed} cells failed on {names.get('DEVICE')}.")
    return n_failed


if __name__ == "__main__":
    sys.exit(run_cells() > 0)
