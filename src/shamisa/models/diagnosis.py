"""What is wrong with a picture."""

from typing import TypedDict, cast

from shamisa.inference.network import Result
from shamisa.models.networks.heads import FAULTS

VISIBLE = 11.0
"""A fault counts as visible from this value on."""


class Diagnosis(TypedDict):
    """A dict with a picture's score and faults. Each of the six faults runs from 0, for none, to 100, for ruinous.

    Example:
        >>> list(Diagnosis.__annotations__)[:4]
        ['score', 'fault', 'blur', 'noise']
    """

    score: float
    """From 0 to 100. Higher is better."""
    fault: str
    """The name of the fault that costs most, or empty if none is visible."""
    blur: float
    """Missed focus, shake or enlargement."""
    noise: float
    """Grain and specks."""
    compression: float
    """A codec's blocks and ringing."""
    underexposure: float
    """Too little light."""
    overexposure: float
    """Too much light."""
    low_contrast: float
    """Haze, or a narrow range of tones."""
    focus: float
    """The sharpness of the most detailed parts near full resolution, from 0 to 100. Under 50 is soft."""
    width: int
    """Of the upright picture, in pixels."""
    height: int
    """Of the upright picture, in pixels."""


def diagnosis_of(result: Result) -> Diagnosis:
    """Put one picture's ``score``, ``faults``, ``focus``, ``width`` and ``height`` into plain Python's terms."""
    faults = dict(zip(FAULTS, result["faults"].clip(0, 100).tolist(), strict=True))
    costliest = max(FAULTS, key=faults.__getitem__)
    diagnosis = {
        "score": float(result["score"]),
        "fault": costliest if faults[costliest] >= VISIBLE else "",
        **faults,
        "focus": float(result["focus"]),
        "width": int(result["width"]),
        "height": int(result["height"]),
    }
    return cast(Diagnosis, diagnosis)
