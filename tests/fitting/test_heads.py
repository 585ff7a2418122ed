import pytest
import torch
from hypothesis import given

from shamisa.fitting import Examples, choose_alpha, fit_head, join_examples
from shamisa.fitting.examples import as_differences
from tests.support import normal, seeds


def examples(seed, *, noise=0.0, width=3):
    """Ten references with four versions each."""
    features = normal(seed, 40, width, dtype=torch.float64)
    targets = 50 + 10 * features[:, 0] + noise * normal(seed + 1, 40)
    return Examples(features, targets, [f"{seed}/{row // 4}" for row in range(40)])


@given(seeds)
def test_differences_forget_each_references_level_and_leave_the_intercept_alone(seed):
    rated = examples(seed)
    engine = examples(seed + 2)
    differences = as_differences(engine, around=rated, weight=0.25)
    torch.testing.assert_close(differences.targets[:4].diff(), engine.targets[:4].diff() / 2)

    levels = 100 * normal(seed, 10).repeat_interleave(4)
    shifted = engine._replace(features=engine.features + levels[:, None], targets=engine.targets - levels)
    shifted_differences = as_differences(shifted, around=rated, weight=0.25)
    torch.testing.assert_close(shifted_differences.features, differences.features)
    torch.testing.assert_close(shifted_differences.targets, differences.targets)

    head = fit_head(join_examples([rated, differences]), alpha=1)
    assert head.bias == pytest.approx(rated.targets.mean().item())


def test_the_penalty_is_least_for_exact_scores_and_large_for_noise():
    assert choose_alpha(examples(0)) == pytest.approx(0.01)
    assert choose_alpha(examples(0, noise=1000, width=30)) > 3


def test_the_penalty_is_not_fooled_by_copies_of_one_reference():
    noise = examples(0, noise=1000, width=60)
    features = noise.features.repeat_interleave(3, 0)
    targets = noise.targets.repeat_interleave(3)
    by_reference = Examples(features, targets, [str(row // 3) for row in range(120)])
    by_row = Examples(features, targets, [str(row) for row in range(120)])
    assert choose_alpha(by_reference) > 10 * choose_alpha(by_row)
