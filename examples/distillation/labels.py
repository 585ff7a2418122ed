"""What the network should say of each shot, and how sure that is."""

from typing import NamedTuple

import torch
from torch import Tensor

from distillation.bank import Bank
from distillation.originals import SOURCES
from distillation.shots import worth_of_size
from shamisa.fitting import Scale, feature_scale, rescale
from shamisa.models import FAULTS
from shamisa.train import damaged_score

SCORE = 0
FAULT_COLUMNS = slice(1, 1 + len(FAULTS))
FOCUS = 1 + len(FAULTS)

# The mean and the deviation of ordinary photos' scores.
_ORDINARY = Scale(origin=66.0, unit=8.0)
_PRISTINE = 80.0
_COMPONENTS = 64
# An original is taken to be faultless from the second value of its own sharpness on, and not at all below the first.
_DOUBTFUL_SHARPNESS = (0.33, 0.55)
_LEAST_TRUST = 0.05
# A published photo that looks soft is more often fog or a smooth subject.
_LEAST_TRUST_IN_PHOTOS = 0.5


class Labels(NamedTuple):
    """For each of N scenes and its three shots: the score, each of ``FAULTS``, and ``focus``.

    Attributes:
        values: From 0 to 100, or NaN where unknown, ``(N, 3, 8)``.
        trust: How much each scene's own level counts, from 0 to 1, ``(N, 8)``. Its differences always count in full.
        impressions: What else the teacher sees in each original, each with a deviation of 1, or NaN, ``(N, 65)``.
    """

    values: Tensor
    trust: Tensor
    impressions: Tensor


def is_judged_by_the_teacher(bank: Bank) -> Tensor:
    """Mark the scenes whose originals have no level of their own, boolean ``(N,)``."""
    return _of_sources(bank, "level").isnan()


def label(bank: Bank, seen: Tensor, opinions: Tensor) -> Labels:
    """Label every shot.

    Args:
        bank: N scenes, of which the teacher judges J.
        seen: The teacher's features of those originals, ``(J, D)``.
        opinions: How good it finds them, on any scale, ``(J,)``.
    """
    columns = bank.columns
    levels = _levels(bank, opinions)
    worth = worth_of_size(columns["octaves"])
    scores = damaged_score(levels[:, None], worth * columns["likeness"])

    costs = columns["costs"].clone()
    # A screen blurs a small picture in enlarging it.
    costs[..., FAULTS.index("blur")] += (1 - worth).clamp(min=0)
    focus = _of_sources(bank, "focus")[:, None] * columns["sharpness"]
    values = torch.cat([scores[..., None], 100 * costs.clamp(max=1), focus[..., None]], dim=2)
    return Labels(values, _trust(bank), _impressions(bank, seen, opinions))


def _impressions(bank: Bank, seen: Tensor, opinions: Tensor) -> Tensor:
    """The teacher's opinion, and the main components of its features."""
    standard = (seen - seen.mean(0)) / feature_scale(seen)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        components, _, _ = torch.svd_lowrank(standard, q=_COMPONENTS, niter=3)
    known = torch.column_stack([opinions, components])
    impressions = torch.full((len(bank), known.shape[1]), torch.nan)
    impressions[is_judged_by_the_teacher(bank)] = (known - known.mean(0)) / known.std(0)
    return impressions


def _of_sources(bank: Bank, name: str) -> Tensor:
    return torch.tensor([getattr(source, name) for source in SOURCES.values()]).float()[bank.columns["source"]]


def _levels(bank: Bank, opinions: Tensor) -> Tensor:
    """Put the teacher's opinions on our scale. Pristine photos move halfway to a good score."""
    levels = _of_sources(bank, "level")
    is_judged = levels.isnan()
    teachers_scale = Scale.of(opinions[bank.is_from("photo")[is_judged]], correction=1)
    levels[is_judged] = rescale(opinions, source=teachers_scale, target=_ORDINARY)
    levels = torch.where(bank.is_from("pristine"), (levels + _PRISTINE) / 2, levels)
    return levels + is_judged * bank.columns["detail"]


def _trust(bank: Bank) -> Tensor:
    """A photo that looks soft may have any fault, and the network must not learn to overlook those."""
    in_the_score, in_no_fault = _of_sources(bank, "trust").unbind(1)
    least, enough = _DOUBTFUL_SHARPNESS
    looks_sharp = ((bank.columns["own_sharpness"] - least) / (enough - least)).clamp(_LEAST_TRUST, 1)
    looks_sharp = looks_sharp.maximum(_LEAST_TRUST_IN_PHOTOS * bank.is_from("photo", "pristine"))
    in_no_fault = in_no_fault * torch.where(is_judged_by_the_teacher(bank), looks_sharp, 1)
    return torch.column_stack([in_the_score, in_no_fault[:, None].expand(-1, FOCUS)])
