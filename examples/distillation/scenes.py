"""A scene is an original and two further shots of it, whose labels differ by known amounts."""

import math

import attrs
import numpy as np

from distillation.originals import Original
from distillation.shots import Shot, blocky, fog, in_8_bits, webp
from shamisa.data import resize
from shamisa.distortions import DISTORTIONS, gaussian_filter, harmless
from shamisa.train import Fault, draw_damage, draw_fault

SHOTS = 3

_CHANCE_OF_WEBP = 0.25
_CHANCE_OF_FINISH = 0.25
# Below this mean, a scorer that has seen no such case takes overexposure for a repair.
_DARK = 0.25
_CHANCE_OF_BRIGHTENING = 0.3
_SMALLEST_SIDE = 120
_SCREEN_SIDE = 480
# Beyond this, only damage that is quick to make is drawn.
_HUGE_SIDE = 2200
_CHANCE_OF_COPIES_IF_LARGE = 0.2


def draw_scene(start: Original, rng: np.random.Generator) -> list[Shot]:
    """Draw what happens to an original. The first of the shots is the original."""
    picture = start.picture
    original = Shot(in_8_bits(picture))
    side = picture.shape[-1]
    if start.source in _HARD_CASES:
        story = _HARD_CASES[start.source]
    elif side > _HUGE_SIDE or (side > 2 * _SCREEN_SIDE and rng.random() < _CHANCE_OF_COPIES_IF_LARGE):
        story = _copy_and_quick_damage
    elif picture.mean() < _DARK and rng.random() < _CHANCE_OF_BRIGHTENING:
        story = _brightened
    else:
        story = rng.choice(list(_STORIES), p=list(_STORIES.values()))
    twins = story(original, rng)
    is_huge = max(side, twins[0].picture.shape[-1]) > _HUGE_SIDE
    if not is_huge and rng.random() < _CHANCE_OF_FINISH:
        twins = [twin.changed(harmless.finished, rng) for twin in twins]
    return [original, *twins]


def _seed(rng):
    return int(rng.integers(2**63))


def _damaged(shot, rng, damage=None):
    return shot.damaged([_varied(fault, rng) for fault in damage or draw_damage(rng)], _seed(rng))


def _varied(fault, rng):
    if fault.kind == "compression" and rng.random() < _CHANCE_OF_WEBP:
        return fault._replace(distortion=webp)
    if fault.kind == "blur" and fault.distortion.name == "pixelate":
        return fault._replace(distortion=blocky)
    return fault


def _overlaid(shot, rng):
    return shot.changed(rng.choice(harmless.AFTER_DAMAGE), rng)


def _smaller_side(shot, rng):
    return round(_SMALLEST_SIDE * (shot.picture.shape[-1] / _SMALLEST_SIDE) ** rng.random())


def _two_damages(original, rng):
    return [_damaged(original, rng), _damaged(original, rng)]


def _mild_and_strong(original, rng):
    damage = draw_damage(rng)
    fault = _varied(damage[rng.integers(len(damage))], rng)
    seed = _seed(rng)
    return [original.damaged([fault._replace(severity=severity)], seed) for severity in np.sort(rng.random(2))]


def _damage_under_an_overlay(original, rng):
    # Sharp marks are likeliest to mislead on a blurred picture.
    damage = [draw_fault("blur", rng, mildness=0.8)] if rng.random() < 0.5 else None
    damaged = _damaged(original, rng, damage)
    return [damaged, _overlaid(damaged, rng)]


def _disguised_blur(original, rng):
    fault = draw_fault("blur", rng, mildness=0.7)
    if rng.random() < 0.45:
        fault = fault._replace(distortion=_LONG_SHAKE)
    blurred = _damaged(original, rng, [fault])
    if rng.random() < 0.5:
        blurred = blurred.changed(_sharpened, rng)
    overlay = rng.choice([harmless.watermarked] * 5 + [harmless.stamped, harmless.captioned, harmless.hot_pixels])
    return [blurred, blurred.changed(overlay, rng)]


def _sharpened(picture, rng):
    """A phone sharpens every frame, and so gives a shaken one hard edges."""
    smooth = gaussian_filter(picture, rng.uniform(0.8, 2), radius=6)
    return harmless.finished(smooth.lerp(picture, rng.uniform(1.3, 2.2)).clamp(0, 1), rng)


def _fogged(original, rng):
    seed = _seed(rng)
    fogs = [original.damaged([Fault("low_contrast", fog, severity)], seed) for severity in rng.random(2)]
    return [shot.changed(harmless.finished, rng) for shot in fogs]


def _crushed(original, rng):
    """Large pictures are smooth pixel by pixel. In a harsh JPEG of one, the blocks are the fault that shows."""
    side = round(original.picture.shape[-1] * rng.uniform(2, 6))
    large = attrs.evolve(original, picture=resize(original.picture, (side, side)), sharpness=math.nan)
    return [large.damaged([Fault("compression", _HARSH_JPEG, severity)], seed=0) for severity in rng.random(2)]


def _blur_under_grain(original, rng):
    blurred = _damaged(original, rng, [draw_fault("blur", rng, mildness=0.8)])
    grain = draw_fault(rng.choice(["noise", "noise", "compression"]), rng, mildness=2)
    return [blurred, _damaged(blurred, rng, [grain])]


def _harmless_and_damage(original, rng):
    if rng.random() < 0.3:
        grey = original.changed(harmless.grey, rng)
        return [grey, _damaged(grey, rng)]
    return [_overlaid(original, rng), _damaged(original, rng)]


def _damaged_copy(original, rng):
    copy = original.reduced(_smaller_side(original, rng))
    return [copy, _damaged(copy, rng)]


def _copy_of_damage(original, rng):
    damaged = _damaged(original, rng)
    return [damaged, damaged.reduced(min(_SCREEN_SIDE, _smaller_side(original, rng)))]


def _small_subject(original, rng):
    return [original.sharp_in_one_spot(rng), _damaged(original, rng, [draw_fault("blur", rng)])]


def _brightened(original, rng):
    gain = Fault("overexposure", lambda picture, factor, _: (factor * picture).clamp(max=1), rng.uniform(1.3, 2.4))
    return [_damaged(original, rng, [gain]), _damaged(original, rng)]


def _copy_and_quick_damage(original, rng):
    side = original.picture.shape[-1]
    copy = original.reduced(round(_SCREEN_SIDE * (side / _SCREEN_SIDE) ** rng.uniform(0, 0.8)))
    quick = []
    while not quick:
        quick = [fault for fault in draw_damage(rng) if fault.distortion.name in _QUICK]
    return [copy, original.damaged(quick[:1], _seed(rng))]


_LONG_SHAKE = attrs.evolve(DISTORTIONS["camera_shake"], levels=(4, 7, 11, 17, 28))
_HARSH_JPEG = attrs.evolve(DISTORTIONS["jpeg"], levels=(10, 7, 5, 3, 1))
_HARD_CASES = {"to be blurred": _disguised_blur, "to be fogged": _fogged, "to be crushed": _crushed}
_QUICK = ("jpeg", "enlargement", "wide_blur", "white_noise", "sensor_noise")
_STORIES = {
    _two_damages: 0.24,
    _mild_and_strong: 0.16,
    _damage_under_an_overlay: 0.24,
    _blur_under_grain: 0.06,
    _harmless_and_damage: 0.17,
    _damaged_copy: 0.07,
    _copy_of_damage: 0.04,
    _small_subject: 0.02,
}
