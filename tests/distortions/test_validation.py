"""Inputs outside the documented ranges raise, and gradients are finite."""

import pytest
import torch

from shamisa import ShamisaError
from shamisa.distortions import (
    DISTORTIONS,
    Composer,
    Composition,
    Damage,
    LocalPlan,
    Step,
    apply_composition,
    apply_local_plan,
    apply_plan,
    distort_inside,
)
from tests.support import as_floats, generator, photo

DARKEN = DISTORTIONS["darken"]
MASK = torch.ones(32, 32, dtype=torch.bool)
ENTRY_POINTS = {
    "call": lambda images, severity: DARKEN(images, severity, generator()),
    "tensor severity": lambda images, severity: DARKEN(images, torch.tensor([severity]), generator()),
    "mask": lambda images, severity: distort_inside(DARKEN, images, severity, generator(), masks=MASK),
    "composition": lambda images, severity: apply_composition(Composition((Step(DARKEN, (severity,)),)), images),
    "local plan": lambda images, severity: apply_local_plan(
        LocalPlan(((Damage(DARKEN, severity),),), (DARKEN,)), images
    ),
}
each_entry_point = pytest.mark.parametrize("distort", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


@each_entry_point
@pytest.mark.parametrize("severity", [30, -0.5, float("nan")])
def test_severity_out_of_range_raises(distort, severity):
    with pytest.raises(ShamisaError, match=rf"severity must be in \[0, 1\], got .*{severity}"):
        distort(as_floats(photo(32)), severity)


@each_entry_point
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 255)])
def test_pixels_out_of_range_raise(distort, low, high):
    images = torch.linspace(low, high, 32).expand(1, 3, 32, 32)
    with pytest.raises(ShamisaError, match=rf"images must be in \[0, 1\], got values from {low} to {high}"):
        distort(images, 0.5)


@pytest.mark.parametrize("severity", ["high", None, torch.ones(2)], ids=repr)
def test_severity_of_wrong_type_or_shape_raises(severity):
    with pytest.raises(ShamisaError, match=r"severity must be a number or have shape \(1,\)"):
        DARKEN(as_floats(photo(32)), severity, generator())


def test_plan_rejects_normalized_views():
    with pytest.raises(ShamisaError, match=r"images must be in \[0, 1\]"):
        apply_plan(Composer().draw(items=1, seed=0), torch.linspace(-1, 1, 32).expand(1, 2, 3, 32, 32))


def test_resampling_overshoot_is_clamped():
    images = torch.tensor([-0.1, 1.1]).expand(1, 3, 1, 2)
    assert DISTORTIONS["mean_shift_up"](images, 0.0, generator()).unique().tolist() == [0, 1]


def test_validation_works_under_vmap():
    images = as_floats(photo(32)).expand(2, 1, 3, 32, 32)
    distort = torch.func.vmap(lambda batch: DISTORTIONS["mean_shift_up"](batch, 1.0, generator()))
    torch.testing.assert_close(distort(images), (images + 0.185).clamp(0, 1))


# libjpeg has no gradient.
@pytest.mark.parametrize("name", sorted(set(DISTORTIONS) - {"jpeg", "enlargement"}))
def test_gradient_is_finite_on_flat_regions(name):
    images = as_floats(photo(64)).clone()
    images[..., :24, :] = 0
    images[..., 40:, :] = 1
    distorted = DISTORTIONS[name](images.requires_grad_(), 0.7, generator())
    (gradient,) = torch.autograd.grad(distorted.sum(), images)
    assert gradient.isfinite().all()
