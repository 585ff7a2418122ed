"""Calibration of the ``focus`` head, so that 50 corresponds to the threshold of the ``blur`` output."""

import torch
from torch import Tensor

from distillation.focus_examples import FocusExamples
from distillation.refining import Evidence, Refinement
from shamisa.fitting import feature_scale
from shamisa.models import FAULTS, VISIBLE, LinearHead

FOCUS_THRESHOLD = 50.0
# The fraction of the frames, nearest to the `blur` threshold, that locate it on the uncalibrated scale.
_NEAR_THRESHOLD_FRACTION = 0.1
# Restores part of the range above the threshold, which the offset reduces.
_GAIN = 1.25
# A composite need not be further than this from the threshold, whatever its reference's value.
_MARGIN = 15.0
# Chosen on a held-out quarter of the examples.
_ANCHOR_WEIGHT = 10.0
_SHARP_WEIGHT = 100.0
_BLURRED_WEIGHT = 30.0


def calibrate_focus_head(focus_head: LinearHead, fault_head: LinearHead, examples: FocusExamples) -> LinearHead:
    """Return a head that is 50 where a full frame's ``blur`` becomes visible, and ignores blurred backgrounds.

    An affine map alone would put most sharp subjects on blurred backgrounds below 50. A ridge refinement therefore
    keeps each composite on its reference's side of the threshold, while full frames keep their rescaled values.
    """
    frames = examples.frames.flatten(0, 1)
    rescaled = _rescale_head(focus_head, fault_head, frames)
    # The last reference is already among the frames.
    anchors = torch.cat([frames, examples.references[:, :-1].flatten(0, 1), examples.shaken_frames])

    references = examples.references.flatten(0, 1)
    differences = examples.composites.flatten(0, 1) - references
    distances = rescaled(references) - FOCUS_THRESHOLD
    is_sharp = distances >= 0
    slack = (distances.abs() - _MARGIN).clamp(min=0)
    evidence = [
        Evidence(anchors, rescaled(anchors), _ANCHOR_WEIGHT),
        Evidence(-differences, slack, _SHARP_WEIGHT, "limit").only(is_sharp),
        Evidence(differences, slack, _BLURRED_WEIGHT, "limit").only(~is_sharp),
    ]
    return Refinement(rescaled, evidence, scale=feature_scale(frames)).head()


def _rescale_head(focus_head: LinearHead, fault_head: LinearHead, frames: Tensor) -> LinearHead:
    """Map to 50 the median output for those ``frames``, ``(N, D)``, whose ``blur`` is nearest its threshold."""
    blur_distances = (fault_head(frames)[:, FAULTS.index("blur")] - VISIBLE).abs()
    is_near_threshold = blur_distances <= blur_distances.quantile(_NEAR_THRESHOLD_FRACTION)
    threshold = focus_head(frames[is_near_threshold]).median()
    bias = FOCUS_THRESHOLD + _GAIN * (focus_head.bias - threshold)
    return LinearHead(centre=focus_head.centre, weight=_GAIN * focus_head.weight, bias=bias)
