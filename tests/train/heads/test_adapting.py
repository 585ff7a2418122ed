"""Adapting to a folder with no ratings."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter

from shamisa import ShamisaError
from shamisa.eval import srcc
from shamisa.models import Encoder, build_features
from shamisa.train import adapt, fit_scorer
from tests.support import photo


def mixed_folder(numbers):
    return [photo(220, number).filter(ImageFilter.GaussianBlur(number % 5)) for number in numbers]


def page(seed):
    rng = np.random.default_rng(seed)
    picture = Image.new("RGB", (380, 380), (240, 240, 230))
    for top in range(20, 360, 24):
        ImageDraw.Draw(picture).text((20, top), "".join(rng.choice(list("etaoinshr   "), 40)), "black", font_size=16)
    return picture


def test_bad_photos_stay_bad_in_the_folder_and_beyond_it(scorer):
    adapted = adapt(scorer, mixed_folder(range(12)), examples=48)
    assert not adapted.head.weight.equal(scorer.head.weight)
    assert (adapted(mixed_folder(range(12))) - scorer(mixed_folder(range(12)))).abs().max() < 0.5
    assert (adapted(mixed_folder(range(12, 20))) - scorer(mixed_folder(range(12, 20)))).std() < 2.5
    assert adapted.fault_head.weight.equal(scorer.fault_head.weight)
    assert [entry["name"] for entry in adapted.provenance["rated_sets"]] == ["CLIVE"]


def test_damage_that_the_start_overlooks_in_a_far_domain_costs_more(scorer):
    adapted = adapt(scorer, [page(seed) for seed in range(4)], examples=64)
    pair = [page(9), page(9).filter(ImageFilter.GaussianBlur(1.5))]
    assert adapted(pair).diff() < scorer(pair).diff() - 3


def test_other_features_take_the_photos_order_from_the_start(scorer):
    folder = mixed_folder(range(10))
    adapted = adapt(scorer, folder, features=build_features(Encoder("tiny")), examples=16)
    assert srcc(adapted(folder), scorer(folder)) > 0.8
    assert adapted.diagnose(folder[0])[0]["width"] == 220


def test_one_photo_is_enough(scorer):
    assert adapt(scorer, [photo(200)], examples=4)(photo(200)) == pytest.approx(scorer(photo(200)).item(), abs=0.01)


def test_each_function_names_the_other_for_what_it_cannot_do(scorer):
    with pytest.raises(ShamisaError, match="`adapt`"):
        fit_scorer(scorer, photos=[torch.rand(3, 96, 96)])
    with pytest.raises(ShamisaError, match="`features`"):
        adapt(scorer.features, [torch.rand(3, 96, 96)])
