"""What every registered distortion promises."""

import itertools
import pydoc

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from shamisa.distortions import DISTORTIONS
from tests.support import as_floats, generator, on_each_device, photo, psnr, seeds

each_distortion = pytest.mark.parametrize("distortion", DISTORTIONS.values(), ids=str)

# The most that `psnr` gives.
INDISTINGUISHABLE = 60


@each_distortion
@on_each_device
@settings(max_examples=20)
@given(
    seed=seeds,
    height=st.integers(1, 50),
    width=st.integers(1, 50),
    dtype=st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
)
def test_keeps_shape_dtype_device_and_range_and_leaves_its_input_and_global_state_alone(
    distortion, device, seed, height, width, dtype
):
    images = torch.rand(3, 3, height, width, generator=generator(seed)).to(device, dtype)
    images[0] = 0
    images_before = images.clone()
    state_before = torch.get_rng_state()

    result = distortion(images, torch.tensor([0.0, 0.4, 1.0]), generator(seed, device))

    assert (result.shape, result.dtype, result.device) == (images.shape, dtype, images.device)
    assert ((result >= 0) & (result <= 1)).all()
    assert images.equal(images_before)
    assert torch.get_rng_state().equal(state_before)


@each_distortion
@on_each_device
def test_one_seed_gives_one_result_and_each_image_has_its_own_severity(distortion, device):
    images = as_floats(photo()).repeat(2, 1, 1, 1).to(device)

    def distorted(*severities):
        return distortion(images, torch.tensor(severities), generator(1, device))

    mild = distorted(0.2, 0.2)
    harsh = distorted(1.0, 1.0)
    torch.testing.assert_close(distorted(0.2, 1.0), torch.stack([mild[0], harsh[1]]))
    assert not mild.equal(harsh)


@each_distortion
@on_each_device
def test_levels_that_share_work_are_those_of_separate_copies(distortion, device):
    image = as_floats(photo()).to(device)
    levels = [0.1, 0.5, 1.0]
    shared = distortion.at_levels(levels, generator(1, device))(image)
    separate = distortion(image.repeat(3, 1, 1, 1), torch.tensor(levels), generator(1, device))
    assert psnr(shared, separate) == INDISTINGUISHABLE


@each_distortion
@on_each_device
def test_damage_grows_with_severity(distortion, device):
    images = torch.cat([as_floats(photo(160, number)) for number in range(4)]).to(device)
    quality = [psnr(distortion(images, severity, generator(0, device)), images) for severity in (0, 0.25, 0.5, 0.75, 1)]
    assert all(later < earlier for earlier, later in itertools.pairwise(quality))
    assert quality[-1] < quality[0] - 1.5


@each_distortion
@pytest.mark.parametrize("count", [1, 2])
def test_never_reads_a_value_back_from_the_device(distortion, count):
    # Meta tensors have no values, so any read raises.
    images = torch.empty(count, 3, 40, 40, device="meta")
    assert distortion(images, torch.linspace(0.1, 0.9, count), generator()).is_meta


@each_distortion
def test_help_shows_its_formula_its_call_and_an_example(distortion):
    page = pydoc.plain(pydoc.render_doc(distortion))
    for part in (".. math::", "The parameter", "severity: From 0 to 1", f"{distortion.name}(", ">>>"):
        assert part in page
