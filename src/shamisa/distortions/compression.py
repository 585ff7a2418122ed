"""The compression family: each codec in whichever version is faster on the images' device."""

from torch import Generator, Tensor

from shamisa.distortions.block_dct import pillow_jpeg, tensor_jpeg
from shamisa.distortions.registry import register
from shamisa.distortions.wavelet import tensor_jpeg2000

__all__ = ["jpeg", "jpeg2000"]


@register(family="compression", levels=(16, 32, 45, 120, 170), localizable=False, broadcasts=True)
def jpeg2000(images: Tensor, ratio: Tensor, generator: Generator) -> Tensor:
    r"""Compress with a model of JPEG 2000: five levels of the 5/3 wavelet, and a dead-zone quantiser.

    .. math:: c' = \Delta (n + \operatorname{sign}(n) / 2), \quad n = \operatorname{trunc}(c / \Delta)

    The step :math:`\Delta` of the coefficients :math:`c` is that whose estimated stream has :math:`8 / r` bits for each
    sample. The parameter is the compression ratio :math:`r`, from 16 to 170.

    Example:
        >>> import torch
        >>> noise = torch.rand(1, 3, 64, 64)
        >>> mild, harsh = (jpeg2000(noise, severity, torch.Generator()) for severity in (0.0, 1.0))
        >>> bool(noise.dist(mild) < noise.dist(harsh))
        True
    """
    return tensor_jpeg2000(images, ratio.flatten())


@register(family="compression", levels=(43, 36, 24, 7, 4), localizable=False)
def jpeg(images: Tensor, quality: Tensor, generator: Generator) -> Tensor:
    r"""Compress as a baseline 4:2:0 JPEG: with libjpeg on the CPU, and with its lossy steps as tensors elsewhere.

    .. math:: c' = Q_q \operatorname{round}(c / Q_q)

    :math:`c` is the DCT of a block of 8 x 8 pixels, and :math:`Q_q` is libjpeg's table. The parameter is the quality
    :math:`q`, rounded, from 43 down to 4.

    Example:
        >>> import torch
        >>> faint_ramp = torch.linspace(0.48, 0.52, 8).expand(1, 3, 8, 8)
        >>> len(jpeg(faint_ramp, 1.0, torch.Generator()).unique())
        1
    """
    codec = pillow_jpeg if images.is_cpu else tensor_jpeg
    return codec(images, quality.flatten().round())
