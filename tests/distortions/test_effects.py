"""What single distortions do."""

import csv

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from shamisa.distortions import DISTORTIONS
from shamisa.distortions.small_copies import by_matrices, one_by_one
from tests.support import SHARED, as_floats, gb82_crops, generator, needs_shared, on_each_device, photo, psnr, seeds


def psnr_above_the_authors():
    """In dB, for each distortion's name and level."""
    crops = gb82_crops()
    with (SHARED / "expected" / "distortion_psnr.csv").open() as stream:
        _, *rows = csv.reader(stream)
    gaps = {}
    for name, *values in rows:
        for level, value in enumerate(values):
            damaged = DISTORTIONS[name](crops, level / 4, generator())
            gaps[name, level] = psnr(damaged, crops) - float(value)
    return gaps


@needs_shared
def test_strengths_match_the_authors_engine():
    gaps = psnr_above_the_authors()
    # The one value that the published definition does not give: see docs/method.md.
    assert 0 < gaps.pop(("jitter", 3)) < 2.5
    # Ours is the identity here, and the release's quantization also stretches each image's range.
    assert gaps.pop(("lab_saturation", 0)) == pytest.approx(60 - 50.8)
    assert all(2 < gaps.pop(("quantization", level)) < 10 for level in range(5))
    assert {key: gap for key, gap in gaps.items() if abs(gap) > 1.5} == {}


def test_impulse_noise_is_half_black_and_half_white():
    noisy = DISTORTIONS["impulse_noise"](torch.full((1, 3, 300, 300), 0.5), 1.0, generator())
    shares = [(noisy == value).float().mean().item() for value in (0, 1)]
    assert shares == pytest.approx([0.015, 0.015], rel=0.1)


@pytest.mark.parametrize(("name", "sign"), [("linear_contrast_up", 1), ("linear_contrast_down", -1)])
def test_linear_contrast_is_monotone_passes_its_points_and_starts_at_the_identity(name, sign):
    ramp = torch.linspace(0, 1, 101).expand(1, 3, 1, 101)
    torch.testing.assert_close(DISTORTIONS[name](ramp, 0, generator()), ramp)
    curve = DISTORTIONS[name](ramp, 1, generator())[0, 0, 0]
    assert curve.diff().min() > 0
    points = [0, 0.3 - sign * 0.15, 0.5, 0.7 + sign * 0.15, 1]
    assert curve[[0, 30, 50, 70, 100]].tolist() == pytest.approx(points, abs=1e-5)


@on_each_device
@settings(max_examples=20)
@given(seed=seeds, height=st.integers(1, 50), width=st.integers(2, 50))
def test_enlargement_resamples_alike_on_the_cpu_and_off_it(device, seed, height, width):
    # torch resamples an image of one column wrongly, so the two differ there.
    images = torch.rand(3, 3, height, width, generator=generator(seed))
    arguments = {
        "images": images,
        "factor": torch.tensor([1.3, 2.6, 7.9]),
        "quality": torch.full((3,), 70),
        "compressed": torch.zeros(3, dtype=torch.bool),
    }
    on_device = {name: value.to(device) for name, value in arguments.items()}
    torch.testing.assert_close(by_matrices(**on_device).clamp(0, 1).cpu(), one_by_one(**arguments))


def test_enlargement_compresses_alike_on_the_cpu_and_off_it():
    images = as_floats(photo(150)).repeat(2, 1, 1, 1)
    arguments = {"quality": torch.full((2,), 60), "compressed": torch.tensor([True, False])}
    with_jpeg, without_jpeg = one_by_one(images, torch.full((2,), 2.0), **arguments)
    off_the_cpu, _ = by_matrices(images, torch.full((2,), 2.0), **arguments).clamp(0, 1)
    assert psnr(off_the_cpu, with_jpeg) > psnr(without_jpeg, with_jpeg) + 5


# The sum of the absolute changes, and the generator's next number.
SEEDED = {
    "wide_blur": (1476.3, 361530),
    "enlargement": (706.4, 139694),
    "veil": (5624.5, 863976),
    "halos": (2445.0, 139694),
    "lost_packets": (3495.2, 672535),
}


@pytest.mark.parametrize("name", SEEDED)
def test_one_seeded_image_gets_the_damage_that_label_free_models_were_fitted_to(name):
    image = as_floats(photo())
    source = generator(4)
    change = (DISTORTIONS[name](image, 0.9, source) - image).abs().sum().item()
    expected_change, expected_number = SEEDED[name]
    assert change == pytest.approx(expected_change, rel=1e-3)
    assert torch.randint(10**6, (), generator=source) == expected_number
