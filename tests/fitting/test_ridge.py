import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from shamisa.fitting import RidgePath, feature_scale, solve_ridge
from shamisa.fitting.ridge import Problem, ridge_paths
from tests.support import normal, seeds

each_method = pytest.mark.parametrize("exact_up_to", [2048, 0], ids=["decomposition", "Lanczos"])


@each_method
@given(seed=seeds, rows=st.integers(3, 30), width=st.integers(1, 30))
def test_the_ridge_path_equals_scikit_learn_at_every_alpha(exact_up_to, seed, rows, width):
    features = normal(seed, rows + 4, width, dtype=torch.float64).numpy() + 3
    seen, unseen = np.split(features, [rows])
    targets = normal(seed + 1, rows).double().numpy()
    alphas = [1e-3, 1, 1e3]
    expected = np.stack([Ridge(alpha).fit(seen, targets).predict(unseen) for alpha in alphas], axis=1)
    path = RidgePath(seen, targets, exact_up_to=exact_up_to)
    np.testing.assert_allclose(path.predict(unseen, alphas), expected, atol=1e-6)


@each_method
@given(seed=seeds, rows=st.integers(6, 80), width=st.integers(1, 20))
def test_problems_that_share_features_are_solved_as_each_would_be_alone(exact_up_to, seed, rows, width):
    features = normal(seed, rows, width, dtype=torch.float64) + 3
    problems = []
    for part, targets in enumerate(normal(seed + 1, 3, rows).double()):
        used = torch.arange(rows) % 3 != part
        problems.append(Problem(targets, used, feature_scale(features, used)))

    paths = ridge_paths(features, problems, exact_up_to=exact_up_to)
    for path, (targets, used, scale) in zip(paths, problems, strict=True):
        deviation = features[used].std(0)
        torch.testing.assert_close(scale, (deviation + deviation.mean() / 10) * width**0.5)
        expected = Ridge(0.1).fit(features[used] / scale, targets[used]).predict(features[~used] / scale)
        np.testing.assert_allclose(path.predict(features, [0.1], ~used)[:, 0], expected, atol=1e-6)


def test_overlapping_splits_match_scikit_learn(monkeypatch):
    # The sizes cover several passes, column blocks and row chunks. Problem 3 has fewer rows than columns.
    monkeypatch.setattr("shamisa.fitting.feature_tables._VALUES_AT_ONCE", 10 * 300)
    features = normal(0, 600, 300) + 100
    thresholds = torch.tensor([0.5, 0.5, 0.5, -1, 0.5, 0.5, 0.5, 10])
    masks = normal(1, 8, 600) < thresholds[:, None]
    problems = [Problem(targets, used) for targets, used in zip(normal(2, 8, 600).double(), masks, strict=True)]
    for path, (targets, used, _) in zip(ridge_paths(features, problems), problems, strict=True):
        expected = Ridge(0.1).fit(features[used].double(), targets[used]).coef_
        np.testing.assert_allclose(path.weights([0.1])[:, 0], expected, atol=1e-9)


def test_lanczos_takes_enough_steps_for_a_problem_larger_than_their_number():
    # As in photos' features, the variance falls off slowly over hundreds of directions.
    features = normal(0, 800, 600) / torch.arange(1, 601) ** 0.7
    targets = normal(1, 800)
    expected = Ridge(0.01).fit(features.double(), targets.double()).predict(features.double())
    predicted = RidgePath(features, targets, exact_up_to=0).predict(features, [0.01])[:, 0]
    np.testing.assert_allclose(predicted, expected, atol=1e-3)


@given(seeds)
def test_one_solve_gives_the_weights_or_the_coefficients_of_weighted_rows(seed):
    features = normal(seed, 12, 5, dtype=torch.float64)
    targets = normal(seed + 1, 12, dtype=torch.float64)
    gram = features.T @ features
    weights = solve_ridge(gram, targets @ features, 0.5)
    np.testing.assert_allclose(weights, Ridge(0.5, fit_intercept=False).fit(features, targets).coef_)
    assert gram.equal(features.T @ features)

    counts = torch.arange(1.0, 13, dtype=torch.float64)
    coefficients = solve_ridge(features @ features.T, targets, 1 / counts)
    expected = Ridge(1, fit_intercept=False).fit(features, targets, sample_weight=counts).coef_
    np.testing.assert_allclose(coefficients @ features, expected)


def test_an_eigenvalue_that_rounding_left_negative_is_no_error():
    gram = torch.tensor([2.0, -1e-7]).diag()
    assert solve_ridge(gram, torch.tensor([4.0, 0.0]), 1e-12).tolist() == [2, 0]
