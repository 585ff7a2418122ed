"""How much detail a picture has where it is sharpest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.distortions.colorspace import luma

_BLOCK = 4
# A variance in grey levels that is just visible.
_FAINT = 2
_QUANTILE = 0.9


def peak_detail(images: Tensor) -> Tensor:
    r"""Measure the local contrast that a tenth of each picture exceeds. A soft background does not lower it.

    .. math:: \operatorname{quantile}_{0.9} \log(1 + \sigma^2 / 2)

    Here :math:`\sigma^2` is the variance of luma, from 0 to 255, within each block of 4 x 4 pixels.

    Args:
        images: In [0, 1], ``(B, 3, H, W)``.

    Returns:
        From 0 for a flat picture to 9, ``(B,)``.
    """
    grey = 255 * luma(images)
    means = F.avg_pool2d(grey, _BLOCK)
    mean_squares = F.avg_pool2d(grey * grey, _BLOCK)
    variances = (mean_squares - means**2).clamp(min=0)
    return torch.log1p(variances / _FAINT).flatten(1).quantile(_QUANTILE, dim=1)
