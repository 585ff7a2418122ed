"""Examples with no human score: a crop of a photo, and a damaged or harmlessly changed twin, each with its labels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shamisa.data.images.viewing import resize
from shamisa.distortions.harmless import AFTER_DAMAGE, BEFORE_DAMAGE, Change, finished
from shamisa.eval.reference_metrics import reference_likeness
from shamisa.models.networks.heads import FAULTS
from shamisa.train.heads.damage import draw_damage
from shamisa.train.heads.detail import peak_detail

# The score of a picture of which nothing is left.
_RUINED = 4.0
_TYPICAL_DETAIL = 4.6
_LEAST_DETAIL = 1.0
_POINTS_PER_DETAIL = 2.5

_CHANCE_OF_MIRROR = 0.5
_CHANCE_OF_DAMAGE = 0.84
_CHANCE_OF_CHANGE_BESIDE_DAMAGE = 0.3
_CHANCE_OF_FINISH = 0.3


def undamaged_score(images: Tensor, level: float) -> Tensor:
    r"""Score pictures as they are: their photo's level, and a little more or less for their own detail.

    .. math:: \text{level} + 2.5 \, (\max(d, 1) - 4.6)

    The detail d is the logarithm of the local contrast that a tenth of the picture exceeds. It is typically 4.6.

    Args:
        images: In [0, 1], ``(B, 3, H, W)``.
        level: The score of the photo that they are from, from 0 to 100.

    Returns:
        From 9 points under ``level`` to 11 over it, ``(B,)``.

    Example:
        >>> undamaged_score(torch.zeros(1, 3, 8, 8), level=70).round()
        tensor([61.])
    """
    detail = peak_detail(images).clamp(min=_LEAST_DETAIL)
    return level + _POINTS_PER_DETAIL * (detail - _TYPICAL_DETAIL)


def damaged_score(undamaged: Tensor, likeness: Tensor | float) -> Tensor:
    r"""Score damaged pictures by the share of their quality that survives.

    .. math:: 4 + (\text{undamaged} - 4) \, \text{likeness}

    Args:
        undamaged: Their scores before the damage, ``(B,)``.
        likeness: From 1 for no damage to 0 for ruin, as from :func:`~shamisa.eval.reference_likeness`.

    Returns:
        From ``undamaged`` down to 4, ``(B,)``.

    Example:
        >>> damaged_score(torch.tensor([84.0]), 0.5)
        tensor([44.])
    """
    return _RUINED + (undamaged - _RUINED) * likeness


def draw_pair(
    photo: Tensor, rng: np.random.Generator, *, level: float, source: int, side: int
) -> tuple[Tensor, Tensor]:
    """Draw a square crop of a photo and its twin, which has up to three kinds of damage, a harmless change, or both.

    Args:
        photo: uint8, ``(1, 3, H, W)``.
        rng: Decides everything that is drawn.
        level: The photo's score as it is, apart from the crop's own detail.
        source: The crop's side in the photo, at most.
        side: The side that the crop is shown at, as a screen would resample it. It must be 82 or more.

    Returns:
        The two images in [0, 1], ``(2, 3, side, side)``, and their labels, ``(2, 7)``: the score and then each of
        ``FAULTS``, from 0 to 100.

    Example:
        >>> photo = torch.full((1, 3, 120, 160), 128, dtype=torch.uint8)
        >>> images, labels = draw_pair(photo, np.random.default_rng(0), level=70, source=100, side=96)
        >>> images.shape, labels[0].round().tolist()
        (torch.Size([2, 3, 96, 96]), [61.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
    """
    crop = _draw_crop(photo, rng, source)
    damage = draw_damage(rng) if rng.random() < _CHANCE_OF_DAMAGE else []
    change = _draw_change(rng, damaged=bool(damage))
    clean = _shown(crop, side)

    # The stages are the twin as it is shown before any damage, and after each step of it.
    if change in BEFORE_DAMAGE:
        twin = change(crop, rng)
        stages = [_shown(twin, side)]
    else:
        twin = crop
        stages = [clean]
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    for fault in damage:
        twin = fault.distortion(twin, fault.severity, generator)
        stages.append(_shown(twin, side))

    touched_up = _touch_up(twin, change, rng)
    shown_twin = stages[-1] if touched_up is twin else _shown(touched_up, side)
    labels = _labels(undamaged_score(clean, level), stages, kinds=[fault.kind for fault in damage])
    return torch.cat([clean, shown_twin]), labels


def _draw_crop(photo: Tensor, rng: np.random.Generator, source: int) -> Tensor:
    height, width = photo.shape[-2:]
    source = min(source, height, width)
    top = rng.integers(height - source + 1)
    left = rng.integers(width - source + 1)
    crop = photo[..., top : top + source, left : left + source].contiguous() / 255
    return crop.flip(3) if rng.random() < _CHANCE_OF_MIRROR else crop


def _draw_change(rng: np.random.Generator, *, damaged: bool) -> Change | None:
    """A twin with no damage always gets a harmless change, or it would teach nothing."""
    if damaged and rng.random() >= _CHANCE_OF_CHANGE_BESIDE_DAMAGE:
        return None
    changes = BEFORE_DAMAGE + AFTER_DAMAGE
    return changes[rng.integers(len(changes))]


def _touch_up(twin: Tensor, change: Change | None, rng: np.random.Generator) -> Tensor:
    """What is laid over the damage, and costs nothing."""
    if change in AFTER_DAMAGE:
        twin = change(twin, rng)
    if rng.random() < _CHANCE_OF_FINISH:
        twin = finished(twin, rng)
    return twin


def _shown(image: Tensor, side: int) -> Tensor:
    """The image as a file would hold it, in 8 bits, and as a screen would then show it."""
    stored = image.mul(255).round_().div_(255)
    return resize(stored, (side, side))


def _labels(undamaged: Tensor, stages: Sequence[Tensor], *, kinds: Sequence[str]) -> Tensor:
    labels = torch.zeros(2, 1 + len(FAULTS))
    labels[:, 0] = undamaged
    if not kinds:
        return labels

    each_step, overall = _likenesses(stages)
    # Further damage can bring a picture nearer its original by these measures, but never mends it.
    labels[1, 0] = damaged_score(undamaged, torch.minimum(each_step[0], overall))
    for kind, likeness in zip(kinds, each_step, strict=True):
        if kind in FAULTS:
            labels[1, 1 + FAULTS.index(kind)] = 100 * (1 - likeness)
    return labels


def _likenesses(stages: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """What each step of damage leaves of the stage before it, and what all of them leave of the first."""
    steps = len(stages) - 1
    before = list(stages[:-1])
    after = list(stages[1:])
    if steps > 1:
        before.append(stages[0])
        after.append(stages[-1])
    likenesses = reference_likeness(torch.cat(before), torch.cat(after))
    return likenesses[:steps], likenesses[-1]
