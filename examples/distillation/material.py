"""What the heads are fitted to: the small network's features of the bank, and beside them the teacher's."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from distillation.bank import Bank
from distillation.choosing import hard_scenes, has_clean_copy, is_overexposed, usual_scenes
from distillation.labels import SCORE, Labels, is_judged_by_the_teacher
from distillation.reading import grey, turned
from distillation.refining import Evidence

# Takes a name for the cache, a bank, its scenes' numbers and the options of `read_scenes`. It gives (N, shots, D).
Read = Callable[..., Tensor]

_ONE_PHOTO_IN = 3
_LEAST_GAIN_PER_OCTAVE = 4.5
# A score falls by at least these shares of what the labels say.
_SHARE_IF_CRUSHED = 1.17
_SHARE_IF_OVEREXPOSED = 0.15


class Material(NamedTuple):
    """Rows of D features, with their labels as targets.

    Attributes:
        photos: Ordinary photos.
        others: Originals of the other kinds.
        changes: Each damaged or changed shot, less its original.
        turns: Each turned original, less itself.
        greys: Each photo in black and white, less itself.
        marks: Each damaged shot under a sharp mark, less the same without it. It is a limit.
        limits: The other limits, which keep size a gain and two kinds of damage a loss.
        sample: Pictures of every kind, damaged and not, without labels, ``(N, D)``.
    """

    photos: Evidence
    others: Evidence
    changes: Evidence
    turns: Evidence
    greys: Evidence
    marks: Evidence
    limits: list[Evidence]
    sample: Tensor


def gather(bank: Bank, labels: Labels, fresh: Bank, read: Read) -> Material:
    """Read a sample of ``bank``, and all of the ``fresh`` one, on which the network was not trained."""
    scores = labels.values[..., SCORE]
    is_photo = bank.is_from("photo", "pristine")
    judged = is_judged_by_the_teacher(bank).nonzero()[:, 0]
    originals = read("originals", bank, judged, shots=(0,))[:, 0]
    is_drawn = is_photo[judged] & (torch.arange(len(judged)) % _ONE_PHOTO_IN == 0)

    usual = usual_scenes(bank)
    of_usual = read("usual", bank, usual)
    is_other = ~is_photo[usual]
    changes = _from_the_original(scores[usual])
    is_known = changes.isfinite()
    of_turned = read("turned", bank, usual, shots=(0,), change=turned)[:, 0]
    of_grey = read("grey", bank, usual[~is_other], shots=(0,), change=grey)[:, 0]

    hard = hard_scenes(bank)
    scenes = torch.cat([usual, hard])
    of_scenes = torch.cat([of_usual, read("hard", bank, hard)])
    marked = read("fresh", fresh, torch.arange(len(fresh)), shots=(1, 2))
    return Material(
        photos=Evidence(originals[is_drawn], scores[judged[is_drawn], 0]),
        others=Evidence(of_usual[is_other, 0], scores[usual[is_other], 0]),
        changes=Evidence(_from_the_original(of_usual)[is_known], changes[is_known], teaches="difference"),
        turns=_no_difference(of_turned - of_usual[:, 0]),
        greys=_no_difference(of_grey - of_usual[~is_other, 0]),
        marks=_marks_mend_nothing(bank, scenes, of_scenes, scores[scenes], marked),
        limits=[_size_is_a_gain(bank, scenes, of_scenes), *_damage_costs(bank, scenes, of_scenes, scores[scenes])],
        sample=torch.cat([originals[is_drawn], of_usual.flatten(0, 1)]),
    )


def _no_difference(features: Tensor) -> Evidence:
    return Evidence(features, torch.zeros(len(features)), teaches="difference")


def _from_the_original(values: Tensor) -> Tensor:
    return values[:, 1:] - values[:, :1]


def _marks_mend_nothing(bank: Bank, scenes: Tensor, features: Tensor, scores: Tensor, marked: Tensor) -> Evidence:
    is_damaged = bank.columns["kind"][scenes, 1] >= 0
    is_marked = is_damaged & (scores[:, 1] == scores[:, 2])
    bare, under_a_mark = torch.cat([features[is_marked, 1:], marked]).unbind(1)
    return Evidence(under_a_mark - bare, torch.zeros(len(bare)), weight=4, teaches="limit")


def _size_is_a_gain(bank: Bank, scenes: Tensor, features: Tensor) -> Evidence:
    of_original, of_copy, _ = bank.columns["octaves"][scenes].unbind(1)
    is_copy = has_clean_copy(bank)[scenes] & (of_copy >= 0)
    limits = _LEAST_GAIN_PER_OCTAVE * (of_copy - of_original)
    return Evidence(_from_the_original(features)[is_copy, 0], limits[is_copy], weight=4, teaches="limit")


def _damage_costs(bank: Bank, scenes: Tensor, features: Tensor, scores: Tensor) -> list[Evidence]:
    """People like a bright photo and forgive blocks in a small view of one, so a head would let these two go."""
    changes = _from_the_original(features)
    losses = _from_the_original(scores)
    is_crushed = bank.is_from("to be crushed")[scenes, None].expand_as(losses)
    is_blown = is_overexposed(bank)[scenes, 1:] & losses.isfinite()
    return [
        Evidence(changes[is_crushed], _SHARE_IF_CRUSHED * losses[is_crushed], weight=4, teaches="limit"),
        Evidence(changes[is_blown], _SHARE_IF_OVEREXPOSED * losses[is_blown], teaches="limit"),
    ]
