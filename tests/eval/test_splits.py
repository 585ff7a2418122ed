"""Splits can be seeded, saved and supplied, and features that cannot be used are refused."""

import json

import attrs
import numpy as np
import pytest
import torch
from hypothesis import given

from shamisa import ShamisaError
from shamisa.data import RatedSet
from shamisa.eval import Split, agreement, evaluate, krcc, read_splits, reference_splits, save_splits
from tests.support import normal, seeds

FEATURES = normal(0, 80, 6)
RATED = RatedSet(
    name="made up",
    paths=[f"{row}.png" for row in range(80)],
    scores=FEATURES[:, 0] + normal(1, 80),
    references=[f"r{row // 2}" for row in range(80)],
    distortions=["blur", "noise"] * 40,
)


@given(seeds)
def test_neighbouring_seeds_share_no_split(seed):
    drawn = [reference_splits(RATED.references, seed=each) for each in (seed, seed, seed + 1)]
    assert np.array_equal(drawn[0], drawn[1])
    assert len({split.test.tobytes() for split in drawn[0] + drawn[2]}) == 20


def test_supplied_splits_are_the_ones_that_are_used():
    splits = reference_splits(RATED.references, count=3, seed=5)
    result = evaluate(FEATURES, RATED, splits=splits)
    assert np.array_equal(result.splits, splits)
    assert result.distortion_counts()["blur"] == {"images": 40, "test_images": 8}
    # Test scores have no say in the predictions.
    changed = attrs.evolve(RATED, scores=np.where(splits[0].test, 0, RATED.scores))
    first, second = (evaluate(FEATURES, rated, splits=splits[:1]).predictions[0] for rated in (RATED, changed))
    assert np.array_equal(first, second)


def test_a_split_that_leaks_or_does_not_fit_is_refused():
    rows = np.arange(80)
    with pytest.raises(ShamisaError, match="'r20' in two parts"):
        evaluate(FEATURES, RATED, splits=[Split(rows < 41, (rows >= 41) & (rows < 60), rows >= 60)])
    with pytest.raises(ShamisaError, match="three boolean masks"):
        evaluate(FEATURES, RATED, splits=[Split(rows[:40], rows[40:60], rows[60:])])


def test_saved_splits_follow_the_references_into_any_order(tmp_path):
    splits = reference_splits(RATED.references, seed=3)
    save_splits(tmp_path / "splits.json", {RATED: splits})
    order = np.random.default_rng(0).permutation(80)
    assert np.array_equal(read_splits(tmp_path / "splits.json", RATED.subset(order)), np.array(splits)[..., order])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"other": []}, "has splits for other"),
        ({"made up": [{"train": ["r0"]}]}, "must have the form"),
        ({"made up": [{"train": ["r0"], "validation": ["r1"], "test": ["cat"]}]}, "no reference 'cat'"),
        ({"made up": [{"train": ["r0"], "validation": ["r1"], "test": ["R2"]}]}, "leaves out the reference 'r3'"),
    ],
)
def test_a_file_of_splits_that_does_not_fit_says_why(tmp_path, content, message):
    (tmp_path / "splits.json").write_text(json.dumps(content))
    with pytest.raises(ShamisaError, match=message):
        read_splits(tmp_path / "splits.json", RATED)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.tolist, torch.nn.Parameter])
def test_features_may_be_arrays_or_lists(convert):
    result = evaluate(convert(FEATURES), RATED)
    assert result.median() == pytest.approx(evaluate(FEATURES, RATED).median())
    assert result.transfer(convert(FEATURES), RATED) > 0.5


def test_features_and_predictions_that_cannot_be_used_are_named():
    broken = FEATURES.clone()
    broken[7, 2] = torch.nan
    result = evaluate(FEATURES, RATED)
    for use in (evaluate, result.transfer):
        with pytest.raises(ShamisaError, match=r"not finite.*row 7, 7\.png"):
            use(broken, RATED)
        with pytest.raises(ShamisaError, match="79 rows of features for 80"):
            use(FEATURES[1:], RATED)
    with pytest.raises(ShamisaError, match="fitted to 6 features"):
        result.transfer(FEATURES[:, 1:], RATED)
    with pytest.raises(ShamisaError, match="not finite"):
        agreement(broken[:, 2], RATED)
    with pytest.raises(ShamisaError, match="not finite"):
        krcc(broken[:, 2], RATED.scores)


def test_an_alpha_at_the_edge_of_the_grid_is_remarked(caplog):
    # The scores are the small difference of two features, which a large penalty loses.
    features = torch.cat([FEATURES[:, :1] + 0.05 * FEATURES[:, 1:2], FEATURES[:, :1]], dim=1)
    rated = attrs.evolve(RATED, scores=FEATURES[:, 1])
    assert not evaluate(features, rated, alphas=np.array([10, 1e-4, 1e-5, 1000])).alpha_at_edge
    assert not caplog.text
    assert evaluate(features, rated, alphas=np.array([1e-4, 10, 1000])).summary()["alpha_at_edge"]
    assert "alpha 0.0001 is at the edge" in caplog.text
