"""The paper's graphs, merger and loss, forward and backward, on one thread; and their peak memory as N grows."""

import resource

import torch

from shamisa.distortions import Composer, describe_plan
from shamisa.train import PRESETS, RelationalLoss, override
from timing import milliseconds

H_WIDTH = 2048
Z_WIDTH = 768
BYTES_PER_FLOAT = 4
ITEMS_IN_THE_PAPER = 2


def build_step(items):
    """The number of rows, N, in a batch of this many items, and a function that does one step on them."""
    rows = describe_plan(Composer().draw(items=items, seed=0), views=6)
    config = override(PRESETS["paper"], {"data": {"items": items}})
    relations = RelationalLoss(config, width=H_WIDTH)
    h = torch.nn.functional.normalize(torch.rand(len(rows), H_WIDTH), dim=1).requires_grad_()
    z = torch.randn(len(rows), Z_WIDTH, requires_grad=True)

    def step():
        h.grad = None
        z.grad = None
        relations(h, z, rows).total.backward()

    return len(rows), step


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


torch.set_num_threads(1)
count, step = build_step(ITEMS_IN_THE_PAPER)
print(f"N = {count}: {milliseconds(step, repeats=100):.1f} ms")

# The process's peak only ever rises, so the sizes do too.
before = peak_bytes()
for items in (8, 16, 33):
    count, step = build_step(items)
    time = milliseconds(step, repeats=1)
    added = peak_bytes() - before
    floats = count * (count + H_WIDTH + Z_WIDTH)
    share = added / (BYTES_PER_FLOAT * floats)
    print(f"N = {count}: {time:.0f} ms, {added / 1e6:.0f} MB more = {share:.1f} x (N^2 + N D) floats")
