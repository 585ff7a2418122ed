"""Relation graphs. A graph is a dense ``(N, N)`` tensor of non-negative weights between the rows of a batch."""

from shamisa.graphs.edges import Kernel, exponential_kernel, keep_heaviest, reciprocal_kernel, without_loops
from shamisa.graphs.mergers import FixedMerger, HypernetworkMerger, LearnableAdjacency, Merged
from shamisa.graphs.metadata import (
    distorted_distorted_graph,
    local_damage_graph,
    reference_distorted_graph,
    reference_reference_graph,
    same_level_graph,
    same_type_graph,
)
from shamisa.graphs.neighbours import content_similarity_graph, nearest_neighbour_graph
from shamisa.graphs.transport import Prototypes, sinkhorn_assignments, transport_graph

__all__ = [
    "FixedMerger",
    "HypernetworkMerger",
    "Kernel",
    "LearnableAdjacency",
    "Merged",
    "Prototypes",
    "content_similarity_graph",
    "distorted_distorted_graph",
    "exponential_kernel",
    "keep_heaviest",
    "local_damage_graph",
    "nearest_neighbour_graph",
    "reciprocal_kernel",
    "reference_distorted_graph",
    "reference_reference_graph",
    "same_level_graph",
    "same_type_graph",
    "sinkhorn_assignments",
    "transport_graph",
    "without_loops",
]
