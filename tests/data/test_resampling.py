import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from shamisa.data import as_tensor
from shamisa.data.images import resampling
from shamisa.data.images.resampling import resample_pictures, suits_bands
from tests.support import generator, seeds

sizes = st.tuples(st.integers(1, 300), st.integers(2, 300))


@given(seeds, sizes, sizes)
def test_sums_of_rows_give_torchs_bicubic_resampling(seed, before, after):
    image = as_tensor(torch.randint(256, (*before, 3), generator=generator(seed), dtype=torch.uint8).numpy())
    assert suits_bands(image)
    expected = F.interpolate(image.double().contiguous() / 255, after, mode="bicubic", antialias=True)
    torch.testing.assert_close(resample_pictures(image, after), expected.float(), atol=2e-5, rtol=0)


@given(seeds, sizes, sizes, st.integers(1, 20_000))
def test_the_size_of_the_bands_changes_nothing(seed, before, after, band_values):
    image = torch.rand(1, 3, *before, generator=generator(seed))
    expected = resample_pictures(image, after)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resampling, "_BAND_VALUES", band_values)
        patch.setattr(resampling, "_bands", resampling._bands.__wrapped__)
        assert torch.equal(resample_pictures(image, after), expected)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_large_batches_of_floats_take_the_same_way_unless_they_need_gradients(layout):
    images = torch.rand(2, 3, 900, 1200, generator=generator()).contiguous(memory_format=layout)
    expected = F.interpolate(images, (90, 131), mode="bicubic", antialias=True)
    assert suits_bands(images)
    torch.testing.assert_close(resample_pictures(images, (90, 131)), expected, atol=1e-4, rtol=0)
    assert not suits_bands(images.requires_grad_())
