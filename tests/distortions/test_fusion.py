"""The GPU's execution order gives the images of the CPU's, with fewer operators."""

import pytest
import torch
from hypothesis import given, settings

from shamisa.distortions import (
    CAMERA_DISTORTIONS,
    DISTORTIONS,
    PAPER_DISTORTIONS,
    Composer,
    Composition,
    Distortion,
    LocalComposer,
    Step,
    apply_composition,
    apply_local_plan,
    apply_plan,
)
from shamisa.distortions.fusion import Segment, _schedule_calls, distort_segments
from shamisa.distortions.local import distort_layers
from shamisa.distortions.wavelet import compress_by_lifting, compress_by_matrices
from tests.support import as_floats, generator, needs_cuda, on_each_device, photo, psnr, seeds

CUSTOM_NOISE = Distortion(
    "custom_noise",
    "custom",
    lambda images, scale, source: images + scale * torch.randn(images.shape, generator=source, device=images.device),
)
# A quantiser may turn a rounding error into a whole step in a few pixels.
MIN_PSNR = 50


def make_images(count):
    return torch.cat([as_floats(photo(64, number)) for number in range(count)]).contiguous()


@on_each_device
@pytest.mark.parametrize("distortion", [*DISTORTIONS.values(), CUSTOM_NOISE], ids=str)
def test_segments_match_separate_calls(distortion, device):
    first, second = make_images(3).to(device).split([2, 1])
    segments = [Segment(first, [0.3, 1.0], generator(1, device)), Segment(second, [0.6], generator(2, device))]
    fused = distort_segments(distortion, segments)
    assert psnr(fused[0], distortion(first, torch.tensor([0.3, 1.0]), generator(1, device))) > MIN_PSNR
    assert psnr(fused[1], distortion(second, 0.6, generator(2, device))) > MIN_PSNR


@settings(max_examples=10)
@given(seeds)
def test_fused_plan_matches_sequential_plan(seed):
    distortions = [*PAPER_DISTORTIONS, *CAMERA_DISTORTIONS, CUSTOM_NOISE]
    plan = Composer(distortions=distortions, compositions=4, levels=2, longest=3).draw(items=2, seed=seed)
    views = make_images(4).unflatten(0, (2, 2))
    expected = []
    for clean, compositions in zip(views, plan.items, strict=True):
        expected += [clean, *(apply_composition(composition, clean) for composition in compositions)]
    assert psnr(apply_plan(plan, views).images, torch.cat(expected)) > MIN_PSNR


def test_plan_of_large_views_matches_its_compositions():
    plan = Composer(distortions=["white_noise", "darken"], compositions=2).draw(items=1, seed=0)
    views = torch.rand(2, 3, 224, 224, generator=generator())
    expected = torch.cat([views, *(apply_composition(composition, views) for composition in plan.items[0])])
    assert apply_plan(plan, views[None], channels_last=True).images.equal(expected)


@given(seeds)
def test_schedule_runs_each_step_once_in_order(seed):
    chains = [composition.steps for composition in Composer(compositions=20).draw(items=1, seed=seed).items[0]]
    executed = [[] for _ in chains]
    for distortion, step_indices in _schedule_calls(chains):
        for chain_index, step_index in step_indices.items():
            executed[chain_index].append((step_index, distortion))
    assert executed == [list(enumerate(step.distortion for step in steps)) for steps in chains]


def test_schedule_waits_to_share_a_call():
    blur, jpeg = (Step(DISTORTIONS[name], (0.5,)) for name in ("lens_blur", "jpeg"))
    chains = [Composition((jpeg,)).steps, Composition((blur, jpeg)).steps]
    assert _schedule_calls(chains) == [(blur.distortion, {1: 0}), (jpeg.distortion, {0: 0, 1: 1})]


@on_each_device
def test_fused_local_parts_are_independent(device):
    plan = LocalComposer(distortions=["jitter", "color_block", "motion_blur"], per_kind=3).draw(images=8, seed=0)
    clean = make_images(8).to(device)
    masks = apply_local_plan(plan, clean).masks
    joint = clean.clone()
    distort_layers(joint, plan.images, masks, [generator(0, device), generator(1, device)], fused=True)
    alone = clean[4:].clone()
    distort_layers(alone, plan.images[4:], masks[4:], [generator(1, device)], fused=True)
    assert psnr(joint[4:], alone) > MIN_PSNR > psnr(alone, clean[4:])


@given(seeds)
def test_fused_layers_match_sequential_layers(seed):
    composer = LocalComposer(distortions=["darken", "mean_shift_up", "range_compression"], multiple_share=0.5)
    plan = composer.draw(images=8, seed=seed)
    images = make_images(8)
    expected = apply_local_plan(plan, images)
    distort_layers(images, plan.images, expected.masks, [generator()], fused=True)
    torch.testing.assert_close(images, expected.images)


@needs_cuda
def test_gpu_plan_matches_cpu_plan_without_noise():
    names = ["gaussian_blur", "lens_blur", "color_diffusion", "jpeg2000", "brighten", "pixelate", "oversharpen"]
    plan = Composer(distortions=names, longest=2).draw(items=2, seed=0)
    views = make_images(4).unflatten(0, (2, 2))
    assert psnr(apply_plan(plan, views.cuda()).images.cpu(), apply_plan(plan, views).images) > 40


@pytest.mark.parametrize("image_count", [1, 3])
def test_wavelet_matrices_match_lifting(image_count):
    images = make_images(image_count)[..., :32]
    budgets = torch.tensor([0.1, 0.3, 0.5])
    assert psnr(compress_by_matrices(images, budgets) / 255, compress_by_lifting(images, budgets) / 255) > MIN_PSNR
