"""Applying drawn compositions to pixels, and laying the results out as a batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs
import torch
from torch import Tensor

from shamisa.distortions.compose import Composition, Plan
from shamisa.distortions.fusion import Chain, distort_chains
from shamisa.distortions.registry import Distortion
from shamisa.distortions.rows import Batch, Row, Rows, damage_table
from shamisa.distortions.validation import validate_pixel_range
from shamisa.errors import ShamisaError
from shamisa.runtime.allocation import empty_batch, reuse_large_blocks

# On the CPU, work in pieces that stay in the cache. Other devices want few, large calls.
_CPU_PIXELS = 6 * 224**2


def apply_composition(composition: Composition, views: Tensor) -> Tensor:
    """Distort views at each of a composition's L levels.

    Args:
        composition: The distortions, their severities and the seed of their noise.
        views: RGB images in [0, 1], ``(V, 3, H, W)``.

    Returns:
        ``(V * L, 3, H, W)`` in [0, 1], with each view's levels together.

    Example:
        >>> from shamisa.distortions import DISTORTIONS, Composition, Step
        >>> darker = Composition((Step(DISTORTIONS["darken"], (0.0, 1.0)),))
        >>> apply_composition(darker, torch.full((1, 3, 1, 1), 0.5))[:, 0].flatten()
        tensor([0.4750, 0.1000])
    """
    validate_pixel_range(views)
    return torch.cat(list(_distorted_pieces(composition, views)))


def noise_generator(seed: int, images: Tensor) -> torch.Generator:
    """A seeded generator from which to draw the noise for ``images``."""
    return torch.Generator(images.device if images.is_cuda else "cpu").manual_seed(seed)


def _distorted_pieces(composition: Composition, views: Tensor) -> Iterator[Tensor]:
    reuse_large_blocks()
    generator = noise_generator(composition.seed, views)
    steps = [step.distortion.at_levels(step.severities, generator) for step in composition.steps]
    # What comes before the varying step is the same for all levels, so it is computed once.
    for shared in _through(steps[: composition.varying], views, levels=1):
        yield from _through(steps[composition.varying :], shared, levels=len(composition.severities))


def _through(steps: Sequence[Callable[[Tensor], Tensor]], images: Tensor, *, levels: int) -> Iterator[Tensor]:
    """Take ``images`` through ``steps``, which make ``levels`` of each, a piece at a time."""
    pieces: Sequence[Tensor] = [images]
    if images.is_cpu:
        results_at_once = _CPU_PIXELS // (images.shape[-2] * images.shape[-1])
        pieces = images.split(max(1, results_at_once // levels))
    for piece in pieces:
        for step in steps:
            piece = step(piece)
        yield piece


class Part(NamedTuple):
    """Consecutive rows of a batch: an item's views under one composition, after the clean ones if ``with_clean``."""

    item: int
    with_clean: bool
    composition: Composition | None
    composition_number: int = -1


def parts_of(plan: Plan) -> list[Part]:
    """The layout of a plan's batch: item by item, the clean views and then each composition."""
    parts = []
    number = 0
    for item, compositions in enumerate(plan.items):
        if not compositions:
            parts.append(Part(item, with_clean=True, composition=None))
        for position, composition in enumerate(compositions):
            with_clean = plan.with_clean and position == 0
            parts.append(Part(item, with_clean=with_clean, composition=composition, composition_number=number))
            number += 1
    return parts


def items_of(parts: Sequence[Part]) -> range:
    """The items from whose views these consecutive parts are made."""
    return range(parts[0].item, parts[-1].item + 1)


def _rows_of(part: Part, plan: Plan, views: int) -> Iterator[Row]:
    clean = [Row(part.item, view, content=part.item * views + view) for view in range(views)]
    if part.with_clean:
        yield from clean
    if part.composition is None:
        return
    varying = part.composition.steps[part.composition.varying]
    kind = plan.kinds.index(varying.distortion)
    for item, view, content, *_ in clean:
        for level, severity in enumerate(varying.severities):
            yield Row(item, view, content, part.composition_number, level, kind, float(severity), mask_ratio=1.0)


def _damage_of(part: Part, views: int) -> list[dict[Distortion, float]]:
    """The severities by distortion of each of a part's rows."""
    clean: list[dict[Distortion, float]] = [{}] * views if part.with_clean else []
    if part.composition is None:
        return clean
    steps = part.composition.steps
    shared = {step.distortion: step.severities[0] for step in steps}
    varying = steps[part.composition.varying]
    levels = [shared | {varying.distortion: severity} for severity in varying.severities]
    return clean + levels * views


def _images_of(part: Part, clean: Tensor) -> Iterator[Tensor]:
    if part.with_clean:
        yield clean
    if part.composition is not None:
        yield from _distorted_pieces(part.composition, clean)


def distort_parts_fused(parts: Sequence[Part], views: Sequence[Tensor]) -> Tensor:
    """Return the concatenated images of ``parts``, given each one's clean ``views``, with few kernel launches."""
    chains = [
        Chain(clean, part.composition.steps, noise_generator(part.composition.seed, clean))
        for part, clean in zip(parts, views, strict=True)
        if part.composition is not None
    ]
    distorted = iter(distort_chains(chains))
    pieces = []
    for part, clean in zip(parts, views, strict=True):
        if part.with_clean:
            pieces.append(clean)
        if part.composition is not None:
            pieces.append(next(distorted))
    return torch.cat(pieces)


def _describe(parts: Sequence[Part], plan: Plan, views: int) -> Rows:
    records: list[Row] = []
    applied = []
    for part in parts:
        records += _rows_of(part, plan, views)
        applied += _damage_of(part, views)
    return attrs.evolve(Rows.from_records(records), damage=damage_table(applied, plan.kinds))


def describe_plan(plan: Plan, *, views: int) -> Rows:
    """Give the rows that :func:`apply_plan` would, without touching a pixel.

    Args:
        plan: From :meth:`Composer.draw`.
        views: The number of clean views in each item.

    Returns:
        Rows on the CPU: item by item, the clean views and then each composition.

    Example:
        >>> from shamisa.distortions import Composer
        >>> describe_plan(Composer(compositions=2, levels=2).draw(items=2, seed=0), views=1).composition
        tensor([-1,  0,  0,  1,  1, -1,  2,  2,  3,  3])
    """
    return _describe(parts_of(plan), plan, views)


def apply_plan(plan: Plan, views: Tensor, *, share: slice | None = None, channels_last: bool = False) -> Batch:
    """Turn clean views into a training batch on their device.

    Args:
        plan: From :meth:`Composer.draw`.
        views: RGB images in [0, 1], ``(items, V, 3, H, W)``.
        share: Make only the rows of these consecutive compositions, numbered through the batch, as one of several
            processes does. An item's clean views go with its first composition, and ``views`` then holds only the
            items that the share touches. The shares, joined, are the whole batch.
        channels_last: Give the images in that memory format.

    Returns:
        Images ``(N, 3, H, W)`` in [0, 1] and their rows: item by item, the clean views and then each composition.
        With C compositions of L levels in each item, the whole batch has ``N = items * V * (1 + C * L)``.

    Raises:
        ShamisaError: ``views`` has another shape or, on the CPU, another range, or ``share`` is empty or has gaps.

    Example:
        >>> from shamisa.distortions import Composer
        >>> images, rows = apply_plan(Composer().draw(items=2, seed=0), torch.rand(2, 6, 3, 32, 32))
        >>> len(images), int(rows.clean.sum())
        (252, 12)
    """
    parts = parts_of(plan)
    parts = parts[consecutive(share, len(parts))]
    items = items_of(parts)
    if views.ndim != 5 or len(views) != len(items):
        raise ShamisaError(f"this plan needs views shaped ({len(items)}, V, 3, H, W), not {tuple(views.shape)}")
    rows = _describe(parts, plan, views.shape[1])
    validate_pixel_range(views)

    item_views = views.unbind()
    part_views = [item_views[part.item - items.start] for part in parts]
    if not views.is_cpu or _fits_one_piece(parts, views):
        memory_format = torch.channels_last if channels_last else torch.contiguous_format
        images = distort_parts_fused(parts, part_views).contiguous(memory_format=memory_format)
        return Batch(images, rows.to(views.device))

    # Filled piece by piece, so that the batch is never held twice.
    images = _empty_images(len(rows), views[0], channels_last=channels_last)
    filled = 0
    for part, clean in zip(parts, part_views, strict=True):
        for piece in _images_of(part, clean):
            images[filled : filled + len(piece)] = piece
            filled += len(piece)
    return Batch(images, rows)


def _fits_one_piece(parts: Sequence[Part], views: Tensor) -> bool:
    """Return whether the CPU splits no composition. Fusing such small calls is faster, and draws the same noise."""
    _, view_count, _, height, width = views.shape
    level_count = max((len(part.composition.severities) for part in parts if part.composition), default=1)
    return view_count * level_count * height * width <= _CPU_PIXELS


def consecutive(share: slice | None, count: int) -> slice:
    """``share`` of ``count`` parts with its ends spelled out, or all of them for None."""
    chosen = range(count) if share is None else range(count)[share]
    if not chosen or chosen.step != 1:
        raise ShamisaError(f"a share is one or more consecutive parts of the plan's {count}, which {share} is not")
    return slice(chosen.start, chosen.stop)


def _empty_images(count: int, like: Tensor, *, channels_last: bool) -> Tensor:
    if channels_last:
        return empty_batch(count, like.movedim(1, -1)).movedim(-1, 1)
    return empty_batch(count, like)
