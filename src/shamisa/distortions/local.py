"""Batches in which each image has its own damage, over all of it or inside boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import torch
from torch import Generator, Tensor

from shamisa.distortions.apply import consecutive, noise_generator
from shamisa.distortions.compose import PAPER_DISTORTIONS, resolve_distortions
from shamisa.distortions.fusion import Segment, distort_segments
from shamisa.distortions.regions import Box, box_masks, draw_box, mask_ratio
from shamisa.distortions.registry import Distortion
from shamisa.distortions.rows import Row, Rows, damage_table
from shamisa.errors import ShamisaError

_WHOLE_IMAGE = Box()
_NOWHERE = Box(height=0)


class Damage(NamedTuple):
    """One distortion of one image.

    Attributes:
        distortion: What is done.
        severity: How strongly, in [0, 1].
        box: Where. By default it is the whole image.

    Example:
        >>> from shamisa.distortions import DISTORTIONS, Box
        >>> Damage(DISTORTIONS["darken"], 0.5, Box(width=0.5))
        Damage(distortion=darken, severity=0.5, box=Box(top=0.0, left=0.0, height=1.0, width=0.5))
    """

    distortion: Distortion
    severity: float
    box: Box = _WHOLE_IMAGE


@attrs.frozen
class LocalPlan:
    """What :func:`apply_local_plan` will do to each image. It is frozen and replayable.

    Attributes:
        images: Each image's damage, in the order applied. The last lies on top and gives the image its kind and
            severity.
        kinds: Numbers the distortions for the rows.
        seed: Drives the distortions' noise.

    Example:
        >>> from shamisa.distortions import DISTORTIONS
        >>> jpeg = DISTORTIONS["jpeg"]
        >>> plan = LocalPlan(images=((Damage(jpeg, 0.5),),), kinds=(jpeg,))
        >>> describe_local_plan(plan, height=8, width=8).severity
        tensor([0.5000])
    """

    images: tuple[tuple[Damage, ...], ...]
    kinds: tuple[Distortion, ...]
    seed: int = 0


class LocalBatch(NamedTuple):
    """Damaged images, what was done to each, and where.

    Attributes:
        images: RGB in [0, 1], ``(N, 3, H, W)``.
        rows: N rows, on the images' device.
        masks: Boolean ``(N, K, H, W)``, one for each of an image's damages. K is the most that any image has.

    Example:
        >>> plan = LocalComposer(boxes=1).draw(images=2, seed=0)
        >>> apply_local_plan(plan, torch.rand(2, 3, 32, 32)).masks.shape
        torch.Size([2, 1, 32, 32])
    """

    images: Tensor
    rows: Rows
    masks: Tensor


def _refuse_other_severities(composer: object, attribute: object, severity: tuple[float, float]) -> None:
    # A distortion would clamp them, and the rows would then not say what was done.
    mildest, strongest = severity
    if not 0 <= mildest <= strongest <= 1:
        raise ShamisaError(f"the range of severities must lie in [0, 1] with the mildest first, not {severity}")


@attrs.frozen(kw_only=True)
class LocalComposer:
    """Draws global and boxed damage, as SLIDE-IQA trains on (Durbha et al., arXiv 2606.29162).

    Several images have each kind, so that every image has positives. None is clean.

    Attributes:
        distortions: Names or objects to draw from.
        per_kind: Consecutive images that share a kind. Their severities and boxes differ.
        local_share: The chance that a localizable distortion is confined to a box.
        area: The range of a box's area share, within (0, 1].
        severity: The range of severities. The mildest levels are often invisible, and so have no kind to recognise.
        boxes: The most boxes in an image, each with a different distortion.
        multiple_share: The chance that a boxed image has more than one box.

    Example:
        >>> plan = LocalComposer(distortions=["jpeg", "darken"], per_kind=2).draw(images=4, seed=0)
        >>> [damages[-1].distortion for damages in plan.images]
        [jpeg, jpeg, darken, darken]
    """

    distortions: tuple[Distortion, ...] = attrs.field(default=PAPER_DISTORTIONS, converter=resolve_distortions)
    per_kind: int = attrs.field(default=4, validator=attrs.validators.ge(1))
    local_share: float = 0.75
    area: tuple[float, float] = (0.15, 0.85)
    severity: tuple[float, float] = attrs.field(default=(0.25, 1.0), validator=_refuse_other_severities)
    boxes: int = 3
    multiple_share: float = 0.15

    def draw(self, *, images: int, seed: int, step: int = 0) -> LocalPlan:
        """Draw the plan for one training step. It depends on ``(seed, step)`` alone.

        Args:
            images: The size of the batch.
            seed: The run's seed, 0 or more.
            step: The step, counted from 0.

        Returns:
            A plan for :func:`apply_local_plan`.
        """
        rng = np.random.default_rng([seed, step])
        kinds = [self.distortions[index] for index in rng.permutation(len(self.distortions))]
        damages = []
        for image in range(images):
            group = image // self.per_kind
            damages.append(self._draw_image(rng, kinds[group % len(kinds)]))
        return LocalPlan(tuple(damages), self.distortions, seed=int(rng.integers(2**63)))

    def _draw_image(self, rng: np.random.Generator, kind: Distortion) -> tuple[Damage, ...]:
        is_boxed = kind.localizable and rng.random() < self.local_share
        if not is_boxed:
            return (Damage(kind, rng.uniform(*self.severity)),)

        further_boxes = 0
        if self.boxes > 1 and rng.random() < self.multiple_share:
            further_boxes = int(rng.integers(1, self.boxes))
        others = [other for other in self.distortions if other.localizable and other != kind]
        beneath = [others[index] for index in rng.permutation(len(others))[:further_boxes]]
        return tuple(self._draw_boxed(rng, distortion) for distortion in [*beneath, kind])

    def _draw_boxed(self, rng: np.random.Generator, distortion: Distortion) -> Damage:
        severity = rng.uniform(*self.severity)
        return Damage(distortion, severity, draw_box(rng, area=self.area))


def describe_local_plan(plan: LocalPlan, *, height: int, width: int, device: torch.device | str = "cpu") -> Rows:
    """Give the rows that :func:`apply_local_plan` would, without touching a pixel.

    Args:
        plan: From :meth:`LocalComposer.draw`.
        height: The images' height in pixels, to which the boxes are rounded.
        width: Their width.
        device: Where the rows are put.

    Returns:
        A row for each image. Each is its own content and its own composition, and all are in item 0.

    Example:
        >>> describe_local_plan(LocalComposer().draw(images=3, seed=0), height=32, width=32).composition
        tensor([0, 1, 2])
    """
    masks = _masks(plan.images, height, width, device)
    return _describe(plan, range(len(plan.images)), masks)


def apply_local_plan(plan: LocalPlan, images: Tensor, *, parts: int = 1, share: slice | None = None) -> LocalBatch:
    """Damage clean images. Pixels outside every mask keep their values.

    Args:
        plan: From :meth:`LocalComposer.draw`.
        images: RGB in [0, 1], ``(N, 3, H, W)``.
        parts: Cut the batch into this many equal parts, each with noise of its own, so that they can be made apart.
        share: Make only these consecutive parts, as one of several processes does. ``images`` then holds only theirs.
            The shares' images and rows, joined, are the whole batch's.

    Returns:
        New images of the same shape, their rows, and their masks.

    Raises:
        ShamisaError: The number of images does not fit, or a global-only distortion is given a box.

    Example:
        >>> from shamisa.distortions import DISTORTIONS, Box
        >>> darken = DISTORTIONS["darken"]
        >>> left_half = LocalPlan(images=((Damage(darken, 1.0, Box(width=0.5)),),), kinds=(darken,))
        >>> images, rows, masks = apply_local_plan(left_half, torch.full((1, 3, 1, 2), 0.5))
        >>> images[0, 0], rows.mask_ratio
        (tensor([[0.1000, 0.5000]]), tensor([0.5000]))
    """
    if parts < 1 or len(plan.images) % parts:
        raise ShamisaError(f"this plan's {len(plan.images)} images cannot be cut into {parts} equal parts")
    per_part = len(plan.images) // parts
    share = consecutive(share, parts)
    numbers = range(share.start * per_part, share.stop * per_part)
    if len(images) != len(numbers):
        raise ShamisaError(f"this plan is for {len(numbers)} images, not {len(images)}")

    damages = plan.images[numbers.start : numbers.stop]
    height, width = images.shape[-2:]
    masks = _masks(damages, height, width, images.device)
    damaged = images.clone()
    generators = [noise_generator(plan.seed + part, images) for part in range(share.start, share.stop)]
    if images.is_cpu:
        # One part at a time, so that its images stay in the cache.
        for position, generator in enumerate(generators):
            indices = slice(position * per_part, (position + 1) * per_part)
            distort_layers(damaged[indices], damages[indices], masks[indices], [generator], fused=False)
    else:
        distort_layers(damaged, damages, masks, generators, fused=True)
    return LocalBatch(damaged, _describe(plan, numbers, masks), masks)


def _masks(damages: Sequence[Sequence[Damage]], height: int, width: int, device: torch.device | str) -> Tensor:
    layers = max(map(len, damages))
    boxes = []
    for of_image in damages:
        boxes += [damage.box for damage in of_image]
        boxes += [_NOWHERE] * (layers - len(of_image))
    return box_masks(boxes, height=height, width=width, device=device).view(len(damages), layers, height, width)


def _describe(plan: LocalPlan, numbers: range, masks: Tensor) -> Rows:
    records = []
    for number in numbers:
        on_top = plan.images[number][-1]
        kind = plan.kinds.index(on_top.distortion)
        records.append(
            Row(item=0, view=number, content=number, composition=number, level=0, kind=kind, severity=on_top.severity)
        )
    applied = [{damage.distortion: damage.severity for damage in plan.images[number]} for number in numbers]
    rows = attrs.evolve(Rows.from_records(records), damage=damage_table(applied, plan.kinds))
    return attrs.evolve(rows.to(masks.device), mask_ratio=mask_ratio(masks))


def distort_layers(
    images: Tensor, damages: Sequence[Sequence[Damage]], masks: Tensor, generators: Sequence[Generator], *, fused: bool
) -> None:
    """Apply ``damages`` to ``images`` in place, in passes that each make one call per distortion.

    Args:
        images: Equal parts, one for each of ``generators``.
        damages: Each image's layers.
        masks: Each image's mask for each layer, ``(N, K, H, W)``.
        generators: The source of each part's random numbers.
        fused: Order the calls for several parts at once. All top layers, whose distortions repeat, are then in the last
            pass, and each pass is sorted by name, so that a part's random numbers do not depend on the other parts.
    """
    part_size = len(images) // len(generators)
    pass_count = max(map(len, damages))
    for pass_index in range(pass_count):
        layers = [pass_index - (pass_count - len(of_image) if fused else 0) for of_image in damages]
        groups = _group_by_distortion(damages, layers, part_size)
        if fused:
            groups = dict(sorted(groups.items(), key=lambda group: group[0].name))
        segment_indices = [indices for by_part in groups.values() for indices in by_part.values()]
        positions = [(image, layers[image]) for indices in segment_indices for image in indices]
        image_index, layer_index = torch.tensor(positions).to(images.device, non_blocking=True).unbind(1)
        before = images[image_index]
        inputs = iter(before.split([len(indices) for indices in segment_indices]))
        outputs: list[Tensor] = []
        for distortion, by_part in groups.items():
            segments = [
                Segment(next(inputs), [damages[image][layers[image]].severity for image in indices], generators[part])
                for part, indices in by_part.items()
            ]
            outputs += distort_segments(distortion, segments)
        images[image_index] = torch.where(masks[image_index, layer_index, None], torch.cat(outputs), before)


def _group_by_distortion(
    damages: Sequence[Sequence[Damage]], layers: Sequence[int], part_size: int
) -> dict[Distortion, dict[int, list[int]]]:
    """Return the indices of the images that have each distortion in their entry of ``layers``, by part index."""
    groups: dict[Distortion, dict[int, list[int]]] = {}
    for image, (of_image, layer) in enumerate(zip(damages, layers, strict=True)):
        if not 0 <= layer < len(of_image):
            continue
        distortion, _, box = of_image[layer]
        if box != _WHOLE_IMAGE and not distortion.localizable:
            raise ShamisaError(f"{distortion} is global-only: it cannot be confined to a box")
        groups.setdefault(distortion, {}).setdefault(image // part_size, []).append(image)
    return groups
