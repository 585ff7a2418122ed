"""Is one folder of pictures better than another?"""

import math
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from shamisa.data.images.folders import find_images
from shamisa.data.ratings.rated_set import Floats
from shamisa.errors import ShamisaError
from shamisa.eval.agreement import central_interval

_RESAMPLES = 2000
# With fewer, a resample is too often of nearly equal values for its t to mean anything.
_LEAST_TO_RESAMPLE = 8
_VALUES_AT_ONCE = 2**20
_UPPER_TAIL = 0.975


class Pairing(NamedTuple):
    """Which files go together.

    Attributes:
        matched: The files of each name, one for each folder in order.
        unpaired: Each file that has no such partners, with why.
    """

    matched: dict[str, list[Path]]
    unpaired: dict[Path, str]


def pair_images(folders: Sequence[str | os.PathLike[str]], *, spare_in_last: bool = False) -> Pairing:
    """Match images by their path within each folder, without the suffix.

    Args:
        folders: Two or more.
        spare_in_last: Say nothing of images that only the last folder has, as a folder of references may.

    Returns:
        The matches in the order of their names, and the files left over.

    Raises:
        ShamisaError: If one of ``folders`` is not a folder.
    """
    listings = [_images_by_name(Path(folder)) for folder in folders]
    needing_partners = listings[:-1] if spare_in_last else listings
    pairing = Pairing(matched={}, unpaired={})
    for name in sorted(set().union(*needing_partners)):
        found = [listing.get(name, []) for listing in listings]
        reason = _why_unpaired(folders, found)
        if reason is None:
            pairing.matched[name] = [paths[0] for paths in found]
            continue
        for listing in needing_partners:
            pairing.unpaired.update(dict.fromkeys(listing.get(name, []), reason))
    return pairing


def _images_by_name(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise ShamisaError(f"{folder} is not a folder")
    images: dict[str, list[Path]] = {}
    for path in find_images(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        # macOS and Linux spell an accented letter differently.
        name = unicodedata.normalize("NFC", name)
        images.setdefault(name, []).append(path)
    return images


def _why_unpaired(folders: Sequence[str | os.PathLike[str]], found: Sequence[Sequence[Path]]) -> str | None:
    for folder, paths in zip(folders, found, strict=True):
        if not paths:
            return f"{folder} has no image of this name"
        if len(paths) > 1:
            return f"{folder} has several images of this name"
    return None


def compare_scores(names: Sequence[str], first: ArrayLike, second: ArrayLike, *, worst: int = 5) -> dict[str, Any]:
    """Summarise the second scores minus the first.

    Args:
        names: Of the N pairs.
        first: A's scores, ``(N,)``.
        second: B's scores, ``(N,)``.
        worst: The most pairs to list among those where B is worse.

    Returns:
        Plain values: the means, the 95% ``interval`` of the difference (None for one pair), the shares of B's
        ``wins`` and of ``ties``, which is ``better`` if that is clear, and the ``most_worse`` pairs.

    Example:
        >>> summary = compare_scores("abcd", [1, 2, 3, 4], [3, 4, 5, 2])
        >>> summary["mean_difference"], summary["wins"], summary["most_worse"][0]["name"]
        (1.0, 0.75, 'd')
    """
    a = np.asarray(first, float)
    b = np.asarray(second, float)
    differences = b - a
    interval = _interval_of_the_mean(differences)
    most_worse = [
        {"name": names[index], "a": float(a[index]), "b": float(b[index]), "difference": float(differences[index])}
        for index in np.argsort(differences, kind="stable")[:worst]
        if differences[index] < 0
    ]
    return {
        "pairs": len(differences),
        "mean_a": float(a.mean()),
        "mean_b": float(b.mean()),
        "mean_difference": float(differences.mean()),
        "interval": interval,
        "wins": float((differences > 0).mean()),
        "ties": float((differences == 0).mean()),
        "better": _better(interval),
        "most_worse": most_worse,
    }


def _interval_of_the_mean(values: Floats) -> list[float] | None:
    """Student's interval, widened where the bootstrap of t reaches further, as it does for skewed values."""
    count = len(values)
    if count < 2:
        return None
    mean = values.mean()
    highest_t = stats.t.ppf(_UPPER_TAIL, count - 1)
    lowest_t = -highest_t
    if count >= _LEAST_TO_RESAMPLE:
        low, high = _range_of_resampled_t(values)
        lowest_t = min(lowest_t, low)
        highest_t = max(highest_t, high)
    error = values.std(ddof=1) / math.sqrt(count)
    return [float(mean - highest_t * error), float(mean - lowest_t * error)]


def _range_of_resampled_t(values: Floats) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    at_once = max(1, _VALUES_AT_ONCE // len(values))
    each_t = []
    for start in range(0, _RESAMPLES, at_once):
        resamples = rng.choice(values, (min(at_once, _RESAMPLES - start), len(values)))
        # Pairs that all tie have no t.
        varied = resamples[np.ptp(resamples, axis=1) > 0]
        errors = varied.std(1, ddof=1) / math.sqrt(len(values))
        each_t += ((varied.mean(1) - values.mean()) / errors).tolist()
    low, high = central_interval(each_t or [0.0])
    return low, high


def _better(interval: list[float] | None) -> str | None:
    if interval is None:
        return None
    low, high = interval
    if low <= 0 <= high:
        return None
    return "B" if low > 0 else "A"
