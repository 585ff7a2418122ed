"""Splits that never share a reference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shamisa.data.arguments import check_whole_number
from shamisa.data.ratings.rated_set import RatedSet
from shamisa.errors import ShamisaError
from shamisa.fitting.folds import shuffled_ranks

Mask = NDArray[np.bool_]
"""Marks some of N images, ``(N,)``."""

PAPER_SEED = 27
"""The seed that gives the paper's splits."""

# A correlation needs this many images.
LEAST_IMAGES = 2
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.1
# Beside an official test part, one reference in so many is for validation.
_VALIDATE_EVERY = 8


class Split(NamedTuple):
    """Three boolean masks ``(N,)`` that mark each image once.

    Attributes:
        train: The images to fit to.
        validation: The images that choose the penalty.
        test: The images to measure on.

    Example:
        >>> train, validation, test = reference_splits(["cat", "dog", "owl"])[0]
        >>> (train | validation | test).tolist()
        [True, True, True]
    """

    train: Mask
    validation: Mask
    test: Mask


def reference_splits(references: Sequence[str], *, count: int = 10, seed: int = PAPER_SEED) -> list[Split]:
    """Split the references 70/10/20 at random.

    Args:
        references: What each of N images shows.
        count: How many splits to draw.
        seed: With 27, split i comes from ``default_rng(27 + i)``, as in the paper. Any other number of 0 or more gives
            other splits, which are independent of every other seed's.

    Returns:
        The splits, each with at least one reference in every part.

    Raises:
        ShamisaError: If there are under three references.

    Example:
        >>> [int(part.sum()) for part in reference_splits(list("abcdefghij"))[0]]
        [7, 1, 2]
    """
    total = len(set(references))
    if total < 3:
        raise ShamisaError(f"too few references: train, validation and test need at least 3, and there are {total}")
    test_from = total - max(1, round(_TEST_SHARE * total))
    validation_from = test_from - max(1, round(_VALIDATION_SHARE * total))
    splits = []
    for number in range(count):
        ranks = shuffled_ranks(references, _seed_of_split(seed, number))
        train = ranks < validation_from
        test = ranks >= test_from
        splits.append(Split(train, ~train & ~test, test))
    return splits


def _seed_of_split(seed: int, number: int) -> list[int]:
    """``seed + number`` would give neighbouring seeds nine splits in common. NumPy ignores a last entry of 0."""
    check_whole_number(seed, "seed", least=0)
    return [PAPER_SEED + number, seed ^ PAPER_SEED]


def protocol_splits(rated: RatedSet, *, seed: int = PAPER_SEED) -> list[Split]:
    """Give the splits that a set is evaluated on.

    Args:
        rated: A set with three references or more.
        seed: As for :func:`reference_splits`. It does not move an official test part.

    Returns:
        Ten :func:`reference_splits` or, if the set has an official split, that one, with an eighth of its training
        images set aside for validation.

    Example:
        >>> names = ["cat", "dog", "owl"]
        >>> len(protocol_splits(RatedSet(name="pets", paths=names, scores=[1, 2, 3], references=names)))
        10
    """
    if rated.official_test is None:
        return reference_splits(rated.references, seed=seed)
    test = np.array(rated.official_test)
    ranks = shuffled_ranks(rated.references, _seed_of_split(seed, 0))
    validation = ~test & (ranks % _VALIDATE_EVERY == 0)
    return [Split(~test & ~validation, validation, test)]


def checked_splits(rated: RatedSet, splits: Sequence[Split] | None = None, *, seed: int = PAPER_SEED) -> list[Split]:
    """Give the splits to evaluate a set on, or refuse them before any feature is computed.

    Args:
        rated: The set to be evaluated, of N images.
        splits: Your own, each three boolean masks ``(N,)``. By default they are its :func:`protocol_splits`.
        seed: Draws those.

    Returns:
        Splits with at least two images in every part.

    Raises:
        ShamisaError: If the set is too small for that, or one of your splits has a reference in two parts.

    Example:
        >>> names = [str(number) for number in range(20)]
        >>> len(checked_splits(RatedSet(name="line", paths=names, scores=range(20), references=names)))
        10
    """
    if not isinstance(rated, RatedSet):
        raise ShamisaError(f"expected a RatedSet, as load_rated gives, not {type(rated).__name__}")
    splits = protocol_splits(rated, seed=seed) if splits is None else [_checked(split, rated) for split in splits]
    if not splits:
        raise ShamisaError(f"{rated.name}: there must be at least one split")
    for split in splits:
        if any(part.sum() < LEAST_IMAGES for part in split):
            raise ShamisaError(
                f"{rated.name}: too few rows ({len(rated)}) to give every validation and test part two images"
            )
    return splits


def _checked(split: Split, rated: RatedSet) -> Split:
    masks = [np.asarray(mask) for mask in split]
    if len(masks) != len(Split._fields) or any(mask.dtype != bool or mask.shape != (len(rated),) for mask in masks):
        raise ShamisaError(f"{rated.name}: a split is three boolean masks of {len(rated)}: train, validation and test")
    for part, mask in zip(Split._fields, masks, strict=True):
        if mask.sum() < LEAST_IMAGES:
            raise ShamisaError(f"{rated.name}: a split's {part} part has {mask.sum()} images, and needs two or more")
    references = np.array(rated.references)
    names, parts = np.unique(np.concatenate([np.unique(references[mask]) for mask in masks]), return_counts=True)
    if (parts > 1).any():
        leaked = names[parts.argmax()].item()
        raise ShamisaError(f"{rated.name}: a split has the reference {leaked!r} in two parts, so it would leak")
    return Split(*masks)
