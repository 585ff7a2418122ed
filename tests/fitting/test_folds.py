import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shamisa import ShamisaError
from shamisa.fitting import cross_validate, held_out_folds

references = st.lists(st.sampled_from("abcdefghijkl"), max_size=40).map(lambda names: ["x", "y", *names])


@given(references)
def test_folds_hold_out_each_image_once_and_never_part_a_reference(names):
    folds = held_out_folds(names)
    assert len(folds) == min(5, len(set(names)))
    assert torch.stack(folds).sum(0).tolist() == [1] * len(names)
    for held in folds:
        assert set(np.array(names)[held]).isdisjoint(np.array(names)[~held])


def test_one_reference_cannot_be_held_out():
    with pytest.raises(ShamisaError, match="too few references"):
        held_out_folds(["a", "a"])


@given(references)
def test_cross_validation_returns_each_prediction_to_its_row(names):
    values = torch.arange(2.0 * len(names)).view(-1, 2)
    assert cross_validate(held_out_folds(names), lambda held: values[held]).equal(values)
