"""What the checks of the replayed step share. Run as a program, it checks every kernel."""

import copy
import ctypes
import mmap
import random
import sys
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import nn

from decoder_nb import GPT, Config, EncoderDecoder, quantize_int8, speed_up
from decoder_nb.decoding.loop import Stepper
from decoder_nb.guards import PAD
from decoder_nb.model.calling import Caller
from decoder_nb.model.encoder_decoder import decoder_of
from decoder_nb.parts import declares
from decoder_nb.speed.linear import MANY_ROWS, few_rows
from decoder_nb.speed.quantize import HADAMARD, Int8Embedding, Int8Linear, Int8Matrix
from decoder_nb.speed.vectors import INSTRUCTIONS, LANES
from decoder_nb.testing import randomize


def only_replayed():
    """Within a `with`, a step that takes the ordinary path is an error."""

    def refuse(caller, ids, *inputs):
        assert ids.numel() > most_replayed(caller.model), "It was not replayed."
        return ordinary(caller, ids, *inputs)

    ordinary = Caller.__call__
    return patch.object(Caller, "__call__", refuse)


def most_replayed(model):
    """Without AVX-512, a call with many rows of floats is left to PyTorch."""
    return 10**9 if LANES == 16 or declares(model, "is_quantized") else MANY_ROWS - 1


def replayed_logits(model, rows, memory=None, n_steps=3):
    """Every position's logits as generation finds them: a prompt, and then single steps."""
    decoder, length = decoder_of(model), max(map(len, rows))
    step = Stepper(decoder, rows, memory, decoder.new_cache(len(rows), length))
    ids, first, found = step.ids, max(length - n_steps, 1), []
    chunk = most_replayed(model) // len(rows)
    with only_replayed():
        for stop in [*range(chunk, first, chunk), *range(first, length + 1)]:
            step.ids = ids[:, :stop]
            found.append(step.logits(stop - step.cache.length))
    return torch.cat(found, dim=1)


def fenced(tensor):
    """A copy that ends where its memory does, so that to read past it is to crash."""
    size = -(-tensor.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = torch.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), dtype=torch.uint8)
    fence = ctypes.c_void_p(pages.data_ptr() + size)
    assert ctypes.CDLL(None).mprotect(fence, mmap.PAGESIZE, 0) == 0
    last = torch.from_numpy(pages.numpy()[size - tensor.nbytes : size])
    return last.view(tensor.dtype).view(tensor.shape).copy_(tensor)


def fence_in(module):
    for tensor in [*module.parameters(), *module.buffers()]:
        tensor.data = fenced(tensor.data)
    return module


@torch.no_grad()
def check_products(n_rows, d_in, d_out, has_bias, balanced):
    layer = fence_in(randomize(nn.Linear(d_in, d_out, has_bias)))
    x, bias = fenced(torch.randn(n_rows, d_in)), layer.bias.double() if has_bias else None
    exact = F.linear(x.double(), layer.weight.double(), bias)
    assert (few_rows(x, layer.weight, layer.bias) - exact).abs().max() < 1e-5

    matrix = fence_in(Int8Matrix(layer.weight, balanced))
    stored = copy.deepcopy(matrix).double()(slice(None))
    assert (stored - layer.weight).norm() < 0.01 * layer.weight.norm()
    assert (Int8Embedding(matrix)(torch.arange(d_out)) - stored).abs().max() < 1e-6

    # The same rounding in float64. A code that is nearly a tie may fall either way.
    columns, mean = (matrix.columns, matrix.mean) if balanced else (1, torch.zeros(d_in))
    rotation, padding = HADAMARD.double() / 8, (0, -d_in % 64)
    groups = F.pad(x.double() * columns, padding).unflatten(1, (-1, 64)) @ rotation
    pairs = groups.unflatten(-1, (-1, 2)).sum(dim=-1)
    scales = torch.cat([groups, pairs], dim=-1).abs().amax(dim=-1, keepdim=True) / 127
    is_tie = ((groups / scales).frac().abs() - 0.5).abs() < 1e-4
    codes = matrix.codes.movedim(3, 1).flatten(0, 1).flatten(-2)[:d_out] - 128.0
    weights = (codes.double() * matrix.scales.mT.flatten(0, 1)[:d_out, :, None]).flatten(1)
    exact = F.linear(((groups / scales).round() * scales).flatten(1), weights, bias)
    exact += (x.double() @ mean.double())[:, None]
    doubt = (is_tie * scales).flatten(1) @ weights.abs().T
    assert ((Int8Linear(matrix, layer.bias)(x) - exact).abs() < 1e-5 + doubt).all()


@torch.no_grad()
def check_largest_codes():
    """The largest weights and pairs of inputs, where a sum in 16 bits could overflow."""
    signs = torch.tensor([[1.0], [-1.0]]) * torch.ones(64)
    weight = torch.cat([signs, torch.randn(2, 64).sign()]) @ HADAMARD / 8
    pairs = torch.tensor([[64, 63], [-63, -64], [127, 0], [0, -127], [127, -127]])
    x = pairs.repeat(1, 32) / 128 @ HADAMARD / 8
    assert (Int8Linear(Int8Matrix(weight), None)(x) - x @ weight.T).abs().max() < 1e-4


def random_model(rng):
    n_kv_heads, group = rng.choice([1, 2]), rng.choice([1, 2, 3])
    positions = rng.choice(["learned", "sinusoidal", "rotary", "relative"])
    d_head, scale = rng.choice([2, 8, 16, 22, 64, 80]), rng.choice([None, 0.3])
    config = Config(
        rng.choice([19, 32]),
        rng.choice([10, 32, 72]),
        2,
        n_kv_heads * group,
        d_ff=rng.choice([7, 64, 130]),
        positions=positions,
        n_kv_heads=n_kv_heads,
        attention_options={"d_head": d_head, "scale": scale},
        activation=rng.choice(["relu", "gelu", "gelu_tanh", "silu"]),
        norm=rng.choice(["layer", "rms"]),
        window=rng.choice([None, None, 3, 70]),
        window_pattern=rng.choice([(True,), (False, True)]),
        n_experts=rng.choice([None, None, 3, 5]),
        n_chosen=rng.choice([1, 2, 3]),
        expert_pattern=rng.choice([(True,), (False, True)]),
        head_scale=rng.choice([1.0, 0.5]),
        **{name: rng.random() < 0.5 for name in FLAGS},
    )
    model = EncoderDecoder(config, config) if rng.random() < 0.3 else GPT(config)
    return randomize(model, rng.randrange(1000)).eval()


FLAGS = "pre_norm gated bias tie_head head_bias embedding_norm".split()
FLAGS += ["qk_norm", "normalize_routing"]


@torch.no_grad()
def check_model(rng, longest):
    """A random model on a ragged batch, against its ordinary path in float64."""
    model, n_rows = random_model(rng), rng.randint(1, 3)
    rows = [rng.choices(range(19), k=rng.randint(1, longest)) for _ in range(n_rows)]
    sources = [rng.choices(range(19), k=rng.randint(1, 90)) for _ in rows]

    def memory(model):
        return model.encode(*model.encoder.prepare(sources)) if model.has_encoder else None

    ids, precise = Stepper(decoder_of(model), rows).ids, copy.deepcopy(model).double()
    real = ids != PAD
    exact = precise(ids * real, real, memory(precise))[real]
    found = replayed_logits(fence_in(speed_up(model)), rows, memory(model))
    assert found.isfinite().all() and (found[real] - exact).abs().max() < 1e-4

    found = replayed_logits(fence_in(quantize_int8(model)), rows, memory(model))
    errors = (found[real] - exact).norm(dim=-1) / exact.norm(dim=-1)
    if declares(model, "routes"):  # rounding sends a few tokens to other experts
        assert 0 < errors.median() < 0.1
    else:
        assert 0 < (found[real] - exact).norm() < 0.1 * exact.norm()


def check_kernels(n_products, n_models):
    rng = random.Random(0)
    torch.manual_seed(0)
    check_largest_codes()
    for _ in range(n_products):
        sizes = (
            [1, 2, 3, 4, 5, 9, 31, 32, 150, 520],
            [1, 15, 16, 64, 100, 320],
            range(1, 150),
        )
        check_products(*map(rng.choice, sizes), rng.random() < 0.5, rng.random() < 0.5)
    for _ in range(n_models):
        check_model(rng, rng.choice([4, 10, 150]))


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    check_kernels(150, 60)
    print(INSTRUCTIONS)
