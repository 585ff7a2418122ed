"""The tensor codecs against Pillow's, and the colour spaces against scikit-image's."""

import io

import pytest
import skimage.color
import torch
from PIL import Image

from shamisa.data.images.viewing import as_picture
from shamisa.distortions import DISTORTIONS
from shamisa.distortions.block_dct import pillow_jpeg, tensor_jpeg
from shamisa.distortions.colorspace import from_roots, to_lab, to_roots
from shamisa.distortions.wavelet import tensor_jpeg2000
from tests.support import as_floats, gb82_crops, needs_shared, on_each_device, photo, psnr


@pytest.fixture(scope="module", params=["samples", pytest.param("gb82", marks=needs_shared)])
def crops(request):
    if request.param == "gb82":
        return gb82_crops()
    return torch.cat([as_floats(photo(224, number)) for number in range(8)])


def error_correlation(first, second, source):
    return torch.corrcoef(torch.stack([(first - source).flatten(), (second - source).flatten()]))[0, 1]


@on_each_device
@pytest.mark.parametrize("quality", DISTORTIONS["jpeg"].levels)
def test_jpeg_has_libjpegs_strength_and_artefacts(crops, quality, device):
    levels = torch.full((len(crops),), float(quality))
    real = pillow_jpeg(crops, levels)
    ours = tensor_jpeg(crops.to(device), levels.to(device)).cpu()
    assert psnr(ours, crops) == pytest.approx(psnr(real, crops), abs=0.5)
    assert error_correlation(ours, real, crops) > 0.9


@on_each_device
@pytest.mark.parametrize("ratio", DISTORTIONS["jpeg2000"].levels)
def test_jpeg2000_has_openjpegs_strength_and_artefacts(crops, ratio, device):
    def round_trip(image):
        stream = io.BytesIO()
        as_picture(image).save(stream, "JPEG2000", quality_layers=[ratio])
        return as_floats(Image.open(stream))

    real = torch.cat([round_trip(crop) for crop in crops])
    ours = tensor_jpeg2000(crops.to(device), torch.full((len(crops),), float(ratio), device=device)).cpu()
    assert psnr(ours, crops) == pytest.approx(psnr(real, crops), abs=1)
    assert error_correlation(ours, real, crops) > 0.7


def test_lab_is_cielab_and_comes_back():
    image = as_floats(photo())
    expected = torch.from_numpy(skimage.color.rgb2lab(image[0].numpy(), channel_axis=0))
    torch.testing.assert_close(to_lab(image)[0], expected, atol=0.02, rtol=0)
    torch.testing.assert_close(from_roots(to_roots(image)), image, atol=1e-4, rtol=0)
