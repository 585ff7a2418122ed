"""The factory of a recipe's graphs, merger and loss."""

import functools
from collections.abc import Mapping

from shamisa.errors import ShamisaError
from shamisa.graphs import (
    FixedMerger,
    HypernetworkMerger,
    Kernel,
    LearnableAdjacency,
    exponential_kernel,
    reciprocal_kernel,
)
from shamisa.registry import unknown_name
from shamisa.train.pretraining import row_graphs
from shamisa.train.pretraining.config import Config
from shamisa.train.pretraining.graph_checks import check_factors
from shamisa.train.pretraining.relations import Merger, Relations
from shamisa.train.pretraining.row_graphs import Graph, Transport, TransportGraph


class RelationalLoss(Relations):
    """The recipe's graphs, merger and loss, without the networks. Call it as :class:`Relations`.

    Args:
        config: Its ``graphs``, ``transport`` and ``loss`` are used, and the shape of its batches.
        width: The width of h.
        graphs: By name, each maps ``(h, rows)`` to ``(N, N)``. They follow the recipe's.
        factors: By name, what those graphs are multiplied by. By default it is 1, and 0 leaves a graph out.
        merger: Replaces the recipe's. It maps the list of graphs to a :class:`~shamisa.graphs.Merged` or to one graph.

    Raises:
        ShamisaError: There is no graph, or one of yours has the name of one of the recipe's.

    Example:
        >>> from shamisa.train import PRESETS
        >>> list(RelationalLoss(PRESETS["paper"], width=8, graphs={"mine": row_graphs.same_type}).graphs)
        ['rd', 'dd', 'rr', 's', 'k', 'o', 'mine']
    """

    def __init__(
        self,
        config: Config,
        *,
        width: int,
        graphs: Mapping[str, Graph] | None = None,
        factors: Mapping[str, float] | None = None,
        merger: Merger | None = None,
    ) -> None:
        graphs = graphs or {}
        factors = factors or {}
        check_factors(factors, graphs)
        own_graphs = {name: graph for name, graph in graphs.items() if factors.get(name) != 0}
        factors = {name: factor for name, factor in factors.items() if factor != 0}
        recipe_factors = config.graphs.factors.used()
        taken = own_graphs.keys() & recipe_factors
        if taken:
            raise ShamisaError(f"the recipe has a graph named {min(taken)!r}; rename yours, or set that factor to 0")
        count = len(recipe_factors) + len(own_graphs)
        if count == 0:
            raise ShamisaError("at least one graph needs a factor above 0")

        # The merger draws its weights before the prototypes do. A seed's results depend on that order.
        merger, penalty = _merger(config, count, merger)
        prototypes = _prototypes(config, width)
        recipe_graphs = {name: _graph(config, name, factor, prototypes) for name, factor in recipe_factors.items()}
        super().__init__(
            recipe_graphs | own_graphs,
            merger,
            config.loss,
            factors=factors,
            prototypes=prototypes,
            penalty=penalty,
            items=1 if config.local.enabled else config.data.items,
            detach=config.graphs.detach,
        )


def _prototypes(config: Config, width: int) -> Transport:
    settings = config.transport
    prototypes = Transport(
        width=width,
        count=settings.prototypes,
        temperature=settings.temperature,
        epsilon=settings.epsilon,
        rounds=settings.rounds,
    )
    learn_through_term = config.loss.transport != 0
    learn_through_graph = config.graphs.factors.o > 0 and not (config.graphs.detach or config.graphs.binary)
    return prototypes.requires_grad_(learn_through_term or learn_through_graph)


def _graph(config: Config, name: str, factor: float, prototypes: Transport) -> Graph:
    settings = config.graphs
    if name == "o":
        return TransportGraph(
            prototypes=prototypes,
            edges_per_row=config.transport.edges_per_row,
            by_row=config.transport.by_row,
            factor=factor,
            binary=settings.binary,
            detach=settings.detach,
        )
    kernel: Kernel = reciprocal_kernel
    if settings.kernel == "exponential":
        kernel = functools.partial(exponential_kernel, kappa=settings.kappa)
    unscaled: dict[str, Graph] = {
        "rd": functools.partial(row_graphs.reference_distorted, kernel=kernel),
        "dd": functools.partial(row_graphs.distorted_distorted, kernel=kernel, edges=settings.dd_edges),
        "rr": row_graphs.reference_reference,
        "s": row_graphs.same_level,
        "k": functools.partial(row_graphs.nearest_neighbours, neighbours=settings.neighbours),
        "same_type": row_graphs.same_type,
        "local": functools.partial(row_graphs.local_damage, kernel=kernel),
    }
    return functools.partial(
        row_graphs.scaled, unscaled[name], factor=factor, binary=settings.binary, detach=settings.detach
    )


def _merger(config: Config, count: int, given: Merger | None) -> tuple[Merger, float | None]:
    """The merger of ``count`` graphs, and the weight of its penalty."""
    settings = config.graphs
    merger = settings.merger if given is None else given
    if not isinstance(merger, str):
        return merger, _penalty_weight(config, merger)
    if merger == "adjacency":
        adjacency = LearnableAdjacency(rows=config.batch_size)
        return adjacency, _penalty_weight(config, adjacency)
    if merger not in ("hypernetwork", "fixed"):
        raise unknown_name("merger", merger, ["hypernetwork", "fixed", "adjacency"])

    built: FixedMerger | HypernetworkMerger
    if merger == "fixed" or count == 1:
        built = FixedMerger(weights=[1 / count] * count)
    else:
        built = HypernetworkMerger(graphs=count)
    penalty = settings.merger_penalty if settings.train_merger else None
    return built.requires_grad_(settings.train_merger), penalty


def _penalty_weight(config: Config, merger: Merger) -> float:
    """For a merger that trains whatever ``train_merger`` says, even where the recipe has no weight for one."""
    if config.graphs.train_merger or config.graphs.merger_penalty:
        return config.graphs.merger_penalty
    if not isinstance(merger, LearnableAdjacency):
        return 1.0
    # The adjacency's penalty must match the pull of the invariance term.
    if config.loss.normalization == "rows":
        return config.loss.invariance * config.batch_size
    return config.loss.invariance
