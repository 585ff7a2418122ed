"""Loss terms as plain functions of tensors."""

from shamisa.losses.contrast import bounded_contrast, supervised_contrast
from shamisa.losses.graph_vicreg import (
    GraphVICReg,
    Normalization,
    covariance_penalty,
    graph_energy,
    variance_hinge,
    vicreg,
    weighted_invariance,
)
from shamisa.losses.loss import Loss
from shamisa.losses.ranking import fidelity, thurstone_probability
from shamisa.losses.transport import transport_alignment

__all__ = [
    "GraphVICReg",
    "Loss",
    "Normalization",
    "bounded_contrast",
    "covariance_penalty",
    "fidelity",
    "graph_energy",
    "supervised_contrast",
    "thurstone_probability",
    "transport_alignment",
    "variance_hinge",
    "vicreg",
    "weighted_invariance",
]
