"""Reading images, rating tables and the public benchmarks. Finding and decoding images does not import torch."""

import importlib
from typing import TYPE_CHECKING, Any

from shamisa.data.images.companions import with_companions
from shamisa.data.images.folders import find_images
from shamisa.data.images.formats import MAX_PIXELS
from shamisa.data.images.raw import RAW_SUFFIXES
from shamisa.data.images.reading import (
    ImageTooLargeError,
    Pixels,
    UnreadableImageError,
    UnsupportedFormatError,
    read_image,
    to_pixels,
)
from shamisa.data.images.shards import Member

if TYPE_CHECKING:
    from shamisa.data.images.crops import PhotoCrops
    from shamisa.data.images.tiles import cut_tiles, size_in_octaves
    from shamisa.data.images.viewing import Viewing, as_tensor, resize
    from shamisa.data.ratings.benchmarks import BENCHMARKS, Benchmark
    from shamisa.data.ratings.loading import load_rated
    from shamisa.data.ratings.method_scores import read_scores
    from shamisa.data.ratings.options import TableOptions
    from shamisa.data.ratings.rated_set import RatedSet
    from shamisa.data.ratings.tables import read_table

__all__ = [
    "BENCHMARKS",
    "MAX_PIXELS",
    "RAW_SUFFIXES",
    "Benchmark",
    "ImageTooLargeError",
    "Member",
    "PhotoCrops",
    "Pixels",
    "RatedSet",
    "TableOptions",
    "UnreadableImageError",
    "UnsupportedFormatError",
    "Viewing",
    "as_tensor",
    "cut_tiles",
    "find_images",
    "load_rated",
    "read_image",
    "read_scores",
    "read_table",
    "resize",
    "size_in_octaves",
    "to_pixels",
    "with_companions",
]

# These modules need torch or other packages that a decoding-only installation lacks.
_DEFERRED_MODULES = {
    "BENCHMARKS": "ratings.benchmarks",
    "Benchmark": "ratings.benchmarks",
    "PhotoCrops": "images.crops",
    "RatedSet": "ratings.rated_set",
    "TableOptions": "ratings.options",
    "Viewing": "images.viewing",
    "as_tensor": "images.viewing",
    "cut_tiles": "images.tiles",
    "load_rated": "ratings.loading",
    "read_scores": "ratings.method_scores",
    "read_table": "ratings.tables",
    "resize": "images.viewing",
    "size_in_octaves": "images.tiles",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_DEFERRED_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
