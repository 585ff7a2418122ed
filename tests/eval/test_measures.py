import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shamisa.eval import ContinualResult, fit_logistic, gmad_pairs, krcc, logistic_plcc, plcc, rmse, srcc
from shamisa.eval.resampling import resampled_plcc
from tests.support import seeds

RIGHT = np.array([1.0, 2, 3])
SWAPPED = np.array([1.0, 3, 2])
CONSTANT = np.ones(3)


@given(seeds)
def test_correlations_are_scipys_with_ties(seed):
    x, y = np.random.default_rng(seed).integers(0, 8, (2, 30))
    assert srcc(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)
    assert plcc(x, y) == pytest.approx(stats.pearsonr(x, y).statistic)
    assert krcc(x, y) == pytest.approx(stats.kendalltau(x, y).statistic)
    assert rmse(x, y) == pytest.approx(np.linalg.norm(x - y) / 30**0.5)


@pytest.mark.parametrize("metric", [srcc, plcc, krcc, logistic_plcc])
def test_constant_predictions_have_no_correlation(metric):
    assert metric([2, 2, 2, 2], [1, 2, 3, 4]) == 0


@given(st.floats(0.01, 1000), st.sampled_from([1, -1]))
def test_the_logistic_fit_undoes_a_logistic_curve_on_any_scale(scale, sign):
    x = np.linspace(-8, 8, 50)
    y = 5 / (1 + np.exp(-x))
    assert plcc(x, y) < 0.96
    assert logistic_plcc(sign * scale * x, y) > 0.9999


@given(seeds, st.sampled_from([2, 3, 150]))
def test_the_logistic_fit_is_as_close_as_the_curve_that_made_the_data(seed, count):
    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    curve = 80 / (1 + np.exp(1 - 2 * x))
    y = curve + 5 * noise
    assert rmse(fit_logistic(x, y), y) <= rmse(curve, y)


@given(seeds)
def test_a_gmad_pair_is_alike_to_the_defender_and_extreme_to_the_attacker(seed):
    attacker = np.random.default_rng(seed).random(50)
    pairs = gmad_pairs(defender=np.arange(50), attacker=attacker)
    assert [pair.bin for pair in pairs] == list(range(10))
    for pair, in_bin in zip(pairs, attacker.reshape(10, 5), strict=True):
        assert attacker[pair.best] == in_bin.max()
        assert attacker[pair.worst] == in_bin.min()


def test_continual_measures_on_a_case_worked_by_hand():
    result = ContinualResult([[RIGHT, -RIGHT], [SWAPPED, RIGHT]], [RIGHT, RIGHT])
    np.testing.assert_allclose(result.matrix(), [[1, -1], [0.5, 1]])
    assert result.measures() == pytest.approx({"mSRCC": 0.75, "mPI": 1, "mSI": 0.75, "mPSI": 0.875, "MPSR": 0.75})


def test_a_task_that_was_never_learned_has_no_share_to_retain():
    predictions = [[CONSTANT, RIGHT, RIGHT], [RIGHT, RIGHT, RIGHT], [RIGHT, SWAPPED, RIGHT]]
    # The first task counts 0 and the second 1. The third keeps half of the second, and the first is left out.
    assert ContinualResult(predictions, [RIGHT] * 3).measures()["MPSR"] == pytest.approx((0 + 1 + 0.5) / 3)


@pytest.mark.parametrize("metric", [plcc, logistic_plcc, srcc, krcc])
@pytest.mark.parametrize(("value", "count"), [(0.1, 3), (0.7, 7), (1e9 + 0.1, 11)])
def test_constant_with_inexact_mean_has_zero_correlation(metric, value, count):
    constant = [value] * count
    increasing = np.arange(count) ** 2 / 7
    assert [metric(constant, constant), metric(increasing, constant), metric(constant, increasing)] == [0, 0, 0]


def test_constant_resample_has_zero_correlation():
    values = np.array([5, 0.1, 0.1, 0.1])
    weights = np.array([[0, 1, 1, 1], [1, 1, 1, 1]], float)
    assert resampled_plcc(values, values, weights).tolist() == [0, pytest.approx(1)]
