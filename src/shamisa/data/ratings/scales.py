"""Finding numbers that are not scores. One 999 for "not rated", or 35 for 3.5, would flatten a fitted head."""

import itertools
from collections.abc import Sequence

# A study has no more codes than this, such as one each for "not shown", "skipped" and "timed out".
_MOST_CODES = 3
# Slips of the keyboard differ from one another, so they are bounded by their share of the rows.
_ROWS_PER_SLIP = 10
_USUAL_TOPS = (10, 100)
# A value past a usual top is off the scale if it is also this many times as large as the rest.
_FAR_FACTOR = 3
# Codes that lie nearer than that, with the top of the scale that they are used beside.
_TOP_BESIDE_CODE: dict[float, int] = {9: 5, 255: 100}
_MOST_STARS = 10
# A copy can be rated a little above its reference, which takes a DMOS below 0 by this share of the scale.
_OVERSHOOT = 0.04


def off_the_scale(scores: Sequence[float], *, lower_is_better: bool, stated: tuple[float, float] | None) -> set[float]:
    """The values that lie off the others' scale, or are whole numbers outside the one that the header states.

    Args:
        scores: Every rating in a table, as it is written there.
        lower_is_better: Whether they measure a loss of quality, as a DMOS does.
        stated: The lowest and the highest score, if the column's title gives them.

    Example:
        >>> scores = [1.5, 2.0, 3.5, 4.0, 5.0, -1.0, 999.0]
        >>> sorted(off_the_scale(scores, lower_is_better=False, stated=None))
        [-1.0, 999.0]
    """
    found = _too_large(scores)
    remaining = sorted(set(scores) - found)
    found |= _below_the_scale(remaining, lower_is_better=lower_is_better)
    if stated:
        lowest, highest = stated
        found |= {score for score in scores if score.is_integer() and not lowest <= score <= highest}
    return found


def _too_large(scores: Sequence[float]) -> set[float]:
    """The largest values, if a gap parts them from the rest: a tenth of the rows, or three values in any number."""
    sizes = sorted(map(abs, scores), reverse=True)
    most_slips = 1 + len(sizes) // _ROWS_PER_SLIP
    gaps_under_slips = itertools.pairwise(sizes[: most_slips + 1])

    # One value alone is no scale, so the gap above the smallest does not count.
    distinct = sorted(set(sizes), reverse=True)[:-1]
    gaps_under_codes = itertools.pairwise(distinct[: _MOST_CODES + 1])

    apart = [size for size, below in (*gaps_under_slips, *gaps_under_codes) if _stands_apart(size, below)]
    if not apart:
        return set()
    threshold = min(apart)
    return {score for score in scores if abs(score) >= threshold}


def _stands_apart(size: float, top_of_rest: float) -> bool:
    """Whether ``size`` cannot belong to a scale on which all smaller values reach only ``top_of_rest``."""
    is_far = top_of_rest > 0 and size > _FAR_FACTOR * top_of_rest
    alone_passes_a_top = any(top_of_rest <= top < size for top in _USUAL_TOPS)
    is_known_code = size in _TOP_BESIDE_CODE and 1 < top_of_rest <= _TOP_BESIDE_CODE[size]
    return (is_far and alone_passes_a_top) or is_known_code


def _below_the_scale(values: list[float], *, lower_is_better: bool) -> set[float]:
    """A few whole negative numbers under a scale that starts at 0 or 1, or 0 under means that start at 1.

    Here and below, ``values`` are distinct and in rising order.
    """
    negative = [value for value in values if value < 0]
    scale = [value for value in values if value >= 0]
    if len(scale) < 2:
        return set()
    if not negative:
        return {0.0} if not lower_is_better and _is_zero_under_means(scale) else set()
    if len(negative) > _MOST_CODES or not _are_whole(negative):
        return set()
    if _is_two_sided(values, negatives=len(negative)):
        return set()
    if lower_is_better and scale[0] - negative[0] <= _OVERSHOOT * scale[-1]:
        return set()
    return set(negative)


def _is_zero_under_means(values: list[float]) -> bool:
    """A rater may give no star, but a mean of 0 is hardly real where no other lies under 1."""
    others_are_stars = 1 <= values[1] < values[-1] <= _MOST_STARS
    return values[0] == 0 and others_are_stars and not _are_whole(values)


def _is_two_sided(values: list[float], *, negatives: int) -> bool:
    """Whether the negative values are the lower end of a scale such as -3 to 3."""
    is_lone_among_means = negatives == 1 and not _are_whole(values)
    reaches_as_far_down = -values[0] >= values[-1] / 2
    first_step, *later_steps = (higher - lower for lower, higher in itertools.pairwise(values))
    return not is_lone_among_means and reaches_as_far_down and first_step <= max(later_steps)


def _are_whole(values: list[float]) -> bool:
    return all(value.is_integer() for value in values)
