"""Ordering a group. A mild copy scores within a point or two of its original, so signs of copying count as well."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from shamisa.grouping.spectra import Spectrum, is_enlargement

_POINTS_PER_FOCUS = 0.16
# Over this size, a reduced copy can score as well as its original.
_LARGE_PIXELS = 1e6
_POINTS_PER_DOUBLING = 4.0

# A picture is taken for a crop if another has between these multiples of its area.
_CROPPED_FROM = (1.005, 1.8)
_COST_OF_CROPPING = 8.0
# A picture is taken for recompressed if another of its area has a file that is this many times as large.
_RECOMPRESSED_FROM = 1.25
_COST_OF_RECOMPRESSION = 2.5
_COST_OF_LOST_DATE = 5.0
# An export is sharpened and brightened, and can be made again from its RAW file.
_POINTS_FOR_RAW = 12.0
# A picture with this top level cannot be brightened without losing highlights.
_NEARLY_WHITE = 220
_COST_PER_LOG_BRIGHTNESS = 50.0
_MOST_COST_OF_BRIGHTENING = 6.0
# A smaller difference in area is a crop, or too small to show in the spectrum.
_MIN_ENLARGED_AREA_RATIO = 1.2
# A border was added if another image has at most this multiple of its fraction of border, and the same content shape.
_MAX_BORDER_RATIO = 0.5
_MIN_ADDED_BORDER_FRACTION = 0.02
_MAX_LOG_ASPECT_DIFFERENCE = 0.03
# Bounds the pairwise comparisons in a very large group.
_MAX_SOURCE_COUNT = 16


class Facts(NamedTuple):
    """What ranking knows of a picture.

    Attributes:
        score: From 0 to 100.
        focus: From 0 to 100, or 0 if the model gives none.
        shape: Its height and width.
        content_shape: Those of its content, without uniform borders.
        spectrum: Its power spectrum.
        file_size: In bytes.
        brightness: Its mean level, from 0 to 255.
        top_level: The level of its highlights.
        time: When it was taken, in seconds, if the file says.
        has_raw: Whether it is a RAW file, or has one beside it.
        standing: Decides between equals. Lower is better.
    """

    score: float
    focus: float
    shape: tuple[int, ...]
    content_shape: tuple[int, ...]
    spectrum: Spectrum
    file_size: int
    brightness: float
    top_level: int
    time: float | None
    has_raw: bool
    standing: tuple[int, ...]

    @property
    def pixels(self) -> int:
        """Its area."""
        return math.prod(self.shape)

    @property
    def border_fraction(self) -> float:
        """The fraction of its area that is uniform border."""
        return 1 - math.prod(self.content_shape) / self.pixels


def best_first(group: Sequence[Facts]) -> list[int]:
    """Give the places of a group's pictures, from the best to the worst. Equals keep their order.

    An enlargement or a copy with an added border follows all other images: its extra pixels hold no information.
    """
    if len(group) == 1:
        return [0]
    is_derived = _detect_derived_images(group)
    indices = []
    for expected in (False, True):
        tier = [index for index, value in enumerate(is_derived) if value == expected]
        indices += [tier[position] for position in _sort_by_merit([group[index] for index in tier])]
    return indices


def _detect_derived_images(group: Sequence[Facts]) -> list[bool]:
    """Return whether each image was made from a smaller one of the group, by enlarging it or by adding a border."""
    image_by_area = {image.pixels: image for image in sorted(group, key=_own_merit)}
    sources = sorted(image_by_area.values(), key=_own_merit)[-_MAX_SOURCE_COUNT:]
    return [any(_is_derived_from(image, source) for source in sources) for image in group]


def _is_derived_from(image: Facts, source: Facts) -> bool:
    # Copying may drop a capture time, but it never adds or changes one. And a RAW file is never a copy.
    if image.has_raw or image.time not in (None, source.time):
        return False
    if _has_added_border(image, source):
        return True
    is_larger = image.pixels >= _MIN_ENLARGED_AREA_RATIO * source.pixels
    return is_larger and is_enlargement(image.spectrum, smaller=source.spectrum, smaller_area=source.pixels)


def _has_added_border(image: Facts, source: Facts) -> bool:
    has_more_border = image.border_fraction >= max(
        _MIN_ADDED_BORDER_FRACTION, source.border_fraction / _MAX_BORDER_RATIO
    )
    # A source with fewer pixels than the content is a reduced copy, and the bordered image has more detail.
    has_all_content = source.pixels >= math.prod(image.content_shape) / _MIN_ENLARGED_AREA_RATIO
    aspect_differences = (
        abs(_compute_log_aspect(image.content_shape) - _compute_log_aspect(shape))
        for shape in (source.shape, source.content_shape)
    )
    return has_more_border and has_all_content and min(aspect_differences) <= _MAX_LOG_ASPECT_DIFFERENCE


def _compute_log_aspect(shape: tuple[int, ...]) -> float:
    return math.log(max(shape) / min(shape))


def _sort_by_merit(group: Sequence[Facts]) -> list[int]:
    costs = zip(_costs_of_cropping(group), _costs_of_recompression(group), _costs_of_brightening(group), strict=True)
    merits = [_own_merit(picture) - sum(its_costs) for picture, its_costs in zip(group, costs, strict=True)]
    return sorted(range(len(group)), key=lambda place: (-merits[place], group[place].standing))


def _own_merit(picture: Facts) -> float:
    doublings = math.log2(max(1, picture.pixels / _LARGE_PIXELS))
    merit = picture.score + _POINTS_PER_FOCUS * picture.focus + _POINTS_PER_DOUBLING * doublings
    if picture.has_raw:
        return merit + _POINTS_FOR_RAW
    # A camera writes the date, and many programs that make copies drop it.
    return merit - _COST_OF_LOST_DATE if picture.time is None else merit


def _costs_of_cropping(group: Sequence[Facts]) -> list[float]:
    areas = sorted(picture.pixels for picture in group)
    costs = []
    for picture in group:
        first, last = (bisect.bisect(areas, picture.pixels * multiple) for multiple in _CROPPED_FROM)
        costs.append(_COST_OF_CROPPING if last > first else 0.0)
    return costs


def _costs_of_recompression(group: Sequence[Facts]) -> list[float]:
    largest_by_area: dict[int, int] = {}
    for picture in group:
        largest_by_area[picture.pixels] = max(picture.file_size, largest_by_area.get(picture.pixels, 0))
    are_small = [largest_by_area[picture.pixels] > _RECOMPRESSED_FROM * picture.file_size for picture in group]
    return [_COST_OF_RECOMPRESSION if is_small else 0.0 for is_small in are_small]


def _costs_of_brightening(group: Sequence[Facts]) -> list[float]:
    """Only pictures with the same date, or with none, can be copies of each other."""
    darkest_by_time: dict[float | None, float] = {}
    for picture in group:
        if picture.top_level >= _NEARLY_WHITE:
            darkest_by_time[picture.time] = min(picture.brightness, darkest_by_time.get(picture.time, math.inf))
    costs = []
    for picture in group:
        darkest = darkest_by_time.get(picture.time, picture.brightness)
        cost = _COST_PER_LOG_BRIGHTNESS * math.log((picture.brightness + 1) / (darkest + 1))
        costs.append(min(max(cost, 0.0), _MOST_COST_OF_BRIGHTENING))
    return costs
