"""Features of examples with no human score: the engine damages photos, and full-reference measures rate the result."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.crops import PhotoCrops, Photos
from shamisa.distortions import Distortion, box_masks, draw_box
from shamisa.errors import ShamisaError
from shamisa.eval.reference_metrics import LEAST_SIDE, reference_likeness
from shamisa.fitting.examples import Examples
from shamisa.models.features import Features
from shamisa.models.maps import cell_features, fine_features
from shamisa.runtime.progress import Track, untracked
from shamisa.runtime.sharding import sharded_map
from shamisa.train.heads.damage import Fault, draw_damage, draw_fault
from shamisa.train.heads.pairs import draw_pair

Draw = Callable[[int], tuple[Tensor, Tensor]]
"""Makes some rows and their labels from a number alone, so that any process can make any of them."""

# A distortion, a distortion type to draw one from, or None for a random composition.
type _DistortionChoice = Distortion | str | None

# The score of a photo with no fault.
_CLEAN = 78.0
# A crop is shown a little smaller than it is cut, since a picture that is scored has always been resampled.
_SOURCE = 376
_SIDE = 352

_EXAMPLES_PER_PHOTO = 32
_MOST_EXAMPLES = 2400
_PAIRS_PER_PARTLY_DAMAGED = 4
_MOST_PARTLY_DAMAGED = 700

_CELLS_PER_IMAGE = 40
_BOX_AREA = (0.2, 0.8)
_CHANCE_OF_DAMAGE_INSIDE = 0.75
# Crops take these in turn, and None is any damage. Exposure and colour vary over any picture, so most examples have a
# fault that a single cell can show.
_KINDS_IN_CELLS = ("blur", "noise", "compression", "noise", None)


class EngineExamples(NamedTuple):
    """What :func:`engine_examples` makes. One crop is one reference.

    Attributes:
        whole: Crops and their damaged or harmlessly changed twins, for any head.
        faults: The ``FAULTS`` of each of those, from 0 to 100, ``(N, 6)``.
        cells: Cells of partly damaged crops, for a map's head. It is None for features that give no maps.

    Example:
        >>> pair = Examples(torch.eye(2), torch.tensor([78.0, 40.0]), ["crop", "crop"])
        >>> EngineExamples(whole=pair, faults=torch.zeros(2, 6), cells=None).whole.targets
        tensor([78., 40.])
    """

    whole: Examples
    faults: Tensor
    cells: Examples | None


def engine_examples(
    features: Features,
    folder: Photos | PhotoCrops,
    *,
    count: int | None = None,
    cells: bool = True,
    track: Track = untracked,
) -> EngineExamples:
    """Damage crops of clean photos, and rate the results with no human score.

    Args:
        features: What describes each crop.
        folder: A folder, a list of paths or images, a ``Dataset``, or a :class:`~shamisa.data.PhotoCrops` of 88
            pixels or more. Unreadable files are skipped with a warning.
        count: About how many whole examples to make: by default 32 for each photo, up to 2400.
        cells: Whether to make those for a map's head too.
        track: Wraps each long loop, given its length and a description, to show progress.

    Returns:
        Examples for :func:`fit_scorer`, which may be used for several fits.

    Raises:
        ShamisaError: If there is no readable photo, or the crops are too small.

    Example:
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> photos = PhotoCrops([torch.rand(3, 96, 96)], size=96)
        >>> engine_examples(features, photos, count=4).faults.shape
        torch.Size([4, 6])
    """
    photos = crops_to_damage(folder, features)
    count = count or min(_EXAMPLES_PER_PHOTO * len(photos), _MOST_EXAMPLES)
    pairs = max(2, count // 2)

    def draw(position: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([position, 0])
        return draw_pair(_crop_at(photos, position), rng, level=_CLEAN, source=_SOURCE, side=_shown_side(photos))

    whole, faults = pair_examples(features, draw, pairs=pairs, track=track)
    of_cells = None
    if cells and not features.why_no_maps():
        crops = min(pairs // _PAIRS_PER_PARTLY_DAMAGED + 1, _MOST_PARTLY_DAMAGED)
        of_cells = cell_examples(features, photos, crops=crops, track=track)
    photos.report_skipped()
    return EngineExamples(whole, faults, of_cells)


def pair_examples(features: Features, draw: Draw, *, pairs: int, track: Track = untracked) -> tuple[Examples, Tensor]:
    """Compute the features of labelled pairs, on every core, and on every rank of a ``process_group``.

    Args:
        features: What describes each image. Small images are not enlarged for it.
        draw: Maps a pair's number to its images ``(2, 3, H, W)`` and labels ``(2, 1 + K)``, as :func:`draw_pair` gives.
        pairs: How many to draw.
        track: Wraps the loop, given its length and a description, to show progress.

    Returns:
        Examples whose targets are the first label, with a reference for each pair, and the other labels,
        ``(2 * pairs, K)``.

    Example:
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> examples, faults = pair_examples(features, lambda _: (torch.rand(2, 3, 32, 32), torch.ones(2, 7)), pairs=3)
        >>> examples.targets.shape, faults.shape
        (torch.Size([6]), torch.Size([6, 6]))
    """
    as_drawn = features.at_size("native").for_many_images()

    def make(number: int) -> tuple[Tensor, Tensor]:
        images, labels = draw(number)
        return as_drawn(images).cpu(), labels

    made = _collect(make, pairs, "Damaging photos", track)
    return made._replace(targets=made.targets[:, 0]), made.targets[:, 1:]


def cell_examples(
    features: Features,
    photos: Photos | PhotoCrops,
    *,
    crops: int,
    extra_distortions: Sequence[Distortion] = (),
    track: Track = untracked,
) -> Examples:
    """Damage a part of each of some crops, and rate up to 40 of its cells.

    Args:
        features: What describes each cell. Only those features that are finer than a cell are kept.
        photos: Clean photos, in any form that :func:`engine_examples` takes.
        crops: How many crops to damage.
        extra_distortions: Appended to the five built-in choices that the crops cycle through. Each is applied at a
            uniformly drawn severity.
        track: Wraps the loop, given its length and a description, to show progress.

    Returns:
        Examples for :func:`fit_map_head`, with targets from 0 to 78 and a reference for each crop.

    Raises:
        ShamisaError: If the features cannot be computed cell by cell.

    Example:
        >>> from shamisa.models import Encoder, build_features
        >>> features = build_features(Encoder(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8))))
        >>> photos = PhotoCrops([torch.rand(3, 96, 96)], size=96)
        >>> cell_examples(features, photos, crops=2).targets.shape
        torch.Size([18])
    """
    reason = features.why_no_maps()
    if reason:
        raise ShamisaError(reason)
    as_drawn = features.at_size("native").for_many_images()
    choices = (*_KINDS_IN_CELLS, *extra_distortions)
    make = functools.partial(_cells, as_drawn, fine_features(features), crops_to_damage(photos, features), choices)
    return _collect(make, crops, "Damaging parts of photos", track)


def crops_to_damage(photos: Photos | PhotoCrops, features: Features) -> PhotoCrops:
    """Open photos at the size that ``features`` view them at. A ready stream of crops is used as it is, or refused."""
    if not isinstance(photos, PhotoCrops):
        return PhotoCrops(photos, size=_SOURCE, viewing=features.detail_viewing)
    if _shown_side(photos) < LEAST_SIDE:
        raise ShamisaError(
            f"crops of {photos.size} pixels are too small to measure damage in; give PhotoCrops a size near {_SOURCE}"
        )
    return photos


def _shown_side(photos: PhotoCrops) -> int:
    return min(photos.size, _SOURCE) * _SIDE // _SOURCE


def _crop_at(photos: PhotoCrops, position: int) -> Tensor:
    """The crop at full size, without its companion at half size."""
    return photos.views([position])[:1]


def _collect(make: Draw, count: int, description: str, track: Track) -> Examples:
    features = []
    labels = []
    references = []
    made = track(sharded_map(make, range(count)), count, description)
    for number, (rows, their_labels) in enumerate(made):
        features.append(rows)
        labels.append(their_labels)
        references += [f"{description}/{number}"] * len(rows)
    return Examples(torch.cat(features), torch.cat(labels), references)


def _cells(
    features: Features, fine: Tensor, photos: PhotoCrops, choices: Sequence[_DistortionChoice], position: int
) -> tuple[Tensor, Tensor]:
    """A damaged cell gets the whole damaged crop's score, so that blur counts in a smooth area too."""
    rng = np.random.default_rng([position, 1])
    side = _shown_side(photos)
    clean = _crop_at(photos, position)[..., :side, :side] / 255
    damaged = _damage_for_cells(clean, choices[position % len(choices)], position, rng)
    mask = box_masks([draw_box(rng, area=_BOX_AREA)], height=side, width=side)
    if rng.random() >= _CHANCE_OF_DAMAGE_INSIDE:
        mask = ~mask

    each_cell, _ = cell_features(features, torch.where(mask, damaged, clean))
    _, rows, columns, _ = each_cell.shape
    covered = F.adaptive_avg_pool2d(mask.float(), (rows, columns)).flatten()
    chosen = torch.from_numpy(rng.permutation(rows * columns)[:_CELLS_PER_IMAGE])
    chosen_features = each_cell.flatten(0, 2)[chosen].cpu()

    # The root makes mild damage count, which a map has most trouble in finding.
    lost = (1 - reference_likeness(clean, damaged)).clamp(min=0).sqrt()
    return chosen_features[:, fine], _CLEAN * (1 - covered[chosen] * lost)


def _damage_for_cells(image: Tensor, choice: _DistortionChoice, position: int, rng: np.random.Generator) -> Tensor:
    if choice is None:
        damage = draw_damage(rng)
    elif isinstance(choice, str):
        damage = [draw_fault(choice, rng)]
    else:
        damage = [Fault("other", choice, rng.random())]
    generator = torch.Generator().manual_seed(position)
    for fault in damage:
        image = fault.distortion(image, fault.severity, generator)
    return image
