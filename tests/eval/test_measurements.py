"""The paired test is honest, and the bootstrap under it is the plain one."""

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from shamisa import ShamisaError
from shamisa.data import RatedSet
from shamisa.eval import Measurement, paired_test, reference_splits
from shamisa.eval.resampling import resampled_plcc, resampled_srcc
from tests.support import seeds


@given(seeds)
def test_weights_give_what_repeating_the_rows_gives(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(8, size=(2, 30)).astype(float)
    weights = rng.integers(3, size=(1, 30))
    rows = np.repeat(np.arange(30), weights[0])
    assert resampled_srcc(x, y, weights)[0] == pytest.approx(stats.spearmanr(x[rows], y[rows]).statistic)
    assert resampled_plcc(x, y, weights)[0] == pytest.approx(stats.pearsonr(x[rows], y[rows]).statistic)


def two_methods(seed, *, second_noise=1.0, references=25, versions=6):
    """Each misjudges every scene by an amount of its own, so a picture's versions are far from independent."""
    rng = np.random.default_rng(seed)
    scenes = np.arange(references).repeat(versions)
    human = rng.normal(size=len(scenes))
    rated = RatedSet(name="made up", paths=["a"] * len(scenes), scores=human, references=list(map(str, scenes)))
    splits = reference_splits(rated.references, count=5)
    measurements = []
    for noise in (1.0, second_noise):
        errors = 0.6 * rng.normal(size=references)[scenes] + 0.2 * rng.normal(size=len(scenes))
        measurements.append(Measurement.as_it_is("method", rated, human + noise * errors, splits))
    return measurements


def test_equal_methods_seldom_differ_and_unequal_ones_do():
    of_equal = np.array([paired_test(two_methods(seed))[1].p for seed in range(60)])
    of_unequal = np.array([paired_test(two_methods(seed, second_noise=4))[1].p for seed in range(10)])
    assert (of_equal < 0.05).mean() <= 0.1
    assert (of_unequal < 0.05).mean() >= 0.7


def test_repeating_the_splits_adds_no_certainty():
    once = two_methods(0, second_noise=1.5)
    thrice = [Measurement("method", each.rated, 3 * each.splits, 3 * each.predictions) for each in once]
    assert paired_test(thrice) == paired_test(once)


def test_runs_that_disagree_make_a_gap_less_sure():
    first, worse = two_methods(0, second_noise=4, references=200)
    _, close = two_methods(0, second_noise=1.5, references=200)
    _, between = two_methods(0, second_noise=2.5, references=200)
    assert paired_test([first, [between, between]]) == paired_test([first, between])
    assert paired_test([first, [worse, close]])[1].p > 0.05 > 0.001 > paired_test([first, between])[1].p


def test_a_method_does_not_differ_from_itself_and_lies_in_its_interval():
    method, _ = two_methods(0)
    first, second = paired_test([method, method])
    assert (first.p, second.p) == (None, 1)
    assert first.interval[0] < method.median() < first.interval[1] < 1


def test_measurements_of_other_sets_are_not_paired():
    with pytest.raises(ShamisaError, match="same set and splits"):
        paired_test([two_methods(0)[0], two_methods(1)[0]])
