"""SHAMISA's objective as a term beside the regression. Each shot is two rows: its whole view, and its tiles."""

import torch
from torch import Tensor, nn

from distillation.scene_batches import SceneRows
from distillation.scenes import SHOTS
from shamisa.graphs import (
    distorted_distorted_graph,
    reference_distorted_graph,
    reference_reference_graph,
    without_loops,
)
from shamisa.losses import GraphVICReg
from shamisa.models import Projector

# These are the `cpu` preset's. The link between the views has the factor of G_s, which also spans two scales.
_LOSS = GraphVICReg(invariance=25, variance=17, covariance=0.67, energy=0, normalization="weight")
_FACTORS = {"rd": 0.1, "dd": 0.5, "rr": 0.5, "views": 2.0}


class TwoViewRelations(nn.Module):
    """Graph-weighted VICReg on the features that the two views have in common, of which there are ``width``."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projector = Projector(inputs=width, hidden=256, outputs=16)

    def forward(self, of_wholes: Tensor, of_tiles: Tensor, rows: SceneRows) -> Tensor:
        """Give the loss, a scalar, from standardised features of both views, each ``(B, width)``."""
        z = self.projector(torch.cat([of_wholes, of_tiles]))
        return _LOSS(z, two_view_graph(rows.kind, rows.severity)).total


def two_view_graph(kind: Tensor, severity: Tensor) -> Tensor:
    """Relate B shots' whole views, and then their tiles, ``(2 B, 2 B)``. The arguments are those of ``SceneRows``."""
    shot = torch.arange(len(kind), device=kind.device).repeat(2)
    kind = kind[shot]
    severity = severity[shot]
    graphs = {
        "rd": reference_distorted_graph(content=shot // SHOTS, composition=kind, severity=severity),
        "dd": distorted_distorted_graph(composition=kind, severity=severity),
        "rr": reference_reference_graph(composition=kind),
        "views": without_loops((shot[:, None] == shot).float()),
    }
    return sum(_FACTORS[name] * graph for name, graph in graphs.items())
