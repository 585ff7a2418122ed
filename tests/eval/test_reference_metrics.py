"""These measures label the training data, so each is held against its literal formula and a case worked by hand."""

import math

import numpy as np
import pytest
import torch
from scipy import signal
from skimage.color import rgb2lab

from shamisa.distortions import DISTORTIONS
from shamisa.eval import color_error, gmsd, mdsi, reference_likeness, vif
from tests.support import as_floats, generator, photo

PREWITT = np.array([[1, 0, -1]] * 3) / 3


def pixels(image):
    """A batch of one as (H, W, 3), from 0 to 255."""
    return 255 * image[0].permute(1, 2, 0).double().numpy()


def luma(rgb):
    return rgb @ [0.299, 0.587, 0.114]


def shrunk(values, factor=2):
    height, width, *channels = values.shape
    return values.reshape(height // factor, factor, width // factor, factor, *channels).mean((1, 3))


def gradient(plane, **padding):
    return np.hypot(signal.convolve2d(plane, PREWITT, **padding), signal.convolve2d(plane, PREWITT.T, **padding))


def similarity(a, b, c):
    return (2 * a * b + c) / (a**2 + b**2 + c)


def literal_gmsd(reference, distorted):
    m_r = gradient(shrunk(luma(reference)), mode="valid")
    m_d = gradient(shrunk(luma(distorted)), mode="valid")
    gms = similarity(m_r, m_d, 170)
    return math.sqrt(np.sum((gms - gms.mean()) ** 2) / (gms.size - 1))


def lhm(rgb):
    r, g, b = np.moveaxis(rgb, 2, 0)
    return 0.2989 * r + 0.5870 * g + 0.1140 * b, 0.30 * r + 0.04 * g - 0.35 * b, 0.34 * r - 0.60 * g + 0.17 * b


def literal_mdsi(reference, distorted):
    l_r, h_r, m_r = lhm(reference)
    l_d, h_d, m_d = lhm(distorted)
    g_r = gradient(l_r, mode="same", boundary="symm")
    g_d = gradient(l_d, mode="same", boundary="symm")
    g_f = gradient((l_r + l_d) / 2, mode="same", boundary="symm")
    gs = similarity(g_r, g_d, 140) + similarity(g_d, g_f, 55) - similarity(g_r, g_f, 55)
    cs = (2 * (h_r * h_d + m_r * m_d) + 550) / (h_r**2 + h_d**2 + m_r**2 + m_d**2 + 550)
    gcs = np.maximum(0.6 * gs + 0.4 * cs, 0)
    return np.mean(np.abs(gcs**0.25 - np.mean(gcs**0.25))) ** 0.25


def gaussian_window(size):
    y, x = np.mgrid[:size, :size] - size // 2
    window = np.exp(-(x**2 + y**2) / (2 * (size / 5) ** 2))
    return window / window.sum()


def literal_vif(reference, distorted, *, floor=0.01):
    """One window at a time. Without the floor, the gain is the paper's estimate."""
    c = luma(reference)
    d = luma(distorted)
    kept = 0
    offered = 0
    for scale, size in enumerate([17, 9, 5, 3]):
        window = gaussian_window(size)
        if scale > 0:
            c = signal.convolve2d(c, window, mode="valid")[::2, ::2]
            d = signal.convolve2d(d, window, mode="valid")[::2, ::2]
        for top, left in np.ndindex(c.shape[0] - size + 1, c.shape[1] - size + 1):
            patch = np.s_[top : top + size, left : left + size]
            c_centred = c[patch] - np.sum(window * c[patch])
            d_centred = d[patch] - np.sum(window * d[patch])
            c_variance = np.sum(window * c_centred**2)
            covariance = np.sum(window * c_centred * d_centred)
            gain = max(covariance / (c_variance + floor), 0)
            noise = np.sum(window * d_centred**2) - gain * covariance
            kept += math.log2(1 + gain**2 * c_variance / (noise + 2))
            offered += math.log2(1 + c_variance / 2)
    return kept / offered


def literal_color_error(reference, distorted):
    difference = rgb2lab(shrunk(reference, 4) / 255) - rgb2lab(shrunk(distorted, 4) / 255)
    return math.sqrt(np.mean(np.sum(difference**2, axis=2))) / 100


@pytest.fixture(scope="module", params=["lens_blur", "jpeg", "white_noise", "color_shift", "overexposure"])
def pair(request):
    clean = as_floats(photo(96, 2))[..., :88, :]
    return clean, DISTORTIONS[request.param](clean, 0.6, generator())


@pytest.mark.parametrize(
    ("measure", "literal"),
    [(gmsd, literal_gmsd), (mdsi, literal_mdsi), (vif, literal_vif), (color_error, literal_color_error)],
)
def test_each_measure_equals_its_formula(measure, literal, pair):
    clean, damaged = pair
    assert measure(clean, damaged).item() == pytest.approx(literal(pixels(clean), pixels(damaged)), abs=1e-4)


def test_the_likeness_equals_its_formula(pair):
    clean, damaged = (shrunk(pixels(image)) for image in pair)
    visible = max(0, (literal_mdsi(clean, damaged) - 0.1) / 0.5) ** 1.15
    information = min(1, literal_vif(clean, damaged))
    expected = 0.75 * (1 - visible) + 0.25 * information - 0.15 * literal_color_error(clean, damaged)
    assert reference_likeness(*pair).item() == pytest.approx(expected, abs=1e-4)


def test_the_floor_under_vifs_gain_hardly_moves_a_photos_value(pair):
    clean, damaged = pair
    assert vif(clean, damaged).item() == pytest.approx(literal_vif(pixels(clean), pixels(damaged), floor=0), abs=0.005)


def grey(levels, *, height):
    """An image whose every row has these grey levels."""
    return torch.tensor(levels, dtype=torch.float64).expand(1, 3, height, -1) / 255


def test_gmsd_of_an_added_edge_worked_by_hand():
    # At half size the row is 0, 0, 0, 10, whose inner gradients are 0 and 10. Their similarities are 1 and 170 / 270.
    black = grey([0] * 8, height=6)
    edge = grey([0] * 6 + [10] * 2, height=6)
    assert gmsd(black, edge).item() == pytest.approx((1 - 170 / 270) / math.sqrt(2))


def test_mdsi_of_an_added_edge_and_a_lost_one_worked_by_hand():
    # The two middle pixels have gradients of 0 in black, 50.995 in the step, and half of that in their mean. The
    # similarities are 0.0511 (black and step), 0.8033 (step and mean) and 0.0780 (black and mean).
    # The two right pixels have H = -0.51 and M = -4.59, so a similarity of colour of 550 / 571.33 = 0.9627.
    black = grey([0, 0, 0, 0], height=1)
    step = grey([0, 0, 51, 51], height=1)
    # Added: the edge has 0.0511 + 0.8033 - 0.0780, and the four roots are 1, 0.9646, 0.9604 and 0.9962.
    assert mdsi(black, step).item() == pytest.approx(0.0178**0.25, abs=1e-3)
    # Lost: it has 0.0511 + 0.0780 - 0.8033, which outweighs the colour. The roots are 1, 0, 0 and 0.9962.
    assert mdsi(step, black).item() == pytest.approx(0.49905**0.25, abs=1e-3)


def test_vif_of_a_ramp_at_half_contrast_worked_by_hand():
    # Every window of a ramp has the slope squared times the window's own variance. The gain is a half, with no noise.
    # The 41 pixels leave 25, 9, 3 and 1 windows a side, and the slope doubles at each scale.
    windows = np.array([25, 9, 3, 1]) ** 2
    variances = np.array([4, 8, 16, 32]) ** 2 * np.array([10.665, 2.993, 0.924, 0.333])
    expected = windows @ np.log(1 + variances / 4 / 2) / (windows @ np.log(1 + variances / 2))
    ramp = grey(range(0, 4 * 41, 4), height=41)
    assert vif(ramp, ramp / 2).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("measure", "perfect", "worse"), [(gmsd, 0, 1), (mdsi, 0, 1), (vif, 1, -1), (color_error, 0, 1)]
)
def test_reference_measures_are_perfect_for_a_copy_and_follow_the_damage(measure, perfect, worse):
    clean = as_floats(photo()).repeat(4, 1, 1, 1)
    assert measure(clean, clean).tolist() == pytest.approx([perfect] * 4, abs=0.02)
    blurred = DISTORTIONS["lens_blur"](clean, torch.linspace(0, 1, 4), generator())
    assert (worse * measure(clean, blurred)).diff().min() > 0


@pytest.mark.parametrize(
    "name", ["lens_blur", "jpeg", "white_noise", "underexposure", "overexposure", "lab_saturation"]
)
def test_the_likeness_falls_from_one_with_severity(name):
    clean = as_floats(photo(128)).repeat(4, 1, 1, 1)
    damaged = DISTORTIONS[name](clean[1:], torch.tensor([0.25, 0.6, 1]), generator())
    likeness = reference_likeness(clean, torch.cat([clean[:1], damaged]))
    assert likeness[0] == pytest.approx(1, abs=0.01)
    assert likeness.diff().max() < -0.01
