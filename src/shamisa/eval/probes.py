"""SLIDE-IQA's testbed: can a linear probe name a distortion that covers only part of the picture?"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.crops import PhotoCrops
from shamisa.distortions import DISTORTIONS, PAPER_DISTORTIONS, Box, Damage, LocalPlan, apply_local_plan, draw_box
from shamisa.eval.metrics import srcc
from shamisa.eval.reference_metrics import vif
from shamisa.runtime.modes import evaluating
from shamisa.runtime.threads import parallel_map

PROBE_CLASSES = tuple(DISTORTIONS[name] for name in PAPER_DISTORTIONS if DISTORTIONS[name].localizable)
"""The distortions that a probe tells apart: those of the paper's that can be confined to a box."""

CONDITIONS: dict[str, tuple[tuple[float, float] | None, ...]] = {
    "global": (None,),
    "25-50%": ((0.25, 0.5),),
    "50-75%": ((0.5, 0.75),),
    "several": ((0.15, 0.35), (0.15, 0.35)),
}
"""For each condition, the least and the most of the picture's area that each box covers. None is all of it."""

_SEVERITIES = (0.5, 1)
_IMAGES_AT_ONCE = 16
# The share of the mean deviation that is added to each feature's own.
_SCALE_FLOOR = 0.1
_PROBE_ITERATIONS = 100


class ProbeSet(NamedTuple):
    """Damaged crops, with what was done to them.

    Attributes:
        clean: The crops before the damage, uint8 ``(N, 3, H, W)``.
        images: The same after it.
        present: Which of ``PROBE_CLASSES`` each has, boolean ``(N, classes)``.

    Example:
        >>> probe_set = make_probe_set(PhotoCrops([torch.rand(3, 32, 32)], size=32), "several", per_class=1)
        >>> int(probe_set.present[0].sum())
        2
    """

    clean: Tensor
    images: Tensor
    present: Tensor


def make_probe_set(photos: PhotoCrops, condition: str, *, per_class: int, seed: int = 0) -> ProbeSet:
    """Damage crops with each of ``PROBE_CLASSES`` equally often, at severities from 0.5 to 1.

    Args:
        photos: The crops to damage.
        condition: One of ``CONDITIONS``.
        per_class: How many crops have each class on top. Any other box under it has another class.
        seed: Decides the boxes, the severities and the noise.

    Returns:
        The crops, class after class.

    Example:
        >>> make_probe_set(PhotoCrops([torch.rand(3, 32, 32)], size=32), "25-50%", per_class=1).images.shape
        torch.Size([20, 3, 32, 32])
    """
    rng = np.random.default_rng(seed)
    count = per_class * len(PROBE_CLASSES)
    areas = CONDITIONS[condition]
    # Each position gives two crops.
    clean = photos.views(range((count + 1) // 2))[:count]
    present = torch.zeros(count, len(PROBE_CLASSES), dtype=torch.bool)
    images = []
    for row in range(count):
        classes = _draw_classes(rng, on_top=row // per_class, count=len(areas))
        present[row, classes] = True
        damage = tuple(_draw_damage(rng, number, area) for number, area in zip(classes, areas, strict=True))
        plan = LocalPlan((damage,), PROBE_CLASSES, seed=int(rng.integers(2**63)))
        damaged = apply_local_plan(plan, clean[row, None] / 255).images
        images.append((damaged * 255).round().byte())
    return ProbeSet(clean, torch.cat(images), present)


def _draw_classes(rng: np.random.Generator, *, on_top: int, count: int) -> list[int]:
    others = (on_top + 1 + rng.permutation(len(PROBE_CLASSES) - 1)) % len(PROBE_CLASSES)
    return [*others[: count - 1].tolist(), on_top]


def _draw_damage(rng: np.random.Generator, number: int, area: tuple[float, float] | None) -> Damage:
    severity = rng.uniform(*_SEVERITIES)
    box = Box() if area is None else draw_box(rng, area=area)
    return Damage(PROBE_CLASSES[number], severity, box)


def embed_images(encoder: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Run an encoder over a probe set's images, on every core and without gradients.

    Args:
        encoder: Maps images in [0, 1], ``(B, 3, H, W)``, to ``(B, D)``.
        images: uint8, ``(N, 3, H, W)``.

    Returns:
        ``(N, D)``, on the CPU.

    Example:
        >>> embed_images(lambda batch: batch.mean((2, 3)), torch.full((1, 3, 4, 4), 255, dtype=torch.uint8))
        tensor([[1., 1., 1.]])
    """
    with evaluating(encoder):
        batches = parallel_map(lambda batch: encoder(batch / 255).cpu(), images.split(_IMAGES_AT_ONCE))
        return torch.cat(list(batches))


def fit_probe(features: Tensor, present: Tensor, *, penalty: float = 1e-2) -> Callable[[Tensor], Tensor]:
    """Fit multinomial logistic regression to standardised features.

    Args:
        features: ``(N, D)``.
        present: Boolean, ``(N, classes)``. The classes of one image share its target equally.
        penalty: The weight of the squared weights beside the mean cross-entropy.

    Returns:
        A function from features ``(M, D)`` to their likeliest classes, ``(M,)``.
    """
    mean = features.mean(0)
    deviation = features.std(0)
    scale = deviation + _SCALE_FLOOR * deviation.mean()
    standardised = (features - mean) / scale
    targets = present / present.sum(1, keepdim=True)

    weight = torch.zeros(features.shape[1], present.shape[1], requires_grad=True)
    bias = torch.zeros(1, present.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=_PROBE_ITERATIONS, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(standardised @ weight + bias, targets) + penalty * weight.square().sum()
        loss.backward()
        return loss.detach()

    def classify(new: Tensor) -> Tensor:
        logits = (new - mean) / scale @ weight + bias
        return logits.argmax(1)

    optimizer.step(closure)
    return classify


def probe_accuracies(
    encoder: Callable[[Tensor], Tensor], *, train: Mapping[str, ProbeSet], test: Mapping[str, ProbeSet]
) -> dict[str, dict[str, float]]:
    """Measure how often a linear probe on an encoder's features names a distortion that is present.

    Args:
        encoder: Maps images in [0, 1], ``(B, 3, H, W)``, to ``(B, D)``.
        train: A set for ``global``, and for each condition in ``test``.
        test: A set for each condition to measure. They should come from other photos.

    Returns:
        Each condition's accuracy, from 0 to 1: under ``global`` with the probe trained on global damage, and under
        ``matching`` with it trained on that condition.

    Example:
        >>> images = (255 * torch.eye(3)).byte().view(3, 3, 1, 1)
        >>> sets = {"global": ProbeSet(clean=images, images=images, present=torch.eye(3).bool())}
        >>> probe_accuracies(lambda batch: batch.flatten(1), train=sets, test=sets)
        {'global': {'global': 1.0}, 'matching': {'global': 1.0}}
    """
    probes = {name: fit_probe(embed_images(encoder, entry.images), entry.present) for name, entry in train.items()}
    accuracies: dict[str, dict[str, float]] = {"global": {}, "matching": {}}
    for name, entry in test.items():
        features = embed_images(encoder, entry.images)
        accuracies["global"][name] = _accuracy(probes["global"](features), entry.present)
        accuracies["matching"][name] = _accuracy(probes[name](features), entry.present)
    return accuracies


def _accuracy(named: Tensor, present: Tensor) -> float:
    right = present.gather(1, named[:, None])
    return right.float().mean().item()


def vif_agreement(encoder: Callable[[Tensor], Tensor], entry: ProbeSet) -> float:
    """Measure whether features move as far as the damage is bad.

    Args:
        encoder: Maps images in [0, 1], ``(B, 3, H, W)``, to ``(B, D)``.
        entry: Crops of at least 41 pixels a side.

    Returns:
        The SRCC between :func:`vif` and the cosine of each clean crop's features with its damaged version's.

    Example:
        >>> probe_set = make_probe_set(PhotoCrops([torch.rand(3, 48, 48)], size=48), "global", per_class=1)
        >>> vif_agreement(lambda batch: torch.ones(len(batch), 1), probe_set)  # These features see nothing.
        0.0
    """
    cosines = F.cosine_similarity(embed_images(encoder, entry.clean), embed_images(encoder, entry.images))
    batches = zip(entry.clean.split(_IMAGES_AT_ONCE), entry.images.split(_IMAGES_AT_ONCE), strict=True)
    fidelities = torch.cat([vif(clean / 255, damaged / 255) for clean, damaged in batches])
    return srcc(cosines.numpy(), fidelities.numpy())
