"""No-reference image quality assessment. ``shamisa.load()`` gives a scorer; the blocks are in the subpackages."""

import importlib
from typing import TYPE_CHECKING, Any

from shamisa.errors import ShamisaError
from shamisa.version import __version__

if TYPE_CHECKING:
    from shamisa.grouping import group_files
    from shamisa.models import Scorer, load, quality_map

__all__ = ["Scorer", "ShamisaError", "__version__", "group_files", "load", "quality_map"]


def __getattr__(name: str) -> Any:
    # Deferred, so that importing the package does not import torch.
    if name in __all__:
        package = "grouping" if name == "group_files" else "models"
        return getattr(importlib.import_module(f"shamisa.{package}"), name)
    raise AttributeError(f"module 'shamisa' has no attribute {name!r}")
