import numpy as np
import pytest
import torch
from hypothesis import given

from shamisa.distortions import DISTORTIONS, Composer, Composition, Distortion, Step, apply_composition, apply_plan
from tests.support import generator, on_each_device, seeds


@given(seeds)
def test_a_composition_has_distinct_families_and_one_varying_distortion(seed):
    for composition in Composer().draw(items=1, seed=seed).items[0]:
        families = [step.distortion.family for step in composition.steps]
        assert len(set(families)) == len(families) <= 7
        levels = [len(step.severities) for step in composition.steps]
        assert levels.pop(composition.varying) == 5
        assert set(levels) <= {1}


@given(seeds)
def test_a_plan_depends_on_seed_and_step_alone(seed):
    first, again, later = (Composer().draw(items=2, seed=seed, step=step) for step in (3, 3, 4))
    assert first == again != later


def test_lengths_are_uniform_and_severities_half_normal():
    drawn = Composer(compositions=2000).draw(items=1, seed=0).items[0]
    lengths = np.bincount([len(each.steps) for each in drawn])
    assert lengths[1:] / 2000 == pytest.approx([1 / 7] * 7, abs=0.03)
    severities = np.concatenate([each.severities for each in drawn])
    assert (severities == 1).mean() == pytest.approx(0.11, abs=0.01)
    assert np.median(severities) == pytest.approx(0.625 * 0.6745, abs=0.02)


@on_each_device
def test_each_rows_metadata_describes_its_image(device):
    add = Distortion("add", "test", lambda images, amount, generator: images + amount / 2)
    views = torch.rand(2, 6, 3, 4, 4, generator=generator()).to(device) / 2
    images, rows = apply_plan(Composer(distortions=[add]).draw(items=2, seed=0), views)
    assert len(images) == len(rows) == 252
    torch.testing.assert_close(images, views[rows.item, rows.view] + rows.severity.view(-1, 1, 1, 1) / 2)
    assert rows.content.equal(rows.item * 6 + rows.view)


@on_each_device
def test_a_plan_replays(device):
    views = torch.rand(1, 2, 3, 32, 32, generator=generator()).to(device)
    plan = Composer().draw(items=1, seed=5)
    assert apply_plan(plan, views).images.equal(apply_plan(plan, views).images)


def test_what_precedes_the_varying_distortion_is_computed_once():
    sizes = []

    def record_size(images, amount, generator):
        sizes.append(len(images))
        return images

    spy = Distortion("spy", "test", record_size)
    steps = Step(spy, (0.5,)), Step(DISTORTIONS["darken"], (0.1, 0.5, 0.9)), Step(spy, (0.5,))
    apply_composition(Composition(steps, varying=1), torch.zeros(2, 3, 8, 8))
    assert sizes == [2, 6]
