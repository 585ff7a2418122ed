"""Which originals the built-in models learn from, and how many of each kind."""

from collections.abc import Sequence
from pathlib import Path

from distillation.originals import Maker, camera_makers, collage_makers, drawing_makers, photo_makers

_PHOTOS_FOR_A_COLLAGE = 8
_PHOTOS_FOR_A_DRAWING = 5
_PHOTOS_FOR_A_FRESH_SCENE = 8


def all_makers(photos: Sequence[Path], pristine: Sequence[Path], cameras: Sequence[Path]) -> dict[str, list[Maker]]:
    """Give the groups of a :class:`Bank`, from photos of mixed quality, pristine ones, and cameras' own files."""
    return {
        "photos": photo_makers(photos, "photo", each=1),
        "pristine": photo_makers(pristine, "pristine", each=5),
        "cameras": camera_makers(cameras),
        "collages": collage_makers(photos, len(photos) // _PHOTOS_FOR_A_COLLAGE),
        "drawings": drawing_makers(len(photos) // _PHOTOS_FOR_A_DRAWING),
        "disguised": photo_makers(pristine, "to be blurred", each=4),
        "fogged": photo_makers(pristine, "to be fogged", each=1),
        "crushed": photo_makers(pristine, "to be crushed", each=1),
    }


def fresh_makers(photos: Sequence[Path]) -> dict[str, list[Maker]]:
    """Give blurred photos under sharp marks for the heads alone. Only new ones show what the network misjudges."""
    return {"marked": photo_makers(photos[::_PHOTOS_FOR_A_FRESH_SCENE], "to be blurred", each=1)}
