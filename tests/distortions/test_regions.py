import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shamisa import ShamisaError
from shamisa.distortions import (
    DISTORTIONS,
    Box,
    Damage,
    LocalComposer,
    LocalPlan,
    apply_local_plan,
    box_masks,
    distort_inside,
    draw_box,
    mask_ratio,
)
from tests.support import as_floats, generator, on_each_device, photo, seeds


@given(seeds, st.floats(0.05, 1))
def test_a_box_lies_inside_the_image_and_has_the_wanted_area(seed, share):
    box = draw_box(np.random.default_rng(seed), area=(share, share))
    assert mask_ratio(box_masks([box], height=300, width=200)).item() == pytest.approx(share, abs=0.01)


@on_each_device
@given(seed=seeds)
def test_pixels_outside_every_mask_are_untouched_and_the_ratio_is_the_masks(device, seed):
    clean = torch.rand(8, 3, 24, 24, generator=generator(seed)).to(device)
    plan = LocalComposer(per_kind=2, multiple_share=0.6).draw(images=8, seed=seed)
    images, rows, masks = apply_local_plan(plan, clean)
    inside = masks.any(1, keepdim=True)
    assert (images * ~inside).equal(clean * ~inside)
    assert not images.equal(clean)
    torch.testing.assert_close(rows.mask_ratio, inside.float().mean((1, 2, 3)))
    for damages, kind, ratio in zip(plan.images, rows.kind, rows.mask_ratio, strict=True):
        assert plan.kinds[kind] == damages[-1].distortion
        assert len({damage.distortion for damage in damages}) == len(damages)
        assert plan.kinds[kind].localizable or ratio == 1


def test_a_users_own_mask_confines_the_damage():
    image = as_floats(photo(32))
    mask = torch.eye(32, dtype=torch.bool)
    result = distort_inside("darken", image, 1.0, generator(), masks=mask)
    assert result[..., ~mask].equal(image[..., ~mask])
    assert result[..., mask].equal(DISTORTIONS["darken"](image, 1.0, generator())[..., mask])


def test_global_only_distortions_cannot_be_confined():
    image = as_floats(photo(32))
    jpeg = DISTORTIONS["jpeg"]
    with pytest.raises(ShamisaError, match="global-only"):
        distort_inside(jpeg, image, 1.0, generator(), masks=torch.eye(32, dtype=torch.bool))
    with pytest.raises(ShamisaError, match="global-only"):
        apply_local_plan(LocalPlan(((Damage(jpeg, 1, Box(height=0.5)),),), (jpeg,)), image)
