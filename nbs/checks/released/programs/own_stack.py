"""A stack of blocks built by hand, decoding with one cache."""

from copy import deepcopy

import torch
from torch import nn
from torch.testing import assert_close

from decoder_nb import DecoderBlock, KVCache, Memory

torch.manual_seed(0)


def run(blocks, x, memory=None, cache=None):
    with torch.no_grad():
        for block in blocks:
            x = block(x, memory=memory, cache=cache)
    return x


blocks = nn.ModuleList(DecoderBlock(16, 4, 32) for _ in range(3)).eval()
x, other = torch.randn(2, 7, 16), torch.randn(2, 3, 16)
whole = run(blocks, x)

cache = KVCache(2, 10)
pieces = [run(blocks, piece, cache=cache) for piece in x.split([4, 1, 2], dim=1)]
assert_close(torch.cat(pieces, dim=1), whole)
assert cache.length == 7

# Back up, and go on in two ways from one prefix.
cache.truncate(4)
fork = deepcopy(cache)
assert_close(run(blocks, x[:, 4:6], cache=cache), whole[:, 4:6])
branched = run(blocks, torch.cat([x[:, :4], other], dim=1))
assert_close(run(blocks, other, cache=fork), branched[:, 4:])
assert (cache.length, fork.length) == (6, 7)

# Reorder and repeat rows, as a beam search would.
rows = torch.tensor([1, 1, 0])
cache.select(rows)
assert_close(run(blocks, x[rows, 6:], cache=cache), whole[rows, 6:])

try:
    run(blocks, x[rows, :4], cache=cache)
except ValueError:
    assert cache.length == 7
else:
    raise AssertionError("A cache of 10 slots took 11 tokens.")

# Cross-attention to a padded memory of another width.
readers = nn.ModuleList(DecoderBlock(16, 4, 32, True, d_memory=12) for _ in range(2)).eval()
states, real = torch.randn(2, 5, 12), torch.arange(5) < torch.tensor([[5], [3]])
memory = Memory(states, real)
whole = run(readers, x, memory)
assert_close(run(readers, x[1:], states[1:, :3]), whole[1:])

cache = KVCache(2, 7)
assert_close(run(readers, x[:, :5], memory, cache), whole[:, :5])
assert_close(run(readers, x[:, 5:], memory, deepcopy(cache)), whole[:, 5:])
cache.select(rows, rows)
chosen = Memory(states[rows], real[rows])
assert_close(run(readers, x[rows, 5:], chosen, cache), whole[rows, 5:])
