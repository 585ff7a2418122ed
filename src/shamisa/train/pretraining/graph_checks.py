"""Refusing graphs that cannot be trained on, by name."""

import math
from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.train.loop.checks import Check

LOCAL_REMEDY = (
    "set graphs.factors.local above 0, the factors rd, dd, rr and s to 0, and local.enabled = true, as "
    "examples/local_graph.toml does, or use a slide preset"
)
"""How to make a recipe fit local damage."""


def refuse_other_shape(what: str, graph: object, size: int) -> None:
    """Raise unless ``graph`` is a tensor ``(size, size)``."""
    if not isinstance(graph, Tensor):
        raise ShamisaError(f"{what} must be a torch tensor of {size} x {size}, not {type(graph)}")
    if graph.shape != (size, size):
        raise ShamisaError(f"{what} must be a tensor of {size} x {size}, not {graph.shape}")


def check_factors(factors: Mapping[str, float], graphs: Collection[str]) -> None:
    """Raise unless each factor is a finite number of 0 or more, under the name of one of ``graphs``."""
    for name, factor in factors.items():
        if name not in graphs:
            raise ShamisaError(
                f"there is a factor for {name!r}, which is no graph of yours; the recipe's are set in graphs.factors"
            )
        if not isinstance(factor, int | float) or not 0 <= factor < math.inf:
            raise ShamisaError(f"the factor of the graph {name!r} is a number of 0 or more, not {factor!r}")


def weight_checks(graphs: Mapping[str, Tensor], h: Tensor) -> list[Check]:
    """Check that each ``(N, N)`` graph's weights are finite and not negative. Its key says what it is."""
    # Features that have diverged spoil any graph of them, and are reported as a loss that is not finite.
    is_to_blame = h.detach().isfinite().all()
    checks = []
    for what, graph in graphs.items():
        lightest, heaviest = graph.detach().aminmax()
        is_usable = (lightest >= 0) & heaviest.isfinite()
        message = f"{what} has a weight that is negative or not finite; an edge pulls with a weight of 0 or more"
        checks.append(Check(failed=is_to_blame & ~is_usable, message=message))
    return checks


def metadata_check(graphs: Mapping[str, Tensor]) -> Check:
    """Check that at least one of the metadata graphs, by name, has an edge."""
    has_an_edge = torch.stack([graph.any() for graph in graphs.values()])
    return Check(
        failed=~has_an_edge.any(),
        message=f"every metadata graph ({', '.join(graphs)}) is empty on this batch, so they would teach nothing. "
        "A LocalComposer's batches have no clean rows and no shared compositions: "
        f"for those, {LOCAL_REMEDY}. With a graph of your own, setting those four factors to 0 is enough. "
        "For other batches, give an item more photos",
    )
