import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from shamisa.distortions.filters import convolve, gaussian_filter
from tests.support import generator, on_each_device, seeds

sides = st.integers(1, 30)


@on_each_device
@pytest.mark.parametrize("density", [0.1, 1], ids=["few taps", "many"])
@given(seed=seeds, height=sides, width=sides)
def test_each_image_is_convolved_with_its_own_kernel(device, density, seed, height, width):
    images = torch.rand(2, 3, height, width, generator=generator(seed))
    kernels = (density - torch.rand(2, 1, 9, 9, generator=generator(seed + 1))).relu()
    kernels[..., 0, 1] = 1
    expected = [
        ndimage.convolve(image, kernel / kernel.sum(), mode="nearest")
        for image, kernel in zip(images.numpy(), kernels.numpy(), strict=True)
    ]
    np.testing.assert_allclose(convolve(images.to(device), kernels.to(device)).cpu(), expected, atol=1e-5)


@on_each_device
@pytest.mark.parametrize("sigma", [0.5, 3.0, 10.0])
@given(seed=seeds, height=sides, width=sides)
def test_a_gaussian_reaches_two_deviations(device, sigma, seed, height, width):
    images = torch.rand(2, 3, height, width, generator=generator(seed))
    expected = ndimage.gaussian_filter(images.numpy(), sigma, mode="nearest", truncate=2, axes=(2, 3))
    np.testing.assert_allclose(gaussian_filter(images.to(device), sigma, radius=25).cpu(), expected, atol=1e-5)
