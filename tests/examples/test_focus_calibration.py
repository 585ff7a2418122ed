"""The calibration of the built-in models' `focus` head, on synthetic features."""

import pytest
import torch

from distillation.focus_calibration import FOCUS_THRESHOLD, calibrate_focus_head
from distillation.focus_examples import FocusExamples
from shamisa.models import FAULTS, VISIBLE, LinearHead

BACKGROUND_PENALTY = 30.0


def build_features(blur, *, has_background=False):
    """Return ``(..., 2)``: the subject's blur, and whether the background is blurred."""
    return torch.stack([blur, torch.full_like(blur, has_background)], dim=-1)


@pytest.fixture(scope="module")
def calibrated_head():
    focus_head = LinearHead(centre=[0, 0], weight=[-1, -BACKGROUND_PENALTY], bias=85)
    fault_head = LinearHead(
        centre=[0, 0], weight=[[fault == "blur", 0] for fault in FAULTS], bias=torch.zeros(len(FAULTS))
    )
    blur = torch.linspace(0, 40, 201)[:, None].expand(-1, 3)
    examples = FocusExamples(
        frames=build_features(blur[:, :2]),
        references=build_features(blur),
        composites=build_features(blur, has_background=True),
        shaken_frames=build_features(blur[:, 0]),
    )
    return calibrate_focus_head(focus_head, fault_head, examples)


def test_blur_threshold_maps_to_focus_threshold(calibrated_head):
    assert calibrated_head(build_features(torch.tensor(VISIBLE))).item() == pytest.approx(FOCUS_THRESHOLD, abs=0.5)


def test_blurred_background_does_not_cross_threshold(calibrated_head):
    sharp, blurred = calibrated_head(build_features(torch.tensor([VISIBLE - 5, VISIBLE + 5]), has_background=True))
    assert blurred < FOCUS_THRESHOLD < sharp
