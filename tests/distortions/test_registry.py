import pytest
import torch

from shamisa import ShamisaError
from shamisa.distortions import CAMERA_DISTORTIONS, DISTORTIONS, PAPER_DISTORTIONS, Distortion, register
from tests.support import generator


def test_the_paper_has_24_distortions_in_7_families_two_of_them_with_two_signs():
    assert len({name.removesuffix("_up").removesuffix("_down") for name in PAPER_DISTORTIONS}) == 24
    assert len({DISTORTIONS[name].family for name in PAPER_DISTORTIONS}) == 7


def test_five_distortions_are_registered_but_in_neither_list():
    others = set(DISTORTIONS) - {*PAPER_DISTORTIONS, *CAMERA_DISTORTIONS}
    assert others == {"wide_blur", "enlargement", "veil", "halos", "lost_packets"}


def test_the_registry_refuses_duplicates_and_suggests_near_names():
    with pytest.raises(ShamisaError, match="already registered"):
        register(family="blur", name="jpeg")(lambda images, parameter, generator: images)
    with pytest.raises(ShamisaError, match="did you mean gaussian_blur"):
        DISTORTIONS["gausian_blur"]


def no_such_attribute(tensor):
    raise AttributeError


@pytest.mark.parametrize("torch_names_a_views_base", [True, False])
def test_clamping_a_view_of_the_input_leaves_the_input_alone(monkeypatch, torch_names_a_views_base):
    if not torch_names_a_views_base:
        monkeypatch.setattr(torch.Tensor, "_base", property(no_such_attribute))
    transposed = Distortion("transposed", "test", lambda images, parameter, generator: images.mT)
    too_bright = torch.full((1, 3, 2, 2), 1.125)
    assert transposed(too_bright, 0.5, generator()).eq(1).all()
    assert too_bright.eq(1.125).all()
