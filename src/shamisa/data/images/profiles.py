"""Converting to sRGB from what an ICC profile describes."""

import functools
import io
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from shamisa.data.images.color import HDR_CURVES

# A profile's cicp tag: four reserved bytes, the primaries, the curve (PQ or HLG), no matrix, and the range.
_HDR_TAG = re.compile(rb"cicp\0\0\0\0.(?P<curve>[\x10\x12])\0[\0\1]", re.DOTALL)
_HDR_IN_NAME = re.compile(r"(?<![A-Z])(PQ|HLG)(?![A-Z])")
# The photos in a folder share a few profiles, and preparing one is slow.
_PROFILES_KEPT = 16
# A profile that moves none of the colours on a lattice of this step by more than a level is taken for sRGB's.
_LATTICE_STEP = 15

# From this size on, a picture's colours are looked up in a table of those that were converted before.
_TABLE_FROM_PIXELS = 2_000_000
# Each takes up to 67 MB.
_TABLES_KEPT = 2
_PIXELS_AT_ONCE = 2**16
_COLOR_BITS = 0xFFFFFF


@functools.lru_cache(maxsize=_PROFILES_KEPT)
def hdr_curve_of(profile: bytes) -> str | None:
    """The name of the HDR curve that a profile states, in a tag or in its own name, if it states one."""
    tag = _HDR_TAG.search(profile)
    if tag:
        return HDR_CURVES[ord(tag["curve"])]
    try:
        name = ImageCms.getProfileDescription(io.BytesIO(profile))
    except ImageCms.PyCMSError:
        return None
    found = _HDR_IN_NAME.search(name)
    return found[0] if found else None


def apply_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An image of any mode as RGB, without its alpha. With a usable profile, its colours are converted to sRGB."""
    mode = _color_model(image.mode)
    if image.mode != mode:
        image = image.convert(mode)
    transform = _transform_to_srgb(profile, mode) if profile else None
    if transform is not None:
        return transform.apply(image)
    return image if mode == "RGB" else image.convert("RGB")


def apply_profile_to_array(pixels: NDArray[np.uint8], profile: bytes | None) -> NDArray[np.uint8]:
    """Do what :func:`apply_profile` does to RGB, ``(H, W, 3)``, in place.

    LittleCMS takes five times as long as decoding does. But photos have far fewer colours than pixels, and share them.
    """
    transform = _transform_to_srgb(profile, "RGB") if profile else None
    if transform is None:
        return pixels
    height, width, _ = pixels.shape
    table = _table_of(transform) if height * width >= _TABLE_FROM_PIXELS else None
    rows_at_once = max(1, _PIXELS_AT_ONCE // width)
    for top in range(0, height, rows_at_once):
        strip = pixels[top : top + rows_at_once]
        given = Image.fromarray(strip)
        converted = transform.apply(given) if table is None else _look_up(given, table, transform)
        strip[:] = np.asarray(converted)
    return pixels


@functools.lru_cache(maxsize=_TABLES_KEPT)
def _table_of(transform: ImageCms.ImageCmsTransform) -> NDArray[np.uint32]:
    """What each colour becomes, or 0 until it is first met. Threads that fill it at once write the same values."""
    return np.zeros(_COLOR_BITS + 1, "<u4")


def _look_up(image: Image.Image, table: NDArray[np.uint32], transform: ImageCms.ImageCmsTransform) -> Image.Image:
    colors = _as_words(image) & np.uint32(_COLOR_BITS)
    converted = table.take(colors)
    unmet = np.flatnonzero(converted == 0)
    if len(unmet):
        new_colors = colors[unmet]
        converted[unmet] = table[new_colors] = _as_words(transform.apply(_from_words(new_colors, len(unmet))))
    return _from_words(converted, image.width)


def _as_words(image: Image.Image) -> NDArray[np.uint32]:
    """Each pixel as one number. Its fourth byte is 255, so none is 0."""
    return np.frombuffer(image.convert("RGBA").tobytes(), "<u4")


def _from_words(words: NDArray[np.uint32], width: int) -> Image.Image:
    return Image.frombytes("RGB", (width, len(words) // width), words.data, "raw", "RGBX")


def _color_model(mode: str) -> str:
    """The mode that a profile can describe: with no palette and no alpha."""
    if mode in ("CMYK", "LAB"):
        return mode
    return "L" if Image.getmodebase(mode) == "L" else "RGB"


@functools.lru_cache(maxsize=_PROFILES_KEPT)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or for another colour model: viewers ignore those."""
    try:
        # Without its one-pixel cache, a transform can be shared between threads.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    levels = np.arange(0, 256, _LATTICE_STEP, dtype=np.uint8)
    lattice = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    converted = np.asarray(transform.apply(Image.fromarray(lattice)), int)
    return bool(np.abs(converted - lattice).max() <= 1)
