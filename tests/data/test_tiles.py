"""Which tiles are cut, at what scale, and what does not change them."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from shamisa.data import Viewing, cut_tiles, size_in_octaves
from tests.support import as_floats, generator, photo, seeds

OVERVIEW = Viewing(256 * 256)


def tiles_of(images, **options):
    return cut_tiles(images, OVERVIEW(images), **options)


@pytest.mark.parametrize(("side", "scale"), [(240, 2), (480, 1), (960, 2**-0.2), (3840, 2**-0.6)])
def test_a_ramp_shows_the_scale_of_the_tiles(side, scale):
    ramp = (torch.arange(side) / side).expand(1, 3, side, side)
    lower_right = tiles_of(ramp)[0, 3, 0]
    assert (lower_right[0, 100] - lower_right[0, 20]).item() == pytest.approx(80 / scale / side, rel=0.01)


def test_native_size_enlarges_nothing():
    ramp = (torch.arange(300) / 300).expand(1, 3, 300, 300)
    lower_right = tiles_of(ramp, size="native")[0, 3, 0]
    assert (lower_right[0, 100] - lower_right[0, 20]).item() == pytest.approx(80 / 300, rel=0.01)
    assert size_in_octaves(ramp, "native").item() == 0


@pytest.mark.parametrize("quarter", range(4))
def test_a_small_subject_is_found_in_its_own_quarter(quarter):
    images = torch.full((1, 3, 1200, 1800), 0.5)
    top = 200 + 600 * (quarter // 2)
    left = 300 + 900 * (quarter % 2)
    images[..., top : top + 160, left : left + 160] = as_floats(photo(160))
    covered = ((tiles_of(images)[0] - 0.5).abs() > 1e-3).float().mean((1, 2, 3))
    assert covered[quarter] > 0.6
    assert covered.count_nonzero() == 1


def test_a_thin_border_is_in_no_tile():
    images = F.pad(torch.full((1, 3, 580, 580), 0.3), (10, 10, 10, 10), value=1)
    torch.testing.assert_close(tiles_of(images), torch.full((1, 4, 3, 128, 128), 0.3))


def test_a_quarter_turn_gives_the_same_tiles_and_a_mirror_transposes_them():
    images = as_floats(photo(300).resize((700, 500)))
    tiles = tiles_of(images)
    torch.testing.assert_close(tiles_of(images.rot90(1, (2, 3)))[:, [2, 0, 3, 1]], tiles, atol=1e-4, rtol=0)
    torch.testing.assert_close(tiles_of(images.flip(3))[:, [1, 0, 3, 2]].mT, tiles, atol=1e-4, rtol=0)


def test_each_picture_of_a_batch_gets_its_own_tiles():
    batch = torch.cat([as_floats(photo(200, number).resize((640, 480))) for number in range(3)])
    torch.testing.assert_close(tiles_of(batch), torch.cat([tiles_of(each) for each in batch.split(1)]))


@given(st.integers(1, 3000), st.integers(1, 200), st.booleans(), st.sampled_from(["screen", "native"]))
def test_a_plain_picture_of_any_shape_gives_plain_tiles(long, short, upright, size):
    color = torch.rand(1, 3, 1, 1, generator=generator())
    images = color.expand(1, 3, *((long, short) if upright else (short, long)))
    torch.testing.assert_close(tiles_of(images, side=32, size=size), color.expand(1, 4, 3, 32, 32))


@given(seeds, st.integers(1, 3000), st.integers(1, 400), st.sampled_from(["screen", "native"]))
def test_tiles_are_the_same_with_gradients_and_without(seed, height, width, size):
    images = torch.rand(2, 3, height, width, generator=generator(seed))
    overview = torch.rand(2, 3, 32, 32, generator=generator(seed))
    plain = cut_tiles(images, overview, side=32, size=size)
    followed = cut_tiles(images.requires_grad_(), overview, side=32, size=size)
    assert followed.requires_grad
    torch.testing.assert_close(plain, followed.detach())
