"""Classical full-reference measures. They label the engine's damage, and check the local testbed."""

import torch
import torch.nn.functional as F
from torch import Tensor

from shamisa.data.images.inputs import ImageLike, as_batch
from shamisa.data.images.viewing import SCREEN, resize
from shamisa.distortions.colorspace import luma, to_lab
from shamisa.errors import ShamisaError

LEAST_SIDE = 82
"""The shortest side that :func:`reference_likeness` can measure: twice the 41 pixels that :func:`vif` needs."""

# The constants that keep a similarity stable where both values are small, for pixels from 0 to 255.
_GMSD_STABILITY = 170
_EDGE_STABILITY = 140
_FUSED_EDGE_STABILITY = 55
_CHROMA_STABILITY = 550

# From RGB to MDSI's lightness L and its two channels of colour, H and M.
_LHM = [[0.2989, 0.587, 0.114], [0.30, 0.04, -0.35], [0.34, -0.6, 0.17]]
_EDGE_SHARE = 0.6
_CHROMA_SHARE = 0.4

_VIF_WINDOWS = (17, 9, 5, 3)
_DEVIATIONS_PER_WINDOW = 5
_NEURAL_NOISE = 2
_GAIN_STABILITY = 1e-2
_LEAST_INFORMATION = 1e-6

# An MDSI under the first is no visible damage, and that much more is ruin.
_INVISIBLE_MDSI = 0.1
_MDSI_RANGE = 0.5
_MDSI_POWER = 1.15
_MDSI_WEIGHT = 0.75
_VIF_WEIGHT = 0.25
_COLOR_WEIGHT = 0.15
# Colours two thirds as far apart as black and white have nothing in common.
_COLOR_ERROR_TO_LOSS = 1.5


def gmsd(reference: Tensor, distorted: Tensor) -> Tensor:
    r"""Measure the gradient magnitude similarity deviation (Xue, Zhang, Mou and Bovik, 2014).

    .. math:: \operatorname{std} \frac{2 m_r m_d + 170}{m_r^2 + m_d^2 + 170}

    Here m is the magnitude of the Prewitt gradient of luma, from 0 to 255, at half size. Unlike the paper, we leave out
    the outermost pixels, which have no gradient without padding, and divide the variance by N - 1 in place of N.

    Args:
        reference: In [0, 1], ``(B, 3, H, W)``.
        distorted: Likewise.

    Returns:
        From 0 for equal images to about 0.3 for ruined ones, ``(B,)``.

    Example:
        >>> image = torch.rand(1, 3, 16, 16)
        >>> gmsd(image, image).round(decimals=3)
        tensor([0.])
    """
    reference_edges = _gradient_magnitude(F.avg_pool2d(255 * luma(reference), 2))
    distorted_edges = _gradient_magnitude(F.avg_pool2d(255 * luma(distorted), 2))
    return _similarity(reference_edges, distorted_edges, _GMSD_STABILITY).std((1, 2))


def mdsi(reference: Tensor, distorted: Tensor) -> Tensor:
    r"""Measure the mean deviation similarity index (Nafchi, Shahkolaei, Hedjam and Cheriet, 2016).

    .. math::

        S_c(a, b) &= \frac{2 a \cdot b + c}{\lVert a \rVert^2 + \lVert b \rVert^2 + c} \\
        G &= S_{140}(m_r, m_d) + S_{55}(m_d, m_f) - S_{55}(m_r, m_f) \\
        q &= \max(0, \, 0.6 \, G + 0.4 \, S_{550}(k_r, k_d))^{1/4} \\
        \text{MDSI} &= (\operatorname{mean} \lvert q - \operatorname{mean} q \rvert)^{1/4}

    Here m is the magnitude of the Prewitt gradient of lightness, f is the mean of the two images, and k is the two
    channels of colour, all for pixels from 0 to 255. We depart from the paper in three ways. It first shrinks the
    images to about 256 pixels, which is left to the caller. A negative similarity, whose root is not real, counts as 0.
    The outermost pixels are repeated, so that the frame is no edge.

    Args:
        reference: In [0, 1], ``(B, 3, H, W)``.
        distorted: Likewise.

    Returns:
        From 0 for equal images to about 0.6 for ruined ones, ``(B,)``. The last root lifts rounding error to 0.01.

    Example:
        >>> black = torch.zeros(1, 3, 1, 4)
        >>> step = torch.tensor([0.0, 0.0, 0.2, 0.2]).expand(1, 3, 1, 4)
        >>> round(mdsi(black, step).item(), 3)
        0.365
    """
    reference = _to_lhm(reference)
    distorted = _to_lhm(distorted)
    edges = _edge_similarity(reference[:, :1], distorted[:, :1])
    chroma = _chroma_similarity(reference[:, 1:], distorted[:, 1:])
    similarity = (_EDGE_SHARE * edges + _CHROMA_SHARE * chroma).clamp(min=0)
    roots = _fourth_root(similarity)
    deviations = (roots - roots.mean((1, 2), keepdim=True)).abs()
    return _fourth_root(deviations.mean((1, 2)))


def vif(reference: Tensor, distorted: Tensor) -> Tensor:
    r"""Measure the visual information fidelity (Sheikh and Bovik, 2006), in the pixel domain.

    Within each window, the distorted image is taken as the reference times a gain g, plus noise of variance v:

    .. math::

        g = \max\left(0, \frac{\sigma_{rd}}{\sigma_r^2 + 0.01}\right), \quad v = \sigma_d^2 - g \sigma_{rd}, \quad
        \text{VIF} = \frac{\sum \log(1 + g^2 \sigma_r^2 / (v + 2))}{\sum \log(1 + \sigma_r^2 / 2)}

    The paper takes these sums over vectors of a steerable pyramid's coefficients. Ours run over Gaussian windows of
    luma, from 0 to 255, at four scales. The 0.01 keeps the gain finite in flat areas, and each sum starts at
    :math:`10^{-6}`. A wholly flat reference holds no information, so rounding decides its result.

    Args:
        reference: In [0, 1], ``(B, 3, H, W)``, with sides of at least 41 pixels.
        distorted: Likewise.

    Returns:
        From 1 for equal images to 0 for ruined ones, ``(B,)``. Added contrast can take it above 1.

    Example:
        >>> image = torch.rand(1, 3, 48, 48)
        >>> round(vif(image, image).item(), 2), round(vif(image, torch.zeros_like(image)).item(), 2)
        (1.0, 0.0)
    """
    # Centring saves precision in the variances.
    pair = 255 * torch.cat([luma(reference), luma(distorted)], dim=1) - 128
    kept = reference.new_full((len(reference),), _LEAST_INFORMATION)
    offered = kept.clone()
    for scale, window in enumerate(_VIF_WINDOWS):
        if scale > 0:
            pair = _smooth(pair, window)[..., ::2, ::2]
        reference_variance, distorted_variance, covariance = _local_covariances(pair, window)
        gain = (covariance / (reference_variance + _GAIN_STABILITY)).clamp(min=0)
        noise = (distorted_variance - gain * covariance).clamp(min=0)
        kept = kept + torch.log1p(gain**2 * reference_variance / (noise + _NEURAL_NOISE)).sum((1, 2))
        offered = offered + torch.log1p(reference_variance / _NEURAL_NOISE).sum((1, 2))
    return kept / offered


def color_error(reference: Tensor, distorted: Tensor) -> Tensor:
    r"""Measure the distance in CIELAB, at a quarter of the size. It sees faults of exposure and colour.

    .. math:: \sqrt{\operatorname{mean} (\Delta L^2 + \Delta a^2 + \Delta b^2)} / 100

    Args:
        reference: In [0, 1], ``(B, 3, H, W)``.
        distorted: Likewise.

    Returns:
        0 for equal images, and 1 for white against black, ``(B,)``.

    Example:
        >>> round(color_error(torch.ones(1, 3, 4, 4), torch.zeros(1, 3, 4, 4)).item(), 2)
        1.0
    """
    difference = to_lab(F.avg_pool2d(reference, 4)) - to_lab(F.avg_pool2d(distorted, 4))
    return difference.square().sum(1).mean((1, 2)).sqrt() / 100


def reference_likeness(clean: Tensor, damaged: Tensor) -> Tensor:
    r"""Measure the share of a picture's quality that survives its damage, from three measures at half size.

    .. math::

        0.75 \left(1 - \max\left(0, \frac{\text{MDSI} - 0.1}{0.5}\right)^{1.15}\right)
        + 0.25 \min(1, \text{VIF}) - 0.15 \, \text{colour error}

    MDSI ranks different kinds of damage most as people do. VIF goes on falling where it has bottomed out.

    Args:
        clean: In [0, 1], ``(B, 3, H, W)``, with sides of at least 82 pixels.
        damaged: Likewise.

    Returns:
        From 1 for a copy to 0 for a ruin, ``(B,)``.

    Example:
        >>> image = torch.rand(1, 3, 96, 96)
        >>> round(reference_likeness(image, image).item(), 2)
        1.0
    """
    clean = F.avg_pool2d(clean, 2)
    damaged = F.avg_pool2d(damaged, 2)
    visible = ((mdsi(clean, damaged) - _INVISIBLE_MDSI) / _MDSI_RANGE).clamp(min=0) ** _MDSI_POWER
    information = vif(clean, damaged).clamp(max=1)
    likeness = _MDSI_WEIGHT * (1 - visible) + _VIF_WEIGHT * information - _COLOR_WEIGHT * color_error(clean, damaged)
    return likeness.clamp(0, 1)


def reference_score(reference: ImageLike, image: ImageLike) -> Tensor:
    """Score a picture against its original: :func:`reference_likeness` of the whole, as a screen shows it.

    That measure looks at structure, of which a plain picture has none to lose. So the score is also never more than
    the likeness of the colours, ``1 - 1.5 * color_error``.

    Args:
        reference: The original, or a batch of B, as a path, bytes, a PIL image, an array or a tensor.
        image: Its other version, of the same size.

    Returns:
        From 100 for a copy to 0 for a ruin, ``(B,)``.

    Raises:
        ShamisaError: If the two differ in size.

    Example:
        >>> picture = torch.rand(3, 240, 320)
        >>> round(reference_score(picture, picture).item())
        100
    """
    clean = as_batch(reference)
    damaged = as_batch(image)
    if clean.shape != damaged.shape:
        raise ShamisaError(f"it is {_size(damaged)} and its reference is {_size(clean)}; give both at one size")
    height, width = SCREEN.of(*clean.shape[-2:])
    shown = (max(height, LEAST_SIDE), max(width, LEAST_SIDE))
    clean = resize(clean, shown)
    damaged = resize(damaged, shown)
    likeness_of_colors = (1 - _COLOR_ERROR_TO_LOSS * color_error(clean, damaged)).clamp(min=0)
    # A plain picture holds no information for VIF, and so falls short even against itself.
    likeness = reference_likeness(clean, damaged) / reference_likeness(clean, clean)
    return 100 * likeness.minimum(likeness_of_colors)


def _size(images: Tensor) -> str:
    height, width = images.shape[-2:]
    return f"{width} x {height}"


def _gradient_magnitude(grey: Tensor) -> Tensor:
    """``(B, 1, H, W)`` to ``(B, H - 2, W - 2)``."""
    prewitt = grey.new_tensor([1, 0, -1]).expand(3, 3) / 3
    kernels = torch.stack([prewitt, prewitt.T])[:, None]
    return F.conv2d(grey, kernels).square().sum(1).sqrt()


def _similarity(first: Tensor, second: Tensor, stability: float) -> Tensor:
    return (2 * first * second + stability) / (first**2 + second**2 + stability)


def _to_lhm(images: Tensor) -> Tensor:
    return torch.einsum("oc,bchw->bohw", images.new_tensor(_LHM), 255 * images)


def _edge_similarity(reference: Tensor, distorted: Tensor) -> Tensor:
    """The edges of the two images' mean make an edge that was lost cost more than one that was added."""

    def edges(lightness: Tensor) -> Tensor:
        return _gradient_magnitude(F.pad(lightness, (1, 1, 1, 1), mode="replicate"))

    reference_edges = edges(reference)
    distorted_edges = edges(distorted)
    fused_edges = edges((reference + distorted) / 2)
    return (
        _similarity(reference_edges, distorted_edges, _EDGE_STABILITY)
        + _similarity(distorted_edges, fused_edges, _FUSED_EDGE_STABILITY)
        - _similarity(reference_edges, fused_edges, _FUSED_EDGE_STABILITY)
    )


def _chroma_similarity(reference: Tensor, distorted: Tensor) -> Tensor:
    products = (reference * distorted).sum(1)
    squares = (reference**2 + distorted**2).sum(1)
    return (2 * products + _CHROMA_STABILITY) / (squares + _CHROMA_STABILITY)


def _fourth_root(values: Tensor) -> Tensor:
    return values.sqrt().sqrt()


def _smooth(planes: Tensor, window: int) -> Tensor:
    """Each plane's Gaussian mean, wherever the whole window fits."""
    deviation = window / _DEVIATIONS_PER_WINDOW
    taps = torch.signal.windows.gaussian(window, std=deviation, dtype=planes.dtype, device=planes.device)
    count = planes.shape[1]
    kernel = (taps / taps.sum()).expand(count, 1, 1, window)
    planes = planes.contiguous(memory_format=torch.channels_last)
    along_rows = F.conv2d(planes, kernel, groups=count)
    return F.conv2d(along_rows, kernel.mT, groups=count)


def _local_covariances(pair: Tensor, window: int) -> tuple[Tensor, Tensor, Tensor]:
    """The variance of each of two planes ``(B, 2, H, W)`` within each window, and their covariance."""
    moments = _smooth(torch.cat([pair, pair * pair, pair[:, :1] * pair[:, 1:]], dim=1), window)
    first_mean, second_mean, first_square, second_square, product = moments.unbind(1)
    first_variance = (first_square - first_mean**2).clamp(min=0)
    second_variance = (second_square - second_mean**2).clamp(min=0)
    return first_variance, second_variance, product - first_mean * second_mean
