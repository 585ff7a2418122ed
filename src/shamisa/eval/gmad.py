"""Group maximum differentiation (Ma et al., 2016): pairs on which two models disagree most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class GmadPair(NamedTuple):
    """Two images that the defender scores alike, and the attacker as far apart as it can.

    Attributes:
        bin: The defender's bin that holds both, from 0 for its lowest scores.
        best: The index of the attacker's best image in that bin.
        worst: The index of its worst.

    Example:
        >>> GmadPair(bin=0, best=7, worst=2).best
        7
    """

    bin: int
    best: int
    worst: int


def gmad_pairs(*, defender: ArrayLike, attacker: ArrayLike, bins: int = 10) -> list[GmadPair]:
    """Find the pairs with which one model can best refute another.

    Args:
        defender: One model's scores, ``(N,)``.
        attacker: The other's, for the same images.
        bins: The defender's scores are cut into this many bins of equal count.

    Returns:
        A pair for each bin with two images or more, lowest bin first.

    Example:
        >>> gmad_pairs(defender=[1, 2, 3, 4], attacker=[5, 9, 7, 6], bins=2)
        [GmadPair(bin=0, best=1, worst=0), GmadPair(bin=1, best=2, worst=3)]
    """
    order = np.argsort(np.asarray(defender), kind="stable")
    attacks = np.asarray(attacker)
    pairs = []
    for number, images in enumerate(np.array_split(order, bins)):
        if len(images) > 1:
            scores = attacks[images]
            pairs.append(GmadPair(number, best=int(images[scores.argmax()]), worst=int(images[scores.argmin()])))
    return pairs
