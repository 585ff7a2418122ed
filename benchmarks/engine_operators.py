"""Count the device operators that the distortion engine launches per step, without views and allocations.

It runs on the meta device, which takes the code path of a GPU and needs none.
"""

import argparse

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shamisa.train import PRESETS, build_batches

META = torch.device("meta")
NO_KERNEL = ("empty", "_unsafe_view")


class OperatorCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        is_on_device = any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in tree_leaves(result))
        if is_on_device and not operator.is_view and not any(name in operator.name() for name in NO_KERNEL):
            self.count += 1
        return result


def count_operators(config, step_count):
    """Return the mean count over the first steps. It includes the uploads that fill the cache of constants."""
    batches = build_batches(config, [torch.zeros(3, 32, 32)])
    with OperatorCounter() as counter:
        for step in range(step_count):
            batches.distort(batches.crop(step), META)
    return counter.count / step_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", nargs="+", default=list(PRESETS))
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    for name in options.preset:
        print(f"{name}: {count_operators(PRESETS[name], options.steps):.0f} operators per step", flush=True)
