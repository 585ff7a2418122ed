"""What the modules that are run over files have in common."""

import copy
from typing import Any, Self

from torch import nn

from shamisa.inference.cache import ResultCache
from shamisa.inference.keys import model_key
from shamisa.inference.network import Network
from shamisa.runtime.cache_folder import CacheChoice, cache_folder


class Frozen(nn.Module):
    """A module that stays in evaluation mode, whatever a parent module is told."""

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode."""
        return super().train(False)

    def for_many_images(self) -> Self:
        """Return a copy that takes less work for each image.

        It shares this module's weights and works out some values from them once, so make it anew if they change. Its
        results are the same, except that SigLIP 2 computes in bfloat16 on a CPU that has it.
        """
        weights = {id(buffer): buffer for buffer in self.buffers()}
        # ``to`` converts a parameter in place. With new ones on the same memory, converting the copy leaves ours alone.
        weights |= {id(weight): nn.Parameter(weight, weight.requires_grad) for weight in self.parameters()}
        # deepcopy takes whatever is in its memo for copied already.
        prepared = copy.deepcopy(self, memo=weights)
        for module in list(prepared.modules()):
            prepare = getattr(module, "prepare_for_many", None)
            if prepare:
                prepare()
        return prepared

    def why_unstorable(self) -> str | None:
        """Say what keeps a file from describing this module, or return None if nothing does."""
        return cannot_name(self)

    def description(self) -> dict[str, Any]:
        """Return the JSON values that say how the module is built. It counts only if it is storable."""
        raise NotImplementedError

    def as_network(self) -> Network:
        """Return what the runner needs to compute this module's ``features`` of many pictures."""
        return Network.of_module(self, gives="features")

    def open_cache(self, choice: CacheChoice) -> ResultCache | None:
        """Return this module's cache. It has none without a description, since no key could then cover its code."""
        folder = cache_folder(choice)
        if folder is None or self.why_unstorable():
            return None
        return ResultCache(folder, model_key(self, self.description()))


def cannot_name(module: nn.Module) -> str:
    """Say why a module of the user's own class cannot be stored."""
    return f"a file cannot name the class {type(module).__name__}: save its state_dict, and build it again in your code"
