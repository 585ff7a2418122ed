"""Where results that can be made again are kept, and how much room they get."""

import math
import os
from pathlib import Path

import platformdirs

from shamisa.errors import ShamisaError

# The paper's features of all six of its benchmarks take 5 GB.
_DEFAULT_GIGABYTES = 8

# A folder, True for the folder that the commands use, or False or None for no cache.
CacheChoice = str | os.PathLike[str] | bool | None


def default_cache() -> Path:
    """Return the folder that the commands use: the one in ``SHAMISA_CACHE``, or else the user's cache folder.

    Example:
        >>> isinstance(default_cache(), Path)
        True
    """
    return Path(os.environ.get("SHAMISA_CACHE") or platformdirs.user_cache_dir("shamisa"))


def cache_folder(choice: CacheChoice) -> Path | None:
    """Return the folder that a ``cache`` argument stands for, if it stands for one."""
    if choice is True:
        return default_cache()
    return Path(choice) if choice else None


def cache_limit() -> int:
    """Return the most bytes that the cache may take."""
    text = os.environ.get("SHAMISA_CACHE_GB") or str(_DEFAULT_GIGABYTES)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not 0 <= gigabytes < math.inf:
        raise ShamisaError(f"SHAMISA_CACHE_GB is a number of gigabytes, such as 8 or 0.5, not {text!r}")
    return round(gigabytes * 1e9)
