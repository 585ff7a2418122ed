"""A picture with its labels, and the things that can be done to both. No human score is involved."""

import io
import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from distillation.measures import likenesses, sharpness_kept
from shamisa.data import as_tensor, resize, size_in_octaves
from shamisa.distortions import gaussian_filter, harmless
from shamisa.models import FAULTS
from shamisa.train import Fault

KINDS = (*FAULTS, "other")

# Quality falls with this power of the enlargement that a screen needs. A full-reference measure would forgive a smooth
# scene, and people do not.
_ENLARGEMENT_COST = 0.7
_GAIN_PER_OCTAVE = 0.05
# Blown highlights trouble people more than they do the measures.
_COST_OF_OVEREXPOSURE = 1.4


def worth_of_size(octaves: Tensor) -> Tensor:
    """Give the factor on the quality of flawless pictures of these sizes. It is 1 at 480 x 480."""
    return 2 ** (_ENLARGEMENT_COST * octaves.clamp(max=0)) + _GAIN_PER_OCTAVE * octaves.clamp(min=0)


def in_8_bits(picture: Tensor) -> Tensor:
    """Round a picture in [0, 1] as a file would."""
    return picture.mul(255).round_().div_(255)


def webp(picture: Tensor, severity: float, generator: torch.Generator) -> Tensor:
    """Save as WebP, at a quality from 75 to 0. It smooths where JPEG leaves blocks, as video codecs do."""
    stream = io.BytesIO()
    pixels = picture[0].mul(255).round().byte().permute(1, 2, 0).numpy()
    Image.fromarray(pixels).save(stream, "WEBP", quality=round(75 * (1 - severity) ** 2.5), method=2)
    return as_tensor(np.array(Image.open(stream))).contiguous() / 255


def blocky(picture: Tensor, severity: float, generator: torch.Generator) -> Tensor:
    """Shrink 1.5 to 8 times, and enlarge by the nearest neighbour. Unlike the engine's ``pixelate``, nothing shifts."""
    side = picture.shape[-1]
    small_side = round(side / (1.5 * (8 / 1.5) ** severity))
    return F.interpolate(resize(picture, (small_side, small_side)), (side, side), mode="nearest-exact")


def fog(picture: Tensor, severity: float, generator: torch.Generator) -> Tensor:
    """Hide a picture in grey air that thickens towards the top. What is left to see stays sharp."""
    brightness, horizon, blue = torch.rand(3, generator=generator).tolist()
    air = (0.35 + 0.5 * brightness) * picture.new_tensor([1 - 0.15 * blue, 1, 1 + 0.15 * blue])[:, None, None]
    down = torch.linspace(0, 1, picture.shape[-2])[:, None]
    nearness = torch.sigmoid(8 * (down - 0.3 - 0.4 * horizon))
    return air.lerp(picture, (0.6 - 0.5 * severity) * (0.05 + 0.95 * nearness)).clamp(0, 1)


@attrs.frozen
class Shot:
    """A picture in [0, 1], ``(1, 3, S, S)``, and how it stands to its original. What is not known is NaN.

    Attributes:
        likeness: The share of the original's quality that is left, apart from the picture's size.
        costs: The share that each of ``FAULTS`` took, ``(6,)``.
        sharpness: The share of the original's ``focus`` that is left.
        kind: Where the first damage is among ``KINDS``, or -1 if there is none.
    """

    picture: Tensor
    likeness: float = 1.0
    costs: Tensor = attrs.Factory(lambda: torch.zeros(len(FAULTS)))
    sharpness: float = 1.0
    kind: int = -1

    def damaged(self, damage: Sequence[Fault], seed: int) -> "Shot":
        """Apply faults in their order, and measure what each costs."""
        generator = torch.Generator().manual_seed(seed)
        stages = [self.picture]
        sharpness = self.sharpness
        for fault in damage:
            stages.append(in_8_bits(fault.distortion(stages[-1], fault.severity, generator)))
            if fault.kind == "blur":
                sharpness *= sharpness_kept(*stages[-2:])

        *each_step, overall = likenesses(stages).tolist()
        costs = self.costs.clone()
        for step, fault in enumerate(damage):
            if fault.kind == "overexposure":
                each_step[step] **= _COST_OF_OVEREXPOSURE
            if fault.kind in FAULTS:
                costs[FAULTS.index(fault.kind)] += 1 - each_step[step]
        # Further damage can bring a picture nearer its original by these measures, but never mends it.
        likeness = self.likeness * min(each_step[0], overall)
        kind = KINDS.index(damage[0].kind) if self.kind < 0 else self.kind
        return Shot(stages[-1], likeness, costs, sharpness, kind)

    def changed(self, change: harmless.Change, rng: np.random.Generator) -> "Shot":
        """Make a change that costs nothing and mends nothing."""
        return attrs.evolve(self, picture=in_8_bits(change(self.picture, rng)))

    def reduced(self, side: int) -> "Shot":
        """Make a smaller copy. That hides some damage, but never makes the picture better."""
        smaller = in_8_bits(resize(self.picture, (side, side)))
        if self.kind < 0:
            return attrs.evolve(self, picture=smaller)
        worth = worth_of_size(size_in_octaves(smaller)).item()
        unknown = torch.full_like(self.costs, math.nan)
        return Shot(smaller, min(1, 0.95 * self.likeness / worth), unknown, math.nan, self.kind)

    def sharp_in_one_spot(self, rng: np.random.Generator) -> "Shot":
        """Blur all but a small subject. It is in focus if a tile finds that; how good it is, we cannot say."""
        side = self.picture.shape[-1]
        y, x = rng.uniform(0.25, 0.75, 2)
        positions = torch.linspace(0, 1, side)
        distances = torch.hypot(positions[:, None] - y, positions - x)
        subject = (30 * (rng.uniform(0.13, 0.3) - distances)).clamp(0, 1)
        background = gaussian_filter(self.picture, rng.uniform(3, 9), radius=20)
        picture = in_8_bits(background.lerp(self.picture, subject))
        sharpness = sharpness_kept(self.picture, picture, in_the_best_tile=True)
        return Shot(picture, math.nan, torch.full_like(self.costs, math.nan), sharpness)
