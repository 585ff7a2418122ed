"""The objective that trains an encoder end to end, through both views, on computed scores, faults and focus."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distillation.labels import FAULT_COLUMNS, FOCUS, SCORE, Labels
from distillation.relations import TwoViewRelations
from distillation.scene_batches import SceneRows
from distillation.scenes import SHOTS
from shamisa.fitting import Examples, feature_scale, fit_head
from shamisa.losses import Loss
from shamisa.models import Encoder, LinearHead, Tiles, scale_moments

TILE_STAGES = 12
"""Tiles pass through this many of MobileNetV3's 16 maps. The last four say more about content than about quality."""

# Errors beyond this many points count linearly, because a label can be far from the truth.
_TYPICAL_ERROR = 10.0
_FIRST_ALPHA = 0.3
# Scaled like the others, the two features of size would be lost among thousands.
_SCALE_OF_SIZE = 0.3
# The attention's logits are this share of what the same weights would add to a score.
_LOGITS_PER_POINT = 0.1
_TERM_WEIGHTS = {
    "score": 1.0,
    "score differences": 1.0,
    "faults": 0.6,
    "faults differences": 0.2,
    "focus": 0.2,
    "focus differences": 0.1,
    "opinion": 0.4,
    "components": 1.5,
}


class _Moments(torch.autograd.Function):
    """Each channel's mean and mean square. Its backward pass goes over the map once, where autograd's takes four."""

    @staticmethod
    def forward(context: Any, stage: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(stage)
        mean = stage.mean((2, 3), dtype=torch.float32)
        mean_square = (stage * stage).mean((2, 3), dtype=torch.float32)
        return mean, mean_square

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        stage: Tensor = context.saved_tensors[0]
        pixels = stage[0, 0].numel()
        of_mean, of_square = (each[:, :, None, None].to(stage.dtype) / pixels for each in gradients)
        return (stage * (2 * of_square)).add_(of_mean)


class Heads(NamedTuple):
    """What was trained beside the encoder. The three heads read ``Features`` with these tiles."""

    tiles: Tiles
    score: LinearHead
    faults: LinearHead
    focus: LinearHead


class Student(nn.Module):
    """An encoder under the views and the pooling that a scorer uses, with a linear head for each label.

    Batch statistics stay as they are: those of a few damaged pictures would tell each about the others.

    Args:
        encoder: It is trained in place.
        first_batches: The head starts as their ridge fit. A random head's first gradients would spoil the features.
        shamisa: The weight of SHAMISA's objective beside the regression.
    """

    def __init__(
        self, encoder: Encoder, first_batches: Iterable[tuple[Tensor, SceneRows]], *, shamisa: float = 0.0
    ) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        self.uses_every_parameter = True
        self.tile_width = 2 * sum(encoder.stage_widths[:TILE_STAGES])
        self.tiles = Tiles(stages=TILE_STAGES)
        self.attention = nn.Parameter(torch.zeros(self.tile_width))
        self.relations = TwoViewRelations(self.tile_width) if shamisa else None
        self.term_weights = _TERM_WEIGHTS | ({"shamisa": shamisa} if shamisa else {})

        examples, impressions = self._examples(first_batches)
        scale = feature_scale(examples.features)
        scale[self.tile_width : self.tile_width + 2] = _SCALE_OF_SIZE
        first = fit_head(examples, alpha=_FIRST_ALPHA, scale=scale)
        self.centre = nn.Buffer(examples.features.mean(0))
        self.scale = nn.Buffer(scale)
        self.weight = nn.Parameter(first.weight * scale)
        self.bias = nn.Parameter(first.bias)
        # No model keeps this head. It makes the whole view hold what a head for human scores will look for.
        is_seen = impressions.isfinite().all(1)
        originals = Examples(examples.features[is_seen], _TYPICAL_ERROR * impressions[is_seen], references=())
        self.imitation = nn.Parameter(fit_head(originals, alpha=1, scale=scale).weight * scale)
        self.imitation_bias = nn.Parameter(torch.zeros(impressions.shape[1]))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, whatever the loop asks."""
        return super().train(False)

    def forward(self, wholes: Tensor, rows: SceneRows) -> Loss:
        """Give the loss on a batch of :class:`SceneBatches`."""
        whole_moments = self._moments(wholes)
        readings = self._readings(rows.tiles)
        with torch.autocast(wholes.device.type, enabled=False):
            of_tiles = self.tiles(readings, rows.octaves, attention=self._attention())
            standard = (torch.cat([of_tiles, scale_moments(whole_moments)], dim=1) - self.centre) / self.scale
            terms = regression_terms(F.linear(standard, self.weight, self.bias), rows.labels)
            imitated = F.linear(standard[::SHOTS], self.imitation, self.imitation_bias)
            terms |= imitation_terms(imitated, rows.labels.impressions)
            if self.relations:
                views = (scale_moments(whole_moments[:TILE_STAGES]), of_tiles)
                terms["shamisa"] = self.relations(*map(self._at_unit_variance, views), rows)
        return Loss(terms, self.term_weights)

    def heads(self) -> Heads:
        """Give the tiles' attention and the heads as they now are, on the CPU."""
        weight = self.weight.detach() / self.scale
        bias = self.bias.detach()
        heads = []
        for rows in (SCORE, FAULT_COLUMNS, FOCUS):
            heads.append(LinearHead(centre=self.centre, weight=weight[rows], bias=bias[rows]).cpu())
        return Heads(Tiles(stages=TILE_STAGES, attention=self._attention()).cpu(), *heads)

    def _moments(self, images: Tensor, stages: int | None = None) -> list[tuple[Tensor, Tensor]]:
        maps = self.encoder.each_stage(images.contiguous(memory_format=torch.channels_last), stages)
        return [_Moments.apply(stage) for stage in maps]

    def _readings(self, tiles: Tensor) -> Tensor:
        return scale_moments(self._moments(tiles.flatten(0, 1), TILE_STAGES)).unflatten(0, tiles.shape[:2])

    def _attention(self) -> Tensor:
        return _LOGITS_PER_POINT * self.attention / self.scale[: self.tile_width]

    def _at_unit_variance(self, features: Tensor) -> Tensor:
        common = slice(self.tile_width)
        return (features[:, common] - self.centre[common]) / self.scale[common] / math.sqrt(len(self.scale))

    @torch.no_grad()
    def _examples(self, batches: Iterable[tuple[Tensor, SceneRows]]) -> tuple[Examples, Tensor]:
        """The shots whose labels are all known, and the teacher's impressions of them."""
        features = []
        targets = []
        impressions = []
        for wholes, rows in batches:
            of_tiles = self.tiles(self._readings(rows.tiles), rows.octaves)
            of_both = torch.cat([of_tiles, scale_moments(self._moments(wholes))], dim=1)
            labels = rows.labels.values.flatten(0, 1)
            is_known = labels.isfinite().all(1)
            features.append(of_both[is_known])
            targets.append(labels[is_known])
            of_shots = F.pad(rows.labels.impressions[:, None], (0, 0, 0, SHOTS - 1), value=math.nan)
            impressions.append(of_shots.flatten(0, 1)[is_known])
        return Examples(torch.cat(features), torch.cat(targets), references=()), torch.cat(impressions)


def regression_terms(outputs: Tensor, labels: Labels) -> dict[str, Tensor]:
    """Measure the errors of ``outputs``, ``(3 S, 8)``, and of the differences within each scene, for each head."""
    is_known = labels.values.isfinite()
    errors = outputs.view_as(labels.values) - labels.values.nan_to_num()
    costs = _cost(errors) * is_known * labels.trust[:, None]
    # Whatever is wrong with an original's own label cancels among its shots.
    difference_costs = _cost(errors - errors.roll(1, 1)) * (is_known & is_known.roll(1, 1))
    terms = {}
    for name, columns in (("score", SCORE), ("faults", FAULT_COLUMNS), ("focus", FOCUS)):
        terms[name] = costs[..., columns].mean()
        terms[f"{name} differences"] = difference_costs[..., columns].mean()
    return terms


def imitation_terms(outputs: Tensor, impressions: Tensor) -> dict[str, Tensor]:
    """Measure how far ``outputs`` for S originals, in points, are from the teacher's ``impressions``, ``(S, K)``."""
    costs = _cost(outputs - _TYPICAL_ERROR * impressions.nan_to_num()) * impressions.isfinite()
    return {"opinion": costs[:, 0].mean(), "components": costs[:, 1:].mean()}


def _cost(errors: Tensor) -> Tensor:
    return F.huber_loss(errors / _TYPICAL_ERROR, torch.zeros_like(errors), reduction="none")
