"""Splits as a file of JSON, which lists each part's references by name."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shamisa.data.ratings.rated_set import RatedSet, fold_name
from shamisa.errors import ShamisaError
from shamisa.eval.splits import Split, checked_splits
from shamisa.runtime.atomic import atomic_write

_FORM = '{"SET": [{"train": [REFERENCE, ...], "validation": [...], "test": [...]}, ...]}'


def save_splits(path: str | os.PathLike[str], splits: Mapping[RatedSet, Sequence[Split]]) -> None:
    """Write splits for :func:`read_splits`. They name references, so the order of a set's rows does not matter.

    Args:
        path: The file, which is replaced whole or not at all.
        splits: Each set with its splits.

    Raises:
        ShamisaError: Two sets have one name, or a split parts the images of one reference.

    Example:
        >>> import tempfile
        >>> names = [str(number) for number in range(20)]
        >>> rated = RatedSet(name="line", paths=names, scores=range(20), references=names)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save_splits(f"{folder}/splits.json", {rated: checked_splits(rated)})
        ...     len(read_splits(f"{folder}/splits.json", rated))
        10
    """
    content = {}
    for rated, of_set in splits.items():
        if rated.name in content:
            raise ShamisaError(f"two sets are named {rated.name}, so a file could not tell their splits apart")
        content[rated.name] = [_as_names(split, rated) for split in checked_splits(rated, of_set)]
    with atomic_write(path) as stream:
        stream.write(json.dumps(content, indent=1).encode())


def read_splits(path: str | os.PathLike[str], rated: RatedSet) -> list[Split]:
    """Read a set's splits from a file that :func:`save_splits` wrote, or that has the same form.

    Args:
        path: JSON that has, under the set's name, a list of splits. Each lists references under ``train``,
            ``validation`` and ``test``, and leaves none of the set's out.
        rated: The set. Where it has no references, each image is its own, named as in the table.

    Returns:
        The splits' masks.

    Raises:
        ShamisaError: The file has no splits for this set, or they do not fit it.

    Example:
        >>> read_splits("splits.json", load_rated("LIVE"))  # doctest: +SKIP
    """
    try:
        content = json.loads(Path(path).read_bytes())
        if not isinstance(content, dict):
            raise ShamisaError(f"it must have the form {_FORM}")
        if rated.name not in content:
            raise ShamisaError(
                f"it has splits for {', '.join(content) or 'no set'}, but not for {rated.name}. "
                "benchmark writes one file for all of its sets"
            )
        if not isinstance(content[rated.name], list):
            raise ShamisaError(f"it must have the form {_FORM}")
        return checked_splits(rated, [_as_masks(split, rated) for split in content[rated.name]])
    except (ValueError, OSError) as error:  # Our errors and those of JSON are both ValueErrors.
        raise ShamisaError(f"the file of splits {path} cannot be used: {error}") from error


def _as_names(split: Split, rated: RatedSet) -> dict[str, list[str]]:
    references = np.array(rated.references)
    return {part: np.unique(references[mask]).tolist() for part, mask in split._asdict().items()}


def _as_masks(split: Any, rated: RatedSet) -> Split:
    if not isinstance(split, dict) or not all(isinstance(split.get(part), list) for part in Split._fields):
        raise ShamisaError(f"it must have the form {_FORM}")
    references = np.array(rated.references, str)
    known = set(references.tolist())
    masks = []
    for part in Split._fields:
        # A table's references are kept in one spelling.
        names = [name if name in known else fold_name(name) for name in map(str, split[part])]
        unknown = [name for name in names if name not in known]
        if unknown:
            raise ShamisaError(f"{rated.name} has no reference {unknown[0]!r}; its first is {rated.references[0]!r}")
        masks.append(np.isin(references, names))
    left_out = references[~np.any(masks, axis=0)]
    if len(left_out):
        raise ShamisaError(f"a split leaves out the reference {left_out[0].item()!r} of {rated.name}")
    return Split(*masks)
