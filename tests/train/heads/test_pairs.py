import math

import numpy as np
import pytest
import torch
from hypothesis import given

from shamisa.data import as_tensor
from shamisa.distortions import DISTORTIONS
from shamisa.train import draw_pair, undamaged_score
from shamisa.train.heads.detail import peak_detail
from tests.support import as_floats, generator, photo, seeds

RUINED = 4


def test_stripes_have_the_detail_and_the_score_worked_by_hand():
    # Grey levels of 0 and 20 in equal numbers have a variance of 100.
    stripes = torch.tensor([0.0, 20.0]).repeat(1, 3, 8, 4) / 255
    detail = math.log(1 + 100 / 2)
    assert peak_detail(stripes).item() == pytest.approx(detail, abs=1e-4)
    assert undamaged_score(stripes, level=70).item() == pytest.approx(70 + 2.5 * (detail - 4.6), abs=1e-3)


def test_peak_detail_falls_with_blur_but_hardly_with_a_soft_background():
    sharp = as_floats(photo(256, 3))
    soft = DISTORTIONS["lens_blur"](sharp, 1, generator())
    half_soft = torch.cat([sharp[..., :128], soft[..., 128:]], dim=3)
    whole, half, none = peak_detail(torch.cat([sharp, half_soft, soft]))
    assert none < whole
    assert whole - half < (whole - none) / 3


@given(seeds)
def test_a_twin_never_scores_above_its_photo_and_only_damage_has_faults(seed):
    def draw():
        pixels = as_tensor(np.array(photo(128)))
        return draw_pair(pixels, np.random.default_rng(seed), level=70, source=110, side=96)

    images, (crop, twin) = draw()
    assert images.shape == (2, 3, 96, 96)
    assert 0 <= images.min() <= images.max() <= 1
    assert RUINED <= twin[0] <= crop[0] + 1e-4
    assert not crop[1:].any()
    assert twin[0] < crop[0] or twin[1:].max() < 1

    again, _ = draw()
    assert again.equal(images)
