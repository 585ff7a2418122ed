"""The damage that scorers learn from, by the kind of fault that a person would call it."""

from typing import NamedTuple

import attrs
import numpy as np

from shamisa.distortions import DISTORTIONS, Distortion


class Fault(NamedTuple):
    """A drawn distortion, and the kind of fault that it counts as.

    Attributes:
        kind: One of ``FAULTS``, or ``other``.
        distortion: Maps images, a severity and a generator to damaged images.
        severity: From 0 to 1.

    Example:
        >>> Fault("compression", DISTORTIONS["jpeg"], 0.5).kind
        'compression'
    """

    kind: str
    distortion: Distortion
    severity: float


class _Kind(NamedTuple):
    """A kind's share of the draws, and the distortions that it draws from, all with the same chance."""

    share: float
    distortions: list[Distortion]


def _named(name: str, *, times: int = 1) -> list[Distortion]:
    return [DISTORTIONS[name]] * times


def _widened(name: str, levels: tuple[float, ...], *, times: int = 1) -> list[Distortion]:
    """From barely visible to ruinous, so that a scorer need not extrapolate."""
    return [attrs.evolve(DISTORTIONS[name], levels=levels)] * times


_KINDS = {
    "blur": _Kind(
        share=0.27,
        distortions=[
            *_named("wide_blur", times=2),
            *_named("lens_blur"),
            *_named("motion_blur"),
            *_widened("camera_shake", (2, 4, 7, 11, 17)),
            *_named("camera_shake"),
            *_named("enlargement", times=2),
            *_widened("pixelate", (0.05, 0.2, 0.4, 0.55, 0.7)),
        ],
    ),
    "noise": _Kind(
        share=0.16,
        distortions=[
            *_named("sensor_noise", times=2),
            *_named("color_noise"),
            *_named("impulse_noise"),
            *_named("multiplicative_noise"),
            *_widened("white_noise", (0.0001, 0.0006, 0.003, 0.015, 0.2), times=2),
        ],
    ),
    "compression": _Kind(
        share=0.16,
        distortions=[
            *_widened("jpeg", (70, 35, 18, 9, 2), times=3),
            *_widened("jpeg2000", (10, 22, 45, 100, 300), times=2),
        ],
    ),
    "underexposure": _Kind(
        share=0.08,
        distortions=[
            *_widened("underexposure", (0.7, 1.8, 3, 5, 10), times=3),
            *_named("darken"),
        ],
    ),
    "overexposure": _Kind(
        share=0.06,
        distortions=[
            *_named("overexposure", times=3),
            *_named("brighten"),
        ],
    ),
    "low_contrast": _Kind(
        share=0.07,
        distortions=[
            *_widened("range_compression", (0.4, 0.28, 0.18, 0.1, 0)),
            *_named("veil"),
        ],
    ),
    "other": _Kind(
        share=0.2,
        distortions=[
            *_named("color_diffusion"),
            *_named("color_shift"),
            *_named("lab_saturation"),
            *_named("jitter"),
            *_named("patch_shuffle"),
            *_named("quantization"),
            *_named("color_block"),
            *_named("oversharpen"),
            *_named("halos", times=2),
            *_named("lost_packets", times=3),
        ],
    ),
}
# The order in which a camera and what follows it would do them.
_ORDER = ("blur", "low_contrast", "underexposure", "overexposure", "other", "noise", "compression")
_CHANCES_OF_ONE_TWO_AND_THREE = (0.62, 0.3, 0.08)


def draw_damage(rng: np.random.Generator) -> list[Fault]:
    """Draw the damage that scorers learn from.

    Args:
        rng: Decides everything that is drawn.

    Returns:
        One to three faults of different kinds, in the order in which to apply them. Several are each milder.

    Example:
        >>> 1 <= len(draw_damage(np.random.default_rng(0))) <= 3
        True
    """
    count = int(rng.choice([1, 2, 3], p=_CHANCES_OF_ONE_TWO_AND_THREE))
    shares = [kind.share for kind in _KINDS.values()]
    kinds = rng.choice(list(_KINDS), count, replace=False, p=shares).tolist()
    mildness = 0.6 + 0.4 * count
    return [draw_fault(kind, rng, mildness=mildness) for kind in sorted(kinds, key=_ORDER.index)]


def draw_fault(kind: str, rng: np.random.Generator, *, mildness: float = 1.0) -> Fault:
    """Draw one fault.

    Args:
        kind: One of ``FAULTS``, or ``other``.
        rng: Decides everything that is drawn.
        mildness: The severity is a uniform draw raised to this power.

    Example:
        >>> draw_fault("noise", np.random.default_rng(0)).distortion.family
        'noise'
    """
    distortions = _KINDS[kind].distortions
    distortion = distortions[rng.integers(len(distortions))]
    severity = rng.random() ** mildness
    return Fault(kind, distortion, severity)
