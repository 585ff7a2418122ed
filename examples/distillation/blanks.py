"""Plain pictures, such as a lens cap's or an empty page. The network has seen none, and would name any fault."""

import numpy as np
import torch
from torch import Tensor

from distillation.refining import Evidence, Refinement
from shamisa.fitting import feature_scale
from shamisa.models import FAULTS, Features, LinearHead, stack_heads

_COUNT = 150
_COST = 60.0
_DARK = 0.15
_BRIGHT = 0.9
_ONE_KEPT_IN = 3


def faults_with_blanks(head: LinearHead, features: Features, sample: Tensor) -> LinearHead:
    """Teach a head for faults what a plain picture lacks, while it keeps its word on ``sample``, ``(N, D)``."""
    rng = np.random.default_rng(0)
    pictures, faults = zip(*(_blank(rng) for _ in range(_COUNT)), strict=True)
    of_blanks = torch.cat([features(picture).cpu() for picture in pictures])
    kept = sample[::_ONE_KEPT_IN]
    scale = feature_scale(sample)
    heads = []
    for name, weight, bias in zip(FAULTS, head.weight, head.bias, strict=True):
        one = LinearHead(centre=head.centre, weight=weight, bias=bias)
        costs = _COST * torch.tensor([fault == name for fault in faults])
        evidence = [Evidence(of_blanks, costs), Evidence(kept, one(kept), weight=10)]
        heads.append(Refinement(one, evidence, scale=scale).head())
    return stack_heads(heads)


def _blank(rng: np.random.Generator) -> tuple[Tensor, str]:
    """A picture ``(1, 3, H, W)`` and its fault."""
    level = rng.choice([0, 1, 1, rng.uniform(0, 0.06), rng.uniform(0.94, 1), rng.uniform(0.3, 0.8)])
    tint = rng.choice([0, 0.02]) * rng.normal(size=(3, 1, 1))
    grain = rng.choice([0, 0, 0.004]) * rng.normal(size=rng.integers(200, 1200, 2))
    picture = torch.from_numpy(255 * (level + tint + grain)).round().clamp(0, 255).byte()[None]
    if level < _DARK:
        return picture, "underexposure"
    return picture, "overexposure" if level > _BRIGHT else "low_contrast"
