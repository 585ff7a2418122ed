"""The built-in graphs as functions of ``(h, rows)``, which is what any graph in a run is.

Each takes the features h, ``(N, width)``, and the N rows, and gives a symmetric ``(N, N)`` graph. Their formulas are in
:mod:`shamisa.graphs`.
"""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs
import torch
from torch import Tensor, nn

from shamisa import graphs
from shamisa.distortions import Rows
from shamisa.graphs import Kernel, exponential_kernel
from shamisa.losses import transport_alignment
from shamisa.models.frozen import Frozen
from shamisa.train.pretraining.config import VIEWS_OF_A_PHOTO

__all__ = [
    "Graph",
    "SimilarContent",
    "Transport",
    "distorted_distorted",
    "local_damage",
    "nearest_neighbours",
    "reference_distorted",
    "reference_reference",
    "same_level",
    "same_type",
    "scaled",
]

Graph = Callable[..., Tensor]
"""Maps h ``(N, width)``, the rows and, if it asks for them, ``images`` to finite weights of 0 or more, ``(N, N)``."""


def reference_distorted(h: Tensor, rows: Rows, *, kernel: Kernel = exponential_kernel) -> Tensor:
    """Give G_rd, ``(N, N)``: a clean view and its distorted versions, weighted by ``kernel(severity)``.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> reference_distorted(torch.zeros(3, 8), rows)[0] > 0
        tensor([False,  True,  True])
    """
    return graphs.reference_distorted_graph(
        content=rows.content, composition=rows.composition, severity=rows.severity, kernel=kernel
    )


def distorted_distorted(h: Tensor, rows: Rows, *, kernel: Kernel = exponential_kernel, edges: int = 4096) -> Tensor:
    """Give G_dd, ``(N, N)``: rows of one composition, weighted by ``kernel(severity gap)``; the ``edges`` heaviest.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> distorted_distorted(torch.zeros(3, 8), rows)[1] > 0
        tensor([False, False,  True])
    """
    return graphs.distorted_distorted_graph(
        composition=rows.composition, severity=rows.severity, kernel=kernel, edges=edges
    )


def reference_reference(h: Tensor, rows: Rows) -> Tensor:
    """Give G_rr, ``(N, N)``: 1 for all pairs of clean rows.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=1).draw(items=1, seed=0), views=2)
        >>> reference_reference(torch.zeros(4, 8), rows)[0]
        tensor([0., 1., 0., 0.])
    """
    return graphs.reference_reference_graph(composition=rows.composition)


def same_level(h: Tensor, rows: Rows) -> Tensor:
    """Give G_s, ``(N, N)``: 1 for rows of one composition, level and scale.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=1).draw(items=1, seed=0), views=4)
        >>> same_level(torch.zeros(8, 8), rows)[4]
        tensor([0., 0., 0., 0., 0., 0., 1., 0.])
    """
    return graphs.same_level_graph(composition=rows.composition, level=rows.level, scale=rows.view % VIEWS_OF_A_PHOTO)


def nearest_neighbours(h: Tensor, rows: Rows, *, neighbours: int = 31) -> Tensor:
    """Give G_k, ``(N, N)`` in [0, 2]: each row and its ``neighbours`` nearest in h.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> nearest_neighbours(torch.tensor([[0.0], [1.0], [4.0]]), rows, neighbours=1)[1]
        tensor([1.0000, 0.0000, 0.2500])
    """
    return graphs.nearest_neighbour_graph(h, neighbours=neighbours)


def same_type(h: Tensor, rows: Rows) -> Tensor:
    """Give ``(N, N)`` with 1 for distorted rows of one kind.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> same_type(torch.zeros(3, 8), rows)[1]
        tensor([0., 0., 1.])
    """
    return graphs.same_type_graph(kind=rows.kind)


def local_damage(h: Tensor, rows: Rows, *, kernel: Kernel = exponential_kernel) -> Tensor:
    """Give ``(N, N)`` for rows of one kind, weighted by ``kernel`` of their gaps in severity and in damaged share.

    Example:
        >>> from shamisa.distortions import LocalComposer, describe_local_plan
        >>> rows = describe_local_plan(LocalComposer(per_kind=2).draw(images=4, seed=0), height=32, width=32)
        >>> local_damage(torch.zeros(4, 8), rows)[0] > 0
        tensor([False,  True, False, False])
    """
    return graphs.local_damage_graph(kind=rows.kind, severity=rows.severity, mask_ratio=rows.mask_ratio, kernel=kernel)


class SimilarContent(Frozen):
    """A graph that links the rows whose images show similar things, by a frozen encoder such as a ViT.

    Args:
        encoder: Maps images in [0, 1] to content features, ``(N, D)``. It is copied and frozen.
        threshold: The cosine above which two rows are linked.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> red_red_green = torch.eye(3)[[0, 0, 1], :, None, None]
        >>> SimilarContent(torch.nn.Flatten())(torch.zeros(3, 8), rows, red_red_green)[0]
        tensor([0., 1., 0.])
    """

    def __init__(self, encoder: nn.Module, *, threshold: float = 0.7) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(encoder)
        self.threshold = threshold
        self.requires_grad_(False).eval()

    def forward(self, h: Tensor, rows: Rows, images: Tensor) -> Tensor:
        """Give weights of 0 or 1, ``(N, N)``, for images in [0, 1], ``(N, 3, H, W)``."""
        return graphs.content_similarity_graph(self.encoder(images), threshold=self.threshold)


def scaled(graph: Graph, h: Tensor, rows: Rows, *, factor: float, binary: bool, detach: bool) -> Tensor:
    """Build a graph as a recipe uses it.

    Args:
        graph: Any graph.
        h: Features, ``(N, width)``.
        rows: Their N rows.
        factor: Multiplies the weights.
        binary: First set every weight above 0 to 1.
        detach: Let no gradient through.

    Returns:
        The weights, ``(N, N)``.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=2).draw(items=1, seed=0), views=1)
        >>> scaled(same_type, torch.zeros(3, 8), rows, factor=0.5, binary=False, detach=True)[1]
        tensor([0.0000, 0.0000, 0.5000])
    """
    with torch.set_grad_enabled(torch.is_grad_enabled() and not detach):
        return _scale(graph(h, rows), factor=factor, binary=binary, detach=detach)


def _scale(weights: Tensor, *, factor: float, binary: bool, detach: bool) -> Tensor:
    if detach:
        weights = weights.detach()
    if binary:
        weights = weights > 0
    return factor * weights


_METADATA_GRAPHS = (reference_distorted, distorted_distorted, reference_reference, same_level, same_type, local_damage)


def is_metadata_graph(graph: Graph) -> bool:
    """Return whether ``graph`` is one of the built-in graphs that read only the rows, perhaps with arguments bound."""
    if isinstance(graph, functools.partial):
        is_scaled = graph.func is scaled and bool(graph.args)
        return is_metadata_graph(graph.args[0] if is_scaled else graph.func)
    return any(graph is built_in for built_in in _METADATA_GRAPHS)


class Assignments(NamedTuple):
    """How N rows lean towards K prototypes.

    Attributes:
        logits: ``(N, K)``.
        log_p: Their log-probabilities at the temperature, ``(N, K)``.
    """

    logits: Tensor
    log_p: Tensor


class Transport(graphs.Prototypes):
    """Prototypes, with the graph and the loss term that they give.

    Args:
        width: The width of h.
        count: The number of prototypes, K.
        temperature: Divides the logits before the softmax.
        epsilon: The entropy's weight in the balanced assignment.
        rounds: Sinkhorn's iterations.

    Example:
        >>> from shamisa.distortions import Composer, describe_plan
        >>> rows = describe_plan(Composer(compositions=1, levels=1).draw(items=1, seed=0), views=2)
        >>> prototypes = Transport(width=8, count=3, temperature=0.1, epsilon=0.05, rounds=6)
        >>> prototypes.graph(torch.rand(4, 8), rows).shape
        torch.Size([4, 4])
    """

    def __init__(self, *, width: int, count: int, temperature: float, epsilon: float, rounds: int) -> None:
        super().__init__(width=width, count=count)
        self.temperature = temperature
        self.epsilon = epsilon
        self.rounds = rounds

    def assign(self, h: Tensor) -> Assignments:
        """Map features ``(N, width)`` to their assignments."""
        logits = self(h)
        return Assignments(logits, (logits / self.temperature).log_softmax(1))

    def graph(self, h: Tensor, rows: Rows, *, edges_per_row: int = 8, by_row: bool = False) -> Tensor:
        """Give G_o of h, ``(N, N)`` in [0, 1]. The options are those of :func:`~shamisa.graphs.transport_graph`."""
        return graphs.transport_graph(self.assign(h).log_p, edges_per_row=edges_per_row, by_row=by_row)

    def alignment(self, h: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """Give :meth:`alignment_of` the assignments of features ``(N, width)``."""
        return self.alignment_of(self.assign(h), rows)

    def alignment_of(self, assignments: Assignments, rows: Rows) -> tuple[Tensor, Tensor]:
        """Compute the transport term.

        Args:
            assignments: From :meth:`assign`.
            rows: Their N rows, which name each row's partners in G_s.

        Returns:
            Two scalars: L_ot, and how many prototypes are in use, from 1 to K. That is the perplexity of the mean
            assignment.
        """
        logits, log_p = assignments
        balanced = graphs.sinkhorn_assignments(logits, epsilon=self.epsilon, rounds=self.rounds)
        partners = same_level(logits, rows)
        mean = log_p.detach().exp().mean(0)
        entropy = -torch.xlogy(mean, mean).sum()
        return transport_alignment(log_p, balanced, partners), entropy.exp()


@attrs.frozen(kw_only=True, eq=False)
class TransportGraph:
    """A recipe's G_o: :meth:`Transport.graph`, :func:`scaled`. It can also take assignments that are already computed.

    Attributes:
        prototypes: They assign the rows.
        edges_per_row: Keeps this many times N entries.
        by_row: Keep each row's largest entries instead of the matrix's.
        factor: Multiplies the weights.
        binary: First set every weight above 0 to 1.
        detach: Let no gradient through.
    """

    prototypes: Transport
    edges_per_row: int
    by_row: bool
    factor: float
    binary: bool
    detach: bool

    def __call__(self, h: Tensor, rows: Rows) -> Tensor:
        """Give the graph of features ``(N, width)``, ``(N, N)``."""
        return self.of_assignments(self.prototypes.assign(h))

    def of_assignments(self, assignments: Assignments) -> Tensor:
        """Give the graph, ``(N, N)``, of what its prototypes' :meth:`~Transport.assign` gave."""
        weights = graphs.transport_graph(assignments.log_p, edges_per_row=self.edges_per_row, by_row=self.by_row)
        return _scale(weights, factor=self.factor, binary=self.binary, detach=self.detach)
