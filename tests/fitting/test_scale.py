import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shamisa import ShamisaError
from shamisa.data import RatedSet
from shamisa.fitting import Scale, rated_examples, rescale
from tests.support import normal, seeds

gains = st.floats(0.01, 100)
offsets = st.floats(-100, 100)


def rated_set(scores, name="set"):
    names = [str(number) for number in range(len(scores))]
    return RatedSet(name=name, paths=names, scores=scores, references=names)


def common(scores):
    return rated_examples(torch.zeros(len(scores), 1), rated_set(scores)).targets


@given(seeds, gains, offsets)
def test_rescaled_scores_have_the_wanted_mean_and_spread_in_any_units(seed, gain, offset):
    scores = normal(seed, 30, dtype=torch.float64)
    in_other_units = gain * scores + offset
    moved = rescale(in_other_units, source=Scale.of(in_other_units), target=Scale(50, 20))
    torch.testing.assert_close(moved, 50 + 20 * (scores - scores.mean()) / scores.std(correction=0))


def test_equal_scores_go_to_the_origin():
    assert rescale([3, 3], source=Scale.of([3, 3]), target=Scale(50, 20)).tolist() == [50, 50]


@given(seeds, gains, offsets)
def test_a_rated_sets_outer_percentiles_are_10_and_90_in_any_units(seed, gain, offset):
    scores = np.random.default_rng(seed).normal(size=200)
    targets = common(gain * scores + offset)
    assert np.percentile(targets, [1, 99]) == pytest.approx([10, 90])
    torch.testing.assert_close(targets, common(scores))


def test_scores_that_are_nearly_all_alike_span_their_whole_range():
    assert common([3.0] * 300 + [3.5]).unique().tolist() == [10, 90]


def test_several_sets_share_one_table_but_no_scale_and_no_reference():
    table = torch.zeros(6, 2)
    sets = [rated_set([1, 2, 3], "stars"), rated_set([0, 50, 100], "points")]
    examples = rated_examples(table, sets)
    assert examples.features is table
    torch.testing.assert_close(examples.targets[:3], examples.targets[3:])
    assert len(set(examples.references)) == 6
    with pytest.raises(ShamisaError, match="5 rows of features for 6 rated images"):
        rated_examples(table[:5], sets)
