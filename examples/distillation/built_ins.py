"""The four built-in models' heads for the score. Every weight here was chosen on validation sets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from distillation.material import Material
from distillation.refining import Evidence, Refinement
from distillation.student import Heads
from shamisa.data import RatedSet
from shamisa.eval import srcc, trace_of
from shamisa.fitting import Scale, cross_validate, feature_scale, held_out_folds, rescale
from shamisa.models import FAULTS, LinearHead

# The network's own head has learned the labels' quirks too. A ridge with a strong penalty does better on real damage.
_SHARES = {"ridge": 0.7, "trained": 0.3}
# People mind blur more than the full-reference measures do, and grain less.
_SHARES |= {"focus": 0.15, "blur": -0.25, "noise": 0.1, "compression": -0.1, "overexposure": -0.15}
_SHARE_OF_TEACHER = 0.55
_SHARE_OF_IMITATION = 0.55
_PROMPT_POINTS = 8.0
# Scaled like the others, the two features of size would be lost among thousands.
_SCALE_OF_SIZE = 0.3
_MOST_STRETCH = 1.3
_WEIGHT_OF_OTHERS = 0.1


class _Holds(NamedTuple):
    """How firmly a head is held.

    Attributes:
        photos: The weight of its start's scores of photos.
        damage: That of what its start takes off for damage.
        harmless: That of changes which must cost nothing.
        turns: That of quarter turns, likewise.
        greys: That of black and white, likewise.
        mark: The most points that a sharp mark may add. A head that is fooled more often gets a margin.
        limits: A factor on the losses that the other limits ask for.
    """

    photos: float
    damage: float
    harmless: float
    turns: float
    greys: float
    mark: float
    limits: float


# By whether the head is a large model's, and whether it learns from human scores.
_HOLDS = {
    (False, False): _Holds(photos=0.1, damage=0.3, harmless=0.7, turns=0.7, greys=0.01, mark=2.5, limits=1.07),
    (False, True): _Holds(photos=1, damage=2, harmless=2, turns=12, greys=0.8, mark=0, limits=1.2),
    (True, False): _Holds(photos=0.1, damage=0.3, harmless=0.7, turns=0.7, greys=0.001, mark=-0.5, limits=1),
    (True, True): _Holds(photos=0.5, damage=1, harmless=1.5, turns=1.5, greys=0.001, mark=-5.5, limits=1),
}


class Rated(NamedTuple):
    """A rated set, both networks' features of it, ``(N, D)``, and how much each of its images counts."""

    rated: RatedSet
    features: Tensor
    weight: float


class Fitted(NamedTuple):
    """A head for both networks' features, and an entry of provenance for each rated set."""

    head: LinearHead
    rated_sets: list[dict[str, Any]]


class HeadFitter:
    """Fits heads to features that are the tiles', the two of size, the whole view's and the teacher's, in that order.

    Args:
        material: The rows to learn from.
        trained: The heads that were trained with the small network.
        direction: The prompts' way from worse to better among the teacher's features.
    """

    def __init__(self, material: Material, trained: Heads, direction: Tensor) -> None:
        self._material = material
        self._centre = material.photos.features.mean(0)
        small_width = len(trained.score.weight)
        tile_width = len(trained.tiles.attention)
        self._columns = {
            "tiles": slice(tile_width + 2),
            "whole": slice(tile_width + 2, small_width),
            "teacher": slice(small_width, None),
        }
        of_each_network = material.sample.tensor_split([small_width], dim=1)
        self._scale = torch.cat([feature_scale(features) for features in of_each_network])
        self._scale[tile_width : tile_width + 2] = _SCALE_OF_SIZE

        labelled = [material.photos, material.others, material.changes]
        self._trained = self._widened(trained.score)
        self._parts = {
            "ridge": self._ridge(labelled, weight=0.04, tiles=1.5, whole=1).weight,
            "trained": self._trained.weight,
            "focus": self._widened(trained.focus).weight,
            **dict(zip(FAULTS, self._widened(trained.faults).weight, strict=True)),
        }
        # What the teacher learns from made-up damage carries over to real photos better than what the network does.
        prompts = F.pad(direction, (small_width, 0))
        prompts = _PROMPT_POINTS * prompts / (material.photos.features @ prompts).std()
        taught = self._ridge(labelled, weight=0.5, teacher=2)
        self._teacher = LinearHead(centre=self._centre, weight=taught.weight + prompts, bias=taught.bias)
        self._imitation = self._ridge([part.as_judged_by(self._teacher) for part in labelled], weight=1, whole=2)

    def fit(self, rated: Sequence[Rated] = (), *, large: bool) -> Fitted:
        """Fit a small model's head, which is blind to the teacher's features, or a large one's.

        Each rated set also gets its SRCC in five-fold cross-validation by reference.
        """
        start = self._start(large)
        holds = _HOLDS[large, bool(rated)]
        material = self._material
        is_harmless = material.changes.targets == 0
        # The rated rows come first, which is where a refinement can hold rows out.
        evidence = [
            *(Evidence(each.features, _on_our_scale(start, each), each.weight, "order") for each in rated),
            material.photos.as_judged_by(start).counting(holds.photos),
            material.others.as_judged_by(start).counting(_WEIGHT_OF_OTHERS),
            material.changes.only(~is_harmless).as_judged_by(start).counting(holds.damage),
            material.changes.only(is_harmless).counting(holds.harmless),
            material.turns.counting(holds.turns),
            material.greys.counting(holds.greys),
            material.marks._replace(targets=material.marks.targets + holds.mark),
            *(limit._replace(targets=holds.limits * limit.targets) for limit in material.limits),
        ]
        scale = self._scale if large else self._scale_for(tiles=1, whole=1)
        refinement = Refinement(start, evidence, scale=scale)
        return Fitted(refinement.head(), held_out_results(refinement, rated) if rated else [])

    def _start(self, large: bool) -> LinearHead:
        """Mix the parts, and give the mix the trained head's spread and its mean for photos."""
        weight = sum(share * self._parts[name] for name, share in _SHARES.items())
        if large:
            weight += _SHARE_OF_TEACHER * self._teacher.weight
        else:
            weight += _SHARE_OF_IMITATION * self._imitation.weight
        sample = self._material.sample
        weight *= self._trained(sample).std() / (sample @ weight).std()
        return LinearHead(centre=self._centre, weight=weight, bias=self._trained(self._centre))

    def _ridge(self, evidence: Sequence[Evidence], *, weight: float, **freedoms: float) -> LinearHead:
        nothing = LinearHead(centre=self._centre, weight=torch.zeros_like(self._centre), bias=0.0)
        weighted = [part.counting(weight) for part in evidence]
        return Refinement(nothing, weighted, scale=self._scale_for(**freedoms)).head()

    def _scale_for(self, **freedoms: float) -> Tensor:
        """Give each named group of features this share of the prior's variance, and the others none."""
        scale = torch.full_like(self._scale, math.inf)
        for name, freedom in freedoms.items():
            columns = self._columns[name]
            scale[columns] = self._scale[columns] / math.sqrt(freedom)
        return scale

    def _widened(self, head: LinearHead) -> LinearHead:
        return with_width(head, len(self._centre))


def with_width(head: LinearHead, width: int) -> LinearHead:
    """Give the same head for more features, to which it is blind, or for fewer, if it was blind to the rest."""
    more = width - len(head.centre)
    return LinearHead(centre=F.pad(head.centre, (0, more)), weight=F.pad(head.weight, (0, more)), bias=head.bias)


def _on_our_scale(start: LinearHead, each: Rated) -> Tensor:
    """The mean that ``start`` sees in a set, and its spread, widened for what ``start`` fails to see."""
    predicted = start(each.features)
    human = each.rated.scores
    seen = Scale.of(predicted, correction=1)
    stretch = 1 / max(srcc(predicted, human), 1 / _MOST_STRETCH)
    return rescale(human, source=Scale.of(human), target=Scale(seen.origin, stretch * seen.unit))


def held_out_results(refinement: Refinement, rated: Sequence[Rated]) -> list[dict[str, Any]]:
    """Give the provenance of the sets whose rows come first in a refinement. A fold holds out a fifth of each."""
    sizes = [len(each.rated) for each in rated]
    own_folds = [held_out_folds(each.rated.references) for each in rated]
    folds = [torch.cat(masks) for masks in zip(*own_folds, strict=True)]

    def predict(held: Tensor) -> Tensor:
        blind = refinement.head(held)
        return torch.cat([blind(each.features[rows]) for each, rows in zip(rated, held.split(sizes), strict=True)])

    predictions = cross_validate(folds, predict).split(sizes)
    return [
        trace_of(each.rated) | {"held_out_srcc": srcc(predicted, each.rated.scores)}
        for each, predicted in zip(rated, predictions, strict=True)
    ]
