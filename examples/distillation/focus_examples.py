"""Training examples for calibrating the ``focus`` head: full frames, and subjects on blurred backgrounds."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distillation.originals import Maker, camera_makers, collage_makers, drawing_makers, photo_makers
from distillation.shots import in_8_bits
from shamisa.data import resize
from shamisa.distortions import DISTORTIONS, gaussian_filter, harmless
from shamisa.models import Features
from shamisa.runtime import sharded_map
from shamisa.train import draw_damage, draw_fault, undamaged_score

_PHOTO_STRIDE = 30
_PHOTOS_PER_COLLAGE = 50
_PHOTOS_PER_DRAWING = 100
# The skipped camera files are held out for `benchmarks/focus.py`.
_CAMERA_STRIDE = 2
# The subject's side, as a fraction of the frame's.
_SUBJECT_SIDE_RANGE = (0.22, 0.6)
_SUBJECT_CANDIDATE_COUNT = 3
# In pixels.
_DEFOCUS_SIGMA_RANGE = (0.8, 4.0)
_BACKGROUND_DOWNSCALE_RANGE = (4.0, 14.0)
_MAX_SIDE_FOR_ENGINE = 1100
_MAX_SHAKEN_SIDE = 1400
_MAX_SHAKE_SEVERITY = 0.7
_OVERLAYS = (harmless.watermarked, harmless.stamped, harmless.captioned, harmless.hot_pixels, harmless.bordered)


class FocusExamples(NamedTuple):
    """Features of N scenes, each in several versions.

    Attributes:
        frames: The original and a distorted copy, ``(N, 2, D)``.
        references: Images that are equally sharp everywhere: a tiled subject, a defocused tiled subject and the
            distorted copy, ``(N, 3, D)``.
        composites: Images that should have the ``focus`` of their references: the two subjects on a blurred
            background, and the distorted copy under a sharp overlay, ``(N, 3, D)``.
        shaken_frames: Large frames with camera shake and in-camera sharpening, ``(M, D)``.
    """

    frames: Tensor
    references: Tensor
    composites: Tensor
    shaken_frames: Tensor


def _select_makers(photos: Sequence[Path], cameras: Sequence[Path]) -> list[Maker]:
    """Return the makers of the originals: a sample of ``photos``, collages, drawings and every second camera file."""
    return [
        *photo_makers(photos[::_PHOTO_STRIDE], "photo", each=1),
        *collage_makers(photos, len(photos) // _PHOTOS_PER_COLLAGE),
        *drawing_makers(len(photos) // _PHOTOS_PER_DRAWING),
        *camera_makers(cameras[::_CAMERA_STRIDE]),
    ]


def compute_focus_examples(features: Features, photos: Sequence[Path], cameras: Sequence[Path]) -> FocusExamples:
    """Compute the examples from mixed-quality ``photos`` and full-size camera files. Unusable files are skipped."""
    makers = _select_makers(photos, cameras)
    compute_scene = functools.partial(_compute_scene_features, features.for_many_images())
    scenes = torch.stack([scene for scene in sharded_map(compute_scene, enumerate(makers)) if scene is not None])
    original, distorted, overlaid, sharp_tiled, sharp_subject, defocused_tiled, defocused_subject = scenes.unbind(1)
    return FocusExamples(
        frames=torch.stack([original, distorted], dim=1),
        references=torch.stack([sharp_tiled, defocused_tiled, distorted], dim=1),
        composites=torch.stack([sharp_subject, defocused_subject, overlaid], dim=1),
        shaken_frames=_compute_shaken_frames(features, photos, cameras),
    )


def _compute_shaken_frames(features: Features, photos: Sequence[Path], cameras: Sequence[Path]) -> Tensor:
    """Return the features of shaken frames, ``(M, D)``. Sharpened shake leaves edges that resemble a sharp subject."""
    prepared = features.for_many_images()

    def compute_features(job: tuple[int, Maker]) -> Tensor | None:
        index, make_original = job
        rng = np.random.default_rng([index, 3])
        original = make_original(rng)
        if original is None:
            return None
        image = original.picture[..., :_MAX_SHAKEN_SIDE, :_MAX_SHAKEN_SIDE]
        severity = rng.uniform(0, _MAX_SHAKE_SEVERITY)
        shaken = DISTORTIONS["camera_shake"](image, severity, torch.Generator().manual_seed(index))
        sharpened = gaussian_filter(shaken, rng.uniform(1, 2), radius=4).lerp(shaken, rng.uniform(1, 2.5))
        return prepared(harmless.finished(sharpened.clamp(0, 1), rng)).float().cpu()

    makers = [
        *collage_makers(photos, max(1, len(photos) // _PHOTOS_PER_COLLAGE)),
        *camera_makers(cameras[:: 2 * _CAMERA_STRIDE]),
    ]
    return torch.cat([row for row in sharded_map(compute_features, enumerate(makers)) if row is not None])


def _compute_scene_features(features: Features, job: tuple[int, Maker]) -> Tensor | None:
    """Return the features of a scene's seven images, ``(7, D)``, in the order that the caller unpacks them."""
    index, make_original = job
    rng = np.random.default_rng([index, 2])
    original = make_original(rng)
    if original is None:
        return None
    image = original.picture
    distorted = _distort_frame(image, rng)
    images = [image, distorted, rng.choice(_OVERLAYS)(distorted, rng)]

    side = image.shape[-1]
    subject = _crop_subject(image, rng)
    background = _blur_background(image, rng)
    offset = rng.integers(side - subject.shape[-1] + 1, size=2)
    is_elliptical = rng.random() < 0.7
    noise = rng.uniform(0, 0.008) * torch.from_numpy(rng.standard_normal((side, side), np.float32))
    for version in (subject, _defocus_image(subject, rng)):
        images.append(_tile_image(version, side) + noise)
        images.append(_paste_subject(version, background, offset, is_elliptical=is_elliptical) + noise)
    return torch.cat([features(in_8_bits(each.clamp(0, 1))).float().cpu() for each in images])


def _draw_log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(*np.log(bounds)))


def _defocus_image(image: Tensor, rng: np.random.Generator) -> Tensor:
    return gaussian_filter(image, _draw_log_uniform(_DEFOCUS_SIGMA_RANGE, rng), radius=8)


def _distort_frame(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply the engine's distortions, or only a defocus if the image is so large that they would take seconds."""
    if image.shape[-1] > _MAX_SIDE_FOR_ENGINE:
        return _defocus_image(image, rng)
    generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
    for fault in [draw_fault("blur", rng)] if rng.random() < 0.6 else draw_damage(rng):
        image = fault.distortion(image, fault.severity, generator)
    return image


def _crop_subject(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the most detailed of several random square crops. A flat crop has no measurable focus."""
    side = image.shape[-1]
    crop_side = round(side * _draw_log_uniform(_SUBJECT_SIDE_RANGE, rng))
    offsets = rng.integers(side - crop_side + 1, size=(_SUBJECT_CANDIDATE_COUNT, 2))
    crops = torch.cat([image[..., top : top + crop_side, left : left + crop_side] for top, left in offsets])
    return crops[undamaged_score(crops, level=0).argmax(), None]


def _blur_background(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Blur at a reduced size, which is several times faster than a wide kernel at full size."""
    side = image.shape[-1]
    reduced_side = round(side / _draw_log_uniform(_BACKGROUND_DOWNSCALE_RANGE, rng))
    reduced = gaussian_filter(resize(image, (reduced_side, reduced_side)), 1.0, radius=2)
    return torch.nn.functional.interpolate(reduced, (side, side), mode="bicubic")


def _tile_image(image: Tensor, side: int) -> Tensor:
    """Extend a square image to ``side`` x ``side`` pixels by reflection."""
    padding = (0, side - image.shape[-1])
    return torch.from_numpy(np.pad(image.numpy(), [(0, 0), (0, 0), padding, padding], mode="symmetric"))


def _paste_subject(subject: Tensor, background: Tensor, offset: np.ndarray, *, is_elliptical: bool) -> Tensor:
    """Blend ``subject`` into a copy of ``background`` at ``offset`` (top, left), with a feathered edge."""
    side = subject.shape[-1]
    coordinates = torch.linspace(-1, 1, side).abs()
    distances = (torch.hypot if is_elliptical else torch.maximum)(coordinates[:, None], coordinates)
    alpha = (12 * (1 - distances)).clamp(0, 1)
    top, left = offset
    composite = background.clone()
    composite[..., top : top + side, left : left + side].lerp_(subject, alpha)
    return composite
